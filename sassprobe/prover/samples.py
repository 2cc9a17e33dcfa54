"""The values of terms on some edge and random inputs. They refute, and they suggest equalities."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache

import numpy as np

from sassprobe.backends.layouts import Lane, edge_values
from sassprobe.ir.expr import Expr, Op, walk
from sassprobe.ir.floats import Mode
from sassprobe.prover.native import Row, new_row, on_rows
from sassprobe.prover.terms import Model, unseen
from sassprobe.prover.work import TERM, Work
from sassprobe.toolkit.cache import Cache

_SEPARATE, _ALIKE = 1024, 320  # samples, by whether the inputs of each are drawn separately
SAMPLES = _SEPARATE + _ALIKE
_MOST_ROWS = 50_000
_POOL = 251  # the values among which an unknown function chooses, for each style of sample
_LARGEST_CODES = 1, 3, 6, 7, 8, 15, 16, 31, 32, 127, 128, 255, 448  # of narrow formats
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# The inputs of one sample are of one style, so that they suit each other.
_STYLES = _RANDOM, _MODERATE, _WIDE, _FLOAT_EDGE, _INTEGER_EDGE, _SMALL, _SHORT, _MIXED = range(8)
_STYLE = np.concatenate([np.arange(_SEPARATE) % len(_STYLES), np.full(_ALIKE, _FLOAT_EDGE)])

Adjustment = Callable[[Row, np.random.Generator], Row]  # of an input's values, to fit its domain


@cache
def _edges(kind: str, size: int) -> Row:
    return np.array(edge_values(kind, size), np.uint64)


def _size_of(width: int) -> int:
    return 2 if width <= 16 else 4 if width <= 32 else 8


def _drawn(width: int, styles: Row, random: np.random.Generator) -> Row:
    """Numbers of up to 64 bits."""
    count, size = len(styles), _size_of(width)
    floats, normal = Lane("f", size), random.standard_normal(count)
    bits = random.integers(0, 1 << 64, count, np.uint64)
    choices = [
        bits,
        floats.to_bits(normal),
        floats.to_bits(normal * 2.0 ** random.integers(-12, 20, count)),
        random.choice(_edges("f", size), count),
        random.choice(_edges("u", size), count),
        random.integers(0, 1 << random.integers(1, 7, count)),
        bits >> random.integers(64 - width, 64, count, np.uint64),
    ]
    styles = np.where(styles == _MIXED, random.integers(0, _MIXED, count), styles)
    values: Row = np.choose(styles, [choice.astype(np.uint64) for choice in choices])
    return values & np.uint64((1 << width) - 1)


def _alike(width: int, random: np.random.Generator) -> Row:
    """Much the same for every input. Some faults need a whole row that is masked, or negative."""
    size, count = _size_of(width), _ALIKE // 5
    floats = Lane("f", size)
    equal = np.resize(_edges("f", size), 2 * count)

    exponents = np.linspace(0, 1 << floats.bits - floats.mantissa, count, False, dtype=np.uint64)
    mantissas = random.integers(0, 1 << floats.mantissa, count, np.uint64)
    of_one_binade = exponents << np.uint64(floats.mantissa) | mantissas

    is_masked = random.random(count) < np.linspace(0.8, 1, count)
    masks = np.resize([-np.inf, 0, -np.inf, np.nan], count)
    mostly_masked = np.where(is_masked, masks, random.standard_normal(count))

    # A quantiser's scale is then exactly two, which makes each odd number a tie.
    largest = 2 * np.resize(_LARGEST_CODES, count)
    whole = np.clip(np.rint(largest * random.standard_normal(count)), -largest, largest)

    others = floats.to_bits(np.append(mostly_masked, whole)).astype(np.uint64)
    values: Row = np.concatenate([equal, of_one_binade, others])
    return values & np.uint64((1 << width) - 1)


def _random_for(meaning: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(meaning).encode()))


def _columns(row: Row) -> Row:
    return row.reshape(len(row), -1)


def value_in(row: Row, sample: int) -> int:
    return int.from_bytes(row[sample].tobytes(), "little")


class Samples:
    def __init__(self, work: Work, store: Cache, count: int = SAMPLES) -> None:
        """With another count, every input must be fixed."""
        self._work, self._store, self._count = work, store, count
        self._rows: dict[Expr, Row] = {}
        self._pools: dict[object, Row] = {}
        self.adjustments: dict[Expr, Adjustment] = {}

    def __getitem__(self, root: Expr) -> Row:
        rows = self._rows
        if len(rows) > _MOST_ROWS and root not in rows:
            rows.clear()
        for term in unseen([root], rows):
            self._work.spend(3 * TERM)
            if term.args and term.op is not Op.APPLY:
                rows[term] = on_rows(term, [rows[a] for a in term.args], self._store)
            else:
                rows[term] = self._leaf(term)
        return rows[root]

    def adjust(self, adjustments: Mapping[Expr, Adjustment]) -> None:
        """For inputs that may have been sampled already."""
        self.adjustments |= adjustments
        self._rows.clear()

    def fix(self, words: Mapping[Expr, Row]) -> None:
        """Give 32-bit inputs these values, in place of drawn ones."""
        self._rows |= {leaf: row.astype(np.uint32) for leaf, row in words.items()}

    def _leaf(self, term: Expr) -> Row:
        row = new_row(term.width, self._count)
        columns = _columns(row)
        if term.op is Op.APPLY:
            columns[:, 0] = self._applied(term)
            return row
        for column in range(-(-term.width // 64)):
            if term.op is Op.CONST:
                columns[:, column] = term.detail >> 64 * column & (1 << 64) - 1
                continue
            random = _random_for((term.detail, column))
            width = min(term.width - 64 * column, 64)
            values = np.append(_drawn(width, _STYLE[:_SEPARATE], random), _alike(width, random))
            adjust = self.adjustments.get(term)
            columns[:, column] = adjust(values, random) if adjust else values
        return row

    def _applied(self, term: Expr) -> Row:
        """Any function will do, so this one hashes its arguments."""
        key = term.detail, term.width
        if key not in self._pools:
            styles = np.repeat(_STYLES, _POOL)
            self._pools[key] = _drawn(min(term.width, 64), styles, _random_for(term.detail))
        mixed = np.arange(SAMPLES, dtype=np.uint64)
        for argument in term.args:
            for column in _columns(self._rows[argument]).T:
                mixed = (mixed ^ mixed >> np.uint64(29) ^ column) * _MIXER
        place = (mixed >> np.uint64(32)).astype(np.int64) % _POOL
        values: Row = self._pools[key][_STYLE * _POOL + place]
        return values

    def witness(self, truth: Expr) -> int | None:
        """The number of a sample on which it holds. Ordinary values come before odd ones."""
        holding = np.flatnonzero(self[truth])
        # As floats, small integers are subnormals, which are far from ordinary.
        has_floats = len(holding) and any(isinstance(term.detail, Mode) for term in walk([truth]))
        styles = (_MODERATE,) if has_floats else (_MODERATE, _SMALL)
        ordinary = holding[np.isin(_STYLE[holding], styles)]
        return int((ordinary if len(ordinary) else holding)[0]) if len(holding) else None

    def model(self, sample: int, roots: Iterable[Expr]) -> Model:
        model = Model()
        for term in walk(roots):
            if term.op is Op.INPUT:
                model.inputs[term] = value_in(self[term], sample)
            elif term.op is Op.APPLY:
                arguments = tuple(value_in(self[argument], sample) for argument in term.args)
                model.applications[term.detail, arguments] = value_in(self[term], sample)
        return model
