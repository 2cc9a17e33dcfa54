"""Answering queries on demand, where loops make them depend on one another.

What a loop carries is first taken to be what enters the loop. That trial value is widened until the
back edges bring nothing new, and only then does anything that rests on it count.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from sassprobe.analysis.lanes import merging
from sassprobe.analysis.lanes.domain import AbstractValue, Unknown, resting_on
from sassprobe.analysis.lanes.queries import Query
from sassprobe.analysis.ssa import Phi

_Answer = TypeVar("_Answer")
_DEEPEST = 40  # queries on Python's stack
_MOST_WIDENINGS = 12


class _TooDeep(Exception):
    def __init__(self, query: Query) -> None:
        self.query = query


class FixedPoint(ABC):
    """Each answer also gets the assumptions of all the answers that it was made from."""

    def __init__(self) -> None:
        self._settled: dict[Query, AbstractValue] = {}
        self._provisional: dict[Query, AbstractValue] = {}  # those that rest on a trial value
        self._trials: dict[Phi, AbstractValue] = {}
        self._widenings: dict[Phi, int] = {}
        self._trials_used = self._depth = self._assumptions = 0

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
        found = self._settled.get(query)
        if found is None:
            found = self._provisional.get(query)
            if found is None:
                return self._first_answer(query)
            self._trials_used += 1
        if not isinstance(found, Unknown) and found.assumptions:
            self._assumptions |= int(found.assumptions)
        return found

    def _first_answer(self, query: Query) -> AbstractValue:
        if self._depth > _DEEPEST:
            raise _TooDeep(query)
        used, outer = self._trials_used, self._assumptions
        self._depth, self._assumptions = self._depth + 1, 0
        found = self._work_out(query)
        if self._assumptions:
            found = resting_on(found, self._assumptions)
        self._depth, self._assumptions = self._depth - 1, outer
        if not isinstance(found, Unknown) and found.assumptions:
            self._assumptions |= int(found.assumptions)
        (self._settled if used == self._trials_used else self._provisional)[query] = found
        return found

    def _trial(self, phi: Phi) -> AbstractValue:
        if phi not in self._trials:
            self._trials[phi] = self._entering_loop(phi)
        self._trials_used += 1
        return self._trials[phi]

    def _solve(self, ask: Callable[[], _Answer]) -> _Answer:
        while True:
            answer = self._with_room(ask)
            if not self._trials:
                return answer
            if self._with_room(self._widen):
                self._provisional.clear()
                continue
            self._settled |= self._provisional
            self._settled.update(self._trials.items())
            self._provisional, self._trials = {}, {}
            return answer

    def _with_room(self, ask: Callable[[], _Answer]) -> _Answer:
        """A long chain is worked out from its far end, a stretch at a time."""
        waiting: list[Query] = []
        while True:
            self._depth = self._assumptions = 0
            try:
                if not waiting:
                    return ask()
                self._answer(waiting[-1])
                waiting.pop()
            except _TooDeep as deep:
                waiting.append(deep.query)

    def _widen(self) -> bool:
        """Whether a trial value had to be widened. None is changed before all have been tried."""
        wider: dict[Phi, AbstractValue] = {}
        tried = 0
        while tried < len(self._trials):
            phis = list(self._trials)[tried:]
            tried += len(phis)
            for phi in phis:
                before = self._trials[phi]
                self._assumptions = 0 if isinstance(before, Unknown) else int(before.assumptions)
                after = self._around_loop(phi, before)
                is_changed = not merging.is_same(before, resting_on(after, self._assumptions))
                if is_changed and self._widenings.get(phi, 0) >= _MOST_WIDENINGS:
                    after = self._given_up(phi, after)
                after = resting_on(after, self._assumptions)
                if not merging.is_same(before, after):
                    wider[phi] = after
        for phi in wider:
            self._widenings[phi] = self._widenings.get(phi, 0) + 1
        self._trials |= wider
        return bool(wider)
