"""The memory of any launch. A load is an unknown function of its address, and stores are a log."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from sassprobe.emulator.launch import Launch
from sassprobe.emulator.runtime.addressing import IN_WINDOW
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import Expr, applied, const, joined, select, variable
from sassprobe.prover.code import Row
from sassprobe.prover.conditions import Condition
from sassprobe.prover.executor import Turn
from sassprobe.prover.memory import Memory, Request, part_of, with_part
from sassprobe.prover.run import Run
from sassprobe.prover.threads import AnyThread, Given, any_window
from sassprobe.prover.work import TERM
from sassprobe.sass.data import USER_BANK
from sassprobe.sass.kinds import Scope, Space
from sassprobe.semantics.meaning import BlockSync, Special
from sassprobe.toolkit.cache import digest


class Contents(NamedTuple):
    """What a space holds after some barriers, read in pieces of this size."""

    space: Space
    bytes: int


class Event(NamedTuple):
    """What other threads can see one do: a store or an atomic of up to a word, or a barrier."""

    kind: tuple[object, ...]
    happens: Expr
    barriers: Expr  # that the thread has passed
    address: Expr
    value: Expr
    pair: Expr | None = None  # with the next event's word, if they are an aligned pair of one store


class Act(Enum):
    FENCE = "fences"
    STRONG_WRITE = "atomics or volatile stores"  # to global memory
    STORE = "stores"


class Ordering(NamedTuple):
    """Something that orders a thread's accesses for other threads, or that needs ordering."""

    act: Act
    scope: Scope | None  # a plain store has none
    happens: Expr


class Reach(NamedTuple):
    """An access to global memory."""

    happens: Expr
    address: Expr
    bytes: int
    is_read_only: bool


def contents(space: Space, size: int, barriers: Expr, address: Expr) -> Expr:
    return applied(Contents(space, size), 8 * size, barriers, address)


def is_global_load(term: Expr) -> bool:
    return isinstance(term.detail, Contents) and term.detail.space is Space.GLOBAL


