"""Trying every input of a goal, but for those that need no trying.

The inputs are counted through, and a box is a run of counts. For a float, the first boxes are its
binades. A box is dropped if its intervals rule the goal out, or if it has the shape of another.
What is left is cut finer for as long as that pays, and then machine code runs the rest.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from sassprobe.ir.expr import Expr, Op, const, joined, substitute, walk
from sassprobe.ir.floats import NEAREST, Mode
from sassprobe.ir.softfloat import without_narrow_floats
from sassprobe.prover.intervals import WIDEST, Interval, interval_of
from sassprobe.prover.native import HIGH_COUNT, LOW_COUNT, VECTOR, Row, first_found
from sassprobe.prover.samples import Samples
from sassprobe.prover.shapes import CONSTANT, COUNTING, Shaped, Shapes
from sassprobe.prover.speculation import goal_or_surprise
from sassprobe.prover.terms import Model, needed_bits
from sassprobe.prover.work import BOUNDED, COMPILED, SHAPED, SWEPT, Work
from sassprobe.toolkit.cache import Cache

_MOST_BITS = 40
_LOOK_UP, _DIRECTED = 30, 100  # the cost of a look-up and of a directed rounding, in terms
_FIRST_CUT = 9  # the bits of the count that tell the first boxes apart: a float's sign and exponent
_NEXT_CUT = 2  # the bits that each later cut adds
_LEAST_BOX_BITS = 8
_MOST_BOXES, _MOST_TERMS = 1 << 22, 4000  # which bound a plan's memory
_PROBES = 128  # boxes of each size, which show how many of that size would be dropped
_RARE = 1 / 16  # the share of vectors in which a choice may go the unusual way
_BATCH = 4096  # boxes whose intervals fit the processor's cache


class Sweep:
    def __init__(self, goal: Expr, work: Work, store: Cache) -> None:
        self._work, self._store = work, store
        self._goal, self._masks = needed_bits(goal)
        self.bits = self._box_bits = sum(mask.bit_count() for mask in self._masks.values())
        self._starts = np.zeros(1, np.uint64)  # of the boxes that are left
        self._cuts = 0  # that are still to be made
        self._is_planned = False
        self._filters: list[Expr] = []  # cheaper tests that hold wherever the goal does
        self.cost = self._compiling = self._for_input = np.inf  # in units of work
        if self.bits <= _MOST_BITS and not any(t.op is Op.APPLY for t in walk([self._goal])):
            self._compiling, self._for_input = _costs(self._goal)
            self.cost = self._compiling + self._for_input * 2.0**self.bits

    @property
    def tries_every_input(self) -> bool:
        return len(self._starts) << self._box_bits == 1 << self.bits

    @property
    def _running(self) -> float:
        return self._for_input * (len(self._starts) << self._box_bits)

    @cached_property
    def _inputs(self) -> Mapping[Expr, Expr]:
        """Each in terms of the count."""
        count, used, inputs = joined([LOW_COUNT, HIGH_COUNT]), 0, {}
        for leaf, mask in self._masks.items():
            pieces, at = [], 0
            while at < leaf.width:
                is_swept = mask >> at & 1
                ends = (end for end in range(at, leaf.width) if mask >> end & 1 != is_swept)
                length = next(ends, leaf.width) - at
                pieces.append(count.bits(used, length) if is_swept else const(0, length))
                at, used = at + length, used + length * is_swept
            inputs[leaf] = joined(pieces)
        return inputs

    @cached_property
    def _terms(self) -> list[Expr]:
        """In terms of the count. The goal is the last."""
        return list(walk(substitute([self._goal], self._inputs)))

    def plan(self) -> None:
        """Spend a little work on lowering the cost, if it is high."""
        if self._is_planned or self.cost == np.inf:
            return
        self._is_planned = True
        if len(self._terms) > _MOST_TERMS or self.bits < _FIRST_CUT + _LEAST_BOX_BITS:
            return
        if 4 * SHAPED * len(self._terms) > min(self._running, self._work.left):
            return
        if all(term.width <= WIDEST for term in self._terms):
            self._starts = self._distinct(self._parts(self._starts, _FIRST_CUT))
            self._box_bits -= _FIRST_CUT
        if not len(self._starts):
            self.cost = 0
            return
        counts = self._probes()
        self._speculate(counts)
        self.cost = self._compiling + self._running
        if self._box_bits < self.bits:
            self._choose_cuts(counts)

    def run(self, cores: int = 1) -> Model | None:
        """An input on which the goal holds, if there is one."""
        for _ in range(self._cuts):
            if len(self._starts) << _NEXT_CUT > _MOST_BOXES:
                break
            parts, bits = self._parts(self._starts, _NEXT_CUT), self._box_bits - _NEXT_CUT
            are_kept = self._may_hold(parts, parts + ((1 << bits) - 1))
            self._starts, self._box_bits = parts[are_kept], bits
        self._cuts, size = 0, 1 << self._box_bits
        if not len(self._starts):
            return None
        self._work.spend(self._compiling + self._running)
        tests = *self._filters, self._terms[-1]
        found = first_found(tests, self._starts.tolist(), size, self._store, cores)
        if found is None:
            return None
        place = Model({LOW_COUNT: found % (1 << 32), HIGH_COUNT: found >> 32})
        return Model({leaf: place[value] for leaf, value in self._inputs.items()})

    def _parts(self, starts: Row, bits: int) -> Row:
        offsets = np.arange(1 << bits, dtype=np.uint64) << self._box_bits - bits
        return np.ravel(np.add.outer(starts, offsets))

    def _distinct(self, starts: Row) -> Row:
        """Of the first boxes, one of each shape in which the goal may hold."""
        self._work.spend(SHAPED * len(self._terms))
        lasts = starts + ((1 << self.bits - _FIRST_CUT) - 1)
        shapes, known = Shapes(self._store), dict[Expr, Shaped]()
        for term in self._terms:
            if term.args:
                known[term] = shapes.of(term, [known[argument] for argument in term.args])
            else:
                interval = _of_leaf(term, starts, lasts)
                shape = np.full_like(starts, COUNTING if term is LOW_COUNT else CONSTANT)
                known[term] = Shaped(interval, interval.low, shape)
        goal = known[self._terms[-1]]
        _, firsts = np.unique(goal.shape << 1 | goal.first, return_index=True)
        kept: Row = starts[np.sort(firsts[goal.interval.high[firsts] == 1])]
        return kept

    def _probes(self) -> Row:
        """Some counts, spread over the boxes that are left."""
        starts = self._starts[np.arange(_PROBES) * len(self._starts) // _PROBES]
        offsets = np.random.default_rng(0).integers(0, 1 << self._box_bits, _PROBES, np.uint64)
        counts: Row = starts + offsets
        return counts

    def _speculate(self, probes: Row) -> None:
        if self._running < self._compiling:
            return
        counts = np.add.outer(probes // VECTOR * VECTOR, np.arange(VECTOR, dtype=np.uint64)).ravel()
        samples = Samples(self._work, self._store, len(counts))
        samples.fix({LOW_COUNT: counts, HIGH_COUNT: counts >> 32})

        def share(truth: Expr) -> float:
            """Of the vectors, in which it holds for some lane."""
            return float(samples[truth].reshape(-1, VECTOR).any(axis=1).mean())

        def usually(truth: Expr) -> bool | None:
            return False if share(truth) < _RARE else True if share(~truth) < _RARE else None

        test = goal_or_surprise(self._terms[-1], usually)
        compiling, for_input = _costs(test)
        for_input += share(test) * self._for_input
        if (1 - for_input / self._for_input) * self._running > compiling:
            self._filters, self._for_input = [test], for_input
            self._compiling += compiling

    def _choose_cuts(self, counts: Row) -> None:
        """Estimate from a few boxes of each size how far cutting pays."""
        boxes, running = len(self._starts), self._running
        if not (sizes := range(self._box_bits - _NEXT_CUT, _LEAST_BOX_BITS - 1, -_NEXT_CUT)):
            return
        within = np.array([[(1 << bits) - 1] for bits in sizes], np.uint64)
        are_kept = self._may_hold((counts & ~within).ravel(), (counts | within).ravel())
        cutting, kept = 0.0, 1.0
        for cuts, probes in enumerate(are_kept.reshape(len(sizes), _PROBES), 1):
            if (parts := kept * (boxes << cuts * _NEXT_CUT)) > _MOST_BOXES:
                break
            cutting += self._bounding(parts)
            kept = probes.mean()
            if (cost := cutting + self._compiling + kept * running) < self.cost:
                self.cost, self._cuts = cost, cuts

    def _bounding(self, boxes: float) -> float:
        """The work for their intervals. A few boxes cost as much as a quarter of a batch."""
        return BOUNDED * len(self._terms) * (boxes + _BATCH / 4)

    def _may_hold(self, starts: Row, lasts: Row) -> Row:
        self._work.spend(self._bounding(len(starts)))
        may_hold = np.zeros(len(starts), bool)
        for at in range(0, len(starts), _BATCH):
            count = min(_BATCH, len(starts) - at)
            padded = count + -count % VECTOR
            ends = [np.resize(row[at : at + count], padded) for row in (starts, lasts)]
            known: dict[Expr, Interval] = {}
            for term in self._terms:
                args = [known[argument] for argument in term.args]
                known[term] = (
                    interval_of(term, args, self._store) if args else _of_leaf(term, *ends)
                )
            may_hold[at : at + count] = known[self._terms[-1]].high[:count]
        return may_hold


def _of_leaf(term: Expr, starts: Row, lasts: Row) -> Interval:
    """No box holds counts with different high words."""
    if term is LOW_COUNT:
        return Interval(starts & 0xFFFFFFFF, lasts & 0xFFFFFFFF, term.width)
    values = starts >> 32 if term is HIGH_COUNT else np.full_like(starts, term.detail)
    return Interval(values, values, term.width)


def _costs(test: Expr) -> tuple[float, float]:
    """The work of making its machine code, and of running that for one input."""
    operations = [term for term in walk(without_narrow_floats([test])) if term.args]
    return COMPILED * len(operations), SWEPT * sum(map(_weight, operations))


def _weight(term: Expr) -> int:
    is_directed = isinstance(term.detail, Mode) and term.detail.rounding is not NEAREST
    sets_mode = is_directed and term.op not in (Op.FROUND, Op.TO_SIGNED, Op.TO_UNSIGNED)
    return -(-term.width // 32) + _DIRECTED * sets_mode + _LOOK_UP * (term.op is Op.LOOKUP)
