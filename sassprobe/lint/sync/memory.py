"""Running an access: where it goes, what it conflicts with, and what it leaves pending."""

from __future__ import annotations

from collections.abc import Hashable

from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync import contents, masks, mbarriers
from sassprobe.lint.sync.barriers import is_at_block_barrier
from sassprobe.lint.sync.bounds import Bounds
from sassprobe.lint.sync.cluster import ClusterAccesses
from sassprobe.lint.sync.conflicts import UNKNOWN_PATH, Conflicts, NewAccess
from sassprobe.lint.sync.evaluation import Evaluator, View
from sassprobe.lint.sync.events import BulkAccess, Poll, ThreadAccess, is_aggregated, reads_by_proxy
from sassprobe.lint.sync.footprints import (
    ALL_OF_SHARED,
    Footprint,
    Meeting,
    anywhere,
    footprint_of,
    meetings_within,
    span,
)
from sassprobe.lint.sync.hazards import Fault, Hazards
from sassprobe.lint.sync.inputs import WINDOW_HIGH_WORD
from sassprobe.lint.sync.ordering import Channel, Order, Selection, Trace, Use
from sassprobe.lint.sync.program import Act, Program
from sassprobe.lint.sync.state import Group, State
from sassprobe.lint.sync.stored_values import StoredValues
from sassprobe.lint.sync.symbols import MIXED, OPAQUE, REMOTE, WINDOW, inputs_behind
from sassprobe.sass.kinds import Completion, MBarrier, Proxy, Space
from sassprobe.sass.operands import Operand

_UNIT = 16  # bytes, in which bulk sizes and matrix descriptors count
_DESCRIBED_ADDRESS = 0x3FFF
_BULK_SIZE = 0xFFFF  # the rest of the register names the blocks of a multicast


