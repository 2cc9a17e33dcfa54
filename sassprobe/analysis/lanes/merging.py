"""What a register holds where paths meet, or where a predicate chooses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import packing, values
from sassprobe.analysis.lanes.domain import (
    CHOSEN_BY_LANE,
    STEPS_BY_LANE,
    AbstractValue,
    Cause,
    Packed,
    Strided,
    Unknown,
    Unset,
    Word,
    resting_on,
    uniformity_of,
)
from sassprobe.analysis.lanes.threads import NO_LIMIT, PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import Untraceable, Value

_USEFUL_BITS = 5  # with fewer known low bits, lanes that are apart tell nothing about banks


def is_fixed(held: AbstractValue) -> bool:
    """Whether nothing that is known of it depends on when a thread looks."""
    if isinstance(held, Value):
        return held.is_fixed
    return type(held) in (Unknown, Unset) if isinstance(held, Unknown) else not held.open


def is_same(a: AbstractValue, b: AbstractValue) -> bool:
    if isinstance(a, Value) and isinstance(b, Value):
        return values.is_same(a, b)
    if isinstance(a, Packed):
        return isinstance(b, Packed) and a.bits == b.bits
    if isinstance(a, Unset):
        return isinstance(b, Unset)
    return a == b if isinstance(a, PredicateMask) else isinstance(a, Unknown)


def at_any_time(held: AbstractValue, choice: Uniformity, number: int) -> AbstractValue:
    """What threads have if only those that `choice` spans took it on the same trip."""
    if choice is Uniformity.BLOCK or isinstance(held, Strided):
        return held
    if isinstance(held, Unknown):
        return held.derived()
    if held.uniformity >= choice and choice is not Uniformity.LANE:
        return held
    if isinstance(held, Value):
        return _if_useful(held.but(uniformity=choice, family=0), number, is_data=False)
    if choice is Uniformity.LANE:
        held = held._replace(if_true=NO_LIMIT, if_false=NO_LIMIT)
    return held._replace(uniformity=choice, is_guess=held.is_guess or held.uniformity < choice)


def given_up(held: AbstractValue, number: int, threads: Threads) -> AbstractValue:
    """For what a loop changes in a new way each time."""
    if isinstance(held, PredicateMask):
        return threads.unknown(Uniformity.LANE, held.is_data, is_guess=True)
    uniformity = uniformity_of(held, threads)
    if uniformity is Uniformity.LANE:
        return Unknown(Cause(number, STEPS_BY_LANE))
    return values.unknown(uniformity)


def one_of(
    options: Sequence[AbstractValue],
    choice: Uniformity,
    number: int,
    threads: Threads,
    is_data: bool = False,
) -> AbstractValue:
    """Any of them, chosen alike by all threads that `choice` spans."""
    if masks := [option for option in options if isinstance(option, PredicateMask)]:
        merged = reduce(lambda a, b: threads.one_of(a, b, choice), masks)
        return merged._replace(is_data=True) if is_data else merged
    words = [option for option in options if isinstance(option, Value | Unknown)]
    written = [word for word in words if not isinstance(word, Unset)]
    if len(written) < len(words):
        if not written:
            return words[0]
        return resting_on(one_of(written, choice, number, threads, is_data), Assumption.INITIALISED)
    if lost := next((word for word in words if isinstance(word, Unknown)), None):
        if packing.is_packed(words):
            return packing.bit_by_bit(
                lambda *bits: reduce(lambda a, b: threads.one_of(a, b, choice), bits),
                words,
                threads,
            )
        return renewed(lost)
    try:
        known = [word for word in words if isinstance(word, Value)]
        value = reduce(lambda a, b: values.one_of(a, b, choice), dict.fromkeys(known[1:]), known[0])
    except Untraceable as error:
        return Unknown(Cause(number, error.reason))
    return _if_useful(value, number, is_data) if choice is Uniformity.LANE else value


def renewed(held: AbstractValue) -> AbstractValue:
    """As much is known of it, but it is no longer linked to the value that it was."""
    if isinstance(held, Strided | Packed | Unset):
        return replace(held)  # the path that has a stride does have it, whatever the others have
    if isinstance(held, Unknown):
        return held.derived()
    return values.unlinked(held) if isinstance(held, Value) and held.family else held


def _if_useful(value: Value, number: int, is_data: bool) -> Word:
    """Lanes that are whole steps apart still keep their banks."""
    if value.uniformity is not Uniformity.LANE:
        return value
    known_bits = max(value.alignment, value.beside_parameter or 0)
    if is_data or len(value.cases) > 1 or known_bits < _USEFUL_BITS:
        return Unknown(Cause(number, CHOSEN_BY_LANE), is_data)
    return value


@values.remembered
def _where(mask: int, a: Value, b: Value, threads: Threads) -> Value:
    if mask in (0, threads.all):
        return a if mask else b
    (x, y), uniformity, family = values.crossed((a, b))
    alignment, rest = min(a.alignment, b.alignment), None
    if alignment < values.BITS:  # their unknown parts need not be the same
        uniformity = max(uniformity, threads.variation(mask))
    if a.beside_parameter is not None and b.beside_parameter is not None:
        rest = min(a.beside_parameter, b.beside_parameter)
    return values.of(np.where(threads.flags(mask), x, y), alignment, uniformity, family, rest)


def select(
    condition: PredicateMask, a: AbstractValue, b: AbstractValue, number: int, threads: Threads
) -> AbstractValue:
    """`a` for the threads for which the condition holds, and `b` for the rest."""
    if isinstance(a, PredicateMask) and isinstance(b, PredicateMask):
        return threads.choose(condition, a, b)
    if not condition.may or condition.must == threads.all:
        return a if condition.may else b
    if isinstance(a, Unset) or isinstance(b, Unset):
        return resting_on(b if isinstance(a, Unset) else a, Assumption.INITIALISED)
    assert not isinstance(a, PredicateMask)
    assert not isinstance(b, PredicateMask)
    is_by_lane = bool(condition.open) and condition.uniformity is Uniformity.LANE
    if packing.is_packed((a, b)) or (is_by_lane and packing.sets_a_flag(a, b)):
        cause = Cause(number, CHOSEN_BY_LANE)
        return packing.bit_by_bit(
            lambda x, y: threads.choose(condition, x, y),
            (a, b),
            threads,
            Unknown(cause, condition.is_data),
        )
    if is_by_lane or not (isinstance(a, Value) and isinstance(b, Value)):
        return one_of((a, b), Uniformity.LANE, number, threads, condition.is_data)
    try:
        extremes = [_where(mask, a, b, threads) for mask in {condition.may, condition.must}]
    except Untraceable as error:
        return Unknown(Cause(number, error.reason))
    chosen = one_of(extremes, condition.uniformity, number, threads)
    return _if_useful(chosen, number, is_data=False) if isinstance(chosen, Value) else chosen


def by_thread(
    arrivals: Sequence[tuple[int, AbstractValue]], number: int, threads: Threads
) -> AbstractValue:
    """Each thread is known to come by one of these paths."""
    (_, merged), *others = [(mask, held) for mask, held in arrivals if mask] or arrivals
    for mask, held in others:
        merged = select(PredicateMask(mask, mask), held, merged, number, threads)
    return merged
