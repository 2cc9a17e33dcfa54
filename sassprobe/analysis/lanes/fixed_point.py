"""Answering queries on demand, where loops make them depend on one another.

What a loop carries is first taken to be what enters the loop. That trial value is widened until the
back edges bring nothing new, and only then does anything that rests on it count.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import merging
from sassprobe.analysis.lanes.domain import AbstractValue, Unknown, assumptions_of, resting_on
from sassprobe.analysis.lanes.queries import Query
from sassprobe.analysis.ssa import Phi
from sassprobe.errors import InputError

_Answer = TypeVar("_Answer")
_DEEPEST = 50  # queries on Python's stack
_MOST_WIDENINGS = 12
_ASSUMPTIONS = sum(Assumption)


@dataclass(slots=True)
class _Trial:
    value: AbstractValue
    bit: int
    widenings: int = 0
    grounds: int | None = None  # on which it was last found to need no widening


class _TooDeep(Exception):
    def __init__(self, query: Query) -> None:
        self.query = query


class FixedPoint(ABC):
    """Each answer has grounds: the assumptions and the trial values that it was made from.

    Grounds are bits. The assumptions have the lowest, and each trial takes the next that is free.
    """

    def __init__(self) -> None:
        self._answers: dict[Query, tuple[AbstractValue, int]] = {}  # with their grounds
        self._provisional: list[Query] = []  # those that rest on a trial that is still open
        self._trials: dict[Phi, _Trial] = {}
        self._next_bit = _ASSUMPTIONS + 1
        self._open = 0  # the bits of `_trials`
        self._grounds = self._depth = 0  # of the query that is being worked out

    @abstractmethod
    def _work_out(self, query: Query) -> AbstractValue: ...

    @abstractmethod
    def _entering_loop(self, phi: Phi) -> AbstractValue: ...

    @abstractmethod
    def _around_loop(self, phi: Phi, trial: AbstractValue) -> AbstractValue:
        """The trial value, joined with what then comes back to the header."""

    @abstractmethod
    def _given_up(self, phi: Phi, trial: AbstractValue) -> AbstractValue: ...

    def _answer(self, query: Query) -> AbstractValue:
        found, grounds = self._answers.get(query) or self._first_answer(query)
        self._grounds |= grounds
        return found

    def _first_answer(self, query: Query) -> tuple[AbstractValue, int]:
        depth, outer = self._depth, self._grounds
        if depth > _DEEPEST:
            raise _TooDeep(query)
        self._depth, self._grounds = depth + 1, 0
        found = self._work_out(query)
        grounds = self._grounds
        if isinstance(found, Unknown):
            grounds &= ~_ASSUMPTIONS
        elif (assumed := int(found.assumptions)) != grounds & _ASSUMPTIONS:
            found, grounds = resting_on(found, grounds & _ASSUMPTIONS), grounds | assumed
        if grounds & self._open:
            self._provisional.append(query)
        self._depth, self._grounds = depth, outer
        answer = self._answers[query] = found, grounds
        return answer

    def _trial(self, phi: Phi) -> AbstractValue:
        if phi not in self._trials:
            self._trials[phi] = _Trial(self._entering_loop(phi), self._next_bit)
            self._open |= self._next_bit
            self._next_bit <<= 1
        self._grounds |= self._trials[phi].bit
        return self._trials[phi].value

    def _solve(self, ask: Callable[[], _Answer]) -> _Answer:
        while True:
            answer = self._with_room(ask)
            if not self._trials:
                return answer
            if widened := self._with_room(self._widen):
                self._forget(widened)
                continue
            self._provisional, self._trials, self._open = [], {}, 0
            return answer

    def _forget(self, widened: int) -> None:
        """What rests on none of these trials stands."""
        provisional, self._provisional = self._provisional, []
        for query in provisional:
            if self._answers[query][1] & widened:
                del self._answers[query]
            else:
                self._provisional.append(query)
        for trial in self._trials.values():
            if trial.grounds is not None and trial.grounds & widened:
                trial.grounds = None

    def _with_room(self, ask: Callable[[], _Answer]) -> _Answer:
        """A long chain is worked out from its far end, a stretch at a time."""
        waiting: list[Query] = []
        while True:
            self._depth = self._grounds = 0
            try:
                if not waiting:
                    return ask()
                self._answer(waiting[-1])
                waiting.pop()
            except _TooDeep as deep:
                if deep.query in waiting:
                    raise InputError("a value's analysis depends on itself") from None
                waiting.append(deep.query)

    def _widen(self) -> int:
        """The bits of the trials that were widened. None changes before all have been tried."""
        wider: dict[Phi, AbstractValue] = {}
        tried = 0
        while tried < len(self._trials):
            trials = list(self._trials.items())[tried:]
            tried += len(trials)
            for phi, trial in trials:
                if trial.grounds is None and (after := self._wider(phi, trial)) is not None:
                    wider[phi] = after
        for phi, after in wider.items():
            self._trials[phi].value = after
            self._trials[phi].widenings += 1
        return sum(self._trials[phi].bit for phi in wider)

    def _wider(self, phi: Phi, trial: _Trial) -> AbstractValue | None:
        """None if the back edges bring nothing new."""
        before = trial.value
        self._grounds = assumptions_of(before)
        after = self._around_loop(phi, before)
        assumptions = self._grounds & _ASSUMPTIONS
        is_changed = not merging.is_same(before, resting_on(after, assumptions))
        if is_changed and trial.widenings >= _MOST_WIDENINGS:
            after = self._given_up(phi, after)
        after = resting_on(after, assumptions)
        if merging.is_same(before, after):
            trial.grounds = self._grounds
            return None
        return after
