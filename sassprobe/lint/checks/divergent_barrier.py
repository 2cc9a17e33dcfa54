"""A block-wide barrier that some running threads skip.

The result is undefined: it can hang, or pair up with another barrier. Threads that have exited do
not count, nor does a barrier with a thread count, or one that the other side of the branch has too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassprobe.analysis.cfg import reach
from sassprobe.analysis.lanes.threads import PredicateMask, Uniformity
from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import AssumedBlock, Remark, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity


def find(code: Inspection) -> Iterator[Remark]:
    if code.has("BAR") and code.body.assumed_block:
        yield AssumedBlock(code.body.assumed_block)
    if not code.has("BAR") or not code.function.is_kernel:
        return
    body = code.body
    barriers = [s for s in code.sites("BAR") if "ARV" not in code[s].modifiers]
    whole = [site for site in barriers if len(code[site].sources) == 1]
    for site in (each for each in whole if each.node in body.graph.usual):
        splits = [
            (body.lanes.taken(branch), Site(branch, body.graph.spans[branch][-1]))
            for branch in body.divergence.branches_around(site.node)
            if not _each_side_has_one(code, branch, barriers)
        ]
        if body.divergence.guard_splits(site) and not _has_opposite(code, site, barriers):
            splits.append((body.lanes.predicate(site, code[site].guard), site))
        if not splits or not body.lanes.running(site):
            continue
        proven = [where for truth, where in splits if _is_proven(code, truth, where)]
        if proven:
            summary = f"Only some threads reach this barrier: they part at {at(proven[0])}."
            yield code.finding([site], summary, "barrier_for_all")
        else:
            yield Skip(f"it is not known whether all threads agree at {at(splits[0][1])}")


def _is_proven(code: Inspection, truth: PredicateMask, where: Site) -> bool:
    """Whether threads differ by their own index or their own data."""
    body = code.body
    # A block may have just one row, whatever was assumed.
    is_by_row = body.lanes.threads.uniformity_of(truth) is Uniformity.WARP or not truth.open
    if is_by_row and body.block.y > 1 and not body.given_block:
        return False
    return not truth.open or not (truth.is_guess or _may_agree_after_all(code, where))


def _may_agree_after_all(code: Inspection, branch: Site) -> bool:
    """A bound that went through a division may be a multiple of the block.

    And where ptxas keeps predicates as bits of a register, most of those bits do not matter.
    """

    def followed(site: Site) -> Sequence[int]:
        return () if code[site].addresses else code[site].reads or ()

    behind = (code[producer] for _, producer in code.slice(branch, followed))
    return any(o.opcode in ("MUFU", "P2R") or (o.opcode == "LOP3" and o.guard) for o in behind)


def _each_side_has_one(code: Inspection, branch: int, barriers: list[Site]) -> bool:
    successors = code.body.graph.usual_successors
    region = code.body.divergence.regions[branch]
    outside = set(range(len(successors))) - region.nodes | {branch}
    nodes = {node for node, _ in barriers}
    return all(reach([side], successors, outside) & nodes for side in successors[branch])


def _has_opposite(code: Inspection, site: Site, barriers: list[Site]) -> bool:
    guards = {code.body.ssa.guard(each) for each in barriers}
    own = code.body.ssa.guard(site)
    return any(
        guard and own and guard.predicate == own.predicate and guard != own for guard in guards
    )


CHECK = Check("divergent-barrier", Severity.WRONG, __doc__, find)
