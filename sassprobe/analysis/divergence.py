"""Which instructions some threads of a block may run while others do not."""

from __future__ import annotations

from functools import cached_property

from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.paths import DivergentRegion
from sassprobe.analysis.ssa import Site


class Divergence:
    """A thread that has exited, or does nothing else but exit, does not count."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes

    @cached_property
    def regions(self) -> dict[int, DivergentRegion]:
        paths = self._lanes.paths
        branches = (node for node in sorted(paths.usual) if len(paths.successors[node]) > 1)
        return {branch: paths.divergent_region(branch) for branch in branches}

    def splits(self, branch: int) -> bool:
        lanes = self._lanes
        return lanes.threads.splits(lanes.taken(branch), lanes.entering(branch))

    def branches_around(self, node: int) -> list[int]:
        """Those at which threads may part, and not have met again by this node."""
        around = (branch for branch, region in self.regions.items() if node in region.nodes)
        return list(filter(self.splits, around))

    def guard_splits(self, site: Site) -> bool:
        lanes = self._lanes
        guard = lanes.ssa.operations[site.number].guard
        return bool(guard) and lanes.threads.splits(
            lanes.predicate(site, guard), lanes.entering(site.node)
        )

    def is_divergent(self, site: Site) -> bool:
        lanes, node = self._lanes, site.node
        if node not in lanes.paths.usual:
            return True  # a detour for a diverged warp
        is_apart = self.guard_splits(site) or bool(self.branches_around(node))
        return is_apart and bool(lanes.running(site))
