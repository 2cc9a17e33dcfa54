"""The accesses that some thread could still overtake, and what has ordered each so far.

An access is pending until every running thread comes after it. A barrier links the threads that
arrive to those that wait. Between an arrival and its wait, a channel carries the access.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from copy import copy
from enum import IntEnum
from itertools import count
from typing import NamedTuple

from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.events import Effect
from sassprobe.lint.sync.footprints import Footprint, Meeting
from sassprobe.lint.sync.symbols import Literal, Literals, inputs_behind
from sassprobe.sass.kinds import Completion

Channel = Hashable  # a barrier's open phase, or an mbarrier's finished ones


class Link(NamedTuple):
    """What these threads did comes before what those do from now on."""

    sources: int
    targets: int
    is_within_warps: bool = False


class Order(NamedTuple):
    """How far a batch of accesses has got."""

    threads: int
    writes: bool
    flight: Completion | None = None  # how it will complete, if it may not have yet
    age: int = 0  # the groups that its threads have committed since
    links: frozenset[Link] = frozenset()
    carried: frozenset[tuple[Channel, int]] = frozenset()  # each with the sources that it has
    is_unfenced: bool = False  # stores that the async proxy may not see, however they are ordered

    def known_to(self, threads: int) -> int:
        """The sources whose accesses come before what some of these threads do next."""
        sources = 0 if self.flight else self.threads & threads
        for link in self.links:
            if seeing := link.targets & threads:
                is_local = link.is_within_warps
                sources |= link.sources & masks.whole_warps(seeing) if is_local else link.sources
        return sources

    def linked(self, links: Iterable[Link]) -> Order:
        targets: dict[tuple[int, bool], int] = defaultdict(int)
        for link in (*self.links, *links):
            if link.sources & self.threads and link.targets:
                targets[link.sources & self.threads, link.is_within_warps] |= link.targets
        joined = (Link(sources, mask, is_local) for (sources, is_local), mask in targets.items())
        return self._replace(links=frozenset(joined))

    def is_behind(self, threads: int) -> bool:
        """Whether all of it comes before whatever these threads do next."""
        return any(
            link.sources == self.threads
            and not threads & ~link.targets
            and not link.is_within_warps
            for link in self.links
        )

    def unordered(self, meetings: Iterable[Meeting]) -> list[Meeting]:
        """The parts of these meetings that no link covers."""
        parts = []
        for earlier, later in meetings:
            if later or self.flight:  # a thread can overtake only its own asynchronous work
                parts.append((earlier & self.threads, later or earlier))
        for link in sorted(self.links, key=lambda link: link.is_within_warps):
            parts = [rest for part in parts for rest in _outside(link, *part)]
        return [
            (earlier, later)
            for earlier, later in parts
            if earlier and (self.flight or earlier != later or not masks.is_single(earlier))
        ]


def _outside(link: Link, earlier: int, later: int) -> Iterator[Meeting]:
    if link.is_within_warps and not masks.is_within_a_warp(earlier | later):
        yield earlier, later
        return
    if earlier & ~link.sources:
        yield earlier & ~link.sources, later
    if earlier & link.sources and later & ~link.targets:
        yield earlier & link.sources, later & ~link.targets


class Use(NamedTuple):
    footprint: Footprint
    effect: Effect


class Selection(IntEnum):
    """What decides which of its threads make an access."""

    NONE = 0
    BOUND = 1  # their indices, against a run-time number
    DATA = 2  # what each one loaded


class Trace(NamedTuple):
    """Where a pending access was made, and on which paths."""

    site: Site
    is_sure: bool  # some launch leaves it pending here
    needs: Literals = frozenset()  # it is pending only where these hold
    selection: Selection = Selection.NONE
    depends: int = 0  # the inputs that decided, at paths that have joined since, if it is pending
    is_ordered_on_a_path: bool = False
    is_alone: bool = True  # no other instruction made the same use
    number: int = 0  # among the simulation's accesses, so each trip has its own

    def on(self, path: Literals) -> Trace:
        return self._replace(needs=self.needs | path)

    def joined(self, other: Trace) -> Trace:
        """Either this or the other is pending."""
        best = max(
            self,
            other,
            key=lambda trace: (trace.is_sure, not trace.is_ordered_on_a_path, -trace.selection),
        )
        is_alone = self.is_alone and other.is_alone and self.site == other.site
        return best._replace(needs=self.needs & other.needs, is_alone=is_alone)


Batch = dict[Use, Trace]
Change = Callable[[Order], Iterable[Order]]


class Pending:
    def __init__(self) -> None:
        self.batches: dict[Order, Batch] = {}
        self._made = 0  # a bit for the number of each access on this path, even if it is ordered
        self._numbers = count()  # shared by all paths

    def copy(self) -> Pending:
        pending = copy(self)
        pending.batches = {order: dict(batch) for order, batch in self.batches.items()}
        return pending

    def record(self, order: Order, use: Use, trace: Trace) -> None:
        """An access that has just been made."""
        number = next(self._numbers)
        self._made |= 1 << number
        self._add(order, use, trace._replace(number=number))

    def _add(self, order: Order, use: Use, trace: Trace) -> None:
        batch = self.batches.setdefault(order, {})
        batch[use] = trace.joined(batch[use]) if use in batch else trace

    def change(self, change: Change, needs: Literals | None = None) -> None:
        """With `needs`, threads may skip what makes the change, unless those literals hold."""
        batches, self.batches = self.batches, {}
        for order, batch in batches.items():
            orders, changed = list(change(order)), batch
            if needs is not None and orders != [order]:
                changed = {use: t for use, t in batch.items() if needs and needs <= t.needs}
                others = (item for item in batch.items() if item[0] not in changed)
                self._extend(order, {use: t._replace(is_sure=False) for use, t in others})
            for new in orders:
                self._extend(new, dict(changed) if len(orders) > 1 else changed)

    def _extend(self, order: Order, batch: Batch) -> None:
        if order not in self.batches and batch:
            self.batches[order] = batch
            return
        for use, trace in batch.items():
            self._add(order, use, trace)

    def doubt(self, affects: Callable[[Order, Use], bool] = lambda *_: True) -> None:
        """Something that is not modelled may have ordered these."""
        for order, batch in self.batches.items():
            for use, trace in batch.items():
                if trace.is_sure and affects(order, use):
                    batch[use] = trace._replace(is_sure=False)

    # Barriers

    def arrive(self, channel: Channel, threads: int, flight: Completion | None = None) -> None:
        """With `flight`, the arrival waits for the threads' own work of that kind."""

        def carried(order: Order) -> list[Order]:
            sources = order.known_to(threads)
            if flight and order.flight is flight:
                sources |= order.threads & threads
            if not sources:
                return [order]
            channels = dict(order.carried)
            channels[channel] = channels.get(channel, 0) | sources
            return [order._replace(carried=frozenset(channels.items()))]

        self.change(carried)

    def acquire(self, channel: Channel, threads: int, running: int) -> None:
        """These threads now come after all that the channel carries."""

        def acquired(order: Order) -> list[Order]:
            if sources := dict(order.carried).get(channel):
                order = order.linked([Link(sources, threads)])
            return [] if order.is_behind(running) and not order.is_unfenced else [order]

        self.change(acquired)

    def close(self, channel: Channel, into: Channel | None = None) -> None:
        def closed(order: Order) -> list[Order]:
            channels = dict(order.carried)
            if (sources := channels.pop(channel, 0)) and into is not None:
                channels[into] = channels.get(into, 0) | sources
            return [order._replace(carried=frozenset(channels.items())) if sources else order]

        self.change(closed)

    def sync_warps(self, threads: int, needs: Literals | None) -> None:
        def synced(order: Order) -> list[Order]:
            links = [] if order.flight else [Link(threads, threads, is_within_warps=True)]
            for link in order.links:
                reached = threads & masks.whole_warps(link.targets & threads)
                links.append(link._replace(targets=reached))
            return [order.linked(links)]

        self.change(synced, needs)

    # A thread's own asynchronous work

    def commit(self, group: Completion, threads: int, oldest: int, needs: Literals | None) -> None:
        def aged(order: Order) -> list[Order]:
            if order.flight is not group:
                return [order]
            return _for_threads(order, threads, order._replace(age=min(order.age + 1, oldest)))

        self.change(aged, needs)

    def wait(
        self, groups: Collection[Completion], left: int, threads: int, needs: Literals | None
    ) -> None:
        def completed(order: Order) -> list[Order]:
            if order.flight not in groups or order.age <= left:
                return [order]
            return _for_threads(order, threads, order._replace(flight=None, age=0))

        self.change(completed, needs)

    def fence(self, threads: int, needs: Literals | None) -> None:
        def fenced(order: Order) -> list[Order]:
            if order.is_unfenced and not order.flight:
                return _for_threads(order, threads)
            return [order]

        self.change(fenced, needs)
        # PTX lets a later thread fence, but NVIDIA's guides have the one that stored do it.
        self.doubt(lambda order, _: order.is_unfenced and bool(order.known_to(threads)))

    # Paths

    def assume(self, literal: Literal) -> None:
        """The whole block takes one side of a branch."""
        opposite, inputs = literal.negated, inputs_behind([literal])
        for batch in self.batches.values():
            for use, trace in [item for item in batch.items() if item[1].needs or item[1].depends]:
                if opposite in trace.needs:
                    del batch[use]
                    self._made &= ~(1 << trace.number)
                elif trace.depends & inputs and literal not in trace.needs:
                    batch[use] = trace._replace(is_sure=False)

    def join(
        self, other: Pending, sides: tuple[Literals, Literals], ran_on_both: Callable[[Site], bool]
    ) -> None:
        """`sides` are what holds on just this path, and on just the other."""
        depends = inputs_behind(sides[0] | sides[1])
        made_on_both = self._made & other._made
        self._made |= other._made

        def one_sided(batch: Batch, rival: Batch, needs: Literals) -> Batch:
            sites = {trace.site for trace in rival.values()}
            return {
                use: trace._replace(
                    needs=trace.needs | needs,
                    depends=trace.depends | depends,
                    is_ordered_on_a_path=trace.is_ordered_on_a_path
                    or bool(made_on_both >> trace.number & 1)
                    or (trace.site not in sites and ran_on_both(trace.site)),
                )
                for use, trace in batch.items()
                if use not in rival
            }

        for order in {**self.batches, **other.batches}:
            mine, theirs = self.batches.get(order, {}), other.batches.get(order, {})
            if mine != theirs:
                both = {
                    use: trace.on(sides[0]).joined(theirs[use].on(sides[1]))
                    for use, trace in mine.items()
                    if use in theirs
                }
                both |= one_sided(mine, theirs, sides[0]) | one_sided(theirs, mine, sides[1])
                self.batches[order] = both

    def forget_since(self, serial: int) -> None:
        """A loop's later trips will use its symbols again, for other values."""
        batches, self.batches = self.batches, {}
        for order, batch in batches.items():
            for use, trace in batch.items():
                base = use.footprint.base
                needs = frozenset(need for need in trace.needs if need.symbol.serial < serial)
                is_new = base is not None and base.serial >= serial
                self._add(
                    order,
                    use._replace(footprint=use.footprint._replace(base=None)) if is_new else use,
                    trace if needs == trace.needs else trace._replace(needs=needs, is_sure=False),
                )

    def is_covered_by(self, other: Pending) -> bool:
        for order, batch in self.batches.items():
            known = other.batches.get(order, {})
            for use, trace in batch.items():
                if use not in known or not known[use].needs <= trace.needs:
                    return False
                if known[use].is_alone and not (trace.is_alone and trace.site == known[use].site):
                    return False
        return True


def _for_threads(order: Order, threads: int, *changed: Order) -> list[Order]:
    """These threads' part of a batch changes, and the rest stays."""
    parts = [
        (order, order.threads & ~threads),
        *((new, order.threads & threads) for new in changed),
    ]
    return [part._replace(threads=mask).linked(()) for part, mask in parts if mask]
