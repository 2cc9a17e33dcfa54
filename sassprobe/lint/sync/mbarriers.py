"""Mbarriers: their arrivals, their bytes and their phases.

One that cannot be followed is taken out of the state. A wait for it orders nothing, and leaves all
that it may have ordered in doubt.
"""

from __future__ import annotations

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import BITS
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.barriers import take_same_number
from sassprobe.lint.sync.conflicts import UNKNOWN_PATH
from sassprobe.lint.sync.evaluation import Evaluator
from sassprobe.lint.sync.events import Effect
from sassprobe.lint.sync.footprints import span
from sassprobe.lint.sync.hazards import Fault, Hazards
from sassprobe.lint.sync.ordering import Channel, Link, Order, Trace, Use
from sassprobe.lint.sync.program import Act, Program
from sassprobe.lint.sync.state import Group, Phase, PhaseWait, State
from sassprobe.lint.sync.symbols import MIXED, OPAQUE, REMOTE, Symbol, anything
from sassprobe.sass.kinds import Completion, MBarrier, MBarrierAction
from sassprobe.sass.operands import Kind, Operand

_BYTES = 8
_COUNTS = 1 << 20  # an mbarrier's low word holds minus its count modulo this, from bit 1 on
_PARITY_BIT = BITS - 1  # in what an arrival returns as its high word, and in what a test takes
_OWN_WORK = {
    MBarrierAction.ARRIVE_AFTER_COPIES: Completion.COPY_GROUP,
    MBarrierAction.ARRIVE_AFTER_MMAS: Completion.MBARRIER,
}


def open_phase(address: int) -> Channel:
    return "open", address


def _finished_phases(address: int) -> Channel:
    return "finished", address


