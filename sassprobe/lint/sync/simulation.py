"""Running a whole block through a kernel, along every path that a launch can take.

Threads run in groups, and the group that is furthest behind goes first, so groups meet where their
paths do. A choice that the whole block makes forks the state, and states meet in the same way.
"""

from __future__ import annotations

import heapq
from collections.abc import Hashable
from functools import partial
from itertools import count
from typing import NamedTuple

from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.barriers import MAY_HANG, NamedBarriers
from sassprobe.lint.sync.bounds import Bounds
from sassprobe.lint.sync.branches import Branches
from sassprobe.lint.sync.evaluation import Evaluator, View
from sassprobe.lint.sync.events import (
    UNSEEN_CALL,
    BulkAccess,
    Poll,
    ThreadAccess,
    UnseenCall,
    WarpSync,
    writes_shared,
)
from sassprobe.lint.sync.hazards import OF_BOUNDS, Hazard, Hazards
from sassprobe.lint.sync.inputs import Shape
from sassprobe.lint.sync.mbarriers import MBarriers
from sassprobe.lint.sync.memory import Memory
from sassprobe.lint.sync.program import Act, Compute, Guard, Program
from sassprobe.lint.sync.sizes import Sizes
from sassprobe.lint.sync.state import Doubts, Group, State, Unfinished
from sassprobe.lint.sync.trips import Trips
from sassprobe.sass.kinds import Barrier, Commit, Comparison, Completion, Fence, MBarrier, Wait

# The work that a simulation may take is linear in the program's size. Where the block is not
# known, as in most libraries, a long one seldom ends in a verdict.
_FREE_STEPS = 2000
_STEPS_PER_INSTRUCTION, _STEPS_PER_INSTRUCTION_FOR_ANY_BLOCK = 16, 2
_MOST_STATES = 64
_LONGEST_RUN = 200  # steps between two looks at what is left
TOO_LONG = "it has too many paths to follow"
_SHORT_PERIOD, _LONG_PERIOD = 2, 8  # trips: two buffers, or a pipeline's stages and their phases


class Outcome(NamedTuple):
    hazards: list[Hazard]
    unfinished: str  # why some path was not followed to its end; empty if all were
    threads_to_fill: int | None
    reads_block_shape: bool
    sizes: frozenset[Hashable]  # the parameters that give the problem's size, if the block is known

    @property
    def sure(self) -> list[Hazard]:
        return [hazard for hazard in self.hazards if not hazard.doubt]


def simulate(
    program: Program, shape: Shape, patience: int | None = None, is_guessed: bool = False
) -> Outcome:
    """`patience` limits the steps that it takes after the first hazard.

    If the block is only a guess, this raises TooManyThreads where it is too large.
    """
    return _Simulation(program, shape, is_guessed).run(patience)


