"""Minima and maxima as sets of values, so that the order of a reduction does not matter."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sassprobe.ir.expr import FALSE, TRUE, Expr, Op
from sassprobe.ir.floats import FORMATS, Format
from sassprobe.prover.work import TERM, Work
from sassprobe.semantics import reals


class Kind(NamedTuple):
    order: Op | Format  # ULT, SLT, or that of floats, among which a NaN loses
    is_minimum: bool


class Extreme(NamedTuple):
    kind: Kind
    among: frozenset[Expr]


class Extremes:
    """Of normal terms."""

    def __init__(self, work: Work, normal: Callable[[Expr], Expr]) -> None:
        self._work, self._normal = work, normal
        self.known: dict[Expr, Extreme] = {}

    def from_arguments(self, term: Expr) -> Extreme | None:
        if term.op is Op.XOR:
            return self._with_signs_flipped(term)
        found = term.op is Op.SELECT and (_of_integers(term) or self._of_floats(term))
        if not found:
            return None
        kind, a, b = found
        among = self._among(a, kind) | self._among(b, kind)
        self._work.spend(len(among) * TERM / 64)
        return Extreme(kind, among)

    def _among(self, term: Expr, kind: Kind) -> frozenset[Expr]:
        inner = self.known.get(term)
        return inner.among if inner and inner.kind == kind else frozenset([term])

    def _with_signs_flipped(self, term: Expr) -> Extreme | None:
        """REDUX orders signed numbers by flipping their signs before and after."""
        inner, mask = self.known.get(term.args[0]), term.args[1]
        if not inner or inner.kind.order is not Op.ULT or mask.value != 1 << term.width - 1:
            return None
        if not all(x.op is Op.XOR and x.args[1] is mask for x in inner.among):
            return None
        kind = Kind(Op.SLT, inner.kind.is_minimum)
        return Extreme(
            kind, frozenset().union(*(self._among(x.args[0], kind) for x in inner.among))
        )

    def _of_floats(self, term: Expr) -> tuple[Kind, Expr, Expr] | None:
        for of, a, b in _possible_operands(term):
            for is_minimum in (TRUE, FALSE):
                model = reals.extreme(of, a, b, is_minimum)
                if model.op is Op.SELECT and tuple(map(self._normal, model.args)) == term.args:
                    return Kind(of, is_minimum is TRUE), a, b
        return None


def _possible_operands(term: Expr) -> Iterator[tuple[Format, Expr, Expr]]:
    """Those of which `reals.extreme` might make this choice. A constant is not tested for NaN."""
    is_nan, if_nan, otherwise = term.args
    if is_nan.op is not Op.ULT or otherwise.op is not Op.SELECT:
        return
    for of in FORMATS.values():
        if of.width != term.width or is_nan.args[0].value != of.infinity:
            continue
        first, second = otherwise.args[1:]
        if if_nan.op is Op.SELECT and if_nan.args[1].value == of.nan:
            yield of, if_nan.args[2], first
        elif if_nan.op is Op.CONST and if_nan in (first, second):
            yield from ((of, first, second), (of, second, first))


def _of_integers(term: Expr) -> tuple[Kind, Expr, Expr] | None:
    condition, a, b = term.args
    if condition.op not in (Op.ULT, Op.SLT) or {*condition.args} != {a, b}:
        return None
    return Kind(condition.op, is_minimum=condition.args[0] is a), a, b