class MBarriers:
    def __init__(self, program: Program, evaluator: Evaluator, hazards: Hazards) -> None:
        self._program, self._evaluator, self._hazards = program, evaluator, hazards

    def run(self, state: State, group: Group, step: Act, use: MBarrier) -> None:
        operation = step.operation
        place = operation.addresses[0]
        address = self._address(state, group, place)
        last = operation.sources[-1]
        number = None
        if last.kind is not Kind.ADDRESS:
            number = take_same_number(state, group, self._evaluator, last)
        state.note((step.site, address, number, group.threads))
        for register in operation.writes or ():
            unknown = anything(register, Uniformity.LANE, self._evaluator.threads)
            group.registers[register] = Symbol(unknown, OPAQUE | MIXED)

        if address is not None and use.action is not MBarrierAction.INITIALISE:
            self._check_initialised(state, group, step, address)
        if use.action is MBarrierAction.TEST:
            self._test(state, group, step, address, number)
            return
        if address is None:
            state.phases.clear()
        elif use.action is MBarrierAction.INITIALISE and number is not None:
            count = _COUNTS - (number >> 1) % _COUNTS
            state.phases[address] = Phase(count, count)
            state.pending.close(open_phase(address))
            state.pending.close(_finished_phases(address))
            _note_initialisation(state, group, step, address)
        elif address in state.phases and not self._arrive(state, group, step, use, address, number):
            del state.phases[address]
        group.index += 1

    def _check_initialised(self, state: State, group: Group, step: Act, address: int) -> None:
        for order, batch in state.pending.batches.items():
            if order.flight or order.is_unfenced or not order.writes:
                continue
            exact = (use for use in batch if use.footprint.is_exact)
            trace = next((batch[use] for use in exact if use.footprint.start == address), None)
            if trace and order.unordered([(order.threads, group.threads)]):
                is_sure = trace.is_sure and not trace.is_ordered_on_a_path
                doubt = "" if is_sure and _is_plain(state, group) else UNKNOWN_PATH
                self._hazards.add(Fault.RACE, step.site, trace.site, doubt)

    def _address(self, state: State, group: Group, place: Operand) -> int | None:
        if self._evaluator.operand(state.view(group), place).origins & REMOTE:
            return None
        base = take_same_number(state, group, self._evaluator, place)
        return None if base is None else (base + int(place.value)) % (1 << BITS)

    def _arrive(
        self, state: State, group: Group, step: Act, use: MBarrier, address: int, number: int | None
    ) -> bool:
        """Returns whether the mbarrier can still be followed."""
        reads_number = use.arrivals is None or use.expects_bytes
        if not state.view(group).is_exact or (reads_number and number is None):
            return False
        if use.action in (MBarrierAction.INITIALISE, MBarrierAction.COMPLETE):
            return False
        is_once_a_warp = use.action is MBarrierAction.ARRIVE_AFTER_MMAS
        arriving = masks.first_lanes(group.threads) if is_once_a_warp else group.threads
        threads = arriving.bit_count()
        arrivals = threads * ((number or 0) if use.arrivals is None else use.arrivals)
        phase = state.phases[address]
        if arrivals > phase.missing:
            return False
        state.phases[address] = phase._replace(
            arrivals=phase.arrivals - arrivals * use.drops_out,
            missing=phase.missing - arrivals,
            expected=phase.expected + threads * (number or 0) * use.expects_bytes,
        )
        if use.action is not MBarrierAction.EXPECT:
            state.pending.arrive(open_phase(address), group.threads, _OWN_WORK.get(use.action))
        if len(token := step.operation.writes or ()) == 2:
            group.registers[token[1]] = Symbol(values.constant(phase.parity << _PARITY_BIT))
        return True

    def _test(
        self, state: State, group: Group, step: Act, address: int | None, number: int | None
    ) -> None:
        if not self._program.is_retried(group.node, group.index):
            self._pass_blindly(state, group, step, succeeds=False)
        elif address is None or number is None or address not in state.phases:
            self._pass_blindly(state, group, step, succeeds=True)
        else:
            group.waiting = PhaseWait(step.site, address, number >> _PARITY_BIT)

    def _pass_blindly(self, state: State, group: Group, step: Act, succeeds: bool) -> None:
        state.pending.doubt()
        group.has_polled = True
        self._go_on(group, step.operation.writes if succeeds else ())

    def _go_on(self, group: Group, true_predicates: tuple[int, ...] | None) -> None:
        for register in true_predicates or ():
            group.registers[register] = self._evaluator.true
        group.waiting, group.index = None, group.index + 1

    def release(self, state: State, is_stalled: bool) -> bool:
        """Lets the groups go whose phases are over. Returns whether there were any.

        Once no thread can run, every copy that a phase waits for has been issued.
        """
        waiting = [group for group in state.groups if isinstance(group.waiting, PhaseWait)]
        return sum(self._try(state, group, is_stalled) for group in waiting) > 0

    def _try(self, state: State, group: Group, is_stalled: bool) -> bool:
        assert isinstance(group.waiting, PhaseWait)
        _, address, parity = group.waiting
        step = self._program.steps[group.node][group.index]
        assert isinstance(step, Act)
        phase = state.phases.get(address)
        if phase and phase.parity == parity:
            if phase.missing or not (phase.copied == phase.expected or is_stalled):
                return False
            if phase.copied is not None and phase.copied < phase.expected:
                return False
            if phase.copied is not None and phase.copied != phase.expected:
                del state.phases[address]  # it can end before all the bytes have come
            else:
                _finish(state, address)
        if address not in state.phases or state.needs_of(group) is not None:
            self._pass_blindly(state, group, step, succeeds=True)
        else:
            state.pending.acquire(_finished_phases(address), group.threads, state.running)
            self._go_on(group, step.operation.writes)
        return True


def _note_initialisation(state: State, group: Group, step: Act, address: int) -> None:
    """It is a plain store. One lane of the warp makes it, and the SASS does not say which."""
    first = masks.first_lanes(group.threads)
    order = Order(first, writes=True).linked([Link(first, masks.whole_warps(first), True)])
    trace = Trace(step.site, _is_plain(state, group))
    state.pending.record(order, Use(span(address, _BYTES, first), Effect(writes=True)), trace)


def _is_plain(state: State, group: Group) -> bool:
    return not (state.doubts or group.doubts or group.conditions or group.has_polled)


def add_copy(state: State, address: int | None, size: int | None) -> None:
    """A copy will count its bytes off at this mbarrier."""
    if address is None:
        state.phases.clear()
    elif phase := state.phases.get(address):
        copied = None if size is None or phase.copied is None else phase.copied + size
        state.phases[address] = phase._replace(copied=copied)


def _finish(state: State, address: int) -> None:
    phase = state.phases[address]
    state.phases[address] = Phase(phase.arrivals, phase.arrivals, phase.parity ^ 1)
    state.pending.close(open_phase(address), into=_finished_phases(address))
