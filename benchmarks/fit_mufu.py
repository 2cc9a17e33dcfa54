"""Fit the rows of `sassprobe/semantics/mufu.toml` to what this machine's sm_90 GPU computes.

    python benchmarks/fit_mufu.py

For each row, least squares gives the two slopes, and a search of the integers near them finds a
pair for which one constant reproduces every result. `sassprobe conform --sweep` then checks all
2^32 inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sassprobe.conformance import assembler, record
from sassprobe.conformance.forms import BLOCK, RESULT_WORDS
from sassprobe.conformance.suite import Launch
from sassprobe.semantics import interpolation, special
from sassprobe.semantics.interpolation import OFFSET_BITS, ONE
from sassprobe.toolkit.discover import Toolkit

Words = NDArray[np.uint32]
Sums = NDArray[np.int64]
Measure = Callable[[str, Words], Words]  # from a function's name and operands to its results

_FRACTIONS = np.arange(1 << 23, dtype=np.uint32)
_OFFSETS = np.arange(1 << OFFSET_BITS)
_SQUARES = np.array(interpolation.SQUARES.entries)[_OFFSETS >> 2]
_HEAD = """\
# MUFU's rows: the constant, the slope and the curvature, as `interpolation.py` uses them.
# `benchmarks/fit_mufu.py` fitted them to an H100's results, and wrote this file.
"""


def _bounds(results: Words, exponent: int = 0) -> tuple[Sums, Sums]:
    """The least sum that is cut to each result's magnitude, and the least that is too great."""
    values = np.abs(results.view(np.float32))
    low = np.ldexp(values.astype(np.float64), ONE - exponent)
    step = np.ldexp(np.spacing(values).astype(np.float64), ONE - exponent)
    return low.astype(np.int64), (low + np.maximum(step, 1)).astype(np.int64)


def _roundest(least: int, limit: int) -> list[int]:
    return sorted(range(least, limit), key=lambda n: -(n & -n) if n else -(1 << 64))


def _row(low: Sums, high: Sums, skips_first: bool) -> list[int]:
    chosen = slice(skips_first, None)
    step = len(_OFFSETS) // len(low)
    offsets, squares = _OFFSETS[::step][chosen], _SQUARES[::step][chosen]
    low, high = low[chosen], high[chosen]
    terms = np.stack([np.ones(len(low)), offsets, squares], axis=1)
    _, *estimates = np.linalg.lstsq(terms, (low + high) / 2 - low[0], rcond=None)[0]
    near = [_roundest(round(estimate) - 8, round(estimate) + 9) for estimate in estimates]
    for slope, curvature in product(*near):
        rest = slope * offsets + curvature * squares
        least, limit = int((low - rest).max()), int((high - rest).min())
        if least < limit:
            return [least, slope, curvature]
    raise SystemExit("no row gives these results: the model does not fit this GPU")


def _rows(low: Sums, high: Sums, count: int, exact_at_one: bool = False) -> Iterator[list[int]]:
    """With `exact_at_one`, the first result does not come from the table."""
    pieces = zip(np.split(low, count), np.split(high, count), strict=True)
    for index, (row_low, row_high) in enumerate(pieces):
        yield _row(row_low, row_high, exact_at_one and not index)


def _on_gpu(function: str, operands: Words) -> Words:
    toolkit, text = Toolkit(), f"MUFU.{function} R16, R10"
    word = next(word for word in record.words() if word.text == text)
    rows = np.zeros((len(operands), 8), np.uint32)
    rows[:, 2] = operands
    cubin = assembler.assemble(toolkit, assembler.sample_code([word]))
    launch = Launch(cubin, rows, len(rows) // BLOCK, (len(rows), RESULT_WORDS))
    return launch.run("gpu", toolkit)[:, 0].copy()


def fit(measure: Measure = _on_gpu) -> dict[str, list[list[int]]]:
    def binade(function: str, exponent: int) -> Words:
        return measure(function, _FRACTIONS + np.uint32(127 + exponent << 23))

    tables = {
        "RCP": [*_rows(*_bounds(binade("RCP", 0)), 128)],
        "EX2": [*_rows(*_bounds(binade("EX2", 0), 1), 64)],
    }
    for function in ("RSQ", "SQRT"):
        even, odd = _bounds(binade(function, 0)), _bounds(binade(function, 1))
        tables[function] = [*_rows(*even, 64, exact_at_one=True), *_rows(*odd, 64)]

    # Results near zero show the most bits: those just above 1, and those just below it.
    cleared = 1 << special.LG2_CLEARED_BITS
    (low, high), (near, far) = _bounds(binade("LG2", 0)), _bounds(binade("LG2", -1))
    high, far = np.maximum(high, low + cleared), np.maximum(far, near + cleared)
    low, high = np.maximum(low, (1 << ONE) - far), np.minimum(high, (1 << ONE) - near)
    tables["LG2"] = [*_rows(low, high, 64, exact_at_one=True)]

    turns = np.ldexp(_FRACTIONS.astype(np.float32), -25).view(np.uint32)
    tables["SIN"] = [*_rows(*_bounds(measure("SIN", turns)), 64)]

    tables["TANH"] = []
    for exponent, (unused_bits, row_bits) in special.TANH_BINADES.items():
        results = binade("TANH", exponent)[:: 1 << unused_bits]
        tables["TANH"] += _rows(*_bounds(results, min(exponent, 0)), 1 << row_bits)
    return tables


def write(tables: dict[str, list[list[int]]]) -> None:
    lines = [_HEAD]
    for name, rows in tables.items():
        pairs = (", ".join(map(str, rows[at : at + 2])) for at in range(0, len(rows), 2))
        lines += [f"{name} = [", *(f"  {pair}," for pair in pairs), "]"]
    Path(special.__file__).with_name("mufu.toml").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write(fit())