class Memory:
    def __init__(
        self, program: Program, evaluator: Evaluator, bounds: Bounds, hazards: Hazards
    ) -> None:
        self._evaluator, self._bounds, self._hazards = evaluator, bounds, hazards
        self._body = program.body
        self.load_of_input: Site | None = None  # the latest access, if it read only input words
        self._conflicts = Conflicts(
            program.body, StoredValues(program.body, evaluator.shape), hazards
        )
        self._footprints: dict[Hashable, tuple[Footprint, tuple[Meeting, ...]]] = {}
        events = program.events.values()
        self._reads_by_proxy = any(map(reads_by_proxy, events))
        self._has_mbarriers = any(isinstance(event, MBarrier) for event in events)
        self._polls_shared = Poll(is_of_shared=True) in events
        may_be_remote = (
            e.is_remote if isinstance(e, BulkAccess) else e.space is not Space.SHARED
            for e in events
            if isinstance(e, ThreadAccess | BulkAccess)
        )
        self.cluster = ClusterAccesses(program) if any(may_be_remote) else None

    def access(self, state: State, group: Group, step: Act, access: ThreadAccess) -> None:
        evaluator, effect = self._evaluator, access.effect
        self.load_of_input = None
        view = evaluator.under_guard(state.view(group), step.operation)
        threads = view.threads & masks.lanes_below(access.lanes, evaluator.threads)
        is_shared = self._is_shared(view, access) if threads else False
        if is_shared is False:
            return
        address = evaluator.operand(view, access.address)
        key = address, threads, access.size, effect.writes
        if key not in self._footprints:
            within = meetings_within(address, threads, access.size) if effect.writes else ()
            self._footprints[key] = footprint_of(address, threads, access.size), within
        footprint, within = self._footprints[key]
        footprint = footprint.moved(int(access.address.value)) if is_shared else anywhere(threads)
        if view.condition and effect.is_atomic and is_aggregated(self._body, step.site):
            view = view._replace(condition=None)
        new = self._new(state, group, view, step.site, Use(footprint, effect))
        is_remote = bool(address.origins & REMOTE) or access.space is Space.CLUSTER
        self._bounds.check(new, access.size)
        if effect.completion is Completion.MBARRIER:
            mbarriers.add_copy(state, None, None)
        elif within and not effect.is_atomic and not is_remote:
            self._conflicts.check_alone(new, within)
        self._make(state, new, is_remote)

    def _is_shared(self, view: View, access: ThreadAccess) -> bool | None:
        """None if only the run knows where a generic pointer leads."""
        if access.space is not Space.GENERIC:
            return True
        if not access.address.terms:
            return False
        high = self._evaluator.operand(view, access.address.terms[0], word=1)
        if isinstance(high.value, Value) and high.value.constant == WINDOW_HIGH_WORD:
            return True
        return None if high.origins & (WINDOW | MIXED) else False

    def bulk_access(self, state: State, group: Group, step: Act, access: BulkAccess) -> None:
        view = self._evaluator.under_guard(state.view(group), step.operation)
        if not view.threads:
            return
        # Each warp of a wgmma waits for it. Otherwise one thread issues it, and one waits.
        is_for_all = access.effect.completion is Completion.WGMMA_GROUP
        threads = view.threads if is_for_all else masks.first_lanes(view.threads)
        for start in access.starts:
            for number, issuers in self._numbers(view, start, threads).items():
                self._bulk_range(state, group, view._replace(threads=issuers), step, access, number)

    def _bulk_range(
        self,
        state: State,
        group: Group,
        view: View,
        step: Act,
        access: BulkAccess,
        start: int | None,
    ) -> None:
        units = self._number(view, access.units) if access.units else None
        size = None if units is None else (units & _BULK_SIZE) * _UNIT
        most, channel = ALL_OF_SHARED, None
        if access.mbarrier:
            is_followed = view.is_exact and not access.is_remote
            address = self._number(view, access.mbarrier) if is_followed else None
            mbarriers.add_copy(state, address, size and size * view.threads.bit_count())
            if address is not None and address in state.phases:
                most = state.phases[address].expected or most
                channel = mbarriers.open_phase(address)
        if start is None:
            footprint = anywhere(view.threads)
        elif size is not None:
            footprint = span(start, size, view.threads)
        else:  # a tensor map or a descriptor has its shape
            start = (start & _DESCRIBED_ADDRESS) * _UNIT if access.is_described else start
            samples = (span(start, _UNIT, view.threads),)
            footprint = span(start, most, view.threads)._replace(samples=samples)
        new = self._new(state, group, view, step.site, Use(footprint, access.effect))
        self._bounds.check(new, _UNIT)
        is_plain_copy = access.effect.writes and not access.effect.is_atomic
        if is_plain_copy and not masks.is_single(view.threads):
            self._hazards.add(Fault.RACE, step.site, step.site, "several warps copy to one place")
        self._make(state, new, access.is_remote, channel)
        if access.effect.writes and self._reads_by_proxy:  # it may replace what was stored there
            state.pending.doubt(lambda order, _: order.is_unfenced)

    def _numbers(self, view: View, operand: Operand, threads: int) -> dict[int | None, int]:
        symbol = self._evaluator.operand(view, operand)
        assert isinstance(symbol.value, Value)
        numbers = masks.by_value(symbol.value, threads, self._evaluator.threads)
        return {None: threads} if numbers is None else dict(numbers.items())

    def _number(self, view: View, operand: Operand) -> int | None:
        numbers = self._numbers(view, operand, view.threads)
        return next(iter(numbers)) if len(numbers) == 1 else None

    def _new(self, state: State, group: Group, view: View, site: Site, use: Use) -> NewAccess:
        conditions = group.conditions | {view.condition} if view.condition else group.conditions
        symbols = {*group.doubts, *(literal.symbol for literal in conditions)}
        opaque = [symbol for symbol in symbols if symbol.origins & OPAQUE]
        may_be_ordered = group.has_polled or self._polls_shared
        is_sure = not (state.doubts or may_be_ordered) and all(s.is_private_data for s in opaque)
        selection = Selection.NONE
        if not all(symbol.is_uniform for symbol in symbols):
            selection = Selection.DATA if opaque else Selection.BOUND
        # Threads that run past a barrier have that fault, and no other.
        if any(is_at_block_barrier(other) and other.place < group.place for other in state.groups):
            is_sure = False
        return NewAccess(site, use, is_sure, selection, conditions, state.facts)

    def _make(
        self, state: State, new: NewAccess, is_remote: bool, channel: Channel | None = None
    ) -> None:
        use, effect = new.use, new.use.effect
        footprint = use.footprint
        state.note((new.site, footprint.low, footprint.high, footprint.alignment, new.threads))
        if self._evaluator.shape.trial:
            self._follow_input(state, new)
        if self.cluster:
            # Each block has its own data, so that can let a remote access meet any local one.
            is_free = not new.conditions or (is_remote and new.selection is Selection.DATA)
            is_sure = new.is_sure and is_free and not (self._has_mbarriers or new.facts)
            self.cluster.add(state.epochs, use, new.site, is_remote, is_sure)
        if is_remote:
            new = new._replace(is_sure=False)  # it may also be the block's own memory
            if effect.proxy is Proxy.GENERIC:
                return
        self._conflicts.check(new, state.pending)
        depends = inputs_behind(need for need in new.conditions if need.symbol.is_uniform)
        trace = Trace(new.site, new.is_sure, new.conditions, new.selection, depends)
        carried = frozenset([(channel, new.threads)] if channel else ())
        order = Order(new.threads, effect.writes, effect.completion, carried=carried)
        state.pending.record(order, use, trace)
        if self._reads_by_proxy and effect.writes and effect.proxy is Proxy.GENERIC:
            # NVIDIA's own kernels put no fence between a cp.async and a wgmma.
            trace = trace._replace(is_sure=new.is_sure and not effect.completion)
            state.pending.record(order._replace(is_unfenced=True), use, trace)

    def _follow_input(self, state: State, new: NewAccess) -> None:
        footprint, effect = new.use
        words = contents.words_of(footprint)
        is_plain = footprint.is_exact and words > 0 and not self.cluster
        if not effect.writes:
            self.load_of_input = new.site if is_plain and not words & ~state.input_words else None
        elif is_plain and not new.conditions and contents.stores_input(self._body, new.site):
            state.input_words |= words
        else:
            state.input_words &= ~words

    def exit(self, state: State) -> None:
        """The block's shared memory is given to the next block."""
        if self.cluster:
            self.cluster.exit(state.epochs, is_sure=not (state.doubts or state.facts))
        for order, batch in state.pending.batches.items():
            if order.flight is Completion.BULK_GROUP:
                for trace in batch.values():
                    is_sure = trace.is_sure and not (trace.is_ordered_on_a_path or state.doubts)
                    doubt = "" if is_sure else UNKNOWN_PATH
                    self._hazards.add(Fault.EXIT_IN_FLIGHT, trace.site, doubt=doubt)
