"""Lanes of a warp that want different words of one bank of shared memory.

They take turns, so the access is that many times slower. The layout that is named has been tried
on every access of that array whose addresses are known. Two ways are only a hint outside the main
loop, in a store of what comes straight from global memory, and beside a bulk copy or a wgmma.
Beside those, so is any store for which no better layout is known.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from sassprobe.analysis import access_costs
from sassprobe.analysis.accesses import Access
from sassprobe.analysis.lanes.domain import Cause, Strided, Unknown
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.isa.banks import BANK_BYTES, Wavefronts
from sassprobe.lint.findings import AssumedBlock, Finding, Heat, Remark, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.kind_tests import (
    is_global_load,
    reads_shared_by_descriptor,
)
from sassprobe.lint.layouts import Layout, Pattern, conflict_free
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.events import makes_generic_pointers
from sassprobe.sass.kinds import (
    Copy,
    Space,
    SpaceTest,
)

_WAYS_BY_MISALIGNMENT = 2
# Other warps' arithmetic hides a few turns, and with no loop so does the wait for global memory.
_LEAST_SHARE_IN_A_LOOP, _LEAST_SHARE_ONCE = 0.1, 0.3
_NO_LAYOUT = "No padding is known to clear every access of this array, so lint yours again."
_FIXED_LAYOUT = "it may fill a tile whose layout a bulk copy or a wgmma fixes"
_DESCRIPTORS = (
    "If a bulk copy or a wgmma uses this array too, it expects the present layout, and must be "
    "told of the new one."
)


def _ways(lanes: Lanes, site: Site) -> int | Unknown:
    """The fewest that the worst warp can have."""
    # Which threads run it is slow to work out, and fewer have no more conflicts than all.
    ways = _ways_of(lanes, site, lanes.threads.running)
    is_settled = ways == 1 or (isinstance(ways, Unknown) and ways.is_data)
    return ways if is_settled else _ways_of(lanes, site, None)


def _ways_of(lanes: Lanes, site: Site, running: int | None) -> int | Unknown:
    cases = access_costs.wavefronts(lanes, site, running)
    if isinstance(cases, Unknown):
        return cases
    figure = access_costs.figure(cases, _ways_of_warp)
    if figure and figure.low == 1 and figure.high > _WAYS_BY_MISALIGNMENT:
        return Unknown(Cause(site.number, "only the run knows"))
    return int(figure.low) if figure else 1


def _ways_of_warp(warp: Wavefronts) -> int:
    return warp.ways if warp.needed > warp.ideal else 1


def _in_words(lanes: Lanes, site: Site, fewest: int) -> str:
    """A range, if the run decides."""
    cases = access_costs.wavefronts(lanes, site)
    figure = None if isinstance(cases, Unknown) else access_costs.figure(cases, _ways_of_warp)
    if figure and figure.high > fewest:
        return f"{fewest} to {int(figure.high)} ways"
    return f"{fewest} ways"


def find(code: Inspection) -> Iterator[Remark]:
    accesses = code.accesses(Space.SHARED)
    if code.of_kind(SpaceTest) and not makes_generic_pointers(code):
        accesses = code.without_space_arms(accesses)
    if accesses and code.body.assumed_block:
        yield AssumedBlock(code.body.assumed_block)
    # Accesses that differ only by whole words of offset have the same conflicts.
    alike: dict[object, list[Access]] = defaultdict(list)
    for access in accesses:
        address = access.base, access.offset % BANK_BYTES
        alike[code[access.site].mnemonic, address, access.site.node, access.guard].append(access)
    layouts: dict[object, Layout | None] = {}
    for same in alike.values():
        site, lanes = same[0].site, code.body.lanes
        ways = _ways(lanes, site)
        has_changing_stride = isinstance(ways, Strided) and not code.is_triton
        if isinstance(ways, Unknown) and not ways.is_data and code.loop_of(site):
            lanes = code.body.first_trip
            early = _ways(lanes, site)
            ways = ways if early == 1 else early
        if isinstance(ways, Unknown):
            yield Skip(f"the address of {at(site)} {ways}")
        elif ways > 1 and any(_ways(other, site) == 1 for other in code.body.other_lanes):
            yield Skip(f"the conflicts of {at(site)} depend on the block's shape")
        elif ways > 1 and lanes is not code.body.lanes:
            words = f"{_in_words(lanes, site, ways)} on its loop's first trip"
            finding = _finding(code, same, ways, words, None)
            by_neighbours = finding._replace(cure="neighbouring_words", advice="")
            yield by_neighbours if has_changing_stride else finding
        elif ways > 1:
            key = code[site].mnemonic, ways
            if key not in layouts or code.function.unit.has_lines:
                layouts[key] = _layout(code, same[0], [group[0] for group in alike.values()])
            words = _in_words(lanes, site, ways)
            elsewhere = (_ways(other, site) for other in code.body.other_lanes)
            if fewer := [n for n in elsewhere if not isinstance(n, Unknown) and n < ways]:
                words += f", or {fewer[0]} in a block that is 16 threads wide"
            finding = _finding(code, same, ways, words, layouts[key])
            yield finding.as_hint(_excuse_for_two_ways(code, same[0]) if ways == 2 else "")


def _excuse_for_two_ways(code: Inspection, access: Access) -> str:
    if code.heat(access.site) is not Heat.MAIN_LOOP:
        return "two ways cost little outside the main loop"
    if code.contains(reads_shared_by_descriptor):
        return "two ways cost little, and a bulk copy or a wgmma may fix the layout"
    kinds = (code[site].kind for site in (access.site, *_near_producers(code, access.site)))
    is_staging = access.writes and any(isinstance(k, Copy) or is_global_load(k) for k in kinds)
    return "the data comes from global memory, which is slower than two ways" if is_staging else ""


def _near_producers(code: Inspection, store: Site) -> list[Site]:
    """Of its value, also through one step such as a conversion."""
    producers = code.body.ssa.producers
    register = code[store].sources[-1].register
    first = producers(store, [] if register is None else [register])
    return [*first, *(site for step in first for site in producers(step))]


def _finding(
    code: Inspection, same: list[Access], ways: int, words: str, layout: Layout | None
) -> Finding:
    sites = [access.site for access in same]
    summary = f"{code[sites[0]].mnemonic} has a bank conflict of {words}."
    cure = "swizzle_columns" if layout and not layout.padding else "pad_rows"
    advice = [f"There is no conflict if you {layout.words}." if layout else _NO_LAYOUT]
    if code.contains(reads_shared_by_descriptor):
        advice.append(_DESCRIPTORS)
    said = "" if code.is_triton else " ".join(advice)  # Triton chooses the layout itself
    finding = code.finding(sites, summary, cure, ways * len(sites), said)
    least_share = _LEAST_SHARE_IN_A_LOOP if finding.heat else _LEAST_SHARE_ONCE
    finding = finding.wasting((ways - 1) * code.workload.cycles(sites), least_share)
    if layout:
        return finding._replace(padding=layout.padding)
    fills_an_operand = same[0].writes and code.contains(reads_shared_by_descriptor)
    return finding.as_hint(_FIXED_LAYOUT if fills_an_operand else "")


def _layout(code: Inspection, worst: Access, accesses: list[Access]) -> Layout | None:
    lanes = code.body.lanes
    addresses = ((access.site, access.address(lanes)) for access in accesses)
    known = {site: address for site, address in addresses if isinstance(address, Value)}
    if worst.site not in known:
        return None
    low, high = known[worst.site].cases.min(), known[worst.site].cases.max()
    patterns = {
        site: Pattern(access_costs.shared_access(code[site]), address, lanes.running(site))
        for site, address in known.items()
        if address.cases.min() <= high and address.cases.max() >= low
    }
    return conflict_free(patterns.pop(worst.site), list(patterns.values()), lanes.threads)


CHECK = Check("bank-conflict", Severity.SLOW, __doc__, find, is_cheap_once=True)
