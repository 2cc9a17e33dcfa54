"""Lanes of a warp that want different words of one bank of shared memory.

They take turns, so the access is that many times slower. The layout that is named has been tried
on every access of that array whose addresses are known.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis import access_costs
from sassprobe.analysis.lanes import domain
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import AssumedBlock, Remark, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.layouts import Pattern, conflict_free
from sassprobe.lint.registry import Check, Severity

_ACCESSES = ("LDS", "STS", "LDSM", "STSM", "LDGSTS")


def _ways(lanes: Lanes, site: Site) -> int | domain.Unknown:
    """The fewest that the worst warp can have."""
    # Which threads run it is slow to work out, and fewer have no more conflicts than all.
    ways = _ways_of(lanes, site, lanes.threads.running)
    return ways if ways == 1 or isinstance(ways, domain.Unknown) else _ways_of(lanes, site, None)


def _ways_of(lanes: Lanes, site: Site, running: int | None) -> int | domain.Unknown:
    cases = access_costs.wavefronts(lanes, site, running)
    if isinstance(cases, domain.Unknown):
        return cases
    figure = access_costs.figure(cases, lambda warp: warp.ways if warp.needed > warp.ideal else 1)
    return int(figure.low) if figure else 1


def find(code: Inspection) -> Iterator[Remark]:
    if code.has("LDS", "STS", "LDSM", "STSM", "LDGSTS") and code.body.assumed_block:
        yield AssumedBlock(code.body.assumed_block)
    # Accesses that differ only by whole words of offset have the same conflicts.
    alike: dict[object, list[Site]] = {}
    for site in code.sites(*_ACCESSES):
        key = code[site].mnemonic, code.base(site, 0), code.offset(site, 0) % 4
        alike.setdefault((key, site.node, code.body.ssa.guard(site)), []).append(site)
    cures: dict[object, str] = {}
    for sites in alike.values():
        site = sites[0]
        lanes = code.body.lanes
        ways = _ways(lanes, site)
        if isinstance(ways, domain.Unknown) and not ways.is_data and code.loop_of(site):
            lanes = code.body.first_trip
            early = _ways(lanes, site)
            ways = ways if early == 1 else early
        if isinstance(ways, domain.Unknown):
            yield Skip(f"the address of {at(site)} {ways}")
        elif ways > 1 and any(_ways(other, site) == 1 for other in code.body.other_lanes):
            yield Skip(f"the conflicts of {at(site)} depend on the block's shape")
        elif ways > 1:
            name = code[site].mnemonic
            if lanes is not code.body.lanes:
                summary = f"{name} has a bank conflict of {ways} ways on its loop's first trip."
                yield code.finding(sites, summary, "pad_rows", ways * len(sites))
                continue
            if (name, ways) not in cures or code.function.unit.has_lines:
                cures[name, ways] = _layout(code, site, [same[0] for same in alike.values()])
            layout = cures[name, ways]
            cure = "swizzle_columns" if layout.startswith("XOR") else "pad_rows"
            advice = f"There is no conflict if you {layout}." if layout else ""
            summary = f"{name} has a bank conflict of {ways} ways."
            yield code.finding(sites, summary, cure, ways * len(sites), advice)


def _layout(code: Inspection, worst: Site, sites: list[Site]) -> str:
    lanes = code.body.lanes
    addresses = {site: lanes.address(site, code[site].addresses[0]) for site in sites}
    known = {site: each for site, each in addresses.items() if isinstance(each, Value)}
    low, high = known[worst].cases.min(), known[worst].cases.max()
    patterns = {
        site: Pattern(access_costs.shared_access(code[site]), address, lanes.running(site))
        for site, address in known.items()
        if address.cases.min() <= high and address.cases.max() >= low
    }
    return conflict_free(patterns.pop(worst), list(patterns.values()), lanes.threads.count)


CHECK = Check("bank-conflict", Severity.SLOW, __doc__, find)
