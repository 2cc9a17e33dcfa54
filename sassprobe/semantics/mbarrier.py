"""mbarriers: 64 bits of shared memory that count arrivals and bytes, and flip a phase."""

from __future__ import annotations

from dataclasses import dataclass

from sassprobe.ir.expr import Expr, concat, const, joined, select
from sassprobe.sass.kinds import Space
from sassprobe.sass.operands import Kind
from sassprobe.semantics.lifting import Lifting, defines
from sassprobe.semantics.meaning import Atomic, Load, Order, Special, Store
from sassprobe.semantics.memory import narrow_address

BYTES = 8
_ZERO, _ONE = const(0), const(1)


@dataclass(frozen=True, eq=False)
class Update(Atomic):
    """The top bit of the word is the parity of the phase."""


def updated(
    state: Expr, arrivals: Expr = _ZERO, expected_bytes: Expr = _ZERO, drops: bool = False
) -> Expr:
    """From sm_90. Both numbers of arrivals are negated, so that they count up to zero."""
    count = arrivals.bits(0, 20)
    expected = state.bits(1, 20) + count if drops else state.bits(1, 20)
    in_flight = state.bits(21, 21) - expected_bytes.bits(0, 21)
    pending = state.bits(43, 20) + count
    is_complete = pending.eq(0) & in_flight.eq(0)
    pending = select(is_complete, expected, pending)
    return concat(
        state.sign ^ is_complete, pending, state.bit(42), in_flight, expected, state.bit(0)
    )


def _arrived_before_sm_90(state: Expr) -> Expr:
    """The high word counts up into the parity. The low word has where it then starts again."""
    start, count = state.split(32)
    count += 1
    return concat(select(count.bits(0, 31).eq(0), count | start | 1 << 30, count), start)


def update(
    at: Lifting,
    space: Space,
    address: Expr,
    arrivals: Expr,
    expected_bytes: Expr,
    drops: bool = False,
) -> Expr:
    """Returns the state before."""
    state = joined(at.next_results(2))
    if at.arch.number >= 90:
        new = updated(state, arrivals, expected_bytes, drops)
    else:
        new = _arrived_before_sm_90(state)
    at.effect(Update(space, address, BYTES, tuple(new.split(32))))
    return state


def _address(at: Lifting) -> Expr:
    (operand,) = at.operation.addresses
    return narrow_address(at, operand)


@defines("SYNCS.EXCH")
def _initialise(at: Lifting) -> None:
    at.accept("EXCH 64")
    if at.destination.register is not None:
        at.refuse("its result")
    at.effect(Store(Space.SHARED, _address(at), BYTES, at.words(at.sources[-1], 2)))


@defines("SYNCS.ARRIVE")
def _arrive(at: Lifting) -> None:
    """A mode names the arrivals and the bytes: 0, 1, or R for the register. TX takes bytes away."""
    at.accept("ARRIVE TRANS64")
    given = at.value(at.sources[-1])
    modes = {
        "A1T0": (_ONE, _ZERO),
        "ART0": (given, _ZERO),
        "A0TR": (_ZERO, given),
        "A0TX": (_ZERO, -given),
        "A0T1": (_ZERO, _ONE),
    }
    changes = modes.get(at.which(" ".join(modes)) or "", (_ONE, given))
    space = Space.CLUSTER if at.has("RED") else Space.SHARED
    state = update(at, space, _address(at), *changes, drops=at.has("OPTOUT"))
    if at.has("TMASK"):  # the low word is then the lanes that got this same state
        state = concat(state.bits(32, 32), _ONE << Special.LANE.word)
    at.result(state)


@defines("ATOMS.ARRIVE")
def _arrive_before_sm_90(at: Lifting) -> None:
    at.accept("ARRIVE 64")
    at.result(update(at, Space.SHARED, _address(at), _ONE, _ZERO))


@defines("ARRIVES")
def _arrive_after_copies(at: Lifting) -> None:
    at.accept("LDGSTSBAR 64 ARVCNT")
    changes = (_ZERO, -_ONE) if at.has("TRANSCNT") else (_ONE, _ZERO)
    update(at, Space.SHARED, _address(at), *changes)


@defines("SYNCS.PHASECHK")
def _test(at: Lifting) -> None:
    at.accept("PHASECHK TRANS64 TRYWAIT")
    (token,) = (operand for operand in at.sources if operand.kind is Kind.REGISTER)
    parity = at.value(token).sign
    _, high = at.effect(Load(Space.SHARED, _address(at), BYTES), 2)
    at.write_predicates(high.sign ^ parity)


@defines("SYNCS.CCTL")
def _invalidate(at: Lifting) -> None:
    at.accept("CCTL IV IVALL WB WBALL")
    at.effect(Order())
