"""From a trace to cycles: the busiest scheduler is simulated, and no unit may be over full."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.analysis.cycles.scheduler import Run, Scheduler
from sassprobe.analysis.cycles.steps import LSU, NO_PIPE, Step
from sassprobe.isa.banks import ROW_BYTES
from sassprobe.isa.timing import PIPES, Mechanism, Timing

SCHEDULERS = 4
_BUDGET = 7000  # steps, which keeps a loop to some tens of milliseconds
_LEAST_LAPS, _MOST_LAPS = 3, 16
_ENOUGH_WARPS = 4  # on one scheduler, to hide all but the waits for memory


class Simulated(NamedTuple):
    cycles: float
    loads: dict[str, float]  # the cycles for which each unit is busy
    run: Run


def demands_of(step: Step) -> dict[str, float]:
    """Cycles of a scheduler's issue and pipes; wavefronts of the SM's banks; bytes of L2."""
    demands = {"issue": 1 + step.replay, "lsu": step.wavefronts, "l2": step.bytes}
    if step.takes_either:
        demands["fma"] = step.interval / 2
        return demands
    for name in (PIPES[pipe] for pipe in (step.pipe, step.second_pipe) if NO_PIPE < pipe < LSU):
        if name.startswith("fma"):
            demands["fma"] = demands.get("fma", 0) + step.interval / 2
        if name != "fma_lite":
            demands["tensor" if name == "wgmma" else name] = step.interval
    return demands


def loads_of(steps: Sequence[Step], timing: Timing, warps: int) -> dict[str, float]:
    numbers, busiest = timing.numbers, -(-warps // SCHEDULERS)
    scales = {"lsu": warps * ROW_BYTES / numbers["shared_rate"], "l2": warps / numbers["l2_rate"]}
    loads: dict[str, float] = defaultdict(float)
    for step in steps:
        for unit, demand in demands_of(step).items():
            loads[unit] += demand * scales.get(unit, busiest)
    if "|" not in timing.pipes["fp32"]:  # there is no second half
        loads["fma"] = 0
    if not any(PIPES[step.pipe] in ("tensor", "wgmma") for step in steps if step.pipe < LSU):
        loads["tensor"] = 0  # FP64 holds it too, and is shown as itself
    if len(steps) > numbers["cached_code"]:
        loads["fetch"] = len(steps) * numbers["uncached_fetch"]
    return {unit: cycles for unit, cycles in loads.items() if cycles}


def simulate(
    steps: Sequence[Step], timing: Timing, warps: int, block_warps: int, budget: int = _BUDGET
) -> Simulated:
    """A larger `budget` of steps lets more of the warps of a long loop be simulated."""
    busiest, together = -(-warps // SCHEDULERS), -(-min(block_warps, warps) // SCHEDULERS)
    if not any(step.joins_block for step in steps):
        together = 1
    affordable = max(_ENOUGH_WARPS, budget // (len(steps) * _LEAST_LAPS))
    simulated = min(busiest, max(together, affordable // together * together))
    loads = loads_of(steps, timing, warps)

    # Fewer warps that wait as much less for memory keep the units just as busy.
    scale = busiest / simulated
    if scale > 1:
        far = (Mechanism.GLOBAL, Mechanism.COPY)
        steps = [replace(s, latency=s.latency / scale) if s.mechanism in far else s for s in steps]

    laps = min(_MOST_LAPS, max(_LEAST_LAPS, _BUDGET // (len(steps) * simulated)))
    deepest = max((allowed for step in steps for _, allowed in step.waits), default=0)
    warming = max(1, laps // 4, min(deepest, laps // 2))
    scheduler = Scheduler(steps, timing.numbers, simulated, together, warps / busiest)
    run = scheduler.run(warming, laps - warming)
    return Simulated(max(run.cycles * scale, *loads.values()), loads, run)
