"""Which terms are floats. SASS has no types, so this is a guess from how they are made and used."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sassprobe.backends.layouts import Lane
from sassprobe.ir.expr import Expr, Op, walk
from sassprobe.ir.floats import BFLOAT, DOUBLE, HALF, SINGLE, Format, Mode
from sassprobe.prover.any_memory import is_global_load
from sassprobe.prover.nans import tested_for_nan
from sassprobe.prover.smt import result_format

_LANES = {HALF: Lane("f", 2), BFLOAT: Lane("b", 2), SINGLE: Lane("f", 4), DOUBLE: Lane("f", 8)}
# As a choice, a sign, a flush and packing do.
_CARRYING = (Op.SELECT, Op.AND, Op.OR, Op.XOR, Op.CONCAT, Op.EXTRACT, Op.ZEXT)


class NumberTypes:
    def __init__(self, roots: Iterable[Expr], handed: Sequence[Expr]) -> None:
        """`handed` are the values that a thread gives to others. They are among the roots."""
        self.terms = terms = list(walk(roots))
        formats = {term: of for term in terms if (of := result_format(term))}
        formats |= dict(filter(None, map(tested_for_nan, terms)))  # as a minimum's operands are
        for term in reversed(terms):
            if of := _format_of_arguments(term, formats.get(term)):
                for argument in term.args:
                    formats.setdefault(argument, of)
        for term in terms:
            is_received = term.op is Op.APPLY and not is_global_load(term)
            if is_received and (of := next(filter(None, map(formats.get, handed)), None)):
                formats.setdefault(term, of)
            for argument in term.args if term.op in _CARRYING else ():
                if argument in formats and argument.args and argument.width > 1:
                    formats.setdefault(term, formats[argument])
        self._formats = formats

    def lane_of(self, term: Expr) -> Lane:
        """A word may be half of a double, or hold two 16-bit floats."""
        lane = _LANES.get(self._formats[term]) if term in self._formats else None
        if lane and term.width >= min(lane.bits, 32):
            return lane
        return Lane("i", term.width // 8)


def _format_of_arguments(term: Expr, own: Format | None) -> Format | None:
    if isinstance(term.detail, Mode):
        return None if term.op in (Op.FROM_SIGNED, Op.FROM_UNSIGNED) else term.detail.format
    is_widening = (term.op is Op.SHL and term.args[1].value == 16) or (
        term.op is Op.CONCAT and term.args[1].width == 16 and term.args[1].value == 0
    )
    if own == SINGLE and is_widening:
        return BFLOAT
    return own if term.op in _CARRYING and term.width > 1 else None
