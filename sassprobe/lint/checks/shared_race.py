"""Two threads use one shared word, at least one of them writes it, and nothing orders them.

Threads run in any order, so a read may see the old value or the new, and an update may be lost.
This takes in a loop that lacks its second barrier, an atomic beside a plain access, lanes with no
__syncwarp between them, and another block's memory with no cluster barrier. Threads that all store
the same value do not race.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import Finding, Remark
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.events import writes_shared
from sassprobe.lint.sync.hazards import Fault, Hazard
from sassprobe.lint.sync.survey import judge

_LOST_UPDATES = (
    "Several lanes update one word, so updates would be lost even with a barrier. Use an atomic, "
    "or join the lanes' values first."
)
_RIVALS = {
    Fault.RACE: ("warp", "barrier", "barrier_between"),
    Fault.RACE_IN_WARP: ("lane", "__syncwarp", "between_lanes"),
    Fault.RACE_IN_CLUSTER: ("block", "cluster barrier", "between_blocks"),
}


def find(code: Inspection) -> Iterator[Remark]:
    return judge(code, writes_shared, [*_RIVALS, Fault.OUTLIVED_BLOCK, Fault.NO_RELEASE], _finding)


def _finding(code: Inspection, hazard: Hazard) -> Finding:
    fault, site, earlier = hazard.fault, hazard.site, hazard.earlier
    name = code[site].opcode
    if earlier is None:
        summary = f"{name} uses another block's shared memory, and that block may have exited."
        advice = "End the kernel with a cluster barrier."
        return code.finding([site], summary, "between_blocks", advice=advice)
    if fault is Fault.NO_RELEASE:
        summary = (
            f"The cluster barrier does not release the {code[earlier].opcode} at {at(earlier)} to "
            f"another block's {name} at {at(site)}."
        )
        advice = "Leave out .relaxed, or call cluster.sync()."
        return code.finding([site, earlier], summary, "between_blocks", advice=advice)
    if earlier == site and fault is Fault.RACE:
        summary = (
            f"Several threads store different values to one word with the {name} at {at(site)}."
        )
        advice = "Let one thread store it, or use an atomic."
        return code.finding([site], summary, "barrier_between", advice=advice)
    rival, barrier, cure = _RIVALS[fault]
    summary = (
        f"One {rival}'s {name} at {at(site)} and another's {code[earlier].opcode} at {at(earlier)} "
        f"use the same word, with no {barrier} between."
    )
    advice = _LOST_UPDATES if _is_a_common_update(code, site, earlier) else ""
    return code.finding([site, earlier], summary, cure, advice=advice)


def _is_a_common_update(code: Inspection, *sites: Site) -> bool:
    """Whether they load and store one address, which several lanes of a warp have."""
    accesses = [access for site in sites for access in code.body.accesses.at(site)]
    stores = [access for access in accesses if not access.reads]
    if len(stores) != 1 or len({(access.base, access.offset) for access in accesses}) != 1:
        return False
    lanes, (store,) = code.body.lanes, stores
    address = store.address(lanes)
    if not isinstance(address, Value) or address.uniformity is Uniformity.LANE:
        return False
    running = lanes.threads.flags(lanes.surely_running(store.site))[:WARP]
    starts = np.broadcast_to(address.cases[0, :WARP], WARP)[running]
    return len(np.unique(starts)) < len(starts)


CHECK = Check("shared-race", Severity.WRONG, __doc__, find)
