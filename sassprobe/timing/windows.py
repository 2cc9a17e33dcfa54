"""A few short stretches of a warp's long path, which stand for the whole of it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SHORT_PATH = 1500  # instructions, which are simulated whole
_LEAST_WINDOW, _MOST_WINDOW = 250, 4000  # instructions
_MOST_WINDOWS = 6
_LEFT_OUT = 0.02  # of a path, that may be of instructions which no window has
_ROUNDS = 30

Rows = NDArray[np.int64]  # a path, as places in a profile


class Window(NamedTuple):
    rows: Rows
    laps: float  # how many times it counts
    has_ends: bool  # the block's start and its exit


def windows_of(rows: Rows, length: int) -> list[Window]:
    """`rows` may be just the start of a path of `length` instructions."""
    heads = np.flatnonzero(np.diff(rows) <= 0) + 1  # where an iteration starts
    if len(rows) <= _SHORT_PATH or len(heads) < 2:
        return [Window(rows, length / len(rows), has_ends=True)]
    first, last = int(heads[0]), int(heads[-1])
    ends = np.concatenate([rows[:first], rows[last:]])
    counts = np.bincount(rows[first:last], minlength=rows.max() + 1)

    chosen: list[Rows] = []
    uncovered = counts.copy()
    while len(chosen) < _MOST_WINDOWS and uncovered.sum() > _LEFT_OUT * counts.sum():
        places = first + np.flatnonzero(rows[first:last] == uncovered.argmax())
        chosen.append(_iterations(rows, heads, int(places[len(places) // 2])))
        uncovered[chosen[-1]] = 0
    shares = _mixture(chosen, counts) * (length - len(ends))
    loops = zip(chosen, shares.tolist(), strict=True)
    return [Window(ends, 1, True), *(Window(part, n / len(part), False) for part, n in loops)]


def _iterations(rows: Rows, heads: Rows, place: int) -> Rows:
    """Whole ones around `place`, so that the window's end leads into its beginning."""
    start = int(heads[np.searchsorted(heads, place, "right") - 1])
    later = heads[(heads > place) & (heads <= start + _MOST_WINDOW)]
    again = later[rows[later] == rows[start]]
    ends = again if len(again) else later
    if not len(ends):
        return rows[place : place + _MOST_WINDOW]
    end = ends[min(int(np.searchsorted(ends, start + _LEAST_WINDOW)), len(ends) - 1)]
    window, period = rows[start:end], int(ends[0] - start)
    is_one_loop = np.array_equal(window, np.tile(window[:period], math.ceil(len(window) / period)))
    return window[:period] if is_one_loop else window


def _mixture(windows: list[Rows], counts: Rows) -> NDArray[np.float64]:
    """The shares that best give each instruction its count, by expectation maximisation."""
    parts = np.array([np.bincount(rows, minlength=len(counts)) / len(rows) for rows in windows])
    is_covered = parts.any(0)
    parts, wanted = parts[:, is_covered], counts[is_covered] / counts[is_covered].sum()
    shares = np.full(len(windows), 1 / len(windows))
    for _ in range(_ROUNDS):
        shares *= parts @ (wanted / (shares @ parts))
    return shares
