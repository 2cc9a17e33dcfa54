"""The cycles that a finding's instructions add to the busiest unit that they use."""

from __future__ import annotations

from collections import defaultdict

from sassprobe.analysis.cycles.prediction import residents_of
from sassprobe.analysis.cycles.simulation import loads_of
from sassprobe.analysis.cycles.steps import step_of
from sassprobe.analysis.cycles.trace import Executed, costed_at, least_sectors
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import Finding, Heat
from sassprobe.lint.inspection import Inspection

# The cure of the first kind removes the instructions, and that of the second only their waste.
_REMOVED = ("slow-convert", "stray-fp64", "emulated", "local-memory", "operand-copies")
_WASTEFUL = ("bank-conflict", "uncoalesced")


def priced(check: str, finding: Finding, code: Inspection) -> Finding:
    """For each iteration of all resident warps. It takes no simulation, so lint stays quick."""
    if finding.heat is Heat.STRAIGHT or check not in (*_REMOVED, *_WASTEFUL):
        return finding
    body, timing = code.body, code.function.timing
    by_loop: dict[Loop | None, list[Site]] = defaultdict(list)
    for address in finding.addresses:
        for site in body.sites_at(address)[:1]:
            by_loop[code.loop_of(site)].append(site)
    sites = next(iter(by_loop.values()), [])  # the hottest come first

    def executed(site: Site) -> Executed:
        if check in _REMOVED:
            return Executed(code[site], 0)
        whole = costed_at(body, site, -(-body.block.threads // WARP)).executed
        extra_sectors = max(0, whole.sectors - least_sectors(body.accesses.at(site)[-1]))
        return whole._replace(wavefronts=whole.wavefronts - whole.ideal, sectors=extra_sectors)

    try:
        steps = [step_of(executed(site), timing, 0) for site in sites]
    except InputError:
        return finding
    loads = loads_of(steps, timing, residents_of(body).warps)
    units = ("lsu", "l2") if check in _WASTEFUL else loads
    return finding._replace(cycles=round(max((loads.get(unit, 0) for unit in units), default=0)))
