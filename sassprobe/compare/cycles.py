"""What the cycles of two deep profiles say: of the whole function, or of an old baseline's loop."""

from __future__ import annotations

from typing import NamedTuple

from sassprobe.compare import main_loop
from sassprobe.compare.costs import WHOLE, Judged, compare_costs
from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.profile import Profile

_MOST_TOLD = 3  # parts
_WARPS_UNKNOWN = "its resident warps are known in only one build; --warps or a LAUNCH would tell"
_WORTH_TELLING = 0.02  # a share of cycles


class Cycles(NamedTuple):
    """`judged` has the worse parts first, and then the costliest loop."""

    judged: list[Judged]
    doubts: list[str]
    is_calibrated: bool

    @property
    def is_worse(self) -> bool:
        return any(part.is_worse for part in self.judged)

    @property
    def slowdown(self) -> float | None:
        """For the same work. Where something was not compared, only a loss is certain."""
        is_known = self.is_worse or (self.judged and not self.doubts)
        return self.judged[0].ratio if is_known else None

    @property
    def text(self) -> str:
        """The worse parts, or else those that changed."""
        worse = [part for part in self.judged if part.is_worse]
        changed = [part for part in self.judged if abs(part.ratio - 1) >= _WORTH_TELLING]
        told = worse or changed or self.judged[:1]
        if told[1:]:  # a loop's change shows in the whole function too
            told = [part for part in told if part.name != WHOLE]
        text = "; ".join(map(str, told[:_MOST_TOLD]))
        return f"{text} (uncalibrated)" if text and not self.is_calibrated else text


def compare_cycles(old: Profile, new: Profile, tolerance: Tolerance) -> Cycles:
    is_calibrated = main_loop.is_calibrated(new)
    allowed = tolerance.cycles * (1 if is_calibrated else 2)
    if not (old.parts and new.parts):
        return Cycles(*main_loop.compare(old, new, allowed), is_calibrated)
    if old.timing != new.timing:
        return Cycles([], [main_loop.OTHER_TIMINGS], is_calibrated)
    judged, doubts = compare_costs(old.parts, new.parts, allowed)
    was_alone, is_alone = (any("alone" in part for part in side.parts) for side in (old, new))
    if was_alone != is_alone:
        doubts.append(_WARPS_UNKNOWN)
        if is_alone:  # more blocks than one may fit, and hide what it lost
            judged = [part._replace(is_worse=False) for part in judged]
    if not all("cycles" in part for part in (*old.parts, *new.parts)):
        cause = new.why_unpredicted or old.why_unpredicted
        doubts.append("some of its cycles cannot be predicted" + (f": {cause}" if cause else ""))
    return Cycles(judged, doubts, is_calibrated)
