"""A shuffle, a vote or a __syncwarp whose member mask does not fit the lanes that run it.

Each lane that runs it must be in the mask, and each lane of the mask must run it or exit.
Otherwise the result is undefined, and the warp can hang. The usual causes are a count or a lane's
number in the mask's place, and a full mask in a branch that only some lanes take. A mask that the
run decides is a skip, unless it comes straight from __activemask or a match. So is a shuffle that
may read a lane which has exited, as after `if (i >= n) return`, and any of them in a loop that
lanes may leave on different trips. Only a cubin for sm_90 or later keeps the masks. `sanitize`
decides all of these on every arch, and also finds a shuffle that reads a lane outside its mask.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import beyond
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.threads import WHOLE_WARP, Threads, Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import AssumedBlock, Finding, Remark, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.masks import by_value, by_warp, first_of
from sassprobe.sass.attributes import Attributes
from sassprobe.sass.kinds import (
    Barrier,
    Collective,
    Exchange,
    InstructionKind,
    Other,
    Scope,
)
from sassprobe.sass.operands import Operand

_FIRST_WITH_MASKS = 90
_LEAST_USUAL_BLOCK = 16  # threads
# Each names all the lanes of a block that is smaller than a warp.
_OF_SMALL_BLOCKS = {(1 << threads) - 1 for threads in (1, 2, 4, 8, 16)}


class _Meeting(NamedTuple):
    """An instruction that has a member mask."""

    site: Site
    mask: Operand | None  # None for all lanes


def _may_have_a_mask(kind: InstructionKind) -> bool:
    """A __syncwarp may be a NOP, which is of no kind."""
    return isinstance(kind, Collective | Other) or kind == Barrier(Scope.WARP)


def _attributes(code: Inspection) -> Attributes | None:
    """Read only if some instruction may need them."""
    return code.function.attributes if code.contains(_may_have_a_mask) else None


def _lacks(code: Inspection) -> str:
    if code.sm >= _FIRST_WITH_MASKS and code.function.unit.read_tables:
        return ""
    attributes = _attributes(code)
    is_needed = attributes.warp_wide if attributes else code.of_kind(Collective)
    return f"applies only to cubins for sm_{_FIRST_WITH_MASKS} and later" if is_needed else ""


def _meetings(code: Inspection) -> list[_Meeting]:
    """Without the copies that a diverged warp runs, which have the same masks."""
    attributes = _attributes(code)
    return [
        _Meeting(site, mask.operand)
        for address, mask in (attributes.warp_wide.items() if attributes else ())
        for site in (code.body.sites_at(address) if mask.is_known else ())
        if site.node in code.body.graph.usual and code[site].kind != Barrier(Scope.BLOCK)
    ]


def find(code: Inspection) -> Iterator[Remark]:
    meetings = _meetings(code)
    for meeting in meetings:
        if _is_of_present_lanes(code, meeting):
            continue
        masks = _masks_of(code.body, meeting)
        if masks is None:
            remark: Finding | Skip | None = Skip(f"the run decides the mask of {at(meeting.site)}")
        else:
            remark = _unnamed_lane(code, meeting.site, masks)
            if remark is None and code.function.is_kernel:
                remark = _absent_lane(code, meeting, meetings)
        if remark:
            yield remark
        if not isinstance(remark, Skip) and code.body.assumed_block:
            yield AssumedBlock(code.body.assumed_block)


def _is_of_present_lanes(code: Inspection, meeting: _Meeting) -> bool:
    """Whether its mask is a match, or a vote in which every active lane says yes."""
    producer = meeting.mask and code.producer(meeting.site, meeting.mask)
    if not producer or code[producer].guard:
        return False
    operation, kind = code[producer], code[producer].kind
    if not isinstance(kind, Collective) or kind.mode != "ANY":
        return False
    is_unanimous = [predicate.text for predicate in operation.predicates] == ["PT"]
    return kind.exchange is Exchange.MATCH or (kind.exchange is Exchange.VOTE and is_unanimous)


def _masks_of(body: Body, meeting: _Meeting) -> Value | None:
    """Each thread's, or None if the run decides."""
    if meeting.mask is None:
        return values.constant(WHOLE_WARP)
    masks = body.lanes.operand(meeting.site, meeting.mask)
    return masks if isinstance(masks, Value) and masks.is_fixed else None


def _name_of(code: Inspection, site: Site) -> str:
    return code[site].opcode if isinstance(code[site].kind, Collective) else "__syncwarp"


def _is_a_shuffle(code: Inspection, site: Site) -> bool:
    kind = code[site].kind
    return isinstance(kind, Collective) and kind.exchange is Exchange.SHUFFLE


def _is_parted_by_the_run(code: Inspection, site: Site) -> bool:
    return any(c.uniformity is Uniformity.LANE for c in code.open_conditions(site))


