"""How far results are from their references, on the host. support.cu does the same on the GPU."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.layouts import Lane
from sassprobe.rules.steps import Bounds


class Worst(NamedTuple):
    """Of some pairs of numbers. A failing one is worse than any that holds."""

    fails: bool
    score: float  # the error; with several bounds, its share of the most lenient one
    errors: dict[str, float]  # by kind
    position: int
    failures: int

    @property
    def badness(self) -> tuple[bool, float]:
        return self.fails, self.score

    def __str__(self) -> str:
        return ", ".join(f"{_shown(error, kind)} {kind}" for kind, error in self.errors.items())

    def figures(self) -> dict[str, float | None]:
        """For JSON, which has no infinity."""
        return {kind: e if np.isfinite(e) else None for kind, e in self.errors.items()}


def _shown(error: float, kind: str) -> str:
    is_count = kind == "ulp" or (kind == "abs" and error <= 2**32 and float(error).is_integer())
    return f"{error:,.0f}" if is_count else f"{error:.3g}"


def _steps(lane: Lane, ours: NDArray[Any], theirs: NDArray[Any]) -> NDArray[np.float64]:
    """Between two integers, or two finite floats."""
    a, b = (bits.astype(np.uint64) for bits in (ours, theirs))
    sign = np.uint64(1 << lane.bits - 1)
    if lane.mantissa:
        x, y = a & ~sign, b & ~sign
        steps = np.where((a ^ b) & sign, x + y, np.maximum(x, y) - np.minimum(x, y))
    else:
        x, y = (a ^ sign, b ^ sign) if lane.kind == "i" else (a, b)
        steps = np.maximum(x, y) - np.minimum(x, y)
    return np.asarray(steps, np.float64)


def _errors(lane: Lane, ours: NDArray[Any], theirs: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Any NaN is near any other, the zeros are equal, and an infinity is near only itself."""
    with np.errstate(all="ignore"):
        a, b = (lane.values(bits).astype(np.float64) for bits in (ours, theirs))
        steps = _steps(lane, ours, theirs)
        absolute = np.abs(a - b) if lane.mantissa else steps
        errors = {"ulp": steps if lane.mantissa else np.inf, "abs": absolute}
        errors["rel"] = absolute / np.abs(b)
    is_same = (steps == 0) | (np.isnan(a) & np.isnan(b))
    is_finite = np.isfinite(a) & np.isfinite(b)
    return {k: np.where(is_same, 0, np.where(is_finite, e, np.inf)) for k, e in errors.items()}


def worst_of(lane: Lane, ours: NDArray[Any], theirs: NDArray[Any], bounds: Bounds) -> Worst:
    """The arrays hold bits, and are flat."""
    kinds = list(bounds) or ["ulp" if lane.mantissa else "abs"]
    differing = np.flatnonzero(ours != theirs)
    if not len(differing):
        return Worst(False, 0, dict.fromkeys(kinds, 0), 0, 0)
    errors = _errors(lane, ours[differing], theirs[differing])
    fails = np.ones(len(differing), bool)
    for kind, bound in bounds.items():
        fails &= errors[kind] > bound
    scores = errors[kinds[0]]
    if len(kinds) > 1:
        with np.errstate(all="ignore"):
            scores = np.fmin.reduce([errors[kind] / bounds[kind] for kind in kinds], initial=np.inf)
    at = int(np.argmax(np.where(fails, scores, -1) if fails.any() else scores))
    errors_there = {kind: float(errors[kind][at]) for kind in kinds}
    return Worst(
        bool(fails[at]), float(scores[at]), errors_there, int(differing[at]), int(fails.sum())
    )
