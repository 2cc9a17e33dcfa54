"""Running a warp, or one thread, on terms. It knows effects, and no opcode.

A path is an instruction, the condition under which each lane is there, and the registers. The
earliest path goes first, so that paths meet again, and those that meet become one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from typing import Any, Protocol

from sassprobe.emulator.module import SYSTEM_PCS
from sassprobe.emulator.runtime.divergence import code_address
from sassprobe.emulator.state import ALL_LANES
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import TRUE, Expr, Op, joined, select
from sassprobe.prover.code import Row, Step
from sassprobe.prover.conditions import ALWAYS, NEVER, Condition, negated
from sassprobe.prover.memory import Apart, Memory
from sassprobe.prover.run import NeedsWarp, Run
from sassprobe.prover.solver import SolverFailed
from sassprobe.prover.work import EXECUTED, TERM, OutOfWork
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import Branch, Collective, Flow, Scope
from sassprobe.semantics.meaning import (
    FIRST_CONVERGENCE,
    BlockSync,
    Constant,
    Control,
    Converge,
    Effect,
    Exit,
    Jump,
    LeaveConvergence,
    Register,
    Result,
    Special,
    Trap,
    WarpSync,
    Yield,
)

Lanes = tuple[Condition, ...]
# Each gives the rows of an effect's results. `effects.py` has them.
Performer = Callable[["Turn", Any], Sequence[Row]]
_DEEPEST_CALL = 32


class Threads(Protocol):
    """What the launch tells a warp."""

    @property
    def present(self) -> Lanes: ...

    def special(self, special: Special) -> Row: ...

    def is_uniform(self, value: Expr) -> bool:
        """Whether the lanes that are not followed surely have this value too."""


@dataclass
class Path:
    pc: int
    lanes: Lanes
    calls: tuple[int, ...] = ()  # the pc of each call that has yet to return
    registers: dict[int, Row] = field(default_factory=dict)
    # For each jump back: how often the input decided that it was taken, and who last took it.
    trips: dict[tuple[int, ...], tuple[int, Lanes]] = field(default_factory=dict)
    regions: dict[int, object] = field(default_factory=dict)  # by convergence register

    @property
    def place(self) -> tuple[int, ...]:
        """A callee's code counts as lying at its call."""
        return *self.calls, self.pc

    def fork(self, lanes: Lanes) -> Path:
        registers, trips, regions = self.registers.copy(), self.trips.copy(), self.regions.copy()
        return replace(self, lanes=lanes, registers=registers, trips=trips, regions=regions)


class Turn:
    """One instruction on one path. `lanes` are those for which its guard holds."""

    def __init__(self, warp: Warp, path: Path, step: Step) -> None:
        self.warp, self.path, self.step, self.run = warp, path, step, warp.run
        self.results: dict[Result, Row] = {}
        self.effect = 0  # the number of the one at hand
        self.guards = warp.everyone
        self.lanes, self._is_symbolic = path.lanes, max(path.lanes) > ALWAYS
        if step.meaning.guard is not TRUE:
            self.guards = tuple(map(self.run.conditions.of, *self.rows(step.meaning.guard)))
            self.lanes = tuple(map(self.run.conditions.both, self.lanes, self.guards))
            self._is_symbolic = max(self.lanes) > ALWAYS

    def rows(self, *values: Expr) -> list[Row]:
        formula = self.step.formula(values)
        return formula.on(list(map(self._read, formula.inputs)), len(self.lanes))

    def where(self, truth: Expr) -> Lanes:
        if truth is TRUE:
            return self.lanes
        conditions = self.run.conditions
        return tuple(map(conditions.both, self.lanes, map(conditions.of, *self.rows(truth))))

    def truths(self, lanes: Lanes) -> Row:
        return list(map(self.run.conditions.truth, lanes))

    def apart(self, lane: int) -> Apart | None:
        """None while the warp runs as one."""
        if not self.warp.divergence:
            return None
        lanes = self.path.lanes
        company = (other for other, there in enumerate(lanes) if there in (lanes[lane], ALWAYS))
        return Apart(self.warp.divergence, lane, frozenset(company))

    def require_warp(self) -> None:
        if len(self.lanes) == 1:
            raise NeedsWarp

    def _read(self, leaf: Expr) -> Row:
        what, lanes = leaf.detail, len(self.lanes)
        if isinstance(what, Register):
            row = self.warp.register(self.path, what.number, leaf.width)
            return (
                list(map(self.run.conditions.under, self.lanes, row)) if self._is_symbolic else row
            )
        if isinstance(what, Result):
            return self.results[what]
        if isinstance(what, Constant):
            return [self.warp.memory.constant(what.bank, what.offset)] * lanes
        if what not in (Special.ACTIVE_LANES, Special.LIVE_LANES):
            return self.warp.threads.special(what)
        return [self.warp.lanes_present(self, what)] * lanes

    def write(self) -> None:
        step, path, conditions = self.step, self.path, self.run.conditions
        origins = self.run.origins
        for number, row in zip(step.meaning.writes, self.rows(*step.written), strict=True):
            for value in row:
                if value.op is not Op.CONST:
                    origins.setdefault(value, step.pc)
            new = self._of_first_lane(row) if number in step.broadcasts else row
            if self.lanes != path.lanes:
                guards = map(conditions.restricted, self.guards, path.lanes)
                old = self.warp.register(path, number, row[0].width)
                new = list(map(select, map(conditions.truth, guards), new, old))
            path.registers[number] = new
            if number >= FIRST_CONVERGENCE:
                path.regions[number] = object()

    def _of_first_lane(self, row: Row) -> Row:
        if not self.warp.threads.is_uniform(row[0]):
            self.require_warp()
        choices = [pair for pair in zip(self.lanes, row, strict=True) if pair[0] != NEVER]
        value = choices[-1][1]
        for condition, chosen in reversed(choices):
            value = select(self.run.conditions.truth(condition), chosen, value)
        return [value] * len(row)


