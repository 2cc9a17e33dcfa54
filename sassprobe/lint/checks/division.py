"""A 64-bit division subroutine, or an integer division by a run-time value in a loop.

There is no integer divider. A 32-bit quotient takes about twenty instructions, half of which stay
in a loop even if the divisor never changes, and a 64-bit one is a call of about eighty.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from sassprobe.analysis.ssa import Site, is_copy
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity

_SUBROUTINE = re.compile(r"__cuda_sm\d+_(div|rem)_[su](16|64)")


def find(code: Inspection) -> Iterator[Finding]:
    with_calls = set()
    for site, name in code.calls():
        match = _SUBROUTINE.search(name)
        if match and (match[2] == "64" or code.loop_of(site)):
            with_calls.add(code.loop_of(site))
            what = "division" if match[1] == "div" else "remainder"
            yield code.finding(
                [site], f"A {match[2]}-bit {what} calls a subroutine.", "divide_32", 4
            )

    if not any("RP" in each.modifiers for each in code.operations("I2F", "UI2F")):
        return
    operations, in_loops = code.body.operations, code.body.forest.innermost
    numbers = [n for n in code.numbers.get("IMAD", ()) if "HI" in operations[n].modifiers]
    for site in (s for number in numbers for s in code.body.ssa.sites(number)[:1]):
        # A 64-bit division has a 32-bit one beside its call, for small operands.
        loop = code.loop_of(site) if site.node in in_loops else None
        if loop and loop not in with_calls and not code.is_library(site.node):
            reciprocal = next((s for s in _factors(code, site) if _is_reciprocal(code, s)), None)
            if reciprocal:
                summary = "An integer is divided by a run-time value on every trip."
                yield code.finding([site], summary, "divide_by_multiplying")


def _factors(code: Inspection, site: Site) -> list[Site]:
    registers = [o.register for o in code[site].sources[:2] if o.register is not None]
    found = code.body.ssa.producers(site, registers)
    return [s for each in found for s in (code.makers(each) if is_copy(code[each]) else [each])]


def _is_reciprocal(code: Inspection, site: Site) -> bool:
    """The refined one: a high product of the float reciprocal's bits."""
    operation = code[site]
    if not operation.opcode.endswith("IMAD") or {"HI", "WIDE"}.isdisjoint(operation.modifiers):
        return False
    estimates = (s for s in _factors(code, site) if code[s].opcode.endswith("F2I"))
    steps = (s for estimate in estimates for s in code.makers(estimate))
    return any(code[s].opcode == "MUFU" for step in steps for s in code.makers(step))


CHECK = Check("division", Severity.SLOW, __doc__, find)
