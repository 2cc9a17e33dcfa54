"""A wgmma's sums are not in their registers until it has been waited for."""

from __future__ import annotations

from sassprobe.emulator.native.language import first_lane, vector
from sassprobe.emulator.sanitizer.arena import party_of, report
from sassprobe.emulator.sanitizer.state import AGENT_SHIFT, WRITES, Agent, Kind, Watch
from sassprobe.emulator.state import LANES, Status, Warp


def start_summing(warp: Warp, lanes: int, first: int, count: int, pc: int) -> int:
    watch = Watch(warp.watch)
    for register in range(first, first + count):
        watch.summed_by[register], watch.summed_at[register] = pc, watch.time
    return Status.NEXT


def require_summed(warp: Warp, lanes: int, register: int, flags: int, pc: int) -> int:
    """The step before another instruction uses such a register."""
    watch = Watch(warp.watch)
    if watch.summed_by[register]:
        early = lanes & ~(vector(watch.done + LANES * Agent.WGMMA) > watch.summed_at[register])
        if early:
            watch.pc, watch.flags = pc, flags
            finding = report(watch, Kind.EARLY_SUM, watch.summed_by[register], first_lane(early))
            if finding:
                finding.offset, wgmma = register, party_of(finding, False)
                wgmma.ticket, wgmma.warp = watch.cluster.ticket, watch.number
                wgmma.lane, wgmma.flags = first_lane(early), WRITES | Agent.WGMMA << AGENT_SHIFT
    return Status.NEXT
