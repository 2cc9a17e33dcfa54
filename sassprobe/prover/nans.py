"""Steps that change nothing but which NaN a value is.

Where ptxas cannot fold `-x` or `|x|` into an operand, it adds -0 to it. That leaves every number
alone, and most readers of the result cannot tell one NaN from another. Without these steps, code
that folds a sign and code that does not have the same terms.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassprobe.ir.expr import FALSE, TRUE, Expr, Op, concat, const, joined, make, select
from sassprobe.ir.floats import DOUBLE, FORMATS, NEAREST, SINGLE, Format, Mode
from sassprobe.prover.claims import Claim, with_one_nan
from sassprobe.prover.flushes import flushed, flushed_result, is_flush, is_signing, plainly_flushed
from sassprobe.prover.smt import result_format
from sassprobe.prover.terms import conjuncts, takes_floats, unseen, with_arguments
from sassprobe.semantics.reals import extreme, quieted, saturated

_DEEPEST = 40  # of the choices and signs that are looked through


def _formats(width: int) -> Iterator[Format]:
    return (of for of in FORMATS.values() if of.width == width)


def tested_for_nan(truth: Expr) -> tuple[Expr, Format] | None:
    if truth.op is Op.ULT and (masked := truth.args[1]).op is Op.AND:
        x = masked.args[0]
        return next(((x, of) for of in _formats(x.width) if truth is of.is_nan(x)), None)
    return None


def _is_always_nan(x: Expr) -> bool:
    """Whether it is the choice among an FP64 instruction's operands, of the NaN to pass on."""
    while x.op is Op.SELECT and x.args[0] is DOUBLE.is_nan(x.args[1]):
        x = x.args[2]
    return x.op is Op.CONST and DOUBLE.is_nan(quieted(x, DOUBLE)) is TRUE


def _only_changes_nans_of(term: Expr, of: Format) -> Expr | None:
    if term.op is Op.FADD and term.detail == Mode(of, NEAREST):
        a, b = term.args
        return b if a.value == of.sign_bit else a if b.value == of.sign_bit else None
    if term.op is Op.FMA and term.detail == Mode(of, NEAREST):  # for formats that have no add
        a, b, c = term.args
        return c if {a.value, b.value} == {0, of.sign_bit} else None
    return _before_passing_nans(term) if of == DOUBLE else None


def _before_passing_nans(term: Expr) -> Expr | None:
    """The result of an FP64 instruction, before an operand's NaN replaces its own."""
    is_choice = term.op is Op.SELECT and term.width == DOUBLE.width
    if is_choice and term.args[0] is term.args[2].eq(DOUBLE.nan):
        passed = term.args[1].args[0] if term.args[1].op is Op.OR else term.args[1]
        if term.args[1] is quieted(passed, DOUBLE) and _is_always_nan(passed):
            return term.args[2]
    return None


def _before_choosing_nans(term: Expr) -> tuple[Expr | None, Format]:
    """The same, or for a conversion to or from FP64. It comes with the result's format."""
    if (result := _before_passing_nans(term)) is not None:
        return result, DOUBLE
    if term.op is not Op.SELECT or term.args[1].op is not Op.OR:
        return None, DOUBLE
    condition, carried, result = term.args
    converted = result.args[2] if any(is_flush(result, f) for f in _formats(term.width)) else result
    if converted.op is not Op.FCONVERT or DOUBLE not in converted.detail:
        return None, DOUBLE
    source, _, target = converted.detail
    is_choice = condition is source.is_nan(converted.args[0])
    is_nan = target.is_nan(carried.args[1]) is TRUE
    keeps_nans = result is converted or is_flush(result, target)
    return result if is_choice and is_nan and keeps_nans else None, target


def _as_one_choice(term: Expr) -> Expr:
    """SASS chooses a double, and changes its sign, one word at a time."""
    high, low = term.args
    if high.op is low.op is Op.SELECT and high.args[0] is low.args[0]:
        sides = (concat(high.args[side], low.args[side]) for side in (1, 2))
        return select(high.args[0], *(_as_one_choice(s) if _is_two_words(s) else s for s in sides))
    if is_signing(high, SINGLE):
        mask = concat(high.args[1], low.like(-1 if high.op is Op.AND else 0))
        return make(high.op, DOUBLE.width, (concat(high.args[0], low), mask))
    return term


def _clamped_to_one(term: Expr) -> Expr | None:
    """The x of `fminf(fmaxf(x, 0), 1)`, for which ptxas has a modifier."""
    outer = tested_for_nan(term.args[0]) if term.width == SINGLE.width else None
    inner = outer and outer[0].op is Op.SELECT and tested_for_nan(outer[0].args[0])
    if not inner or inner[1] != SINGLE:
        return None
    rectified = extreme(SINGLE, inner[0], const(0), is_minimum=FALSE)
    return inner[0] if term is extreme(SINGLE, rectified, SINGLE.power_of_two(0), TRUE) else None


def _is_two_words(term: Expr) -> bool:
    return term.op is Op.CONCAT and all(word.width == SINGLE.width for word in term.args)