def parameter(offset: int) -> Expr:
    return variable(Given("parameters", offset // 4))


def stored_over(old: Expr, address: Expr, size: int, store: Event) -> Expr:
    """What a piece of up to a word holds after a store in its space. Both are aligned."""
    stored = int(store.value.width // 8)
    unit = max(size, stored)
    overlaps = store.happens & (address & -unit).eq(store.address & -unit)
    if stored == size:
        return select(store.happens & address.eq(store.address), store.value, old)
    if stored > size:
        new = part_of(store.value.zext(32), address & stored - 1, size)
    else:
        new = with_part(old.zext(32), store.address & size - 1, stored, store.value)
    return select(overlaps, new.bits(0, 8 * size), old)


class AnyMemory(Memory):
    """If nothing races, other threads change what one sees only at barriers and in atomics."""

    def __init__(self, run: Run, launch: Launch, thread: AnyThread, is_wary: bool) -> None:
        """If it is wary, a path that has yet to be followed may write before any barrier."""
        super().__init__(run, launch, any_window)
        self._thread, self._is_wary = thread, is_wary
        self._passed_unwritten: list[Expr] = []  # at barriers that no write was thought to precede
        self.events: list[Event] = []
        self.reaches: list[Reach] = []
        self.shared_ends: list[tuple[Expr, Expr]] = []  # when each access happens, and its end
        self.orderings: list[Ordering] = []
        self._stores: dict[Space, list[Event]] = {Space.GLOBAL: [], Space.SHARED: []}
        zeros = [const(0)] * len(thread.present)
        # For each lane: its barriers so far; the last of them before which anyone may have
        # written global memory; and its atomics so far.
        self._barriers, self._global_barriers, self._atomics = (zeros.copy() for _ in range(3))
        # The host may change it, so only banks that start alike are taken to be the same.
        self._user_bank = "constants " + digest(launch.module.user_bank.contents.tobytes())

    def constant(self, bank: int, offset: int) -> Expr:
        start = self.launch.module.arch.parameters_offset
        if bank == USER_BANK:
            return applied(self._user_bank, 32, const(offset))
        if bank == 0 and offset >= start:
            return parameter(offset - start)
        varying = None if bank else self._thread.driver_constant(self.launch, offset)
        return super().constant(bank, offset) if varying is None else varying

    def load_constant(self, request: Request) -> Row:
        if request.bank != USER_BANK:
            return super().load_constant(request)
        address, size = request.address, request.bytes
        if size < 4:
            return [part_of(applied(self._user_bank, 32, address & -4), address, size)]
        return [applied(self._user_bank, 32, address + at) for at in range(0, size, 4)]

    def _pieces(self, request: Request) -> list[Expr]:
        """The address of each word."""
        address, kind = request.address, request.kind
        if request.space is Space.GLOBAL:
            truth = self.run.conditions.truth(request.condition)
            self.reaches.append(
                Reach(truth, address, request.bytes, bool(kind and kind.is_read_only))
            )
        elif request.space is Space.SHARED:
            address = address - self.launch.native.shared_start & IN_WINDOW  # alike on all archs
            truth = self.run.conditions.truth(request.condition)
            self.shared_ends.append((truth, address + request.bytes))
        else:
            raise Unfinished(f"the prover cannot follow accesses to {request.space.value} memory")
        return [address + offset for offset in range(0, request.bytes, 4)]

    def fence(self, scope: Scope, lane: int, condition: Condition) -> None:
        self.orderings.append(Ordering(Act.FENCE, scope, self.run.conditions.truth(condition)))

    def _now(self, counts: list[Expr], request: Request) -> Expr:
        return self.run.conditions.under(request.condition, counts[request.lane])

    def _counted(self, counts: list[Expr], lane: int, condition: int, new: Expr) -> None:
        counts[lane] = select(self.run.conditions.truth(condition), new, counts[lane])

    def load_visible(self, request: Request) -> Row:
        kind, size = request.kind, min(request.bytes, 4)
        if request.is_atomic:
            turn = self._now(self._atomics, request)
            self._counted(self._atomics, request.lane, request.condition, turn + 1)
            return [applied(("atomic", request.lane), 32, turn, at) for at in self._pieces(request)]
        is_fixed = kind is not None and kind.is_read_only
        if kind and kind.scope is not None and not is_fixed:
            raise Unfinished("it reads what other threads may be writing; give a launch")
        is_global = request.space is Space.GLOBAL
        since = self._now(self._global_barriers if is_global else self._barriers, request)
        barriers, words = self._now(self._barriers, request), []
        for address in self._pieces(request):
            value = contents(request.space, size, const(0) if is_fixed else since, address)
            for store in () if is_fixed else self._stores[request.space]:
                self.run.work.spend(4 * TERM)
                is_recent = store.happens & store.barriers.eq(barriers)
                value = stored_over(value, address, size, store._replace(happens=is_recent))
            words.append(value.zext(32))
        return words

    def store_visible(self, request: Request, words: Row) -> None:
        happens, size = self.run.conditions.truth(request.condition), min(request.bytes, 4)
        kind = request.space, size, request.is_atomic and request.bytes
        scope = (request.kind and request.kind.scope) or (Scope.GPU if request.is_atomic else None)
        if scope and request.space is Space.GLOBAL:
            self.orderings.append(Ordering(Act.STRONG_WRITE, scope, happens))
        else:
            self.orderings.append(Ordering(Act.STORE, None, happens))
        for number, (address, word) in enumerate(zip(self._pieces(request), words, strict=True)):
            barriers = self._now(self._barriers, request)
            pair = joined(words[number : number + 2]) if words[1:] and not number % 2 else None
            event = Event(kind, happens, barriers, address, word.bits(0, 8 * size), pair)
            self.events.append(event)
            self._stores[request.space].append(event)

    def wrote_unforeseen(self) -> bool:
        """Whether a path that was followed late may write before such a barrier."""
        stores = dict.fromkeys((s.happens, s.barriers) for s in self._stores[Space.GLOBAL])
        return any(
            self.run.decider.may_hold(happens & barriers.le(passed))
            for passed in dict.fromkeys(self._passed_unwritten)
            for happens, barriers in stores
        )

    def meet(self, turn: Turn, barrier: BlockSync) -> None:
        self.run.limits["if no threads race"] = None
        operands = turn.rows(barrier.name, barrier.threads, barrier.vote)
        may_have_written = bool(self._stores[Space.GLOBAL] or (self._is_wary and turn.warp.paths))
        for lane, (condition, name, threads, vote) in enumerate(
            zip(turn.lanes, *operands, strict=True)
        ):
            conditions = self.run.conditions
            passed = conditions.under(condition, self._barriers[lane])
            kind, happens = (
                ("barrier", barrier.waits, barrier.reduction),
                conditions.truth(condition),
            )
            self.events.append(Event(kind, happens, passed, threads << 4 | name, vote))
            self._counted(self._barriers, lane, condition, passed + 1)
            if may_have_written:
                self._counted(self._global_barriers, lane, condition, passed + 1)
            elif turn.warp.paths:
                self._passed_unwritten.append(passed)
        for special in (Special.BARRIER_COUNT, Special.BARRIER_VERDICT):
            self._thread.specials[special] = [applied(special, 32, n) for n in self._barriers]
