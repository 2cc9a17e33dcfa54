"""Accesses to another block's shared memory.

Every block runs the same code, and each may take its own path. So a remote access can meet any
access between the same two cluster barriers, on any path and by any thread.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync.footprints import meetings
from sassprobe.lint.sync.hazards import Fault, Hazards
from sassprobe.lint.sync.ordering import Use
from sassprobe.sass.kinds import Barrier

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
    def __init__(self) -> None:
        # For each epoch, whether each access is sure to happen in it.
        self._local: dict[Site | None, dict[tuple[Use, Site], bool]] = defaultdict(dict)
        self._remote: dict[Site | None, dict[tuple[Use, Site], bool]] = defaultdict(dict)
        self._last: set[Site | None] = set()

    def add(self, epochs: Epochs, use: Use, site: Site, is_remote: bool, is_sure: bool) -> None:
        is_sure = is_sure and use.footprint.is_exact and len(epochs) == 1
        for epoch in epochs:
            accesses = (self._remote if is_remote else self._local)[epoch.arrival]
            accesses[use, site] = is_sure or accesses.get((use, site), False)

    def exit(self, epochs: Epochs) -> None:
        self._last.update(epoch.arrival for epoch in epochs)

    def report(self, hazards: Hazards) -> None:
        for epoch, remote in self._remote.items():
            for (use, site), is_sure in remote.items():
                # The other block may have exited, or in the first epoch may not have started.
                if epoch in self._last or epoch is None:
                    is_shown = is_sure and epoch in self._last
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


def _conflict(a: Use, b: Use) -> bool:
    if not (a.effect.writes or b.effect.writes) or (a.effect.is_atomic and b.effect.is_atomic):
        return False
    return bool(meetings(a.footprint._replace(base=None), b.footprint))