class Warp:
    def __init__(
        self, run: Run, threads: Threads, memory: Memory, performers: dict[type[Effect], Performer]
    ) -> None:
        self.run, self.threads, self.memory, self._performers = run, threads, memory, performers
        self.everyone = (ALWAYS,) * len(threads.present)
        module = run.program.module
        self._start = module.starts[run.kernel]
        first = Path(self._start, threads.present)
        self.paths = {first.place: first}  # but for the one that is running
        self._warp_wide = module.cubin.attributes(run.kernel).warp_wide
        self.divergence = 0  # its number, or 0 while all the lanes are on one path
        self._divergences, self._lanes_when_whole = count(1), threads.present

    def register(self, path: Path, number: int, width: int) -> Row:
        if number not in path.registers:
            path.registers[number] = [self.run.undefined(width) for _ in path.lanes]
        return path.registers[number]

    def needs_other_lanes(self, turn: Turn) -> bool:
        return (turn.path.pc - self._start) * INSTRUCTION_BYTES in self._warp_wide

    def lanes_present(self, turn: Turn, which: Special) -> Expr:
        if len(turn.lanes) == 1 and min(turn.step.meaning.writes, default=0) >= FIRST_CONVERGENCE:
            return self.run.undefined()
        turn.require_warp()
        paths = [turn.path, *(self.paths.values() if which is Special.LIVE_LANES else ())]
        return joined(turn.truths(reduce(self.either, (path.lanes for path in paths))))

    def either(self, a: Lanes, b: Lanes) -> Lanes:
        return tuple(map(self.run.conditions.either, a, b))

    def _without(self, a: Lanes, b: Lanes) -> Lanes:
        return tuple(map(self.run.conditions.both, a, map(negated, b)))

    def _anyone(self, lanes: Lanes) -> Condition:
        return reduce(self.run.conditions.either, lanes)

    def barriers(self) -> Iterator[tuple[Turn, BlockSync]]:
        """Run it to its end. At each barrier of the block, the caller has its say."""
        while self.paths:
            path = min(self.paths.values(), key=self._rank)
            del self.paths[path.place]
            self.run.work.spend(EXECUTED)
            self._note_divergence(path)
            if path.pc == SYSTEM_PCS["__assertfail"]:
                self._trap(path.lanes)
                continue
            try:
                yield from self._execute(path)
            except (OutOfWork, SolverFailed):
                raise
            except Unfinished as error:
                self.run.refuse(self._anyone(path.lanes), str(error))

    def _note_divergence(self, running: Path) -> None:
        """Lanes that exit on a path of their own have not met the others again."""
        if self.paths:
            self.divergence = self.divergence or next(self._divergences)
        elif not self.divergence or running.lanes == self._lanes_when_whole:
            self.divergence, self._lanes_when_whole = 0, running.lanes

    def _rank(self, path: Path) -> tuple[bool, tuple[int, ...]]:
        """A path waits where the hardware would, since others may come from later code."""
        others = [other for other in self.paths.values() if other is not path]
        try:
            effects = self.run.step(path.pc).meaning.effects if others else ()
        except Unfinished:  # it will say so when it runs
            effects = ()
        waits = False
        for effect in effects:
            if isinstance(effect, Converge) and (region := path.regions.get(effect.register)):
                waits = any(other.regions.get(effect.register) is region for other in others)
            elif isinstance(effect, WarpSync | BlockSync):
                waits = len(path.lanes) > 1
        return waits, path.place

    def _execute(self, path: Path) -> Iterator[tuple[Turn, BlockSync]]:
        turn = Turn(self, path, step := self.run.step(path.pc))
        if self.needs_other_lanes(turn):
            turn.require_warp()
            if not isinstance(step.operation.kind, Collective):  # it is a __syncwarp
                for lane, condition in enumerate(turn.lanes):
                    self.memory.fence(Scope.WARP, lane, condition)
        if step.members is not None:
            self._require_members(turn, step.members)
        effects, going_on = step.meaning.effects if any(turn.lanes) else (), path.lanes
        for turn.effect, effect in enumerate(effects):
            if not isinstance(effect, Control):
                self._perform(turn, effect)
        # They read the registers as they were, and take effect after the writes.
        controls = [(e, self._operands(turn, e)) for e in effects if isinstance(e, Control)]
        for effect, _ in controls:
            if isinstance(effect, BlockSync):
                yield turn, effect
        if step.written and any(turn.lanes):
            turn.write()
        for effect, (lanes, operand) in controls:
            going_on = self._without(going_on, self._control(turn, effect, lanes, operand))
        path.pc, path.lanes = path.pc + 1, going_on
        self._add(path)

    def _require_members(self, turn: Turn, members: Expr) -> None:
        """The hardware may well ignore the mask, but the result is undefined all the same."""
        (masks,) = turn.rows(members)
        if all(mask.value == ALL_LANES for mask in masks):
            return
        turn.require_warp()
        left_out = (self.run.conditions.of(mask.bits(n, 1).eq(0)) for n, mask in enumerate(masks))
        strays = tuple(map(self.run.conditions.both, turn.lanes, left_out))
        reason = f"a lane may not be in its own member mask, at `{turn.step.operation}`"
        self.run.refuse(self._anyone(strays), reason)

    def _perform(self, turn: Turn, effect: Effect) -> None:
        if type(effect) not in self._performers:
            raise Unfinished(f"the prover cannot follow `{turn.step.operation}`")
        for word, row in enumerate(self._performers[type(effect)](turn, effect)):
            turn.results[Result(turn.effect, word)] = row

    def _operands(self, turn: Turn, effect: Control) -> tuple[Lanes, Row]:
        lanes = turn.where(getattr(effect, "when", TRUE))
        if isinstance(effect, Jump | WarpSync):
            return lanes, turn.rows(effect.address if isinstance(effect, Jump) else effect.mask)[0]
        return lanes, ()

    def _control(self, turn: Turn, effect: Control, lanes: Lanes, operand: Row) -> Lanes:
        """Returns the lanes that do not go on to the next instruction."""
        if isinstance(effect, Jump):
            return self._jump(turn, lanes, operand)
        if isinstance(effect, Trap):
            self._trap(lanes)
        if isinstance(effect, Trap | Exit):
            return lanes
        if isinstance(effect, Converge):
            turn.path.regions.pop(effect.register, None)
        elif isinstance(effect, WarpSync):
            self.require_together(turn, effect, lanes, operand)
        elif not isinstance(effect, LeaveConvergence | Yield | BlockSync):
            raise Unfinished(f"the prover cannot follow `{turn.step.operation}`")
        return (NEVER,) * len(lanes)

    def _trap(self, lanes: Lanes) -> None:
        self.run.traps |= self.run.conditions.truth(self._anyone(lanes))

    def require_together(self, turn: Turn, effect: WarpSync, lanes: Lanes, masks: Row) -> None:
        """All that a path can do is to run its lanes as one group."""
        turn.require_warp()
        conditions = self.run.conditions
        elsewhere = [path.lanes for path in self.paths.values()]
        absent = joined(turn.truths(reduce(self.either, elsewhere, (NEVER,) * len(lanes))))
        here = joined(turn.truths(turn.path.lanes))
        for condition, mask in dict.fromkeys(zip(lanes, masks, strict=True)):
            apart = mask & absent
            if effect.is_exclusive or effect.is_collective:
                apart |= here & ~mask
            splits = conditions.both(condition, conditions.of(apart.ne(0)))
            self.run.refuse(splits, f"parts of a warp meet separately, at `{turn.step.operation}`")

    def _jump(self, turn: Turn, lanes: Lanes, addresses: Row) -> Lanes:
        """Returns the lanes that take it."""
        conditions, taken, strays = self.run.conditions, (NEVER,) * len(lanes), lanes
        possible = (a for a, condition in zip(addresses, lanes, strict=True) if condition != NEVER)
        targets = {a.value: None for a in dict.fromkeys(possible)}
        if None in targets:
            targets = dict.fromkeys(self._targets(turn, lanes, addresses))
        for target in targets:
            is_chosen = (conditions.of(address.eq(target or 0)) for address in addresses)
            going = tuple(map(conditions.both, lanes, is_chosen))
            if self._go(turn, going, target or 0):
                taken = self.either(taken, going)
            strays = self._without(strays, going)
        self.run.refuse(self._anyone(strays), f"`{turn.step.operation}` may go anywhere")
        # Lanes that do not count may go on with the others, which keeps their conditions simple.
        return taken if len(targets) == 1 and lanes != turn.path.lanes else lanes

    def _targets(self, turn: Turn, lanes: Lanes, addresses: Row) -> Iterator[int]:
        """Those that the listing names, and those that samples reach."""
        start = code_address(turn.step.pc) - turn.step.instruction.address
        yield from (start + target for target in turn.step.instruction.targets)
        for condition, address in zip(lanes, addresses, strict=True):
            samples = self.run.decider.samples
            reached = samples[address][samples[self.run.conditions.truth(condition)] != 0]
            yield from sorted(set(reached.tolist()))

    def _go(self, turn: Turn, lanes: Lanes, address: int) -> bool:
        """False if these lanes do not count: no input takes the jump, or its loop is cut."""
        path, kind = turn.path.fork(lanes), turn.step.operation.kind
        path.pc, misalignment = divmod(address - code_address(0), INSTRUCTION_BYTES)
        flow = kind.flow if isinstance(kind, Branch) else None
        if misalignment:
            raise Unfinished("it jumps out of its code")
        if flow is Flow.CALL and (
            turn.step.instruction.callees or not turn.step.instruction.targets
        ):
            path.calls += (turn.step.pc,)
            if len(path.calls) > _DEEPEST_CALL:
                self.run.refuse(self._anyone(lanes), "its calls nest too deeply")
                return False
        elif flow is Flow.RETURN:
            path.calls = path.calls[:-1]
        if path.place <= turn.path.place and flow is not Flow.RETURN and max(lanes) > ALWAYS:
            for who in (turn.path.lanes, lanes):
                if len(set(who)) == 1:
                    self.run.loop_tests[self.run.conditions.truth(who[0])] = None
            return self._go_back(turn.path.place, path)
        self._add(path)
        return True

    def _go_back(self, jump: tuple[int, ...], path: Path) -> bool:
        trips, last = path.trips.get(jump, (0, ()))
        if path.lanes != last:
            if not any(map(self.run.is_possible, dict.fromkeys(path.lanes))):
                return False
            trips += 1
        if trips >= self.run.most_trips:
            self.run.cut |= self.run.conditions.truth(self._anyone(path.lanes))
            return False
        path.trips = {at: t for at, t in path.trips.items() if not path.place <= at < jump}
        path.trips[jump] = trips, path.lanes
        self._add(path)
        return True

    def _add(self, path: Path) -> None:
        if any(path.lanes):
            earlier = self.paths.setdefault(path.place, path)
            if earlier is not path:
                self._merge(earlier, path)

    def _merge(self, path: Path, other: Path) -> None:
        conditions, lanes = self.run.conditions, self.either(path.lanes, other.lanes)
        choices = list(map(conditions.truth, map(conditions.restricted, path.lanes, lanes)))
        for number, row in {**path.registers, **other.registers}.items():
            ours, theirs = (self.register(side, number, row[0].width) for side in (path, other))
            if ours is not theirs:
                self.run.work.spend(TERM * len(row))
                path.registers[number] = list(map(select, choices, ours, theirs))
        path.lanes, path.regions = lanes, other.regions | path.regions
        for jump, trips in other.trips.items():
            path.trips[jump] = max(trips, path.trips.get(jump, trips))
