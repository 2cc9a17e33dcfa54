"""A loop's cycles, with what bounds them and what was assumed to get them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.cycles.blame import Cause, blame
from sassprobe.analysis.cycles.candidates import candidates
from sassprobe.analysis.cycles.edits import Edits, edited
from sassprobe.analysis.cycles.path import OrdinaryPaths, whole_function
from sassprobe.analysis.cycles.simulation import Simulated, simulate
from sassprobe.analysis.cycles.steps import Step, steps_of
from sassprobe.analysis.cycles.trace import Executed, Trace, Tracer, with_worst_conflicts
from sassprobe.analysis.limits import has_only_dynamic_shared, require_launchable, warps_that_fit
from sassprobe.analysis.loops import Loop
from sassprobe.errors import InputError
from sassprobe.isa.occupancy import WARP
from sassprobe.isa.opcodes import POSITION_DEPENDENT
from sassprobe.isa.timing import Timing
from sassprobe.sass.instruction import UNNAMED

_MOST_REMEMBERED = 4096


class Basis(Enum):
    """Where the number of resident warps comes from."""

    GIVEN = "as given"
    OCCUPANCY = "assumed: as many blocks as fit"
    ONE_BLOCK = "assumed: one block, since the input does not say how many fit"


class Residents(NamedTuple):
    warps: int
    basis: Basis


class Prediction(NamedTuple):
    cycles: float
    residents: Residents
    warps: int  # those of them that run this loop
    loads: dict[str, float]  # the cycles for which each unit is busy, the busiest first
    cause: Cause
    costs: dict[int, float]  # by address, the costliest first; they add up to `cycles`
    bytes: float  # to and from global memory, for all warps
    is_calibrated: bool

    @property
    def caveat(self) -> str:
        return "" if self.is_calibrated else "uncalibrated"


def residents_of(body: Body) -> Residents:
    function, threads = body.function, body.block.threads
    if function.launch.warps:
        return Residents(function.launch.warps, Basis.GIVEN)
    fit = warps_that_fit(function, threads) if function.resources.registers else 0
    if fit and not has_only_dynamic_shared(function):
        return Residents(fit, Basis.OCCUPANCY)
    return Residents(-(-threads // WARP), Basis.ONE_BLOCK)


_remembered: dict[object, tuple[Sequence[Step], Simulated]] = {}


def _simulated(
    trace: Sequence[Executed], timing: Timing, warps: int, block_warps: int
) -> tuple[Sequence[Step], Simulated]:
    """A library's instances share their loops, so each is simulated once, wherever it lies."""
    operations = (executed.operation for executed in trace)
    texts = (o.opcode if o.opcode in POSITION_DEPENDENT else str(o) for o in operations)
    key = timing, warps, block_warps, tuple(texts), tuple(executed[1:] for executed in trace)
    if key not in _remembered:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        steps = steps_of(trace, timing)
        _remembered[key] = steps, simulate(steps, timing, warps, block_warps)
    return _remembered[key]


def _with_callees(body: Body, loop: Loop) -> tuple[Body, Loop]:
    """The same loop, with the code of the functions that it calls and that were compiled apart."""
    if loop.headers == (ENTRY,):
        joined = body.with_callees
        return (body, loop) if joined is body else (joined, whole_function(joined))
    lasts = (body.operations[body.graph.spans[node][-1]] for node in loop.nodes)
    if not any(operation.calls_elsewhere for operation in lasts) or body.with_callees is body:
        return body, loop
    joined = body.with_callees
    same = [other for other in joined.forest.loops if other.address == loop.address]
    return (joined, same[0]) if same else (body, loop)


class LoopModel:
    """One loop of a function, to be asked about as it is and as it might be."""

    def __init__(
        self, body: Body, loop: Loop, unnamed_are_slow: bool = False, without: Sequence[Loop] = ()
    ) -> None:
        """Inner loops are taken once, apart from those that it is `without`."""
        left_out = {node for inner in without for node in inner.nodes}
        require_launchable(body)
        unseen = body.unseen_callees if body.function.calls_pointers else []
        body, loop = _with_callees(body, loop)
        tracer = Tracer(body, loop.headers[0], left_out)
        if not tracer.running and body.widest:  # the assumed block is too small to run the loop
            body = body.widest
            tracer = Tracer(body, loop.headers[0], left_out)
        self.residents, self.timing = residents_of(body), body.function.timing
        self.body, self._loop_warps = body, tracer.warps  # those of one block
        self._block_warps = -(-body.block.threads // WARP)
        paths = OrdinaryPaths(body, loop, unnamed_are_slow)
        jumps = list(filter(None, map(body.graph.jump, paths.nodes)))
        if unseen and any(jump.is_indirect_call for jump in jumps):
            raise InputError(f"the loop's cycles are not known: {unseen[0]}")
        self.calls_unnamed = any(UNNAMED in jump.callees for jump in jumps)
        self._traces = candidates(paths, tracer, self._running(self.residents.warps))
        self.trace: Trace = self._traces[0]  # of the costliest path
        if len(self._traces) > 1:
            self.trace = max(self._traces, key=lambda trace: self.cycles_of(trace.executed))

    def _running(self, residents: int) -> int:
        return -(-residents * self._loop_warps // self._block_warps)

    @property
    def warps(self) -> int:
        """The resident ones that run the loop."""
        return self._running(self.residents.warps)

    def cycles_of(self, trace: Sequence[Executed], residents: int = 0) -> float:
        warps = self._running(residents or self.residents.warps)
        _, simulated = _simulated(trace, self.timing, warps, self._loop_warps)
        return simulated.cycles

    def cycles(self, residents: int = 0) -> float:
        return max(self.cycles_of(trace.executed, residents) for trace in self._traces)

    def predict(self) -> Prediction:
        trace, warps = self.trace, self._running(self.residents.warps)
        steps, simulated = _simulated(trace.executed, self.timing, warps, trace.warps)
        cause, shares = blame(trace, steps, simulated, warps)
        costs: Counter[int] = Counter()
        for address, share in zip(trace.addresses, shares, strict=True):
            costs[address] += share * simulated.cycles  # type: ignore[assignment]
        return Prediction(
            simulated.cycles,
            self.residents,
            warps,
            dict(sorted(simulated.loads.items(), key=lambda load: -load[1])),
            cause,
            {address: cost for address, cost in costs.most_common() if cost},
            warps * sum(step.bytes for step in steps),
            bool(self.timing.measured_on),
        )

    @property
    def unknown_conflicts(self) -> list[int]:
        """The addresses of such accesses, on any path that could be the costliest."""
        traces = self.trace, *self._traces
        found = (trace.addresses[place] for trace in traces for place in trace.unknown_conflicts)
        return list(dict.fromkeys(found))

    def with_worst_conflicts(self) -> float:
        """If each access whose address is not known had all its lanes in one bank."""
        return max(
            self.cycles_of(with_worst_conflicts(trace.executed, trace.unknown_conflicts))
            for trace in self._traces
        )

    def cycles_with(self, edits: Edits) -> float:
        return max(self.cycles_of(edited(trace, edits)) for trace in self._traces)
