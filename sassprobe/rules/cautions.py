"""Why a pass may not mean what it seems to, or cannot stand at all."""

from __future__ import annotations

from functools import lru_cache

from sassprobe.analysis.body import Body
from sassprobe.errors import InputError
from sassprobe.isa import opcodes as facts
from sassprobe.isa.opcodes import OpcodeSet
from sassprobe.rules.assertions import Rule
from sassprobe.rules.operands import OperandPattern, match_operands
from sassprobe.rules.pattern import Alternative, Pattern
from sassprobe.sass.instruction import Instruction

_GENERIC = OpcodeSet(facts.group("generic_accesses"))


def require_full_view(rule: Rule, body: Body) -> None:
    """For a ban that holds: raises if what it forbids could be where it cannot be seen."""
    assert rule.pattern
    if body.unseen_callees:
        cure = "check the linked binary, or nvdisasm's listing of it"
        raise InputError(f"a ban must see all that runs, but {body.unseen_callees[0]}; {cure}")
    if body.function.unit.is_debug:
        banned = (
            opcode for opcode in facts.group("spaced_accesses") if opcode in rule.pattern.opcodes
        )
        stand_ins = {opcode[:2] if opcode[:2] in ("LD", "ST") else "ATOM" for opcode in banned}
        for mnemonic in body.with_callees.code.histogram(_GENERIC) if stand_ins else ():
            if mnemonic.opcode in stand_ins and mnemonic.opcode not in rule.pattern.opcodes:
                raise InputError(
                    f"it was built with -G, where a generic {mnemonic.opcode} may reach any "
                    "address space; check a build without -G"
                )


def near_miss(pattern: Pattern, body: Body, named_elsewhere: OpcodeSet) -> str:
    """For a count of zero. `named_elsewhere` are the opcodes of the function's other rules."""
    if renaming := _renaming(pattern, body.function.arch.number):
        return renaming
    for alternative in pattern.written:
        caution = (
            _misordered(alternative, pattern, body)
            or _misplaced(alternative, pattern, body)
            or _sibling(alternative, body, pattern.opcodes, named_elsewhere)
        )
        if caution:
            return caution
    return ""


def sibling_opcodes(pattern: Pattern) -> OpcodeSet:
    return OpcodeSet(other for option in pattern.written for other in facts.siblings(option.opcode))


@lru_cache(maxsize=4096)
def _renaming(pattern: Pattern, sm: int) -> str:
    for opcode in sorted(pattern.opcodes.globs):
        other = facts.renamed(opcode, sm)
        if other and other not in pattern.opcodes:
            return f"cannot fail on sm_{sm}, where {opcode} is called {other}"
    return ""


def _misordered(alternative: Alternative, pattern: Pattern, body: Body) -> str:
    if len(alternative.modifiers) < 2:
        return ""
    for mnemonic in body.code.histogram(OpcodeSet([alternative.opcode])):
        if alternative.has_modifiers_of(mnemonic) and not pattern.admits(mnemonic):
            caution = f"does not match {mnemonic}, whose modifiers come in another order"
            if not facts.has_modifiers_in_either_order(mnemonic.opcode):
                raise InputError(f"it cannot fail: it {caution}; write them as that does")
            return caution
    return ""


def _misplaced(alternative: Alternative, pattern: Pattern, body: Body) -> str:
    if not alternative.operands:
        return ""
    # A register turns up in any place, so only the other kinds of operand tell.
    telling = [wanted for wanted in alternative.operands if not wanted.is_anything]
    if not telling or all(wanted.text.upper().lstrip("-~!U")[:1] in "RP" for wanted in telling):
        return ""

    def is_somewhere(wanted: OperandPattern, instruction: Instruction) -> bool:
        return any(wanted.matches(instruction, n) for n in range(len(instruction.operands)))

    for instruction in pattern.candidates(body):
        if (
            alternative.admits(instruction.mnemonic)
            and not match_operands(alternative.operands, instruction)
            and all(is_somewhere(wanted, instruction) for wanted in telling)
        ):
            return f"does not match `{instruction}`, where that operand is in another place"
    return ""


@lru_cache(maxsize=256)
def _siblings(opcode: str) -> OpcodeSet:
    return OpcodeSet(facts.siblings(opcode))


def _sibling(alternative: Alternative, body: Body, *named: OpcodeSet) -> str:
    siblings = _siblings(alternative.opcode)
    if not siblings or alternative.operands or alternative.tests:
        return ""
    for mnemonic in body.code.histogram(siblings):
        is_named = any(mnemonic.opcode in opcodes for opcodes in named)
        if not is_named and not mnemonic.is_move and alternative.has_modifiers_of(mnemonic):
            both = f"{alternative.opcode}|{mnemonic.opcode}"
            return f"passes over {mnemonic.opcode}, which does the same work; {both} takes in both"
    return ""
