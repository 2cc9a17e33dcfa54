"""By mutation of real code: any changed operand, guard or callee is seen, and no renaming is."""

import random
import re
from dataclasses import replace

import pytest

from sassprobe.analysis.body import Body
from sassprobe.compare.behaviour import behaviour_of
from sassprobe.compare.forms import Freedom, freedom_of
from sassprobe.isa.opcodes import POSITION_DEPENDENT
from sassprobe.sass.function import ListedCode
from sassprobe.sass.listing import parse_listing
from sassprobe.sass.operands import Kind

SOURCES = [
    ("kernels.cu", "sm_80"),
    ("timed.cu", "sm_90"),
    ("cases/pipeline-drained/good.cu", "sm_90a"),
]


@pytest.fixture(scope="module")
def kernels(cubin, tool):
    listings = (tool("nvdisasm", "-c", cubin(*source)) for source in SOURCES)
    return [f for text in listings for f in parse_listing(text, "listing") if f.is_kernel]


def fingerprint(body):
    return behaviour_of(body, with_tables=False).code


def print_of(function, instructions):
    return fingerprint(Body(replace(function, code=ListedCode(instructions))))


def with_text(instruction, change):
    guard = instruction.predicate and change(instruction.predicate)
    return instruction._replace(predicate=guard, operands=tuple(map(change, instruction.operands)))


def test_no_renaming_is_seen(kernels):
    for function in kernels:
        listing, draw = function.code.listing(), random.Random(0)
        # Whole groups move, so that wide operands stay whole.
        groups, predicates = draw.sample(range(30), 30), draw.sample(range(7), 7)

        def rename(name, groups=groups, predicates=predicates):
            number = int(name[2])
            if name[1].endswith("P"):
                return f"{name[1]}{predicates[number]}"
            if name[1] == "UR":
                return f"UR{number + 8}"
            return f"R{groups[number // 8] * 8 + number % 8}"

        if not any(i.opcode in ("P2R", "R2P") for i in listing):
            renamed = [
                with_text(i, lambda t: re.sub(r"\b(U?[RP])(\d+)", rename, t)) for i in listing
            ]
            assert renamed != listing and print_of(function, renamed) == print_of(function, listing)


def mutants(instruction, operation, others):
    """Each reads something else, or runs at other times."""
    yield instruction._replace(predicate="P6" if instruction.predicate != "P6" else None)
    if instruction.is_predicated:
        negated = (
            instruction.predicate.lstrip("!")
            if "!" in instruction.predicate
            else f"!{instruction.predicate}"
        )
        yield instruction._replace(predicate=negated)
    if instruction.callees:
        yield instruction._replace(callees=("another",))
    for place, (operand, role) in enumerate(zip(operation.operands, operation.roles, strict=True)):
        text = None
        if operand.kind is Kind.REGISTER and role.is_read and re.match(r"R\d", operand.text):
            text = re.sub(r"\d+", str(others), operand.text, count=1)
        elif operand.kind in (Kind.ADDRESS, Kind.CONSTANT):
            text = operand.text[::-1].replace("]", "]04x0+", 1)[::-1]
        elif operand.kind is Kind.INTEGER and instruction.opcode not in POSITION_DEPENDENT:
            text = hex(operand.value + 1)
        if text:
            operands = (*instruction.operands[:place], text, *instruction.operands[place + 1 :])
            yield instruction._replace(operands=operands)


def test_any_changed_operand_guard_or_callee_is_seen(kernels):
    tried = 0
    for function in kernels:
        listing, operations = list(function.code.listing()), function.code.operations()
        original = print_of(function, listing)
        for number in random.Random(1).sample(range(len(listing)), min(25, len(listing))):
            if listing[number].opcode != "NOP":
                for mutant in mutants(listing[number], operations[number], others=240):
                    mutated = [*listing[:number], mutant, *listing[number + 1 :]]
                    assert print_of(function, mutated) != original, (listing[number], mutant)
                    tried += 1
    assert tried > 900


def test_neighbours_may_change_places_only_if_they_are_independent(kernels):
    outcomes = set()
    for function in kernels:
        body = Body(function)
        listing, original = list(body.code.listing()), fingerprint(body)
        pairs = [n for span in body.graph.spans for n in span[:-2]]
        for n in random.Random(2).sample(pairs, min(20, len(pairs))):
            a, b = body.operations[n : n + 2]
            feeds = not set(a.writes).isdisjoint(b.reads) and not a.guard
            shares = not set(a.writes).isdisjoint((*b.reads, *b.writes)) or not set(
                b.writes
            ).isdisjoint(a.reads)
            freedoms = {freedom_of(a), freedom_of(b)}
            swapped = listing[:]
            swapped[n : n + 2] = (
                listing[n + 1 - k]._replace(address=listing[n + k].address) for k in (0, 1)
            )
            is_same = print_of(function, swapped) == original
            if str(a) == str(b) or "NOP" in (a.opcode, b.opcode):
                continue
            if (feeds and a.mnemonic != b.mnemonic) or (
                freedoms == {Freedom.NONE} and a.mnemonic != b.mnemonic
            ):
                assert not is_same, (a, b)
            elif not shares and Freedom.ANY in freedoms and "WARPGROUP" not in (a.opcode, b.opcode):
                assert is_same, (str(a), str(b))
            outcomes.add(is_same)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("STG.E [R2.64], R0; MEMBAR.SC.GPU", "MEMBAR.SC.GPU; STG.E [R2.64], R0"),
        ("LDS R4, [R0]; STS [R1], R2", "STS [R1], R2; LDS R4, [R0]"),
        ("SHFL.BFLY PT, R4, R0, 0x1, 0x1f; BSYNC B0", "BSYNC B0; SHFL.BFLY PT, R4, R0, 0x1, 0x1f"),
        ("CS2R R4, SR_CLOCKLO; LDS R6, [R0]", "LDS R6, [R0]; CS2R R4, SR_CLOCKLO"),
        (
            "MOV R4, 0x1; MOV R5, 0x2; @P0 MOV R4, RZ; STS [R0], R4",
            "MOV R5, 0x1; MOV R4, 0x2; @P0 MOV R4, RZ; STS [R0], R4",
        ),
        ("TEX R0, R4, R2, 0x0, 0x58, 2D", "TEX R0, R4, R6, 0x0, 0x58, 2D"),
        (
            "HGMMA.64x8x16.F32 R24, gdesc[UR4], R24, gsb0; "
            "WARPGROUP.DEPBAR.LE gsb0, 0x0; FADD R0, R24, R1",
            "HGMMA.64x8x16.F32 R24, gdesc[UR4], R24, gsb0; "
            "FADD R0, R24, R1; WARPGROUP.DEPBAR.LE gsb0, 0x0",
        ),
    ],
)
def test_what_must_keep_its_place(body, old, new):
    assert fingerprint(body(f"{old}; EXIT")) != fingerprint(body(f"{new}; EXIT"))