def _has_ragged_trips(code: Inspection, site: Site) -> bool:
    """Whether lanes may leave a loop around it on different trips."""
    lanes, inner = code.body.lanes, code.body.forest.innermost.get(site.node)
    exits = (node for loop in (inner.outwards() if inner else ()) for node, _ in loop.exits)
    tests = (lanes.taken(node) for node in exits if lanes.paths.is_branch(node))
    running = lanes.running(site)
    return any(test.open & running and test.uniformity is Uniformity.LANE for test in tests)


def _unnamed_lane(code: Inspection, site: Site, masks: Value) -> Finding | Skip | None:
    """One that runs it, and is not in its own mask."""
    if masks.constant == WHOLE_WARP:
        return None
    body, threads = code.body, code.body.lanes.threads
    by_thread = np.broadcast_to(masks.cases[0], threads.count)
    lanes = threads.numbers[0] % np.uint32(WARP)
    strays = threads.mask((by_thread >> lanes) & 1 == 0) & body.lanes.running(site)
    if not strays:
        return None
    if _is_parted_by_the_run(code, site) or not code.function.is_kernel:
        return Skip(f"the run decides whether lanes outside its mask come to {at(site)}")
    thread = first_of(strays)
    mask = int(by_thread[thread])
    if not body.exact_block and (mask in _OF_SMALL_BLOCKS or masks.constant is None):
        return Skip(f"the mask of {at(site)} may fit the block, which --block gives")
    summary = f"Lane {thread % WARP} runs this {_name_of(code, site)}, but is not in its mask, "
    return code.finding([site], f"{summary}{mask:#x}.", "mask_of_all_lanes")


def _named_by(running: int, masks: Value, threads: Threads) -> int:
    """The threads that the masks of these name."""
    named = 0
    for mask, owners in (by_value(masks, running, threads) or {}).items():
        for lanes in by_warp(owners):
            named |= mask << first_of(lanes) // WARP * WARP
    return named & threads.running


def _absent_threads(body: Body, meeting: _Meeting) -> int:
    """Those that a mask names, and that surely do not come."""
    masks, running = _masks_of(body, meeting), body.lanes.running(meeting.site)
    return _named_by(running, masks, body.lanes.threads) & ~running if masks else 0


def _absent_lane(
    code: Inspection, meeting: _Meeting, meetings: list[_Meeting]
) -> Finding | Skip | None:
    """One that is in the mask, and goes round it."""
    body, site = code.body, meeting.site
    absent, present = _absent_threads(body, meeting), body.lanes.running(site)
    others = [other.site for other in meetings if other.site != site] if absent else []
    # Lanes may meet at two instructions of one kind, as on the two sides of a branch.
    for twin in (other for other in others if code[other].mnemonic == code[site].mnemonic):
        if not body.lanes.running(twin) & present:
            absent &= ~body.lanes.running(twin)
    if not absent:
        may_read_one = _is_a_shuffle(code, site) and _is_parted_by_the_run(code, site)
        if may_read_one or _has_ragged_trips(code, site):
            return Skip(f"the run decides whether all lanes of its mask come to {at(site)}")
        return None
    after = beyond([site.node], body.graph.usual_successors)
    barriers = code.select(lambda kind: kind == Barrier(Scope.BLOCK))
    for later in (other for other in (*others, *barriers) if other.node in after):
        there = body.lanes.running(later)
        if there & present and there & absent:
            return _waiting_elsewhere(code, meeting, first_of(there & absent), later)
    if _is_a_shuffle(code, site):
        return Skip(f"{at(site)} may read a lane that skips it and exits; `sanitize` would tell")
    return None


def _waiting_elsewhere(
    code: Inspection, meeting: _Meeting, thread: int, later: Site
) -> Finding | Skip:
    site = meeting.site
    if _is_parted_by_the_run(code, later):
        return Skip(f"the run decides whether the lanes that skip {at(site)} go on")
    if not code.body.exact_block and _may_fit_another_block(code.body, meeting):
        return Skip(f"the mask of {at(site)} may fit the block, which --block gives")
    summary = (
        f"Lane {thread % WARP} is in the mask of this {_name_of(code, site)}, but skips it and "
        f"goes on to wait at {at(later)}."
    )
    return code.finding([site], summary, "shuffle_before_branch")


def _may_fit_another_block(body: Body, meeting: _Meeting) -> bool:
    """`tid < 48` may hold for a whole block, and `tid < blockDim.x / 32` for a whole warp."""
    running = body.lanes.running(meeting.site)
    may_be_the_block = running & running + 1 == 0 and running.bit_count() >= _LEAST_USUAL_BLOCK
    if may_be_the_block or body.block.y > 1:
        return True
    return bool(body.widest and not _absent_threads(body.widest, meeting))


CHECK = Check("member-mask", Severity.WRONG, __doc__, find, lacks=_lacks)
