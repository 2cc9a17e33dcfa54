"""What the predicted times of one launch say of two builds."""

from __future__ import annotations

from typing import NamedTuple

from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.profile import Profile


class Timed(NamedTuple):
    """The problem of a launch that lost most."""

    device: str
    problem: str  # empty if the launch has only one
    microseconds: tuple[float, float]
    bounds: tuple[str, str]  # a baseline does not keep the first
    is_calibrated: bool
    is_worse: bool

    @property
    def ratio(self) -> float:
        return self.microseconds[1] / self.microseconds[0]

    def __str__(self) -> str:
        (before, after), (old_bound, bound) = self.microseconds, self.bounds
        problem = f" for {self.problem}" if self.problem else ""
        caveat = "" if self.is_calibrated else " (uncalibrated)"
        if old_bound not in ("", bound):
            bound += f", and before by {old_bound}"
        return (
            f"{before:,.1f} -> {after:,.1f} microseconds on the {self.device}{problem}{caveat}: "
            f"{percent(self.ratio)}; bound by {bound}"
        )


def percent(ratio: float) -> str:
    return f"{round(100 * (ratio - 1)):+,}%"


def _are_comparable(old: Profile, new: Profile) -> bool:
    return bool(old.times) and (old.launch, old.times.keys()) == (new.launch, new.times.keys())


def compare_times(old: Profile, new: Profile, tolerance: Tolerance) -> Timed | None:
    """None unless both were timed alike."""
    if not _are_comparable(old, new):
        return None
    problem = max(old.times, key=lambda name: new.times[name] / old.times[name])
    before, after = old.times[problem], new.times[problem]
    bounds = old.bounds.get(problem, ""), new.bounds.get(problem, "")
    device, _ = new.launch
    allowed = tolerance.time * (2 if new.is_time_uncalibrated else 1)
    is_worse = after > before * (1 + allowed)
    return Timed(device, problem, (before, after), bounds, not new.is_time_uncalibrated, is_worse)


def newly_faults(old: Profile, new: Profile) -> bool:
    return bool(old.launch) and new.launch_faults


def why_not_timed(old: Profile, new: Profile) -> str:
    """Empty if there is no launch to compare, or if the launch has given its verdict."""
    if newly_faults(old, new):
        return ""
    if cause := new.why_untimed or old.why_untimed:
        return f"its time is not known, so its cycles decide: {cause}"
    if not old.times or _are_comparable(old, new):
        return ""
    if not new.times:
        return "its time is not compared, since this run has no launch for it"
    return "its time is not compared, since the launch or the model changed; record it again"