class _Simulation:
    def __init__(self, program: Program, shape: Shape, is_guessed: bool) -> None:
        function = program.body.function
        self._program, self._hazards = program, Hazards()
        self._evaluator = evaluator = Evaluator(function, shape)
        self._bounds = Bounds(function, self._hazards, is_guessed)
        self._memory = Memory(program, evaluator, self._bounds, self._hazards)
        self._barriers = NamedBarriers(program, evaluator, self._hazards)
        self._mbarriers = MBarriers(program, evaluator, self._hazards)
        self._branches = Branches(program, evaluator)
        self._sizes = Sizes(program, evaluator) if shape.is_exact and not shape.trial else None

        operations = program.body.operations
        left = [operations[n].groups_left for n, e in program.events.items() if isinstance(e, Wait)]
        self._oldest = max(left, default=0) + 1  # older groups are all alike
        is_pipelined = bool(left) or any(isinstance(e, MBarrier) for e in program.events.values())
        has_accesses = any(map(writes_shared, program.events.values()))
        longest_period = _LONG_PERIOD if is_pipelined else _SHORT_PERIOD if has_accesses else 0
        self._trips = Trips(evaluator.threads, longest_period)

        self._states: dict[Hashable, State] = {}
        self._queue: list[tuple[tuple[int, ...], int, Hashable]] = []
        self._turns = count()
        self._ended_doubts: Doubts = frozenset()
        rate = _STEPS_PER_INSTRUCTION if shape.is_exact else _STEPS_PER_INSTRUCTION_FOR_ANY_BLOCK
        self._steps_left = _FREE_STEPS + rate * program.size

    def run(self, patience: int | None) -> Outcome:
        unfinished = ""
        self._schedule(State([Group(self._evaluator.threads.running, ENTRY)]))
        while self._queue:
            if patience is not None and self._hazards.faults - OF_BOUNDS:
                self._steps_left = min(self._steps_left, patience)
            if self._steps_left < 0 or len(self._states) > _MOST_STATES:
                unfinished = unfinished or TOO_LONG
                break
            state = self._states.pop(heapq.heappop(self._queue)[-1])
            try:
                for following in self._advance(state):
                    self._schedule(following)
            except Unfinished as reason:
                unfinished = unfinished or str(reason)
                self._ended_doubts |= state.doubts
        if self._memory.cluster:
            self._memory.cluster.report(self._hazards)
        return Outcome(
            list(self._hazards),
            unfinished,
            self._bounds.threads_to_fill,
            self._evaluator.inputs.reads_block_shape,
            self._sizes.found if self._sizes else frozenset(),
        )

    def _schedule(self, state: State) -> None:
        threads = self._evaluator.threads
        if not state.groups:
            self._memory.exit(state)
            self._ended_doubts |= state.doubts
            return
        state.gather(threads)
        key = tuple((g.place, g.threads, g.waiting) for g in state.groups), state.barriers
        if rival := self._states.get(key):
            others = (other.doubts for other in self._states.values() if other is not rival)
            outstanding = self._ended_doubts.union(*others)
            rival.join(state, threads, outstanding, partial(self._dominates, state.groups[0].node))
        else:
            self._states[key] = state
            place = next((g.place for g in state.groups if not g.waiting), state.groups[0].place)
            heapq.heappush(self._queue, (place, next(self._turns), key))

    def _dominates(self, node: int, site: Site) -> bool:
        return self._program.body.dominators.dominates(site.node, node)

    def _advance(self, state: State) -> list[State]:
        """Runs one group up to the end of its node, or until it has to wait."""
        self._steps_left -= 1
        group = next((group for group in state.groups if not group.waiting), None)
        if group is None:
            if not (self._barriers.release_block(state) or self._mbarriers.release(state, True)):
                self._barriers.report_deadlock(state)
                raise Unfinished(MAY_HANG)
            return [state]
        if self._is_at_header(group) and self._trips.begin(state, group):
            return self._without(state, group)

        steps, view = self._program.steps.get(group.node, ()), state.view(group)
        pause = group.index + _LONGEST_RUN
        while group.index < len(steps):
            if group.index == pause:
                return [state]
            step = steps[group.index]
            self._steps_left -= 1
            if isinstance(step, Guard):
                return self._branches.guard(state, group, step)
            if isinstance(step, Compute):
                self._compute(group, step, view)
            elif isinstance(step.event, Barrier | MBarrier):
                return self._synchronise(state, group, step)
            else:
                self._act(state, group, step)
            group.index += 1
        return self._branches.leave(state, group)

    def _compute(self, group: Group, step: Compute, view: View) -> None:
        kind = step.operation.kind
        if self._sizes and isinstance(kind, Comparison) and kind.type.is_integer:
            self._sizes.note(step, group, view)
        if step.site == self._memory.load_of_input:
            view = view._replace(loads_input=True)
        self._evaluator.run(step, view)

    @staticmethod
    def _is_at_header(group: Group) -> bool:
        if not group.frames or group.index:
            return False
        frame = group.frames[-1]
        return group.node in frame.loop.headers and len(frame.history) <= frame.trip

    @staticmethod
    def _without(state: State, group: Group) -> list[State]:
        """A group's later trips add nothing. Its threads go on in the groups that left the loop."""
        state.groups.remove(group)
        return [] if group.threads & ~state.running else [state]

    def _synchronise(self, state: State, group: Group, step: Act) -> list[State]:
        if isinstance(step.event, MBarrier):
            self._mbarriers.run(state, group, step, step.event)
            self._mbarriers.release(state, is_stalled=False)
        else:
            assert isinstance(step.event, Barrier)
            self._barriers.arrive(state, group, step, step.event)
        return [state]

    def _act(self, state: State, group: Group, step: Act) -> None:
        pending, threads = state.pending, group.threads
        match step.event:
            case ThreadAccess() as access:
                self._memory.access(state, group, step, access)
            case BulkAccess() as access:
                self._memory.bulk_access(state, group, step, access)
                if access.commits:
                    pending.commit(
                        Completion.WGMMA_GROUP, threads, self._oldest, state.needs_of(group)
                    )
            case WarpSync() as sync:
                self._sync_warps(state, group, sync)
            case Commit(kind):
                pending.commit(kind, threads, self._oldest, state.needs_of(group))
            case Wait(kinds):
                pending.wait(kinds, step.operation.groups_left, threads, state.needs_of(group))
            case Fence():
                pending.fence(threads, state.needs_of(group))
            case Poll():
                pending.doubt()
                group.has_polled = True
            case UnseenCall():
                raise Unfinished(UNSEEN_CALL)

    def _sync_warps(self, state: State, group: Group, sync: WarpSync) -> None:
        teams: dict[int, int] | None = {0: group.threads}
        if sync.members:
            members = self._evaluator.operand(state.view(group), sync.members).value
            assert isinstance(members, Value)
            teams = masks.by_value(members, group.threads, self._evaluator.threads)
        if teams is None:
            state.pending.doubt()
        for threads in (teams or {}).values():
            state.pending.sync_warps(threads, state.needs_of(group))
