"""A shuffle, a vote or a __syncwarp that is run by a lane which its member mask leaves out.

The result is undefined. The usual cause is a count or a lane's number in the mask's place, or a
missing digit. Only a cubin for sm_90 or later keeps these masks. A mask that the run decides is a
skip, unless it comes straight from __activemask or a match. Use `sanitize` for those, for older
archs, and to find a lane that a mask names and that never comes.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import AssumedBlock, Remark, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.events import register_operand
from sassprobe.lint.sync.masks import first_of
from sassprobe.sass.kinds import Collective, Exchange, Other

_FIRST_WITH_MASKS = 90
# Each names all the lanes of a block that is smaller than a warp.
_OF_SMALL_BLOCKS = {(1 << threads) - 1 for threads in (1, 2, 4, 8, 16)}


def _may_have_masks(code: Inspection) -> bool:
    """A __syncwarp may be a NOP, which is of no kind."""
    return bool(code.of_kind(Collective, Other))


def _lacks(code: Inspection) -> str:
    function = code.function
    if code.sm >= _FIRST_WITH_MASKS and function.unit.read_tables:
        return ""
    attributes = function.attributes if _may_have_masks(code) else None
    is_needed = attributes.warp_wide if attributes else code.of_kind(Collective)
    return f"applies only to cubins for sm_{_FIRST_WITH_MASKS} and later" if is_needed else ""


def find(code: Inspection) -> Iterator[Remark]:
    attributes = code.function.attributes if _may_have_masks(code) else None
    for address, mask in attributes.warp_wide.items() if attributes else ():
        if mask.register is not None:
            for site in code.body.sites_at(address):
                # A warp that has diverged runs a copy of the instruction, with the same mask.
                if site.node in code.body.graph.usual:
                    yield from _judged(code, site, mask.register)


def _judged(code: Inspection, site: Site, register: int) -> Iterator[Remark]:
    if _names_its_own_lane(code, site, register):
        return
    masks = code.body.lanes.value(site, register)
    if isinstance(masks, Value) and masks.is_fixed:
        yield from _of_known_masks(code, site, masks)
    else:
        yield Skip(f"the run decides the mask of {at(site)}")


def _names_its_own_lane(code: Inspection, site: Site, register: int) -> bool:
    """Whether the mask is a match, or a vote in which every active lane says yes."""
    producer = code.producer(site, register_operand(register))
    if producer is None or code[producer].guard:
        return False
    operation, kind = code[producer], code[producer].kind
    if not isinstance(kind, Collective) or kind.mode != "ANY":
        return False
    is_unanimous = [predicate.text for predicate in operation.predicates] == ["PT"]
    return kind.exchange is Exchange.MATCH or (kind.exchange is Exchange.VOTE and is_unanimous)


def _of_known_masks(code: Inspection, site: Site, masks: Value) -> Iterator[Remark]:
    body, threads = code.body, code.body.lanes.threads
    by_thread = np.broadcast_to(masks.cases[0], threads.count)
    lanes = threads.numbers[0] % np.uint32(WARP)
    left_out = threads.mask((by_thread >> lanes) & 1 == 0)
    strays = left_out and left_out & body.lanes.running(site)
    if not strays:
        return
    is_by_lane = any(c.uniformity is Uniformity.LANE for c in code.open_conditions(site))
    if is_by_lane or not code.function.is_kernel:
        yield Skip(f"the run decides whether lanes outside its mask come to {at(site)}")
        return
    thread = first_of(strays)
    mask = int(by_thread[thread])
    if not body.exact_block and (mask in _OF_SMALL_BLOCKS or masks.constant is None):
        yield Skip(f"the mask of {at(site)} may fit the block, which --block gives")
        return
    name = code[site].opcode if isinstance(code[site].kind, Collective) else "__syncwarp"
    summary = f"Lane {thread % WARP} runs this {name}, but is not in its mask, {mask:#x}."
    yield code.finding([site], summary, "mask_of_all_lanes")
    if body.assumed_block:
        yield AssumedBlock(body.assumed_block)


CHECK = Check("member-mask", Severity.WRONG, __doc__, find, lacks=_lacks)
