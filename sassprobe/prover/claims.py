"""That two terms agree, and more general claims from which that would follow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sassprobe.ir.expr import Expr, Op, applied, inputs_of, make, select, substitute, variable, walk
from sassprobe.ir.floats import BFLOAT, DOUBLE, HALF, NEAREST, SINGLE, Format, Mode
from sassprobe.prover.bounds import Exceeding
from sassprobe.prover.exact import is_worth_sharing, with_shared_results
from sassprobe.prover.smt import result_format
from sassprobe.prover.terms import ARITHMETIC, is_hard, rewritten, takes_floats

# Rounding to nearest in the wide format and then in the narrow one gives what rounding once does.
# For sums and products, it is enough that the wide one has over twice the precision, and the range
# (Figueroa, 1995). An FMA of halves is inexact as a double only if it overflows as a half, or if
# its product is far too small to move the addend near a tie.
ROUNDS_TWICE_ALIKE = {
    (SINGLE, DOUBLE): (Op.FADD, Op.FMUL),
    (BFLOAT, DOUBLE): (Op.FADD, Op.FMUL),
    (HALF, SINGLE): (Op.FADD, Op.FMUL),
    (HALF, DOUBLE): ARITHMETIC,
}


class Claim(NamedTuple):
    a: Expr
    b: Expr
    # Whether two values are too far apart, if they need not be equal. Equal ones never are.
    exceeds: Exceeding | None = None

    @property
    def fails(self) -> Expr:
        return self.exceeds(self.a, self.b) if self.exceeds else self.a.ne(self.b)

    def with_sides(self, sides: Iterable[Expr]) -> Claim:
        a, b = sides
        return self._replace(a=a, b=b)


@dataclass(frozen=True)
class _Cut:
    """It stands for a term that is not looked into."""

    number: int


def with_one_nan(x: Expr, of: Format) -> Expr:
    return x if result_format(x) == of else select(of.is_nan(x), of.nan, x)


def _stand_in(term: Expr, unknown: Expr) -> Expr:
    """All that is kept of a floating-point result is that it has only one NaN."""
    of = result_format(term)
    return with_one_nan(unknown, of) if of else unknown


def _as_unknown_function(term: Expr) -> Expr:
    args = list(term.args)
    if takes_floats(term):
        args = [with_one_nan(argument, term.detail.format) for argument in args]
    if term.op in ARITHMETIC or (term.op is Op.MUL and args[1].op is not Op.CONST):
        args[:2] = args[0].min(args[1]), args[0].max(args[1])
    function = term.op.name, term.detail, *(argument.width for argument in args)
    return _stand_in(term, applied(function, term.width, *args))


def _plainest(term: Expr) -> Expr:
    """An FMA may be a sum or a product in disguise."""
    if term.op is not Op.FMA:
        return term
    mode: Mode = term.detail
    (a, b, c), (of, rounding, _) = term.args, mode
    if (one := of.power_of_two(0)) in (a, b):
        return of.add(b if a is one else a, c, rounding)
    return of.multiply(a, b) if c.value == of.sign_bit and rounding is NEAREST else term


def _unknown_arithmetic(term: Expr, widest: Format) -> Expr:
    """In the widest format at hand, if that is the same, since references often compute so."""
    term = _plainest(term)
    of, rounding, _ = term.detail
    if rounding is not NEAREST or term.op not in ROUNDS_TWICE_ALIKE.get((of, widest), ()):
        return _as_unknown_function(term)
    args = tuple(of.convert(argument, widest) for argument in term.args)
    wide = make(term.op, widest.width, args, Mode(widest, NEAREST))
    return widest.convert(_as_unknown_function(wide), of)


def generalisations(
    claim: Claim, facts: list[Expr], clear_bits: Callable[[Expr], int]
) -> Iterator[tuple[Claim, list[Expr]]]:
    """Claims that imply this one, and are easier if they hold at all."""
    left, right = set(walk([claim.a])), dict.fromkeys(walk([claim.b]))
    shared = [term for term in right if term in left and term.args]

    def cut_at(terms: list[Expr], with_facts: bool) -> tuple[Claim, list[Expr]]:
        unknowns = (variable(_Cut(n), t.width) & ~clear_bits(t) for n, t in enumerate(terms))
        cuts = dict(zip(terms, map(_stand_in, terms, unknowns), strict=True))
        return rebuilt(substitute([claim.a, claim.b, *facts[: None if with_facts else 0]], cuts))

    def rebuilt(roots: list[Expr]) -> tuple[Claim, list[Expr]]:
        inputs = set(inputs_of(roots[:2]))
        relevant = [fact for fact in roots[2:] if not inputs.isdisjoint(inputs_of([fact]))]
        return claim._replace(a=roots[0], b=roots[1]), relevant

    if is_worth_sharing(left.symmetric_difference(right)):
        sharing = with_shared_results([claim.a, claim.b, *facts])
        yield rebuilt(rewritten(sharing, _unknown_narrowing))
        yield rebuilt(sharing)
    # The bits of a value tell more than they cost, so those are never cut.
    wiring = (Op.EXTRACT, Op.ZEXT, Op.SEXT, Op.CONCAT, Op.NOT)
    values = [t for t in shared if t.op not in wiring and not _is_masking(t) and t.width > 1]
    yield cut_at(values, with_facts=False)
    yield cut_at(list(filter(is_hard, shared)), with_facts=True)
    roots = [claim.a, claim.b, *facts]
    formats = [term.detail.format for term in walk(roots) if term.op in ARITHMETIC]
    widest = max(formats, key=lambda of: of.width, default=SINGLE)

    def unknown_if_hard(term: Expr) -> Expr:
        if term.op in ARITHMETIC:
            return _unknown_arithmetic(term, widest)
        is_hidden = is_hard(term) and term.op in (Op.MUL, Op.LOOKUP)
        return _as_unknown_function(term) if is_hidden else term

    yield rebuilt(rewritten(roots, unknown_if_hard))


def _unknown_narrowing(term: Expr) -> Expr:
    is_narrowing = term.op is Op.FCONVERT and term.width < term.args[0].width
    return _as_unknown_function(term) if is_narrowing else term


def _is_masking(term: Expr) -> bool:
    is_bitwise = term.op in (Op.AND, Op.OR, Op.XOR, Op.SHL, Op.LSHR, Op.ASHR)
    return is_bitwise and term.args[1].op is Op.CONST
