"""The abstract values that a register can hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.threads import PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import Cases, Value
from sassprobe.sass.instruction import INSTRUCTION_BYTES

_Held = TypeVar("_Held", bound="AbstractValue")

# The reasons of values that would be known if a warp's lanes had kept together.
STEPPED_APART = "lanes may have stepped apart in, by a branch or a loop, before its use"
CHOSEN_BY_LANE = "is chosen by a condition that differs between lanes"
STEPS_BY_LANE = "steps differently in each lane, in the loop"


class Cause(NamedTuple):
    """Where the trail of a value ends, and why, for a message."""

    number: int  # of the instruction
    reason: str

    def __str__(self) -> str:
        return f"depends on a value that {self.reason} at {self.number * INSTRUCTION_BYTES:#06x}"


@dataclass(eq=False)
class Unknown:
    """Each thread may hold anything. Each object stands for one value, and never changes."""

    cause: Cause
    is_data: bool = False  # each thread loaded its own
    differs: bool = False  # it is made from data that lanes surely loaded from different places

    def __str__(self) -> str:
        return str(self.cause)

    def derived(self) -> Unknown:
        """Another unknown, for the same reason."""
        return Unknown(self.cause, self.is_data, self.differs)


class Unset(Unknown):
    """No instruction has written it, so a correct program does not use it."""


@dataclass(eq=False, kw_only=True)
class Strided(Unknown):
    """A known multiple of a run-time stride in each thread, plus something traceable."""

    multiples: Cases


@dataclass(eq=False, kw_only=True)
class Apart(Unknown):
    """Lanes took different paths or trips, so each has its own unknown part of `value`."""

    value: Value


@dataclass(eq=False, kw_only=True)
class Packed(Unknown):
    """Predicates that are kept as the bits of a register."""

    bits: tuple[PredicateMask, ...]  # the lowest first


@dataclass(eq=False, kw_only=True)
class Swapped(Unknown):
    """What `source` is in the lane whose number differs in one bit, as in a butterfly."""

    source: Unknown
    lane_bit: int


@dataclass(eq=False, kw_only=True)
class Reduced(Unknown):
    """Lanes have the same in it if their numbers differ only in these bits."""

    lane_bits: int


Word = Value | Unknown
AbstractValue = Value | PredicateMask | Unknown


def uniformity_of(held: AbstractValue, threads: Threads) -> Uniformity:
    if isinstance(held, Value):
        return values.uniformity_of(held)
    return Uniformity.LANE if isinstance(held, Unknown) else threads.uniformity_of(held)


def lost_in(inputs: Sequence[AbstractValue], cause: Cause) -> Unknown:
    """What is made of inputs that differ by lane. `cause` is for where all of them are known."""
    unknowns = [held for held in inputs if isinstance(held, Unknown)]
    if not unknowns:
        return Unknown(cause, any(isinstance(h, PredicateMask) and h.is_data for h in inputs))
    first = unknowns[0]
    return Unknown(first.cause, first.is_data, all(held.differs for held in unknowns))


def undecided(tested: Unknown, threads: Threads) -> PredicateMask:
    return threads.unknown(Uniformity.LANE, tested.is_data, is_guess=not tested.differs)


def undecided_by(inputs: Sequence[AbstractValue], threads: Threads) -> PredicateMask:
    """A truth value of which only the inputs are known."""
    uniformity = max((uniformity_of(held, threads) for held in inputs), default=Uniformity.BLOCK)
    if uniformity is Uniformity.LANE:
        return undecided(lost_in(inputs, Cause(0, "")), threads)
    return threads.unknown(uniformity, is_guess=uniformity is Uniformity.WARP)


def assumptions_of(held: AbstractValue) -> int:
    """As a plain number, since joining flags is slow."""
    return 0 if isinstance(held, Unknown) else int(held.assumptions)


def resting_on(held: _Held, assumptions: int) -> _Held:
    """The same, with more assumptions."""
    if not assumptions or isinstance(held, Unknown) or not assumptions & ~int(held.assumptions):
        return held
    joined = Assumption(assumptions | int(held.assumptions))
    if isinstance(held, Value):
        return cast(_Held, _with_assumptions(held, joined))
    return cast(_Held, cast(PredicateMask, held)._replace(assumptions=joined))


@values.remembered
def _with_assumptions(value: Value, assumptions: Assumption) -> Value:
    return value.but(assumptions=assumptions)
