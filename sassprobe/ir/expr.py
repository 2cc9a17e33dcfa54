"""Expressions. Equal ones are one object, and each is simplified as it is made.

Every value is a vector of bits, and a truth value has one. Every operator is total: the emulator,
the prover and the lane analysis have no freedom in any result.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary


class Op(Enum):
    """The comments say what `Expr.detail` holds."""

    CONST = auto()  # the number, which is never negative
    INPUT = auto()  # what it stands for, such as a register
    ADD = auto()
    SUB = auto()
    MUL = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    # A shift by the width or more leaves nothing, or only the sign.
    SHL = auto()
    LSHR = auto()
    ASHR = auto()
    EXTRACT = auto()  # the lowest bit
    ZEXT = auto()
    SEXT = auto()
    CONCAT = auto()  # of the high part, then the low
    SELECT = auto()
    EQ = auto()
    ULT = auto()
    SLT = auto()
    POPCOUNT = auto()
    LEADING_ZEROS = auto()
    REVERSE = auto()
    LOOKUP = auto()  # a Table
    # IEEE 754, with a `floats.Mode`. A result that is a NaN has all bits set but the sign.
    FADD = auto()
    FMUL = auto()
    FMA = auto()
    FEQ = auto()
    FLT = auto()
    FROUND = auto()  # to a whole number
    FCONVERT = auto()
    FROM_SIGNED = auto()
    FROM_UNSIGNED = auto()
    # These saturate, and make 0 of a NaN.
    TO_SIGNED = auto()
    TO_UNSIGNED = auto()
    APPLY = auto()  # the name of a function of which nothing is known. Only the prover makes one.

    __hash__ = object.__hash__  # Enum's is written in Python, and every expression hashes its op


class Expr:
    """Python's operators wrap around, and `>>` is logical. An int takes the other side's width."""

    __slots__ = ("__weakref__", "args", "detail", "op", "width")

    def __init__(self, op: Op, width: int, args: tuple[Expr, ...], detail: Any) -> None:
        """Only `make` calls this."""
        self.op, self.width, self.args, self.detail = op, width, args, detail

    def __repr__(self) -> str:
        if self.op is Op.CONST:
            return hex(self.detail)
        if self.op is Op.INPUT:
            return str(self.detail)
        parts = [*map(repr, self.args), *([] if self.detail is None else [str(self.detail)])]
        return f"{self.op.name.lower()}{self.width}({', '.join(parts)})"

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth in Python; use select, & and |")

    @property
    def value(self) -> int | None:
        """Its number, if it is a constant."""
        return self.detail if self.op is Op.CONST else None

    def like(self, other: Expr | int) -> Expr:
        if isinstance(other, int):
            return const(other, self.width)
        if other.width != self.width:
            raise TypeError(f"{self.width} bits meet {other.width}")
        return other

    def _with(self, op: Op, other: Expr | int) -> Expr:
        return make(op, self.width, (self, self.like(other)))

    def __add__(self, other: Expr | int) -> Expr:
        return self._with(Op.ADD, other)

    def __sub__(self, other: Expr | int) -> Expr:
        return self._with(Op.SUB, other)

    def __rsub__(self, other: int) -> Expr:
        return self.like(other) - self

    def __mul__(self, other: Expr | int) -> Expr:
        return self._with(Op.MUL, other)

    def __and__(self, other: Expr | int) -> Expr:
        return self._with(Op.AND, other)

    def __or__(self, other: Expr | int) -> Expr:
        return self._with(Op.OR, other)

    def __xor__(self, other: Expr | int) -> Expr:
        return self._with(Op.XOR, other)

    def __lshift__(self, amount: Expr | int) -> Expr:
        return self._shifted(Op.SHL, amount)

    def __rshift__(self, amount: Expr | int) -> Expr:
        return self._shifted(Op.LSHR, amount)

    def ashr(self, amount: Expr | int) -> Expr:
        return self._shifted(Op.ASHR, amount)

    def _shifted(self, op: Op, amount: Expr | int) -> Expr:
        """The amount may be narrower than the value."""
        if isinstance(amount, int):
            return self._with(op, min(amount, self.width))
        return self._with(op, amount.zext(self.width))

    def __invert__(self) -> Expr:
        return make(Op.NOT, self.width, (self,))

    def __neg__(self) -> Expr:
        return 0 - self

    def eq(self, other: Expr | int) -> Expr:
        return make(Op.EQ, 1, (self, self.like(other)))

    def ne(self, other: Expr | int) -> Expr:
        return ~self.eq(other)

    def lt(self, other: Expr | int, signed: bool = False) -> Expr:
        return make(Op.SLT if signed else Op.ULT, 1, (self, self.like(other)))

    def gt(self, other: Expr | int, signed: bool = False) -> Expr:
        return self.like(other).lt(self, signed)

    def le(self, other: Expr | int, signed: bool = False) -> Expr:
        return ~self.gt(other, signed)

    def ge(self, other: Expr | int, signed: bool = False) -> Expr:
        return ~self.lt(other, signed)

    def min(self, other: Expr | int, signed: bool = False) -> Expr:
        return select(self.lt(other, signed), self, other)

    def max(self, other: Expr | int, signed: bool = False) -> Expr:
        return select(self.lt(other, signed), other, self)

    def bits(self, low: int, width: int) -> Expr:
        if low < 0 or width < 1 or low + width > self.width:
            raise TypeError(f"{self.width} bits have no {width} from bit {low}")
        return make(Op.EXTRACT, width, (self,), low)

    def bit(self, number: int) -> Expr:
        return self.bits(number, 1)

    @property
    def sign(self) -> Expr:
        return self.bit(self.width - 1)

    def split(self, width: int) -> list[Expr]:
        """Its pieces, the lowest first."""
        return [self.bits(low, width) for low in range(0, self.width, width)]

    def zext(self, width: int) -> Expr:
        return self.extend(width, signed=False)

    def sext(self, width: int) -> Expr:
        return self.extend(width, signed=True)

    def extend(self, width: int, signed: bool) -> Expr:
        if width < self.width:
            raise TypeError(f"{self.width} bits do not extend to {width}")
        return make(Op.SEXT if signed else Op.ZEXT, width, (self,))

    def popcount(self) -> Expr:
        return make(Op.POPCOUNT, self.width, (self,))

    def leading_zeros(self) -> Expr:
        return make(Op.LEADING_ZEROS, self.width, (self,))

    def trailing_zeros(self) -> Expr:
        return self.reverse().leading_zeros()

    def reverse(self) -> Expr:
        return make(Op.REVERSE, self.width, (self,))


class Table:
    """Numbers of up to 64 bits, read when first needed. An index past the end gives the last."""

    def __init__(self, name: str, width: int, read: Callable[[], Sequence[int]]) -> None:
        self.name, self.width, self._read = name, width, read
        self._entries: Sequence[int] | None = None

    def __repr__(self) -> str:
        return self.name

    @property
    def entries(self) -> Sequence[int]:
        if self._entries is None:
            self._entries = self._read()
        return self._entries

    def __getitem__(self, index: Expr) -> Expr:
        return make(Op.LOOKUP, self.width, (index,), self)


Rule = Callable[[int, tuple[Expr, ...], Any], "Expr | None"]
RULES: dict[Op, Rule] = {}  # each gives a simpler expression, or None
_MADE: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()


def make(op: Op, width: int, args: tuple[Expr, ...] = (), detail: Any = None) -> Expr:
    key = op, width, args, detail
    made = _MADE.get(key)
    if made is not None:
        return made
    if args and (simpler := RULES[op](width, args, detail)) is not None:
        return simpler
    return _MADE.setdefault(key, Expr(op, width, args, detail))


def const(number: int, width: int = 32) -> Expr:
    return make(Op.CONST, width, (), number & (1 << width) - 1)


def variable(meaning: Hashable, width: int = 32) -> Expr:
    return make(Op.INPUT, width, (), meaning)


TRUE, FALSE = const(1, 1), const(0, 1)


def applied(function: Hashable, width: int, *args: Expr) -> Expr:
    return make(Op.APPLY, width, args, function)


def select(condition: Expr, if_true: Expr | int, if_false: Expr | int) -> Expr:
    """Two ints have 32 bits."""
    model = next((side for side in (if_true, if_false) if isinstance(side, Expr)), const(0))
    sides = model.like(if_true), model.like(if_false)
    return make(Op.SELECT, model.width, (TRUE.like(condition), *sides))


def concat(*parts: Expr) -> Expr:
    """The highest part comes first."""
    return joined(parts[::-1])


def joined(pieces: Sequence[Expr]) -> Expr:
    """The inverse of `Expr.split`."""
    return reduce(lambda low, high: make(Op.CONCAT, high.width + low.width, (high, low)), pieces)


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Every expression within these, once, and after its arguments."""
    seen: set[Expr] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        expr, is_ready = pending.pop()
        if is_ready:
            yield expr
        elif expr not in seen:
            seen.add(expr)
            pending.append((expr, True))
            pending += ((argument, False) for argument in reversed(expr.args))


def inputs_of(roots: Iterable[Expr]) -> list[Expr]:
    return [expr for expr in walk(roots) if expr.op is Op.INPUT]


def substitute(roots: Sequence[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    """With constants for all the inputs, this evaluates them."""
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        if expr in replacements:
            new[expr] = expr.like(replacements[expr])
        else:
            args = tuple([new[argument] for argument in expr.args])
            new[expr] = expr if args == expr.args else make(expr.op, expr.width, args, expr.detail)
    return [new[root] for root in roots]
