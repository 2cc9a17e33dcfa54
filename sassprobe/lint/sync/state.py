"""A block part-way through a kernel: where its threads are, and what is pending."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from sassprobe.analysis.lanes.threads import Threads, Uniformity
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.cluster import Epoch, Epochs
from sassprobe.lint.sync.evaluation import View
from sassprobe.lint.sync.ordering import Pending
from sassprobe.lint.sync.symbols import Literals, Registers, Symbol, by_thread, either

if TYPE_CHECKING:
    from sassprobe.lint.sync.trips import Snapshot

Doubts = frozenset[Symbol]  # the opaque conditions that a path took; no launch need take it


class Unfinished(Exception):
    """A path cannot be followed any further. The message says why."""


class Frame(NamedTuple):
    """A loop that some threads are in."""

    loop: Loop
    trip: int = 0
    history: tuple[Snapshot, ...] = ()  # from the start of each trip
    is_counted: bool = True  # so far, no unknown value has decided whether it ends
    period: int = 0  # once it is being widened, the trips after which its accesses repeat


class BarrierWait(NamedTuple):
    site: Site
    name: int
    is_for_all: bool  # it names no number of threads


class PhaseWait(NamedTuple):
    site: Site
    address: int
    parity: int


class Phase(NamedTuple):
    """An mbarrier."""

    arrivals: int  # that each phase waits for
    missing: int
    parity: int = 0
    expected: int = 0  # bytes, from all the copies of this phase
    copied: int | None = 0  # None if a copy's size is not known


class Leaver(NamedTuple):
    """Threads that exited while others went on. A barrier does not wait for them."""

    node: int | None  # in which they went on to the end; None if they returned at once
    is_sure: bool


@dataclass(eq=False)
class Group:
    """Threads at one place. Where an unknown value decides a thread's way, it is in two groups."""

    threads: int
    node: int
    index: int = 0  # of its next step
    frames: tuple[Frame, ...] = ()
    rank: tuple[int, ...] = ()  # of its node and trips; the least runs first, so that groups meet
    registers: Registers = field(default_factory=dict)
    conditions: Literals = frozenset()  # those that differ between threads, and hold for these
    doubts: Doubts = frozenset()
    waiting: BarrierWait | PhaseWait | None = None
    has_polled: bool = False  # since its last barrier, it waited in a way that is not modelled

    @property
    def place(self) -> tuple[int, ...]:
        return *self.rank, self.index

    def part(self, threads: int) -> Group:
        group = copy(self)
        group.threads, group.registers = threads, dict(self.registers)
        return group

    def absorb(self, other: Group, threads: Threads, outstanding: Doubts) -> None:
        """The other's threads have come to the same place."""
        overlaps = self.threads & other.threads

        def merged(a: Symbol, b: Symbol) -> Symbol:
            a, b = a.seen_by(self.threads, None), b.seen_by(other.threads, None)
            if overlaps:
                return either(a, b, choice, threads)
            return by_thread(self.threads, a, b, threads)

        deciding = (
            literal.symbol.uniformity(threads) for literal in self.conditions ^ other.conditions
        )
        choice = (
            max(deciding, default=Uniformity.LANE)
            if self.threads == other.threads
            else Uniformity.LANE
        )
        self._merge_registers(other, merged)
        self._merge_paths(other, outstanding)
        self.threads |= other.threads

    def join(self, other: Group, threads: Threads, outstanding: Doubts) -> None:
        """The same threads may have come here by another path of the whole block."""
        self._merge_registers(other, lambda a, b: either(a, b, Uniformity.BLOCK, threads))
        self._merge_paths(other, outstanding)

    def _merge_registers(self, other: Group, merged: Callable[[Symbol, Symbol], Symbol]) -> None:
        """A register that one path never set is not used after that path."""
        for register, theirs in other.registers.items():
            mine = self.registers.setdefault(register, theirs)
            if mine is not theirs:
                self.registers[register] = merged(mine, theirs)

    def _merge_paths(self, other: Group, outstanding: Doubts) -> None:
        self.conditions &= other.conditions
        self.doubts = _merged_doubts(self.doubts, other.doubts, outstanding)
        self.has_polled |= other.has_polled
        self.frames = tuple(
            mine._replace(is_counted=mine.is_counted and theirs.is_counted)
            for mine, theirs in zip(self.frames, other.frames, strict=True)
        )


