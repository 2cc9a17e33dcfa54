"""Proving inner values equal before outer ones. Samples show which pairs to try."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sassprobe.ir.expr import Expr, Op, const, inputs_of, walk
from sassprobe.ir.floats import Format
from sassprobe.prover.claims import Claim, with_one_nan
from sassprobe.prover.samples import value_in
from sassprobe.prover.solver import Outcome
from sassprobe.prover.terms import (
    Model,
    all_of,
    is_hard,
    needed_bits,
    takes_floats,
    unseen,
    with_arguments,
)

if TYPE_CHECKING:
    from sassprobe.prover.decider import Decider

_ENOUGH_SAMPLES = 16
_PACKING = (Op.OR, Op.XOR, Op.ADD)


class Merger:
    """From the inputs up, it replaces a term by an earlier one that is proved equal to it."""

    def __init__(self, decider: Decider, facts: list[Expr]) -> None:
        self._decider, self._facts = decider, facts
        self._equal: dict[Expr, Expr] = {}
        self._refutations: list[Model] = []

    def merged(self, claim: Claim, units: float, is_thorough: bool) -> Claim:
        """Unless thorough, it merges only one side's conditions, and its hard operators' values."""
        decider, left, right = self._decider, set(walk([claim.a])), set(walk([claim.b]))
        examined = left | right if is_thorough else left ^ right
        hard = filter(is_hard, examined)
        wanted = examined if is_thorough else {t for h in hard for t in (h, *h.args)}
        wanted = wanted | {term.args[0] for term in examined if _is_open_choice(term, decider)}
        valid = np.flatnonzero(decider.samples[all_of(self._facts)])
        chosen = valid if len(valid) >= _ENOUGH_SAMPLES else slice(None)
        earlier: dict[tuple[int, bytes], dict[Expr, None]] = {}
        new: dict[Expr, Expr] = {}
        wasted, wanted = 0.0, wanted - {claim.a, claim.b}
        shared: set[Expr] = set()  # what the terms of both sides have become
        for term in unseen(claim[:2], new):
            args = tuple([new[argument] for argument in term.args])
            if takes_floats(term) and term in examined:
                args = tuple(self._without_payload(x, term.detail.format, units) for x in args)
            if term.op in _PACKING and term in examined and self._may_pack(term):
                args = tuple(self._within_field(x, units) for x in args)
            rebuilt = decider.normalised(with_arguments(term, args))
            rebuilt = self._equal.get(rebuilt, rebuilt)
            row = decider.samples[term][chosen]
            alike = earlier.setdefault((term.width, row.tobytes()), {})
            if term in wanted and rebuilt.args and rebuilt not in alike and wasted < 8 * units:
                is_constant = (row == row[0]).all()
                candidates = [const(value_in(row, 0), term.width)] if is_constant else []
                # Within one side, only a plainer spelling is worth the work.
                others = shared if term not in right else ()
                candidates += (c for c in alike if term not in left or c in others or not c.args)
                before = decider.work.spent
                if (equal := self._first_equal(rebuilt, candidates, units)) is not None:
                    rebuilt = self._equal[rebuilt] = equal
                else:
                    wasted += decider.work.spent - before
            alike[rebuilt], new[term] = None, rebuilt
            if term in left and term in right:
                shared.add(rebuilt)
        return claim._replace(a=new[claim.a], b=new[claim.b])

    def _without_payload(self, x: Expr, of: Format, units: float) -> Expr:
        """An operation takes all NaNs alike, so it needs no choice that only picks among them."""
        for side in x.args[1:] if x.op is Op.SELECT else ():
            claim = Claim(with_one_nan(side, of), with_one_nan(x, of))
            is_likely = self._decider.samples.witness(claim.fails) is None
            if is_likely and self._decider.attempt(claim, [], units) is Outcome.IMPOSSIBLE:
                return self._without_payload(side, of, units)
        return x

    def _field_of(self, x: Expr) -> int:
        """A mask of the bytes in which some sample has a bit set."""
        seen = int(np.bitwise_or.reduce(self._decider.samples[x]))
        return sum(0xFF << at for at in range(0, x.width, 8) if seen >> at & 0xFF)

    def _may_pack(self, term: Expr) -> bool:
        """Whether it seems to put results for different inputs side by side."""
        a, b = term.args
        if term.width not in (16, 32, 64) or self._field_of(a) & self._field_of(b):
            return False
        return b.op is not Op.CONST and set(inputs_of([a])).isdisjoint(inputs_of([b]))

    def _within_field(self, x: Expr, units: float) -> Expr:
        """With a mask, if it is proved idle. Then the other fields are seen not to depend on x."""
        field = self._field_of(x)
        is_plain = not needed_bits(x & ~field)[1]
        if (
            is_plain
            or self._decider.attempt(Claim(x & ~field, x.like(0)), [], units)
            is not Outcome.IMPOSSIBLE
        ):
            return x
        return x & field

    def _first_equal(self, term: Expr, candidates: list[Expr], units: float) -> Expr | None:
        tries = 0
        for candidate in candidates:
            if any(model[term] != model[candidate] for model in self._refutations[-8:]):
                continue
            found = self._decider.attempt(Claim(candidate, term), self._facts, units)
            if found is Outcome.IMPOSSIBLE:
                return candidate
            if isinstance(found, Model):
                self._refutations.append(found)
            if (tries := tries + 1) == 2:
                break
        return None


def _is_open_choice(term: Expr, decider: Decider) -> bool:
    """Whether samples go both ways. Conditions that look alike then mostly are."""
    if term.op is not Op.SELECT or term.width == 1:
        return False
    row = decider.samples[term.args[0]]
    return _ENOUGH_SAMPLES <= int(np.count_nonzero(row)) <= len(row) - _ENOUGH_SAMPLES