class NanSteps:
    """Calling it gives terms with the very same values, and fewer such steps."""

    def __init__(self, has_one_nan: bool = False) -> None:
        """With `has_one_nan`, the values are those of a GPU whose FP64 passes on no NaN's bits."""
        self._has_one_nan = has_one_nan
        self._plain: dict[Expr, Expr] = {}
        self._bare: dict[tuple[Expr, Format], Expr] = {}

    def __call__(self, roots: Sequence[Expr]) -> list[Expr]:
        plain = self._plain
        for term in unseen(roots, plain):
            result, of = _before_choosing_nans(term)
            if result is not None and self._has_one_nan:
                plain[term] = plain[result]
                continue
            args = tuple(map(plain.__getitem__, term.args))
            plain[term] = self._without_steps(with_arguments(term, args))
            if result is not None:  # its form may no longer show that
                self._bare[plain[term], of] = self.bare(plain[result], of)
        return [plain[root] for root in roots]

    def bare(self, x: Expr, of: Format, depth: int = _DEEPEST) -> Expr:
        """It is a NaN where x is one, and is x everywhere else."""
        if (x, of) not in self._bare:
            bare = x
            if not depth:
                return x
            if (inner := _only_changes_nans_of(x, of)) is not None:
                bare = self.bare(inner, of, depth - 1)
            elif is_signing(x, of):
                bare = with_arguments(x, (self.bare(x.args[0], of, depth - 1), x.args[1]))
            elif is_flush(x, of):
                bare = flushed(self.bare(x.args[2], of, depth - 1), of)
            elif _is_two_words(x) and (whole := _as_one_choice(x)) is not x:
                bare = self.bare(whole, of, depth - 1)
            elif x.op is Op.SELECT:
                bare = select(x.args[0], *(self.bare(side, of, depth - 1) for side in x.args[1:]))
            self._bare[x, of] = bare
        return self._bare[x, of]

    def _without_steps(self, term: Expr) -> Expr:
        if takes_floats(term):
            return with_arguments(term, tuple(self.bare(x, term.detail.format) for x in term.args))
        if term.op is not Op.SELECT or term.width == 1:
            return term
        for of in _formats(term.width):
            if (plain := plainly_flushed(term, of)) is not term:
                return plain
        if (clamped := _clamped_to_one(term)) is not None:
            return saturated(clamped, SINGLE)
        # Minima and special functions ask first whether an operand is a NaN.
        condition, chosen, otherwise = term.args
        for absent in conjuncts(~condition) if condition.op in (Op.ULT, Op.OR) else ():
            tested = tested_for_nan(~absent)
            if tested and (bare := self.bare(*tested)) is not tested[0]:
                otherwise = _replaced(otherwise, tested[0], bare)
                # It holds if the operand is a NaN, whichever NaN that is.
                condition = _replaced(condition, tested[0], bare)
        return select(condition, chosen, otherwise)

    def loosened(self, claim: Claim) -> Claim:
        """Where arithmetic gave `claim.b` a NaN, `claim.a` may have any NaN."""
        a, b = claim.a, claim.b
        if a is b:
            return claim
        for of in _formats(b.width):
            is_computed = _is_computed(b, of, {}) | _is_nan_of_extreme(a, of, {})
            if is_computed is not FALSE:
                sides = (select(is_computed, with_one_nan(self.bare(x, of), of), x) for x in (a, b))
                return claim.with_sides(sides)
        if b.width % 32:
            return claim
        halves = list(map(Claim, a.split(a.width // 2), b.split(b.width // 2)))
        if (loose := list(map(self.loosened, halves))) == halves:
            return claim
        return claim._replace(
            a=joined([half.a for half in loose]), b=joined([half.b for half in loose])
        )


def _is_computed(x: Expr, of: Format, known: dict[Expr, Expr], depth: int = _DEEPEST) -> Expr:
    """When it is the result of arithmetic. Bits that were only moved may be an integer's."""
    if x not in known:
        if result_format(x) == of or _only_changes_nans_of(x, of) is not None:
            known[x] = TRUE
        elif depth and is_flush(x, of):
            known[x] = _is_computed(x.args[2], of, known, depth - 1)
        elif depth and (result := flushed_result(x, of)) is not None:
            known[x] = _is_computed(result, of, known, depth - 1)
        elif depth and is_signing(x, of):
            known[x] = _is_computed(x.args[0], of, known, depth - 1)
        elif depth and _is_two_words(x) and (whole := _as_one_choice(x)) is not x:
            known[x] = _is_computed(whole, of, known, depth - 1)
        elif depth and x.op is Op.SELECT:
            sides = (_is_computed(side, of, known, depth - 1) for side in x.args[1:])
            known[x] = select(x.args[0], *sides)
        else:
            known[x] = FALSE
    return known[x]


def _is_nan_of_extreme(x: Expr, of: Format, known: dict[Expr, Expr], depth: int = _DEEPEST) -> Expr:
    """When it is the NaN of a minimum or a maximum. ptxas makes those of plain choices."""
    if x.op is not Op.SELECT or not depth:
        return FALSE
    if x not in known:
        condition, chosen, otherwise = x.args
        if chosen.value == of.nan and any(tested_for_nan(~c) for c in conjuncts(~condition)):
            known[x] = condition | _is_nan_of_extreme(otherwise, of, known, depth - 1)
        else:
            sides = (_is_nan_of_extreme(side, of, known, depth - 1) for side in x.args[1:])
            known[x] = select(condition, *sides)
    return known[x]


def _replaced(root: Expr, old: Expr, new: Expr) -> Expr:
    """It looks no further than the nearest arithmetic, which is enough for one instruction."""
    made = {old: new}
    pending = [root]
    while pending:
        if (term := pending[-1]) in made:
            pending.pop()
        elif takes_floats(term) or term.op is Op.APPLY:
            made[term] = term
        elif missing := [argument for argument in term.args if argument not in made]:
            pending += missing
        else:
            made[term] = with_arguments(term, tuple([made[argument] for argument in term.args]))
    return made[root]