def _merged_doubts(a: Doubts, b: Doubts, outstanding: Doubts) -> Doubts:
    """A doubt ends when all the paths that parted over it have met again."""
    return (a | b) & outstanding if a and b else frozenset()


@dataclass(eq=False)
class State:
    groups: list[Group]
    pending: Pending = field(default_factory=Pending)
    facts: Literals = frozenset()  # the choices that the whole block made
    doubts: Doubts = frozenset()
    exited_doubts: Doubts = frozenset()  # under which threads have left
    arrived: dict[int, int] = field(default_factory=dict)  # the threads at each named barrier
    phases: dict[int, Phase] = field(default_factory=dict)  # of the mbarriers that can be followed
    has_forked: bool = False
    leavers: frozenset[Leaver] = frozenset()
    epochs: Epochs = frozenset([Epoch()])  # those that it may be in
    input_words: int = 0  # of shared memory, as `contents` has them
    activity: tuple[int, int] = (0, 0)  # how many events have run, and the sum of their hashes

    def copy(self) -> State:
        state = copy(self)
        state.groups = [group.part(group.threads) for group in self.groups]
        state.pending = self.pending.copy()
        state.arrived, state.phases = dict(self.arrived), dict(self.phases)
        return state

    @property
    def running(self) -> int:
        return masks.union(group.threads for group in self.groups)

    @property
    def barriers(self) -> Hashable:
        return frozenset(self.arrived.items()), frozenset(self.phases.items())

    def others(self, group: Group) -> list[Group]:
        return [other for other in self.groups if other is not group]

    def needs_of(self, group: Group) -> Literals | None:
        """None if each of its threads that has not exited is surely in it."""
        elsewhere = masks.union(other.threads for other in self.others(group))
        return group.conditions if group.threads & elsewhere else None

    def view(self, group: Group) -> View:
        known = self.facts | group.conditions if group.conditions else self.facts
        is_exact = not group.conditions and self.needs_of(group) is None
        return View(group.registers, group.threads, known, is_exact)

    def note(self, event: Hashable) -> None:
        count, total = self.activity
        self.activity = count + 1, total + hash(event) ** 2  # plain sums of hashes collide

    def gather(self, threads: Threads) -> None:
        """Merges the groups that are at one place, and puts them in order."""
        self.groups.sort(key=lambda group: (group.place, group.waiting is None, group.threads))
        for first, second in pairwise(self.groups.copy()):
            if first.place == second.place and not first.waiting and not second.waiting:
                self.groups.remove(first)
                outstanding = self.exited_doubts.union(*(g.doubts for g in self.others(second)))
                second.absorb(first, threads, outstanding)

    def join(
        self,
        other: State,
        threads: Threads,
        outstanding: Doubts,
        ran_on_both: Callable[[Site], bool],
    ) -> None:
        for mine, theirs in zip(self.groups, other.groups, strict=True):
            mine.join(theirs, threads, mine.doubts | theirs.doubts)
        sides = self.facts - other.facts, other.facts - self.facts
        self.pending.join(other.pending, sides, ran_on_both)
        self.facts &= other.facts
        self.doubts = _merged_doubts(self.doubts, other.doubts, outstanding)
        self.exited_doubts |= other.exited_doubts
        self.leavers |= other.leavers
        self.epochs |= other.epochs
        self.input_words &= other.input_words
        self.activity = max(self.activity, other.activity)
