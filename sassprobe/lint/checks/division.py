"""A 64-bit division subroutine, or an integer division by a run-time value in a loop.

There is no integer divider. A 32-bit quotient takes about twenty instructions, half of which stay
in a loop even if the divisor never changes, and a 64-bit one is a call of about eighty.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site, is_copy
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    computes,
    computes_integer,
)
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.datatypes import Rounding
from sassprobe.sass.kinds import (
    Conversion,
    InstructionKind,
    Operator,
)

_SUBROUTINE = re.compile(r"__cuda_sm\d+_(div|rem)_([su])(16|64)")
_SIGNED_CALL = "This one is signed: cast to int, not unsigned, if an operand can be negative."
_SIGNED = "This division is signed, and the cure is wrong for a negative operand."
_CHANGING = "Its reciprocal is worked out in the loop too. The cure needs a divisor that is fixed."


def _starts_reciprocal(kind: InstructionKind) -> bool:
    """The divisor becomes a float, rounded up."""
    return isinstance(kind, Conversion) and kind.source.is_integer and kind.rounding is Rounding.UP


def _multiplies(kind: InstructionKind) -> bool:
    return computes_integer(kind, Operator.MULTIPLY_ADD)


def find(code: Inspection) -> Iterator[Finding]:
    with_calls = set()
    for site, name in code.calls():
        match = _SUBROUTINE.search(name)
        if match and (match[3] == "64" or code.loop_of(site)):
            with_calls.add(code.loop_of(site))
            what = "division" if match[1] == "div" else "remainder"
            summary = f"A {match[3]}-bit {what} calls a subroutine."
            advice = _SIGNED_CALL if match[2] == "s" and not code.is_triton else ""
            yield code.finding([site], summary, "divide_32", 4, advice)

    if not code.contains(_starts_reciprocal):
        return
    high = (n for n in code.numbers_of(_multiplies) if "HI" in code.body.operations[n].modifiers)
    for site in (site for number in high for site in code.body.ssa.sites(number)[:1]):
        # A 64-bit division has a 32-bit one beside its call, for small operands.
        loop = code.loop_of(site)
        if loop and loop not in with_calls and not code.is_library(site.node):
            found = (_reciprocal_behind(code, factor) for factor in _factors(code, site))
            if reciprocal := next(filter(None, found), None):
                summary = "An integer is divided by a run-time value on every trip."
                advice = _advice(code, reciprocal, loop)
                yield code.finding([site], summary, "divide_by_multiplying", advice=advice)


def _advice(code: Inspection, reciprocal: Site, loop: Loop) -> str:
    behind = (code[site].kind for site in code.producers(reciprocal))
    is_signed = any(isinstance(kind, Conversion) and kind.source.is_signed for kind in behind)
    advice = [_SIGNED] if is_signed and not code.is_triton else []
    return " ".join([*advice, _CHANGING] if reciprocal.node in loop.nodes else advice)


def _factors(code: Inspection, site: Site) -> Iterator[Site]:
    registers = [o.register for o in code[site].sources[:2] if o.register is not None]
    for producer in code.body.ssa.producers(site, registers):
        yield from code.producers(producer) if is_copy(code[producer]) else [producer]


def _reciprocal_behind(code: Inspection, site: Site) -> Site | None:
    """The float reciprocal, if this is the high product that refines its bits."""
    operation = code[site]
    if not _multiplies(operation.kind) or {"HI", "WIDE"}.isdisjoint(operation.modifiers):
        return None
    estimates = (s for s in _factors(code, site) if isinstance(code[s].kind, Conversion))
    steps = (step for estimate in estimates for step in code.producers(estimate))
    behind = (producer for step in steps for producer in code.producers(step))
    return next((s for s in behind if computes(code[s].kind, Operator.SPECIAL)), None)


CHECK = Check("division", Severity.SLOW, __doc__, find)
