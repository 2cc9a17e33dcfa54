"""Terms in SMT-LIB. Its floats have one NaN and no bits, so each float also gets our bits."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from fractions import Fraction

from sassprobe.ir.evaluate import rounded
from sassprobe.ir.expr import (
    Expr,
    Op,
    applied,
    const,
    joined,
    make,
    select,
    substitute,
    variable,
    walk,
)
from sassprobe.ir.floats import BFLOAT, Format, Mode
from sassprobe.ir.softfloat import without_narrow_floats
from sassprobe.prover.terms import rewritten
from sassprobe.sass.datatypes import Rounding

_LARGEST_TABLE = 1024  # a larger one is an unknown function
_ON_BITS = {
    Op.ADD: "bvadd", Op.SUB: "bvsub", Op.MUL: "bvmul", Op.AND: "bvand", Op.OR: "bvor",
    Op.XOR: "bvxor", Op.NOT: "bvnot", Op.SHL: "bvshl", Op.LSHR: "bvlshr", Op.ASHR: "bvashr",
    Op.CONCAT: "concat",
}  # fmt: skip
_ON_TRUTHS = {Op.AND: "and", Op.OR: "or", Op.XOR: "xor", Op.NOT: "not"}
_RELATIONS = {Op.EQ: "=", Op.ULT: "bvult", Op.SLT: "bvslt"}
_ARITHMETIC = {
    Op.FADD: "fp.add",
    Op.FMUL: "fp.mul",
    Op.FMA: "fp.fma",
    Op.FROUND: "fp.roundToIntegral",
}
_ROUNDINGS = {
    Rounding.NEAREST: "RNE",
    Rounding.ZERO: "RTZ",
    Rounding.DOWN: "RTN",
    Rounding.UP: "RTP",
}


def result_format(term: Expr) -> Format | None:
    """If it is a floating-point operation that gives a float."""
    if term.op in _ARITHMETIC or term.op in (Op.FCONVERT, Op.FROM_SIGNED, Op.FROM_UNSIGNED):
        mode: Mode = term.detail
        return mode.target or mode.format
    return None


def chosen(index: Expr, entries: Sequence[Expr]) -> Expr:
    """The entry at an index that is within them, as a tree of choices."""
    level = list(entries[: 1 << index.width])
    for bit in range((len(level) - 1).bit_length()):
        pairs = (level[at : at + 2] for at in range(0, len(level), 2))
        level = [select(index.bit(bit), pair[-1], pair[0]) for pair in pairs]
    return level[0]


def _compared(op: Op, a: Expr, b: Expr, of: Format) -> Expr:
    """On the bits, which spares the solver unpacking them."""
    are_ordered, are_zeros = ~of.is_nan(a) & ~of.is_nan(b), of.is_zero(a) & of.is_zero(b)
    if op is Op.FEQ:
        return are_ordered & (a.eq(b) | are_zeros)
    return are_ordered & ~are_zeros & select(a.sign, b.lt(a), ~b.sign & a.lt(b))


def _lowered(term: Expr) -> Expr:
    """In operators that SMT-LIB has."""
    x, width = term.args[0], term.width
    if term.op is Op.REVERSE:
        return joined(x.split(1)[::-1])
    if term.op is Op.POPCOUNT:
        counts = x.split(1)
        while len(counts) > 1:
            wider = [count.zext(count.width + 1) for count in counts]
            counts = [sum(wider[at + 1 : at + 2], wider[at]) for at in range(0, len(wider), 2)]
        return counts[0].zext(width + counts[0].width).bits(0, width)
    if term.op is Op.LEADING_ZEROS:
        zeros = const(width, width)
        for bit in range(width):
            zeros = select(x.bit(bit), width - 1 - bit, zeros)
        return zeros
    if term.op is Op.LOOKUP:
        if len(term.detail.entries) > _LARGEST_TABLE:
            return applied(term.detail, width, x)
        entries = [const(int(entry), width) for entry in term.detail.entries]
        return chosen(x.min(min(len(entries), 1 << x.width) - 1), entries)
    if term.op is Op.FADD and term.detail.rounding is not Rounding.DOWN:
        of = term.detail.format
        for zero, other in (term.args, term.args[::-1]):
            if zero.value == of.sign_bit:  # as ptxas spells a change of sign
                return select(of.is_nan(other), of.nan, other)
    if term.op in (Op.FEQ, Op.FLT):
        return _compared(term.op, x, term.args[1], term.detail.format)
    if isinstance(term.detail, Mode) and BFLOAT in term.detail:
        inputs = tuple(variable(n, argument.width) for n, argument in enumerate(term.args))
        form = without_narrow_floats([make(term.op, width, inputs, term.detail)])
        return substitute([lowered(form[0])], dict(zip(inputs, term.args, strict=True)))[0]
    return term


def lowered(goal: Expr) -> Expr:
    return rewritten([goal], lambda term: _lowered(term) if term.args else term)[0]


def _number(number: int, width: int) -> str:
    return f"(_ bv{number % (1 << width)} {width})"


def _sort(width: int) -> str:
    return f"(_ BitVec {width})"


def _sizes(of: Format) -> str:
    return f"{of.exponent_bits} {of.fraction_bits + 1}"


class Query:
    """Can the goal hold? `unknowns` are the terms whose values make up a model."""

    def __init__(self, goal: Expr) -> None:
        self._lines: list[str] = []
        self._names: dict[Expr, str] = {}  # a truth's is a Bool, and a float's is a float
        self._float_bits: dict[Expr, str] = {}
        self._functions: dict[Hashable, str] = {}
        root = lowered(goal)
        self.terms = list(walk([root]))
        for term in self.terms:
            self._define(term)
        self._lines.append(f"(assert {self._names[root]})")
        unknowns = [term for term in self.terms if term.op in (Op.INPUT, Op.APPLY)]
        self.unknowns = list(dict.fromkeys(t for u in unknowns for t in (*u.args, u)))
        self.asked = [self._bits(term) for term in self.unknowns]
        self.text = "\n".join(self._lines)

    def _define(self, term: Expr) -> None:
        name = f"t{len(self._names)}"
        if of := result_format(term):
            sort, body = f"(_ FloatingPoint {_sizes(of)})", self._float_result(term, of)
        elif term.width == 1:
            sort, body = "Bool", self._truth_result(term)
        else:
            sort, body = _sort(term.width), self._bits_result(term)
        self._lines.append(f"(define-fun {name} () {sort} {body})")
        self._names[term] = name

    def _declare(self, width: int, parameters: Sequence[Expr] = ()) -> str:
        name, sorts = f"u{len(self._lines)}", " ".join(_sort(p.width) for p in parameters)
        self._lines.append(f"(declare-fun {name} ({sorts}) {_sort(width)})")
        return name

    def _bits(self, term: Expr) -> str:
        name, of = self._names[term], result_format(term)
        if of is None:
            return f"(ite {name} #b1 #b0)" if term.width == 1 else name
        if term not in self._float_bits:
            bits = self._float_bits[term] = self._declare(term.width)
            self._lines.append(f"(assert (= {name} ((_ to_fp {_sizes(of)}) {bits})))")
            is_our_nan = f"(= {bits} {_number(of.nan, of.width)})"
            self._lines.append(f"(assert (=> (fp.isNaN {name}) {is_our_nan}))")
        return self._float_bits[term]

    def _float(self, term: Expr, of: Format) -> str:
        if result_format(term) == of:
            return self._names[term]
        return f"((_ to_fp {_sizes(of)}) {self._bits(term)})"

    def _truth_result(self, term: Expr) -> str:
        names = " ".join(self._names[argument] for argument in term.args)
        if term.op in _ON_TRUTHS or term.op is Op.SELECT:
            return f"({_ON_TRUTHS.get(term.op, 'ite')} {names})"
        if term.op in _RELATIONS:
            return f"({_RELATIONS[term.op]} {' '.join(map(self._bits, term.args))})"
        return f"(= {self._bits_result(term)} #b1)"

    def _bits_result(self, term: Expr) -> str:
        op, width = term.op, term.width
        if op is Op.CONST:
            return _number(term.detail, width)
        if op is Op.INPUT:
            return self._declare(width)
        if op in (Op.TO_SIGNED, Op.TO_UNSIGNED):
            return self._saturated(term)
        if op is Op.SELECT:
            return f"(ite {self._names[term.args[0]]} {' '.join(map(self._bits, term.args[1:]))})"
        if op is Op.APPLY:
            key = term.detail, width, *(argument.width for argument in term.args)
            if key not in self._functions:
                self._functions[key] = self._declare(width, term.args)
            function = self._functions[key]
        elif op is Op.EXTRACT:
            function = f"(_ extract {term.detail + width - 1} {term.detail})"
        elif op in (Op.ZEXT, Op.SEXT):
            added = width - term.args[0].width
            function = f"(_ {'sign' if op is Op.SEXT else 'zero'}_extend {added})"
        else:
            function = _ON_BITS[op]
        return f"({function} {' '.join(map(self._bits, term.args))})"

    def _float_result(self, term: Expr, to: Format) -> str:
        rounding = _ROUNDINGS[term.detail.rounding]
        if term.op in (Op.FROM_SIGNED, Op.FROM_UNSIGNED):
            function = "to_fp" if term.op is Op.FROM_SIGNED else "to_fp_unsigned"
            return f"((_ {function} {_sizes(to)}) {rounding} {self._bits(term.args[0])})"
        floats = " ".join(self._float(argument, term.detail.format) for argument in term.args)
        return f"({_ARITHMETIC.get(term.op, f'(_ to_fp {_sizes(to)})')} {rounding} {floats})"

    def _saturated(self, term: Expr) -> str:
        """SMT-LIB leaves open what a number that does not fit becomes."""
        (of, rounding, _), width = term.detail, term.width
        x, mode = self._float(term.args[0], of), _ROUNDINGS[rounding]
        least = -(1 << width - 1) if term.op is Op.TO_SIGNED else 0
        end = least + (1 << width)
        # Any finite number strictly between these fits in two more bits, however it is rounded.
        low, high = (
            self._float_constant(rounded(Fraction(bound), of, Rounding.NEAREST), of)
            for bound in (least, end)
        )
        whole = f"((_ fp.to_sbv {width + 2}) {mode} {x})"
        is_past = f"(or (fp.geq {x} {high}) (= {whole} {_number(end, width + 2)}))"
        result = f"(ite {is_past} {_number(end - 1, width)} ((_ extract {width - 1} 0) {whole}))"
        result = f"(ite (fp.leq {x} {low}) {_number(least, width)} {result})"
        return f"(ite (fp.isNaN {x}) {_number(0, width)} {result})"

    def _float_constant(self, bits: int, of: Format) -> str:
        return f"((_ to_fp {_sizes(of)}) {_number(bits, of.width)})"
