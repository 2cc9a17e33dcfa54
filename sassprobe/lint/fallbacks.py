"""Narrow accesses that stand in for a wide one, at the end of a row or where a pointer is odd."""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.ssa import Site
from sassprobe.lint.inspection import Inspection
from sassprobe.sass.kinds import Space

BESIDE_A_WIDE_ONE = "it only stands in for a wider access of that buffer"


def decisions(code: Inspection, site: Site) -> Iterator[Site]:
    """The instruction if it has a guard, and the branches that choose it over other code."""
    graph, node = code.body.graph, site.node
    if code[site].guard:
        yield site
    while node != ENTRY:
        above = code.body.dominators.parent[node]
        sides = [
            side for side in graph.successors[above] if not code.body.lanes.paths.only_exits(side)
        ]
        if len(sides) > 1 and graph.predecessors[node] == [above]:
            yield Site(above, graph.spans[above][-1])
        node = above


def choices_of_width(code: Inspection, access: Access) -> list[Site]:
    """The branches whose other side moves more of the same buffer at a time."""
    alike = (other for other in code.accesses(Space.GLOBAL) if other.writes == access.writes)
    roots = code.pointers.roots
    wider = [a for a in alike if a.size > access.size and roots(a) == roots(access)]
    branches = (s for s in decisions(code, access.site) if s != access.site) if wider else ()
    return [b for b in branches if any(_is_other_side(code, b, access, wide) for wide in wider)]


def is_for_a_tail(code: Inspection, branch: Site) -> bool:
    """Whether lanes choose their width one by one, as those at the end of the data do."""
    lanes = code.body.lanes
    return lanes.threads.uniformity_of(lanes.taken(branch.node)) is Uniformity.LANE


def _is_other_side(code: Inspection, branch: Site, narrow: Access, wide: Access) -> bool:
    """A short side is only a guard, in the branch's own block."""
    graph, dominates = code.body.graph, code.body.dominators.dominates
    if wide.site.node == branch.node:
        guard = code.body.ssa.guard(branch)
        return bool(guard and wide.guard) and guard == wide.guard
    return any(
        graph.predecessors[side] == [branch.node]
        and dominates(side, wide.site.node)
        and not dominates(side, narrow.site.node)
        for side in graph.successors[branch.node]
    )
