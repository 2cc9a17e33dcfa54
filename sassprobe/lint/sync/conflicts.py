"""Comparing a new access with the pending ones, and telling a sure fault from a possible one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.footprints import Footprint, Meeting, is_comparable, meetings
from sassprobe.lint.sync.hazards import Fault, Hazards
from sassprobe.lint.sync.ordering import Order, Pending, Selection, Trace, Use
from sassprobe.lint.sync.stored_values import Agreement, StoredValues
from sassprobe.lint.sync.symbols import Literals, inputs_behind
from sassprobe.sass.kinds import Access, Collective, Completion, Mma, Proxy

UNKNOWN_ADDRESS = "a shared address depends on the run"
UNKNOWN_PATH = "the run decides which threads make an access, or whether anything orders it"
_UNKNOWN_VALUES = "several threads store to one shared word, perhaps the same value"
_LEADING_THREADS = 4
_WARPGROUP = 128  # threads


class NewAccess(NamedTuple):
    site: Site
    use: Use
    is_sure: bool  # some launch makes it
    selection: Selection
    conditions: Literals  # its guard, and the branches on which its threads parted from others
    facts: Literals

    @property
    def threads(self) -> int:
        return self.use.footprint.pattern.threads


class Conflicts:
    def __init__(self, body: Body, stored: StoredValues, hazards: Hazards) -> None:
        self._body, self._stored, self._hazards = body, stored, hazards
        self._unordered: dict[tuple[int, Order], tuple[object, list[Meeting]]] = {}

    def check(self, new: NewAccess, pending: Pending) -> None:
        effect, footprint = new.use.effect, new.use.footprint
        reads_by_proxy = effect.proxy is Proxy.ASYNC and not effect.writes
        for order, batch in pending.batches.items():
            if not (reads_by_proxy if order.is_unfenced else order.writes or effect.writes):
                continue
            # After one doubt the check cannot pass, so only what may be shown is looked for.
            is_unproved = _fault_of(order) in self._hazards.faults
            if is_unproved and not (new.is_sure and footprint.is_telling):
                continue
            for use, trace in batch.items():
                if use.effect.is_atomic and effect.is_atomic:
                    continue
                if is_unproved and not (trace.is_sure and use.footprint.is_telling):
                    continue
                if clashes := self._clashes(order, use.footprint, footprint):
                    self._judge(order, use, trace, new, clashes)

    def check_alone(self, new: NewAccess, clashes: tuple[Meeting, ...]) -> None:
        """Threads of one store that write the same bytes."""
        if Fault.RACE in self._hazards.faults and not (
            new.is_sure and new.use.footprint.is_telling
        ):
            return
        sets = [threads for threads, _ in clashes]
        agreement = self._stored.among(new.site, sets)
        if agreement is Agreement.SAME:
            return
        doubt = ""
        if not is_comparable(new.use.footprint, new.use.footprint):
            doubt = UNKNOWN_ADDRESS
        elif agreement is Agreement.UNKNOWN:
            doubt = _UNKNOWN_VALUES
        elif (
            not new.is_sure
            or new.selection is Selection.DATA
            or not _takes_part(new.selection, sets, new.threads)
        ):
            doubt = UNKNOWN_PATH
        self._hazards.add(Fault.RACE, new.site, new.site, doubt)

    def _clashes(self, order: Order, earlier: Footprint, later: Footprint) -> list[Meeting]:
        found = meetings(earlier, later)
        if not found:
            return []
        if order.is_unfenced:
            return [(s & order.threads, t or s) for s, t in found if s & order.threads]
        key = id(found), order
        if key not in self._unordered:
            self._unordered[key] = found, order.unordered(found)
        return self._unordered[key][1]

    def _judge(
        self, order: Order, use: Use, trace: Trace, new: NewAccess, clashes: list[Meeting]
    ) -> None:
        fault = _fault_of(order)
        if fault is Fault.RACE and all(masks.is_within_a_warp(s | t) for s, t in clashes):
            fault = Fault.RACE_IN_WARP
        known = self._hazards.get(fault, new.site)
        if known and not (known.doubt and new.is_sure and trace.is_sure):
            return
        if self._exclude_each_other(trace, new, clashes):
            return
        doubt = self._doubt(order, use, trace, new, clashes)
        if fault in (Fault.RACE, Fault.RACE_IN_WARP):
            agreement = self._agreement(use, trace, new, clashes)
            if agreement is Agreement.SAME:
                return
            doubt = doubt or (_UNKNOWN_VALUES if agreement is Agreement.UNKNOWN else "")
        elif fault is Fault.IN_FLIGHT and use.effect.writes and new.use.effect.writes:
            doubt = doubt or "a write may overlap a copy that is in flight"
        if fault is Fault.RACE and not doubt and _is_within_warpgroups(use, clashes):
            doubt = "only one warp's wait orders its warpgroup's wgmma before a store"
        if fault is Fault.RACE_IN_WARP and not doubt and self._may_converge(trace.site, new.site):
            doubt = "only a shuffle or the like orders two lanes' accesses, and no __syncwarp"
        self._hazards.add(fault, new.site, trace.site, doubt)

    @staticmethod
    def _exclude_each_other(trace: Trace, new: NewAccess, clashes: list[Meeting]) -> bool:
        opposed = [need for need in trace.needs if need.negated in new.conditions]
        is_own = (
            all(s == t for s, t in clashes) and len(clashes) == 1 and not trace.is_ordered_on_a_path
        )
        return any(need.symbol.is_uniform or (is_own and new.use.effect.writes) for need in opposed)

    def _doubt(
        self, order: Order, use: Use, trace: Trace, new: NewAccess, clashes: list[Meeting]
    ) -> str:
        earlier, later = use.footprint, new.use.footprint
        if not is_comparable(earlier, later):
            pairs = list(product(_samples(earlier), _samples(later)))
            are_both_loaded = len(_samples(earlier)) > 1 and len(_samples(later)) > 1
            if are_both_loaded or not pairs or not all(self._clashes(order, *p) for p in pairs):
                return UNKNOWN_ADDRESS
            clashes = self._clashes(order, *pairs[0])
        if not (trace.is_sure and new.is_sure and _are_compatible(trace, new)):
            return UNKNOWN_PATH
        # A barrier in a loop is seldom meant to be skipped, but a missed fence is a classic.
        if trace.is_ordered_on_a_path and not order.is_unfenced:
            return UNKNOWN_PATH
        if trace.selection and new.selection and Selection.DATA in (trace.selection, new.selection):
            return UNKNOWN_PATH
        earlier_sets, later_sets = zip(*clashes, strict=True)
        if not _takes_part(trace.selection, earlier_sets, order.threads):
            return UNKNOWN_PATH
        return "" if _takes_part(new.selection, later_sets, new.threads) else UNKNOWN_PATH

    def _agreement(
        self, use: Use, trace: Trace, new: NewAccess, clashes: list[Meeting]
    ) -> Agreement:
        """Whether the order of the two makes no difference."""
        earlier, later = use.effect, new.use.effect
        if earlier.is_atomic or later.is_atomic or not earlier.writes:
            return Agreement.DIFFERENT
        if later.writes:
            if not trace.is_alone:
                return Agreement.UNKNOWN
            return self._stored.between(trace.site, new.site)
        # A reader that stored the word itself sees the same whichever store came last.
        by_word = set(use.footprint.pattern.cells.values())
        found = meetings(use.footprint, new.use.footprint)
        shared = [(writers, readers) for writers, readers in found if readers]
        if all(map(masks.is_single, by_word)) or any(
            masks.is_single(writers) or readers & ~masks.whole_warps(writers)
            for writers, readers in shared
        ):
            return Agreement.DIFFERENT
        if not all(writers in by_word for writers, _ in shared):
            return Agreement.UNKNOWN
        agreement = self._stored.among(trace.site, [writers for writers, _ in shared])
        is_own = all(not readers & ~writers for writers, readers in shared)
        is_plain = is_own and trace.is_alone and is_comparable(use.footprint, new.use.footprint)
        is_plain = is_plain and trace.needs <= new.conditions | new.facts
        return agreement if is_plain or agreement is Agreement.DIFFERENT else Agreement.UNKNOWN

    def _may_converge(self, earlier: Site, later: Site) -> bool:
        """Whether an instruction for which the whole warp meets may lie between them."""
        if self._body.function.attributes is None:  # a listing does not show every __syncwarp
            return True
        operations = self._body.operations
        is_forward = earlier.number < later.number
        between = operations[earlier.number : later.number + 1] if is_forward else operations
        return any(
            isinstance(kind, Collective | Mma) or (isinstance(kind, Access) and kind.matrices)
            for kind in (operation.kind for operation in between)
        )


def _fault_of(order: Order) -> Fault:
    if order.is_unfenced:
        return Fault.UNFENCED
    return Fault.IN_FLIGHT if order.flight else Fault.RACE


def _is_within_warpgroups(earlier: Use, clashes: list[Meeting]) -> bool:
    """PTX has each warp wait for a wgmma, but NVIDIA's kernels let one speak for all four."""
    if earlier.effect.completion is not Completion.WGMMA_GROUP:
        return False
    everyone = (readers | writers for readers, writers in clashes)
    ends = ((masks.first_of(threads), threads.bit_length() - 1) for threads in everyone)
    return all(first // _WARPGROUP == last // _WARPGROUP for first, last in ends)


def _samples(footprint: Footprint) -> tuple[Footprint, ...]:
    return (footprint,) if footprint.samples is None else footprint.samples


def _are_compatible(trace: Trace, new: NewAccess) -> bool:
    """Whether one launch can meet the conditions of both."""
    unmet, extra = trace.needs - new.conditions - new.facts, new.conditions - trace.needs
    choices = (literal for literal in extra if literal.symbol.is_uniform)
    if inputs_behind(choices) & trace.depends:
        return False
    return not inputs_behind(unmet) & inputs_behind(extra)


def _takes_part(selection: Selection, sets: Sequence[int], threads: int) -> bool:
    """Whether a thread of these sets is among those that a selection lets through."""
    clashing = masks.union(sets)
    if selection is Selection.BOUND:  # it may be what keeps the later threads inside their array
        return bool(clashing & ((1 << _LEADING_THREADS) - 1) << masks.first_of(threads))
    if selection is Selection.DATA:  # it may be any one thread
        spared = threads & ~clashing
        return not spared or (
            masks.is_within_a_warp(spared) and not masks.is_within_a_warp(threads)
        )
    return True
