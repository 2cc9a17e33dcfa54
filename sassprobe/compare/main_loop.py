"""The main loop's cycles and work, which are all that a baseline of format 2 has to compare."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from functools import cache
from statistics import median_high, median_low

from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.prediction import LoopModel
from sassprobe.analysis.loops import Loop
from sassprobe.compare.costs import Costs, Judged
from sassprobe.compare.profile import Profile
from sassprobe.compare.work import counter_step, work_in
from sassprobe.isa.timing import Timing

OTHER_TIMINGS = "its cycles are not compared, since the timings changed; record it again"
UNKNOWN = {"unknown": 1.0}  # the figures of a main loop whose cycles cannot be predicted
_UNCALIBRATED = "?"  # ends the digest of such timings
_TRAFFIC = {"tensor", "loaded", "stored"}
_WORK = {*_TRAFFIC, "shared", "real"}
_KEPT = (*sorted(_WORK), "atomics", "step", "depth", "loops")


@cache
def timing_digest(timing: Timing) -> str:
    numbers = sorted((*timing.numbers.items(), *timing.pipes.items()))
    digest = f"{zlib.crc32(ascii(numbers).encode()):08x}"
    return digest if timing.measured_on else digest + _UNCALIBRATED


def is_calibrated(profile: Profile) -> bool:
    return not profile.timing.endswith(_UNCALIBRATED)


def figures_of(body: Body, loop: Loop) -> dict[str, float]:
    model = LoopModel(body, loop)
    work = work_in(model.body, model.trace.sites).total
    work["step"] = counter_step(body, loop)
    work["depth"], work["loops"] = len(list(loop.outwards())), len(body.loops.innermost)
    kept = {measure: work[measure] for measure in _KEPT if work[measure]}
    return {"cycles": round(model.cycles()), "warps": model.warps, **kept}


def _slowdown(old: Profile, new: Profile) -> float | None:
    """The new main loop's cycles over the old one's, for the same work. None if that is unknown."""
    if "cycles" not in old.loop or "cycles" not in new.loop or old.timing != new.timing:
        return None
    before, after = old.loop, new.loop
    if (work := _work_ratio(before, after)) is None:
        return None
    ratio = (after["cycles"] / after["warps"]) / work / (before["cycles"] / before["warps"])
    if "tensor" in before and "tensor" in after:
        return ratio
    # A loop that gains an inner loop seems faster, since the inner one is then the main loop.
    slower, faster = (after, before) if ratio > 1 else (before, after)
    return None if _may_be_inside(faster, slower) else ratio


def _work_ratio(before: Mapping[str, float], after: Mapping[str, float]) -> float | None:
    """Unrolling multiplies all measures of work alike; an edit, only some."""
    if "tensor" in before and "tensor" in after:
        return after["tensor"] / before["tensor"]
    old_work, new_work = _WORK & before.keys(), _WORK & after.keys()
    is_only_loop = before.get("loops", 1) == after.get("loops", 1) == 1
    if not (old_work <= new_work or new_work <= old_work or is_only_loop):
        return None
    measures = [*_WORK, "step"]
    ratios = [after[m] / before[m] for m in measures if before.get(m) and after.get(m)]
    if not ratios:
        return None if any(m in side for m in measures for side in (before, after)) else 1
    return min(median_low(ratios), median_high(ratios), key=lambda ratio: max(ratio, 1 / ratio))


def _may_be_inside(loop: Mapping[str, float], other: Mapping[str, float]) -> bool:
    """Whether it may be only a part of the other's work, whose trips are not known."""
    return loop.get("depth", 1) > 1 and bool(_TRAFFIC & other.keys() - loop.keys())


def compare(old: Profile, new: Profile, allowed: float) -> Costs:
    if not (old.loop or new.loop):
        return Costs([], [])
    if (ratio := _slowdown(old, new)) is None:
        return Costs([], [_why_not_compared(old, new)])
    cycles, warps = ((old.loop[name], new.loop[name]) for name in ("cycles", "warps"))
    work = "by the measures that the baseline recorded"
    return Costs([Judged("main loop", cycles, warps, ratio, work, ratio > 1 + allowed)], [])


def _why_not_compared(old: Profile, new: Profile) -> str:
    if UNKNOWN in (old.loop, new.loop):
        cause = new.why_unpredicted or old.why_unpredicted
        return "its main loop's cycles cannot be predicted" + (f": {cause}" if cause else "")
    if not (old.loop and new.loop):
        change = "now has a" if new.loop else "lost its"
        return f"its cycles are not compared, since it {change} loop"
    if old.timing != new.timing:
        return OTHER_TIMINGS
    return "its cycles are not compared, since its main loop is now another"
