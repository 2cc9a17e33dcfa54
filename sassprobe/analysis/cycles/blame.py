"""Why a simulated loop takes as long as it does, and which of its instructions cost that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sassprobe.analysis.cycles.simulation import Simulated, demands_of
from sassprobe.analysis.cycles.steps import Step
from sassprobe.analysis.cycles.trace import Trace
from sassprobe.isa.timing import Mechanism

_FULL = 0.8  # a unit that is this busy is the bound
_CONFLICTS_MATTER = 0.25  # of the wavefronts
_UNITS = {
    "issue": "issue",
    "lsu": "the load-store unit",
    "l2": "the assumed rate of L2",
    "fetch": "fetching more code than the instruction cache holds",
}


class Cause(NamedTuple):
    kind: str  # pipe, issue, conflicts, memory, fetch, chain, registers, wait or barrier
    text: str  # continues "bound by"
    unit: str = ""


def blame(
    trace: Trace, steps: Sequence[Step], simulated: Simulated, warps: int
) -> tuple[Cause, list[float]]:
    """The cause, and each step's share of the cycles."""
    unit, load = max(simulated.loads.items(), key=lambda pair: pair[1])
    if load >= _FULL * simulated.cycles:
        demands = [demands_of(step).get(unit, unit == "fetch") for step in steps]
        return _full_unit(trace, unit, demands), _shares(demands)

    # Then the warps mostly wait. A stall is its instruction's, and a wait that of what it awaits.
    run, stalls = simulated.run, [step.stall + step.replay for step in steps]
    waits, barriers, queued = ([0.0] * len(steps) for _ in range(3))
    for place, step in enumerate(steps):
        if run.waited[place]:
            waits[_awaited(steps, place)] += run.waited[place]
        if run.at_barrier[place]:
            barriers[_barrier_before(steps, place)] += run.at_barrier[place]
        known = run.waited[place] + run.at_barrier[place] + run.on_registers[place]
        queued[place] = max(0, run.spent[place] - known - stalls[place - 1]) if step.pipe else 0
    costs = list(map(sum, zip(stalls, waits, barriers, queued, run.on_registers, strict=True)))

    reasons = {
        "chain": sum(stalls) - len(steps),
        "wait": sum(waits),
        "barrier": sum(run.at_barrier),
        "registers": sum(run.on_registers) * -(-warps // 4),
        "unit": sum(queued),
    }
    reason = max(reasons, key=reasons.__getitem__)
    if reason == "unit":
        cause = _full_unit(trace, unit, [demands_of(step).get(unit, 0) for step in steps])
    elif reason == "wait":
        cause = Cause("wait", f"waiting for {_most_of(trace, waits)}")
    elif reason == "barrier":
        cause = Cause("barrier", "waiting at barriers")
    elif reason == "registers":
        cause = Cause("registers", "conflicts in the register banks")
    else:
        cause = Cause("chain", "a dependency chain, with too few warps to fill its stalls")
    return cause, _shares(costs)


def _shares(costs: Sequence[float]) -> list[float]:
    total = sum(costs)
    return [cost / total for cost in costs]


def _most_of(trace: Trace, costs: Sequence[float]) -> str:
    """The opcodes that have most of these costs."""
    totals: Counter[str] = Counter()
    for executed, cost in zip(trace.executed, costs, strict=True):
        totals[executed.operation.opcode] += cost  # type: ignore[assignment]
    (_, most), *_ = leading = totals.most_common(3)
    return ", ".join(opcode for opcode, cost in leading if cost >= most / 3)


def _full_unit(trace: Trace, unit: str, demands: Sequence[float]) -> Cause:
    excess = [executed.wavefronts - executed.ideal for executed in trace.executed]
    if unit == "lsu" and sum(excess) >= _CONFLICTS_MATTER * sum(demands):
        return Cause("conflicts", f"bank conflicts of {_most_of(trace, excess)}", unit)
    kind = {"issue": "issue", "l2": "memory", "fetch": "fetch"}.get(unit, "pipe")
    name = _UNITS.get(unit, f"the {unit} pipe")
    return Cause(kind, f"{name} ({_most_of(trace, demands)})", unit)


def _before(steps: Sequence[Step], place: int) -> list[int]:
    return [(place - back) % len(steps) for back in range(1, len(steps) + 1)]


def _awaited(steps: Sequence[Step], place: int) -> int:
    """The last step to raise a scoreboard that this one awaits. A commit stands for its copies."""
    scoreboards = {scoreboard for scoreboard, _ in steps[place].waits}
    earlier = _before(steps, place)
    raisers = [p for p in earlier if steps[p].write_scoreboard in scoreboards]
    raisers = raisers or [p for p in earlier if steps[p].read_scoreboard in scoreboards]
    copies = [p for p in earlier if steps[p].mechanism is Mechanism.COPY]
    if raisers and copies and steps[raisers[0]].mechanism is Mechanism.COMMIT:
        return copies[0]
    return raisers[0] if raisers else place


def _barrier_before(steps: Sequence[Step], place: int) -> int:
    return next(p for p in _before(steps, place) if steps[p].mechanism is Mechanism.BARRIER)
