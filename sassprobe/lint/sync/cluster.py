"""Accesses to another block's shared memory.

Every block runs the same code, and each may take its own path. So a remote access can meet any
access between the same two cluster barriers, on any path and by any thread. A barrier with no
fence before it, as `.relaxed` makes it, leaves the stores before it unordered too.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import chain, product
from typing import NamedTuple

from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync.events import stores_plainly
from sassprobe.lint.sync.footprints import meetings
from sassprobe.lint.sync.hazards import Fault, Hazards
from sassprobe.lint.sync.ordering import Use
from sassprobe.lint.sync.program import Program
from sassprobe.sass.kinds import Barrier, Fence
from sassprobe.sass.operation import Operation

_UNSURE = "it is not known what orders an access to another block's shared memory"


class Epoch(NamedTuple):
    """The time from one cluster barrier to the next."""

    arrival: Site | None = None  # None for the one that the kernel starts in
    is_awaited: bool = True  # until its wait, the epoch before goes on too


Epochs = frozenset[Epoch]


def next_epochs(epochs: Epochs, site: Site, barrier: Barrier) -> Epochs:
    if barrier.arrives:
        return epochs | {Epoch(site, is_awaited=False)}
    return frozenset(Epoch(epoch.arrival) for epoch in epochs if not epoch.is_awaited) or epochs


class ClusterAccesses:
    def __init__(self, program: Program) -> None:
        self._program = program
        # For each epoch, whether each access is sure to happen in it.
        self._local: dict[Site | None, dict[tuple[Use, Site], bool]] = defaultdict(dict)
        self._remote: dict[Site | None, dict[tuple[Use, Site], bool]] = defaultdict(dict)
        self._last: dict[Site | None, bool] = {}  # whether some launch surely ends in each

    def add(self, epochs: Epochs, use: Use, site: Site, is_remote: bool, is_sure: bool) -> None:
        is_sure = is_sure and use.footprint.is_exact and len(epochs) == 1
        for epoch in epochs:
            accesses = (self._remote if is_remote else self._local)[epoch.arrival]
            accesses[use, site] = is_sure or accesses.get((use, site), False)

    def exit(self, epochs: Epochs, is_sure: bool) -> None:
        # With several, a condition decided whether a barrier ran.
        is_sure = is_sure and sum(epoch.is_awaited for epoch in epochs) == 1
        for epoch in epochs:
            self._last[epoch.arrival] = is_sure or self._last.get(epoch.arrival, False)

    def report(self, hazards: Hazards) -> None:
        self._report_races(hazards)
        for arrival in filter(None, {*self._local, *self._remote}):
            self._report_unreleased(hazards, arrival)

    def _report_unreleased(self, hazards: Hazards, arrival: Site) -> None:
        local, remote, unfenced = self._local, self._remote, self._unfenced_before(arrival)
        for writers, users in ((local, remote), (remote, local), (remote, remote)):
            accesses = chain.from_iterable(epoch.items() for epoch in writers.values())
            stores = [access for access in accesses if access[0][1] in unfenced]
            pairs = product(stores, users.get(arrival, {}).items())
            for ((store, store_site), is_sure), ((use, site), is_also_sure) in pairs:
                if _conflict(store, use):
                    is_shown = is_sure and is_also_sure and writers is not users
                    is_shown = is_shown and self._has_no_fence_between(store_site, arrival)
                    hazards.add(Fault.NO_RELEASE, site, store_site, "" if is_shown else _UNSURE)

    def _unfenced_before(self, arrival: Site) -> set[Site]:
        """The plain stores from which some path leads to it past no fence."""
        body, events = self._program.body, self._program.events
        stores, seen, pending = set[Site](), set[int](), [arrival]
        while pending:
            node, end = pending.pop()
            for number in reversed(range(body.graph.spans[node].start, end)):
                if _is_fence(body.operations[number]) and not body.operations[number].guard:
                    break
                if number in events and stores_plainly(events[number]):
                    stores.add(Site(node, number))
            else:
                earlier = set(body.graph.predecessors[node]) - seen
                seen |= earlier
                pending += (Site(other, body.graph.spans[other].stop) for other in earlier)
        return stores

    def _has_no_fence_between(self, store: Site, arrival: Site) -> bool:
        """One thread's fence can release the stores of all, after a barrier."""
        between = self._program.body.operations[store.number : arrival.number]
        return store.number < arrival.number and not any(map(_is_fence, between))

    def _report_races(self, hazards: Hazards) -> None:
        for epoch, remote in self._remote.items():
            for (use, site), is_sure in remote.items():
                # The other block may have exited, or in the first epoch may not have started.
                if epoch in self._last or epoch is None:
                    is_shown = is_sure and self._last.get(epoch, False)
                    hazards.add(Fault.OUTLIVED_BLOCK, site, doubt="" if is_shown else _UNSURE)
                for (other, other_site), is_also_sure in self._local[epoch].items():
                    if _conflict(use, other):
                        is_shown = is_sure and is_also_sure and use.effect != other.effect
                        doubt = "" if is_shown else _UNSURE
                        hazards.add(Fault.RACE_IN_CLUSTER, site, other_site, doubt)
                # Which block each remote access reaches is not followed.
                for other, other_site in remote:
                    if _conflict(use, other):
                        hazards.add(Fault.RACE_IN_CLUSTER, site, other_site, _UNSURE)


def _is_fence(operation: Operation) -> bool:
    return isinstance(operation.kind, Fence) and operation.kind.scope is not None


def _conflict(a: Use, b: Use) -> bool:
    if not (a.effect.writes or b.effect.writes) or (a.effect.is_atomic and b.effect.is_atomic):
        return False
    return bool(meetings(a.footprint._replace(base=None), b.footprint))
