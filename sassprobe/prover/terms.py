"""Questions about terms, and the values that a counterexample gives them."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce

from sassprobe.ir.evaluate import evaluate
from sassprobe.ir.expr import FALSE, TRUE, Expr, Op, const, make, walk
from sassprobe.ir.floats import Mode

Application = tuple[Hashable, tuple[int, ...]]  # an unknown function, and its arguments' values
ARITHMETIC = (Op.FADD, Op.FMUL, Op.FMA)
_BITWISE = (Op.AND, Op.OR, Op.XOR, Op.NOT)


def any_of(truths: Iterable[Expr]) -> Expr:
    return reduce(Expr.__or__, truths, FALSE)


def all_of(truths: Iterable[Expr]) -> Expr:
    return reduce(Expr.__and__, truths, TRUE)


def conjuncts(truth: Expr) -> list[Expr]:
    found: dict[Expr, None] = {}
    pending, seen = [truth], {TRUE}
    while pending:
        if (part := pending.pop()) in seen:
            continue
        seen.add(part)
        if part.op is Op.AND:
            pending += part.args
        elif part.op is Op.NOT and part.args[0].op is Op.OR:
            pending += (~side for side in part.args[0].args)
        else:
            found[part] = None
    return list(found)


def unseen(roots: Iterable[Expr], seen: Container[Expr]) -> Iterator[Expr]:
    """Like `walk`, but it stops at `seen`, to which the caller must add each term that it gets."""
    pending = list(roots)[::-1]
    while pending:
        if (term := pending[-1]) in seen:
            pending.pop()
        elif missing := [argument for argument in term.args if argument not in seen]:
            pending += missing[::-1]
        else:
            yield pending.pop()


def with_arguments(term: Expr, args: tuple[Expr, ...]) -> Expr:
    return term if args == term.args else make(term.op, term.width, args, term.detail)


def rewritten(roots: Sequence[Expr], rewrite: Callable[[Expr], Expr]) -> list[Expr]:
    """From the inputs up. `rewrite` is given each term with its new arguments."""
    new: dict[Expr, Expr] = {}
    for term in walk(roots):
        new[term] = rewrite(with_arguments(term, tuple([new[argument] for argument in term.args])))
    return [new[root] for root in roots]


class Substitution:
    """Like `substitute`, but it remembers the terms that it has seen."""

    def __init__(self) -> None:
        self._new: dict[Expr, Expr] = {}

    def __call__(self, root: Expr) -> Expr:
        new = self._new
        for term in unseen([root], new):
            new[term] = with_arguments(term, tuple([new[argument] for argument in term.args]))
        return new[root]

    def replace(self, term: Expr, replacement: Expr) -> None:
        """It has no effect within the terms that were seen before."""
        self._new[term] = replacement


def takes_floats(term: Expr) -> bool:
    return isinstance(term.detail, Mode) and term.op not in (Op.FROM_SIGNED, Op.FROM_UNSIGNED)


def is_product(term: Expr) -> bool:
    """Whether it multiplies by more than a shift or two would."""
    return term.op is Op.MUL and (term.args[1].value or 7).bit_count() > 2


def is_hard(term: Expr) -> bool:
    """Whether a solver does far better if it need not look into it."""
    if isinstance(term.detail, Mode):
        return term.op not in (Op.FEQ, Op.FLT)
    return term.op in (Op.LOOKUP, Op.APPLY) or is_product(term)


def _needs_of_arguments(term: Expr, needed: int) -> Sequence[int]:
    """A mask for each. It may reach beyond the argument's width."""
    op, first, number = term.op, term.args[0], term.args[-1].value
    if op in (Op.AND, Op.OR) and number is not None:
        return needed & (number if op is Op.AND else ~number), -1
    if op in _BITWISE or op is Op.ZEXT:
        return [needed] * len(term.args)
    if op is Op.MUL and number:
        zeros = (number & -number).bit_length() - 1
        return (1 << needed.bit_length()) - 1 >> zeros, -1
    if op in (Op.ADD, Op.SUB, Op.MUL):
        return [(1 << needed.bit_length()) - 1] * 2
    if op in (Op.SHL, Op.LSHR, Op.ASHR) and number is not None:
        amount = min(number, term.width)
        moved = needed >> amount if op is Op.SHL else needed << amount
        return moved | (op is Op.ASHR and moved >> term.width != 0) << term.width - 1, -1
    if op is Op.SEXT:
        return [needed | (needed >> first.width != 0) << first.width - 1]
    if op is Op.EXTRACT:
        return [needed << term.detail]
    if op is Op.CONCAT:
        return needed >> term.args[1].width, needed
    return (-1, needed, needed) if op is Op.SELECT else [-1] * len(term.args)


@lru_cache(maxsize=32)
def needed_bits(goal: Expr) -> tuple[Expr, Mapping[Expr, int]]:
    """The goal without the parts that cannot affect it, and each input's bits that can."""
    terms, needs = list(walk([goal])), {goal: (1 << goal.width) - 1}
    for term in reversed(terms):
        if term.args and needs.get(term):
            masks = _needs_of_arguments(term, needs[term])
            for argument, mask in zip(term.args, masks, strict=True):
                needs[argument] = needs.get(argument, 0) | mask & (1 << argument.width) - 1
    new: dict[Expr, Expr] = {}
    for term in terms:
        is_kept = needs.get(term) or term.op is Op.CONST
        args = tuple([new[argument] for argument in term.args])
        new[term] = with_arguments(term, args) if is_kept else const(0, term.width)
    return new[goal], {t: needs[t] for t in walk([new[goal]]) if t.op is Op.INPUT}


@dataclass
class Model:
    """A value for every input and for every unknown function. Those that it does not list are 0."""

    inputs: dict[Expr, int] = field(default_factory=dict)
    applications: dict[Application, int] = field(default_factory=dict)
    _values: dict[Expr, int] = field(default_factory=dict, repr=False)

    def __getitem__(self, root: Expr) -> int:
        values = self._values
        for term in unseen([root], values):
            numbers = tuple([values[argument] for argument in term.args])
            if term.op is Op.APPLY:
                values[term] = self.applications.get((term.detail, numbers), 0)
            elif term.args:
                widths = [argument.width for argument in term.args]
                values[term] = evaluate(term.op, term.width, numbers, widths, term.detail)
            else:
                values[term] = term.detail if term.op is Op.CONST else self.inputs.get(term, 0)
        return values[root]
