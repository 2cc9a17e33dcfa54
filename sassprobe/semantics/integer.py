"""Integer arithmetic and comparisons. A uniform opcode means what its ordinary twin does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from sassprobe.ir.expr import FALSE, TRUE, Expr, concat, const, joined, select
from sassprobe.sass.datatypes import S32, U32, DataType, data_type
from sassprobe.sass.kinds import Comparison, Reduction, Relation
from sassprobe.sass.operands import Operand
from sassprobe.semantics.lifting import Lifting, defines


class _Sum:
    """A sum that counts how often it carries out of its top bit."""

    def __init__(self, width: int) -> None:
        self.total = const(0, width)
        self.carried_once, self.carried_twice = FALSE, FALSE

    def add(self, term: Expr, sign: str = "") -> None:
        """`-x` is `~x + 1` before it is cut to width, so subtracting zero carries."""
        if sign == "-":
            carry, self.total = self.total.ge(term), self.total - term
        else:
            term = ~term if sign == "~" else term
            self.total += term
            carry = self.total.lt(term)
        self.carried_twice |= self.carried_once & carry
        self.carried_once |= carry

    def add_operand(self, at: Lifting, operand: Operand) -> None:
        self.add(at.value(operand._replace(sign=""), self.total.width), operand.sign)

    def finish(self, at: Lifting) -> Expr:
        """Add the carries that `.X` takes in, and write those that go out."""
        if at.has("X"):
            for carry in at.predicates:
                self.add(carry.zext(self.total.width))
        at.write_predicates(self.carried_once, self.carried_twice)
        return self.total


@defines("IADD IADD3 UIADD3")
def _add(at: Lifting) -> None:
    total = _Sum(64 if at.has("64") else 32)
    for operand in at.sources:
        total.add_operand(at, operand)
    at.result(total.finish(at))


@defines("LEA ULEA")
def _scaled_add(at: Lifting) -> None:
    first, addend, *high, count = at.sources
    low, amount = at.value(first._replace(sign="")), at.value(count) & 31
    if at.has("HI"):
        whole = low.sext(64) if at.has("SX32") else concat(at.value(high[0]), low)
        shifted = (whole << amount).bits(32, 32)
    else:
        shifted = low << amount
    total = _Sum(32)
    total.add_operand(at, addend)
    total.add(shifted, first.sign)
    at.result(total.finish(at))


@defines("IMAD UIMAD IMUL")
def _multiply_add(at: Lifting) -> None:
    at.accept("MOV SHL IADD")  # the disassembler's names for some operands
    first, second, *addends = at.sources
    is_signed, part = not at.has("U32"), at.which("WIDE HI")
    width = 64 if part else 32
    a, b = (at.value(factor).extend(width, is_signed) for factor in (first, second))
    total = _Sum(width)
    total.add(a * b)
    for addend in addends:
        total.add_operand(at, addend)
    whole = total.finish(at)
    at.result(whole.bits(32, 32) if part == "HI" else whole)


@defines("IABS UIABS")
def _absolute(at: Lifting) -> None:
    x = at.value(at.sources[0])
    at.result(select(x.lt(0, signed=True), -x, x))


@defines("IDP")
def _dot_product(at: Lifting) -> None:
    at.accept("S8 U8 S16 U16")
    first, second = filter(None, map(data_type, at.operation.modifiers))
    a, b, total = map(at.value, at.sources)
    factors = b.split(8)
    if at.which("4A 2A") == "2A":
        factors = factors[2:] if at.which("HI LO") == "HI" else factors[:2]
    for x, y in zip(a.split(first.bits), factors, strict=True):
        total += x.extend(32, first.is_signed) * y.extend(32, second.is_signed)
    at.result(total)


def _each_element(of: DataType, operation: Callable[..., Expr], *words: Expr) -> Expr:
    return joined(list(map(operation, *(word.split(of.bits) for word in words))))


def _elements(at: Lifting, operand: Operand, of: DataType) -> Expr:
    """A minus negates each element."""
    if of.elements == 1 or operand.sign != "-":
        return at.signed_value(operand, of.bits * of.elements)
    return _each_element(of, Expr.__neg__, at.value(operand._replace(sign="")))


@defines("VIADD UVIADD")
def _vector_add(at: Lifting) -> None:
    at.accept("32")
    of = DataType("U16", 16, 2) if at.has("16x2") else at.type_among("S32 S16x2 S8x4 U8x4", U32)
    if of == S32 and at.has("ISAT"):
        total = const(0, 64)
        for operand in at.sources:
            term = at.value(operand._replace(sign="")).sext(64)
            total = total - term if operand.sign == "-" else total + term
        at.result(total.max(-(1 << 31), signed=True).min((1 << 31) - 1, signed=True).bits(0, 32))
    else:
        first, second = (_elements(at, operand, of) for operand in at.sources)
        at.result(_each_element(of, Expr.__add__, first, second))


def _extreme_of(values: Sequence[Expr], is_minimum: Expr, is_signed: bool) -> Expr:
    def pick(a: Expr, b: Expr) -> Expr:
        return select(is_minimum, a.min(b, is_signed), a.max(b, is_signed))

    return reduce(pick, values)


@defines("IMNMX UIMNMX VIMNMX UVIMNMX VIMNMX3 VIADDMNMX")
def _extreme(at: Lifting) -> None:
    of = at.type_among("S32 U32 S64 U64 S16x2 U16x2 S8x4 U8x4", S32)
    is_minimum, *others = at.predicates
    if any(other is not FALSE for other in others):
        at.refuse("its second predicate")
    words = [_elements(at, operand, of) for operand in at.sources]
    if at.operation.opcode == "VIADDMNMX":
        words[:2] = [_each_element(of, Expr.__add__, *words[:2])]
    clamps = at.has("RELU")

    def extreme(*values: Expr) -> Expr:
        chosen = _extreme_of(values, is_minimum, of.is_signed)
        return chosen.max(0, signed=True) if clamps else chosen

    def first_wins(a: Expr, b: Expr) -> Expr:
        return select(is_minimum, a.le(b, of.is_signed), a.ge(b, of.is_signed))

    at.result(_each_element(of, extreme, *words))
    if at.operation.opcode == "VIMNMX" and of.elements <= 2:
        at.write_predicates(*map(first_wins, *(word.split(of.bits) for word in words)))
    else:
        at.write_predicates()


def _distance(a: Expr, b: Expr, is_signed: bool) -> Expr:
    return a.max(b, is_signed) - a.min(b, is_signed)


@defines("VABSDIFF")
def _absolute_difference(at: Lifting) -> None:
    a, b, addend = map(at.value, at.sources)
    at.result(_distance(a, b, not at.has("U32")) + addend)
    at.write_predicates()


@defines("VABSDIFF4")
def _byte_differences(at: Lifting) -> None:
    a, b, addend = map(at.value, at.sources)
    is_signed = not at.has("U8")
    distances = [_distance(x, y, is_signed) for x, y in zip(a.split(8), b.split(8), strict=True)]
    if at.has("ACC"):
        at.result(sum((distance.zext(32) for distance in distances), addend))
    else:
        at.result(joined(distances))
    at.write_predicates()


@defines("CLMAD")
def _carryless_multiply_add(at: Lifting) -> None:
    a, b, total = (at.value(operand, 64) for operand in at.sources)
    is_high = at.which("HI LO") == "HI"
    for bit in range(64):
        total ^= select(b.bit(bit), a >> 64 - bit if is_high else a << bit, 0)
    at.result(total)


def _related(relation: Relation, a: Expr, b: Expr, is_signed: bool) -> Expr:
    if relation in (Relation.ALWAYS, Relation.NEVER):
        return TRUE if relation is Relation.ALWAYS else FALSE
    if relation in (Relation.EQ, Relation.NE):
        return a.eq(b) if relation is Relation.EQ else a.ne(b)
    order = {Relation.LT: a.lt, Relation.LE: a.le, Relation.GT: a.gt, Relation.GE: a.ge}
    return order[relation](b, is_signed)


def combined(at: Lifting, truth: Expr) -> Expr:
    """A comparison's result, joined with the first predicate that it reads."""
    at.accept("AND OR XOR")
    how, other = at.kind(Comparison).combination, at.predicates[0]
    if how is Reduction.XOR:
        return truth ^ other
    return truth & other if how is Reduction.AND else truth | other


@defines("ISETP UISETP")
def _compare(at: Lifting) -> None:
    at.accept("LT LE GT GE EQ NE T F U32 S64 U64")
    kind = at.kind(Comparison)
    a, b = (at.value(operand, kind.type.bits) for operand in at.sources)
    truth = _related(kind.relation, a, b, kind.type.is_signed)
    if at.has("EX") and kind.relation not in (Relation.ALWAYS, Relation.NEVER):
        # These are the high words, and the low ones decide a tie.
        truth = select(a.eq(b), at.predicates[1], truth)
    at.write_predicates(combined(at, truth), combined(at, ~truth))
