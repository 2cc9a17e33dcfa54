"""Neighbouring accesses of a thread that one wide access would do.

The compiler joins them only if the pointer's type promises the alignment. They are reported where
every lane's address is known to have it, given that pointer parameters are aligned.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from sassprobe.analysis import access_costs
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.effects import access_bytes

_WIDEST = 16  # bytes


def find(code: Inspection) -> Iterator[Finding | Skip]:
    groups: dict[object, dict[int, Site]] = {}
    # ptxas joins shared accesses itself where it can, and splits wide ones only for a reason.
    shared = [
        s for s in code.sites("LDS", "STS") if code.loop_of(s) and "64" not in code[s].modifiers
    ]
    for site in (*code.sites("LDG", "STG"), *shared):
        mnemonic = code[site].mnemonic
        if access_bytes(mnemonic) < _WIDEST and "STRONG" not in mnemonic.modifiers:
            groups.setdefault((mnemonic, code.base(site)), {}).setdefault(code.offset(site), site)
    for group in (each for each in groups.values() if len(each) > 1):
        yield from _runs(code, group)


def _runs(code: Inspection, by_offset: dict[int, Site]) -> Iterator[Finding | Skip]:
    operation = code[next(iter(by_offset.values()))]
    size, end = access_bytes(operation.mnemonic), min(by_offset)
    for offset in sorted(by_offset):
        if offset < end or offset + size not in by_offset:
            continue
        first, lanes = by_offset[offset], code.body.lanes
        if operation.opcode.endswith("G"):
            address = access_costs.global_address(lanes, first)
        else:
            address = lanes.address(first, code[first].addresses[0])
        if not isinstance(address, values.Value):
            yield Skip(f"the alignment of {at(first)} is not known")
            return
        if values.uniformity_of(address) is not Uniformity.LANE:
            return  # one address for a warp costs little
        width = min(_WIDEST, 1 << min(address.alignment, values.trailing_zeros(address.cases)))
        while width > size:
            run = [by_offset.get(each) for each in range(offset, offset + width, size)]
            sites = [site for site in run if site]
            if len(sites) == len(run) and _go_together(code, sites):
                summary = f"{len(sites)} {operation.mnemonic} move {width} aligned bytes in a row."
                yield code.finding(sites, summary, "wide_load")
                end = offset + width
                break
            width //= 2


def _go_together(code: Inspection, sites: Sequence[Site]) -> bool:
    """Either all run, or only a look at one value decides on the next load. Bounds do not do."""
    ssa = code.body.ssa
    if len({(site.node, ssa.guard(site)) for site in sites}) == 1:
        first, last = min(sites), max(sites)
        fences = code.sites("BAR", "MEMBAR", "WARPSYNC", "NOP")
        return not any(first < fence < last for fence in fences)
    if not code[sites[0]].opcode.startswith("LD"):
        return False
    dominates = code.body.dominators.dominates
    return all(
        dominates(earlier.node, later.node)
        and code.loop_of(earlier) is code.loop_of(later)
        and all(code[user].opcode.endswith("SETP") for user in ssa.uses(earlier))
        for earlier, later in pairwise(sites)
    )


CHECK = Check("narrow-access", Severity.SLOW, __doc__, find)
