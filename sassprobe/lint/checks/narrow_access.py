"""Neighbouring accesses of a thread that one wide access would do.

The compiler joins them only if the pointer's type promises the alignment. They are reported where
every lane's address is known to have it, given that pointer parameters are aligned.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sassprobe.analysis import access_costs
from sassprobe.analysis.accesses import Access
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.isa.banks import BANK_BYTES
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.kind_tests import (
    is_strong,
    loads,
    stores,
    synchronises,
)
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass import kinds
from sassprobe.sass.kinds import (
    Comparison,
    InstructionKind,
    Other,
    Space,
)

_WIDEST = 16  # bytes


def _could_be_wider(code: Inspection, access: Access) -> bool:
    kind = code[access.site].kind
    if not isinstance(kind, kinds.Access) or kind.matrices or is_strong(kind):
        return False
    if access.space is Space.SHARED:
        # ptxas joins these itself where it can, and splits wide ones only for a reason.
        return access.size <= BANK_BYTES and code.loop_of(access.site) is not None
    return access.size < _WIDEST


def find(code: Inspection) -> Iterator[Finding | Skip]:
    groups: dict[object, dict[int, Access]] = defaultdict(dict)
    for access in (*code.accesses(Space.GLOBAL), *code.accesses(Space.SHARED)):
        if _could_be_wider(code, access):
            groups[code[access.site].mnemonic, access.base].setdefault(access.offset, access)
    for by_offset in groups.values():
        yield from _runs(code, by_offset)


def _runs(code: Inspection, by_offset: dict[int, Access]) -> Iterator[Finding | Skip]:
    end = min(by_offset)
    for offset, first in sorted(by_offset.items()):
        if offset < end or offset + first.size not in by_offset:
            continue
        if first.space is Space.GLOBAL:
            address = access_costs.global_address(code.body.lanes, first.site)
        else:
            address = first.address(code.body.lanes)
        if not isinstance(address, Value):
            yield Skip(f"the alignment of {at(first.site)} is not known")
            return
        if values.uniformity_of(address) is not Uniformity.LANE:
            return  # one address for a warp costs little
        width = min(_WIDEST, 1 << min(address.alignment, values.trailing_zeros(address.cases)))
        while width > first.size:
            offsets = range(offset, offset + width, first.size)
            run = [by_offset[place] for place in offsets if place in by_offset]
            if len(run) == len(offsets) and _go_together(code, run):
                name, sites = code[first.site].mnemonic, [access.site for access in run]
                summary = f"{len(run)} {name} move {width} aligned bytes in a row."
                yield code.finding(sites, summary, "wide_load", advice=_advice(code, run))
                end = offset + width
                break
            width //= 2


def _between(code: Inspection, run: Sequence[Access]) -> list[InstructionKind]:
    numbers = [access.site.number for access in run]
    return [operation.kind for operation in code.body.operations[min(numbers) : max(numbers)]]


def _all_run(run: Sequence[Access]) -> bool:
    return len({(access.site.node, access.guard) for access in run}) == 1


def _go_together(code: Inspection, run: Sequence[Access]) -> bool:
    """Either all run, or only a look at one value decides on the next load. Bounds do not do."""
    # A __syncwarp() can leave only a NOP, which is of no kind.
    if any(synchronises(kind) or isinstance(kind, Other) for kind in _between(code, run)):
        return False
    if _all_run(run) or run[0].writes:
        return _all_run(run)
    return all(
        code.body.dominators.dominates(earlier.node, later.node)
        and code.loop_of(earlier) is code.loop_of(later)
        and all(isinstance(code[user].kind, Comparison) for user in code.body.ssa.uses(earlier))
        for earlier, later in pairwise(access.site for access in run)
    )


def _advice(code: Inspection, run: Sequence[Access]) -> str:
    """What one wide access would do that these do not."""
    advice, space = [], run[0].space
    if not _all_run(run):
        advice.append("Some of them are conditional, so make sure that all the bytes may be read.")
    passes, passed = (loads, "load") if run[0].writes else (stores, "store")
    for kind in _between(code, run):
        is_read_only = isinstance(kind, kinds.Access) and kind.is_read_only
        if passes(kind, space, Space.GENERIC) and not is_read_only:
            advice.append(f"A {passed} lies between them: the results change if it overlaps them.")
            break
    return " ".join(advice)


CHECK = Check("narrow-access", Severity.SLOW, __doc__, find)
