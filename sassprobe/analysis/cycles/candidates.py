"""The few ordinary paths of a loop among which the costliest is.

Cycles do not add up along a path, since its units work side by side. But each unit's load does, and
so does the time that a lone warp takes. The heaviest path by each of those is a candidate.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from sassprobe.analysis.cycles.path import OrdinaryPaths
from sassprobe.analysis.cycles.simulation import loads_of
from sassprobe.analysis.cycles.steps import Step, step_of
from sassprobe.analysis.cycles.trace import Trace, Tracer, with_worst_conflicts
from sassprobe.analysis.roles import Role
from sassprobe.isa.timing import Timing

_LONE_WARP, _WORST_BANKS, _EVERYTHING = "a lone warp", "the banks at worst", "everything"
_TIE_BREAK = 1e-3  # of a lone warp's time
_WORTH_SIMULATING = 0.5  # of the heaviest unit's load


def candidates(paths: OrdinaryPaths, tracer: Tracer, warps: int) -> list[Trace]:
    if not paths.has_choices:
        return [tracer.trace(paths.heaviest({})[1])]
    loads = {node: _loads(tracer, node, warps) for node in paths.nodes}

    def heaviest(unit: str) -> dict[int, float]:
        return {
            node: load.get(unit, 0) + _TIE_BREAK * load[_LONE_WARP] for node, load in loads.items()
        }

    units = sorted({unit for load in loads.values() for unit in load})
    found = {unit: paths.heaviest(heaviest(unit)) for unit in units}
    most = max(found[unit][0] for unit in units if unit not in (_EVERYTHING, _WORST_BANKS))
    distinct = {
        tuple(path.nodes): path
        for unit, (weight, path) in found.items()
        if unit in (_LONE_WARP, _EVERYTHING) or weight >= _WORTH_SIMULATING * most
    }
    return list(map(tracer.trace, distinct.values()))


def _loads(tracer: Tracer, node: int, warps: int) -> dict[str, float]:
    body, timing = tracer.body, tracer.body.function.timing
    loop = body.forest.innermost.get(node)
    if loop and body.loops.of(loop) is Role.WAIT:
        # A wait is taken to end at once, so the shortest way through it is the one.
        return {_LONE_WARP: -len(body.graph.spans[node])}
    block = tracer.block(node)
    steps = [step_of(executed, timing, 0) for executed in block.executed]
    loads = loads_of(steps, timing, warps) | {_LONE_WARP: _time_alone(steps, timing)}
    loads[_EVERYTHING] = sum(loads.values())
    worst = with_worst_conflicts(block.executed, block.unknown_conflicts)
    if block.unknown_conflicts:
        steps = [step_of(executed, timing, 0) for executed in worst]
    loads[_WORST_BANKS] = loads_of(steps, timing, warps).get("lsu", 0)
    return loads


def _time_alone(steps: Sequence[Step], timing: Timing) -> float:
    """Until one warp has run a block and has all its results."""
    now = 0.0
    done: dict[int, float] = defaultdict(float)  # by scoreboard
    for step in steps:
        now = max(now, *(done[scoreboard] for scoreboard, _ in step.waits), 0)
        if step.write_scoreboard is not None:
            done[step.write_scoreboard] = now + step.latency
        now += step.stall + step.replay
    return max(now, *done.values(), 0) + timing.numbers["taken_branch"] / 2
