"""How many times as much work one stretch of code does as another. Work means results."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from statistics import median_high, median_low
from typing import NamedTuple

Figures = Mapping[str, float]  # those of a `parts.Part`
_WORDS = {
    "stored": "bytes stored",
    "stores": "stores",
    "tensor": "tensor products",
    "step": "the counter's step",
    "advance": "the advance of its loads",
    "streamed": "bytes from one buffer",
    "shared": "bytes from shared memory",
    "staged": "bytes to shared memory",
    "real": "floating-point operations",
}
# Unrolling and vectorising multiply these along with the results.
_CONTENTS = ("streamed", "shared", "staged", "real", "tensor")
_CLOSE = 0.1  # ratios that differ by this share agree


class Growth(NamedTuple):
    ratio: float
    evidence: str  # the measure behind it, with both figures


def growth(before: Figures, after: Figures, around: float = 1) -> Growth:
    """`around` is the growth of the code around a loop. More loads alone are no more work."""
    measured = {
        name: Growth(after[name] / before[name], f"{words}: {before[name]:,g} -> {after[name]:,g}")
        for name, words in _WORDS.items()
        if before.get(name) and after.get(name)
    }
    contents = [measured[name] for name in _CONTENTS if name in measured]
    signs = [measured["step"], *contents] if "step" in measured else contents
    if "stored" in measured and "stores" in measured:
        is_reduction = not (before.get("outputs") or after.get("outputs"))
        if is_reduction and _agree(measured.get("advance"), measured.get("streamed")):
            return measured["streamed"]  # each block reduces more of its input, or less
        return _by_results(measured["stored"], measured["stores"], signs)
    return measured.get("tensor") or _by_progress(measured, contents, around) or _by_signs(signs)


def _is_close(ratio: float, other: float) -> bool:
    return math.isclose(ratio, other, rel_tol=_CLOSE)


def _agree(one: Growth | None, other: Growth | None) -> bool:
    return bool(one and other and one.ratio != 1 and _is_close(one.ratio, other.ratio))


def _by_results(stored: Growth, stores: Growth, signs: Sequence[Growth]) -> Growth:
    # Wider stores hold more results, or the same ones in a wider type. The other measures tell.
    low, high = sorted((stores, stored), key=_ratio)
    results = min(high, max(low, _median([stored, *signs]), key=_ratio), key=_ratio)
    if stored.ratio == results.ratio:
        results = stored
    if not signs or results.ratio == 1:
        return results
    # A store that was added or removed leaves all other measures as they were.
    extreme = (max if results.ratio > 1 else min)(signs, key=_ratio)
    if _is_close(extreme.ratio, 1) or (extreme.ratio > 1) != (results.ratio > 1):
        return Growth(1, f"{results.evidence}, from the same input")
    return min(results, extreme, key=_distance_from_one)


def _by_progress(
    measured: Mapping[str, Growth], contents: Sequence[Growth], around: float
) -> Growth | None:
    """A loop that stores nothing takes a step towards each result of the code around it."""
    progress = [measured[name] for name in ("advance", "step") if name in measured]
    for step in progress[:1] if around == 1 else progress:
        if agreeing := [sign for sign in contents if _is_close(sign.ratio, step.ratio * around)]:
            return agreeing[0]._replace(ratio=step.ratio * around)
    stays = "advance" in measured and all(step.ratio == 1 for step in progress)
    return Growth(1, "its loads advance as far") if stays and around == 1 else None


def _by_signs(signs: Sequence[Growth]) -> Growth:
    """A lone measure counts only if it was multiplied, as by unrolling."""
    factor = _distance_from_one(signs[0]) if signs else 1
    if not signs or not (signs[1:] or abs(factor - round(factor)) < _CLOSE):
        return Growth(1, "one pass of each")
    return _median(signs)


def _median(signs: Sequence[Growth]) -> Growth:
    """Unrolling multiplies all measures alike; an edit, only some."""
    ratios = [sign.ratio for sign in signs]
    middle = (sign for sign in signs if sign.ratio in (median_low(ratios), median_high(ratios)))
    return min(middle, key=_distance_from_one)


def _ratio(found: Growth) -> float:
    return found.ratio


def _distance_from_one(found: Growth) -> float:
    return max(found.ratio, 1 / found.ratio)
