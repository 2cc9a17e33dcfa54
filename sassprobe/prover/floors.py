"""Lower bounds of floats. ptxas knows that `1 + exp(x)` is at least 1, and drops tests on that."""

from __future__ import annotations

from sassprobe.ir.expr import FALSE, Expr, Op
from sassprobe.ir.floats import NEAREST, SINGLE, Mode

_PLAIN = Mode(SINGLE, NEAREST)


class Floors:
    """A floor is the least that a word can be as an integer, if its sign is surely clear.

    Such floats are in the order of their bits, and a NaN that arithmetic gives is above them all.
    """

    def __init__(self) -> None:
        self._known: dict[Expr, int] = {}

    def simpler(self, term: Expr) -> Expr | None:
        """It must be given each term, after its arguments."""
        if term.width == SINGLE.width and (floor := self._floor(term)) is not None:
            self._known[term] = floor
        if term.op is not Op.FLT or term.detail.format != SINGLE:
            return None
        # It keeps other bars, since a generalised claim would no longer know that they are idle.
        less, greater = term.args
        if (limit := greater.value) is not None:
            floor = self._known.get(self._without_idle_bars(less))
            return FALSE if floor is not None and limit <= floor else None
        if less.value is not None and less.value < SINGLE.infinity:
            bare = self._without_idle_bars(greater)
            return None if bare is greater else SINGLE.less(less, bare)
        return None

    def _without_idle_bars(self, x: Expr) -> Expr:
        is_magnitude = x.op is Op.AND and x.args[1].value == SINGLE.sign_bit - 1
        return x.args[0] if is_magnitude and x.args[0] in self._known else x

    def _floor(self, term: Expr) -> int | None:
        op, floors = term.op, [self._known.get(argument) for argument in term.args]
        known = [floor for floor in floors if floor is not None]
        if op is Op.CONST:
            return term.detail if term.detail < SINGLE.sign_bit else None
        if op is Op.AND:
            return 0 if known else None
        if op is Op.SELECT:
            condition, _, otherwise = term.args
            if condition.op is Op.SLT and condition.args[0] is otherwise and floors[2] is None:
                floors[2] = self._known.get(condition.args[1])
            return None if floors[1] is None or floors[2] is None else min(floors[1], floors[2])
        if term.detail != _PLAIN or op not in (Op.FADD, Op.FMUL, Op.FMA):
            return None
        if op is Op.FADD:
            return min(max(known), SINGLE.infinity) if len(known) == 2 else None
        if term.args[0] is not term.args[1] and None in floors[:2]:
            return None
        addend = floors[2] if op is Op.FMA else 0
        return addend and min(addend, SINGLE.infinity)
