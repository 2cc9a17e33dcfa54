"""Accesses to another block's shared memory.

Every block runs the same code, and each may take its own path. So a remote access can meet any
access between the same two cluster barriers, on any path and by any thread.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync.footprints import meetings
from sassprobe.lint.sync.hazards import Fault, Hazards
from sassprobe.lint.sync.ordering import Use
from sassprobe.lint.sync.program import Act
from sassprobe.sass.kinds import Barrier

_UNSURE = "it is not known what orders an access to another block's shared memory"


def next_epochs(epochs: frozenset[Hashable], step: Act, barrier: Barrier) -> frozenset[Hashable]:
    """An epoch is named by the arrival that starts it. Until the wait, the old one goes on too."""
    if barrier.arrives:
        return epochs | {("arrived", step.site)}
    started = {epoch[1] for epoch in epochs if isinstance(epoch, tuple) and epoch[0] == "arrived"}
    return frozenset(started) or epochs


def _name(epoch: Hashable) -> Hashable:
    return epoch[1] if isinstance(epoch, tuple) and epoch[0] == "arrived" else epoch


class ClusterAccesses:
    def __init__(self) -> None:
        # For each epoch, whether each access is sure to happen in it.
        self._local: dict[Hashable, dict[tuple[Use, Site], bool]] = defaultdict(dict)
        self._remote: dict[Hashable, dict[tuple[Use, Site], bool]] = defaultdict(dict)
        self._last: set[Hashable] = set()

    def add(
        self, epochs: frozenset[Hashable], use: Use, site: Site, is_remote: bool, is_sure: bool
    ) -> None:
        is_sure = is_sure and use.footprint.is_exact and len(epochs) == 1
        for epoch in epochs:
            accesses = (self._remote if is_remote else self._local)[_name(epoch)]
            accesses[use, site] = is_sure or accesses.get((use, site), False)

    def exit(self, epochs: frozenset[Hashable]) -> None:
        self._last.update(map(_name, epochs))

    def report(self, hazards: Hazards) -> None:
        for epoch, remote in self._remote.items():
            for (use, site), is_sure in remote.items():
                if epoch in self._last:
                    hazards.add(Fault.OUTLIVED_BLOCK, site, doubt="" if is_sure else _UNSURE)
                elif epoch is None:  # the other block may not have started
                    hazards.add(Fault.OUTLIVED_BLOCK, site, doubt=_UNSURE)
                for (other, other_site), is_also_sure in self._local[epoch].items():
                    if _conflict(use, other):
                        is_shown = (
                            is_sure and is_also_sure and use.effect.writes != other.effect.writes
                        )
                        hazards.add(
                            Fault.RACE_IN_CLUSTER, site, other_site, "" if is_shown else _UNSURE
                        )
                # Which block each one reaches is not followed.
                for other, other_site in remote:
                    if other_site != site and _conflict(use, other):
                        hazards.add(Fault.RACE_IN_CLUSTER, site, other_site, _UNSURE)
                if use.effect.writes and not use.effect.is_atomic:
                    hazards.add(Fault.RACE_IN_CLUSTER, site, site, _UNSURE)


def _conflict(a: Use, b: Use) -> bool:
    if not (a.effect.writes or b.effect.writes) or (a.effect.is_atomic and b.effect.is_atomic):
        return False
    return bool(meetings(a.footprint._replace(base=None), b.footprint))
