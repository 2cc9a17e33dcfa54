"""A comparison with a number, such as `<= 64`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from sassprobe.errors import InputError

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}


class Bound(NamedTuple):
    comparison: str
    value: float

    def __str__(self) -> str:
        return f"{self.comparison} {self.value}"

    @classmethod
    def parse(cls, comparison: str, number: str) -> Bound:
        if comparison not in _COMPARISONS:
            raise InputError(f"{comparison!r} is not one of {' '.join(_COMPARISONS)}")
        if re.fullmatch(r"\d{1,18}(?:\.0*)?", number, re.A):
            return cls(comparison, int(number.partition(".")[0]))
        if not re.fullmatch(r"\d{0,9}\.\d{1,9}", number, re.A) or float(number) < 1e-4:
            raise InputError(f"{number!r} is not a whole number, or one such as 0.25")
        return cls(comparison, float(number))

    def holds(self, found: float) -> bool:
        return _COMPARISONS[self.comparison](found, self.value)

    def holds_for_all(self, low: float, high: float) -> bool | None:
        """None if it depends on where in this range the figure lies."""
        answers = {self.holds(low), self.holds(high)}
        if low < self.value < high:
            answers.add(self.holds(self.value))
        return answers.pop() if len(answers) == 1 else None

    def distance(self, found: float) -> float:
        """How far a count is from holding, to tell a worse failure from a known one."""
        if self.holds(found):
            return 0
        return abs(found - self.value) + (0 if "=" in self.comparison else 1)
