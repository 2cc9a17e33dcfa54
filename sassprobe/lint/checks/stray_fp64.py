"""FP32 values that are widened, computed on and narrowed again.

A literal without its f does this. FP64 runs at half the rate on the largest GPUs and at a 64th on
the others, and each conversion is slow too. FP64 is taken to be meant where a double is loaded,
passed to a CUDA C++ kernel, summed over a loop or over many values, or used with no literal.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.operands import Kind, is_predicate
from sassprobe.sass.operation import Operation

_ARITHMETIC = ("DADD", "DMUL", "DFMA")
_LOADS = ("LDG", "LDS", "LD", "LDL", "SHFL", "ATOMG")
_MOST_WIDENED = 8  # values in one result; more make a sum


def _widens(operation: Operation) -> bool:
    return operation.opcode == "F2F" and operation.modifiers[:2] == ("F64", "F32")


def find(code: Inspection) -> Iterator[Finding | Skip]:
    if not any(map(_widens, code.operations("F2F"))):
        return
    comparisons = (site for site in code.sites("DSETP") if _compares_with_literal(code, site))
    for site in {made for each in comparisons for made in code.makers(each) if _widens(code[made])}:
        if users := code.only_users(site, lambda user: _compares_with_literal(code, user)):
            summary = "A float is widened only to be compared with a double literal."
            yield code.finding([users[0], site], summary, "float_literal")
    for site in code.sites("F2F", "F2I", "DSETP") if code.has(*_ARITHMETIC) else ():
        if _ends_fp64(code, site):
            try:
                yield from _narrowed(code, site)
            except InputError as error:
                yield Skip(str(error))


def _ends_fp64(code: Inspection, site: Site) -> bool:
    operation = code[site]
    if operation.opcode == "DSETP":  # of a product or a sum that serves nothing else
        steps = [made for made in code.makers(site) if code[made].opcode in _ARITHMETIC]
        is_near = any(_widens(code[made]) for step in steps for made in code.makers(step))
        return is_near and all(code.only_users(step, site.__eq__) for step in steps)
    is_long = not {"S64", "U64"}.isdisjoint(operation.modifiers)
    return "F64" in operation.modifiers and not _widens(operation) and not is_long


def _is_literal(code: Inspection, site: Site) -> bool:
    operation = code[site]
    if operation.opcode in _ARITHMETIC or operation.opcode == "DSETP":
        numbers = (o for o in operation.sources if o.kind in (Kind.REAL, Kind.CONSTANT))
        return any(not code.is_parameter(operand) for operand in numbers)
    return operation.mnemonic.is_move and operation.sources[-1].kind in (Kind.INTEGER, Kind.REAL)


def _compares_with_literal(code: Inspection, site: Site) -> bool:
    if code[site].opcode != "DSETP" or not {"MIN", "MAX"}.isdisjoint(code[site].modifiers):
        return False
    return any(_is_literal(code, each) for each in (site, *code.makers(site)))


def _narrowed(code: Inspection, sink: Site) -> Iterator[Finding]:
    def followed(site: Site) -> list[int]:
        operation = code[site]
        if _widens(operation) or operation.opcode in (*_LOADS, "I2F"):
            return []
        return [register for register in operation.reads or () if not is_predicate(register)]

    position, is_in_helper = code.body.forest.position, code.body.graph.is_in_helper
    behind: dict[Site, None] = {}
    for user, site in code.slice(sink, followed):
        operation = code[site]
        behind[site] = None
        if is_in_helper(site.node):
            continue
        is_carried = (position[site.node], site.number) >= (position[user.node], user.number)
        is_given = any(map(code.is_parameter, operation.operands)) and not _widens(operation)
        if operation.opcode in _LOADS and not _is_table(code, site):
            is_given = True
            if not (code.is_triton and code.body.lanes.is_same_in_warp(site)):
                return
        if is_carried or (is_given and not code.is_triton):
            return
    widened = [site for site in behind if _widens(code[site])]
    work = [
        site for site in behind if code[site].opcode in _ARITHMETIC and not is_in_helper(site.node)
    ]
    has_literal = code.is_triton or any(_is_literal(code, site) for site in behind)
    if work and has_literal and 0 < len(widened) <= _MOST_WIDENED:
        summary = (
            f"{len(widened)} float{'s are' if len(widened) > 1 else ' is'} widened for "
            f"{len(work)} FP64 operation{'s' if len(work) > 1 else ''}, and no double is kept."
        )
        cure = "float_function" if len(work) > 8 else "float_literal"
        yield code.finding([*sorted(work), sink], summary, cure)


def _is_table(code: Inspection, load: Site) -> bool:
    """Whether it reads the maths library's coefficients, or a helper's result."""
    if code[load].opcode == "LDL":
        return "64" not in code[load].modifiers
    if "CONSTANT" not in code[load].modifiers:
        return False
    near = [site for made in code.body.ssa.producers(load) for site in (made, *code.makers(made))]
    return any(operand.bank == 4 for site in near for operand in code[site].operands)


CHECK = Check("stray-fp64", Severity.SLOW, __doc__, find)
