"""Moves, bitwise logic, shifts, bit fields and predicates."""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.ir.expr import FALSE, Expr, concat, const, joined, select
from sassprobe.sass.datatypes import U32
from sassprobe.sass.operands import (
    FIRST_PREDICATE,
    FIRST_UNIFORM_PREDICATE,
    PREDICATES,
    Kind,
    Operand,
)
from sassprobe.semantics.lifting import Lifting, defines
from sassprobe.semantics.meaning import register

# For each of PRMT's modes and each value of the selector's two low bits, the nibbles that it means.
_PERMUTE_MODES = {
    "F4E": (0x3210, 0x4321, 0x5432, 0x6543),
    "B4E": (0x5670, 0x6701, 0x7012, 0x0123),
    "RC8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ECL": (0x3210, 0x3211, 0x3222, 0x3333),
    "ECR": (0x0000, 0x1110, 0x2210, 0x3210),
    "RC16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@defines("NOP PMTRIG")
def _nothing(at: Lifting) -> None:
    pass


@defines("MOV UMOV MOV64IUR")
def _move(at: Lifting) -> None:
    at.accept("SPILL")
    source, *quad_mask = at.sources
    if quad_mask and quad_mask[0].value != 0xF:
        at.refuse("a mask of lanes")
    at.result(at.value(source, 64 if at.has("64") or at.operation.opcode == "MOV64IUR" else 32))


@defines("SEL USEL")
def _select(at: Lifting) -> None:
    width = 64 if at.has("64") else 32
    a, b = (at.value(operand, width) for operand in at.sources)
    at.result(select(at.predicates[0], a, b))


def _by_table(table: int, inputs: Sequence[Expr]) -> Expr:
    """Bit by bit, the table's entry for the inputs, of which the first is the most significant."""
    first, *rest = inputs
    half = 1 << len(rest)
    tables = table & (1 << half) - 1, table >> half & (1 << half) - 1
    if_clear, if_set = (_by_table(part, rest) if rest else first.like(-part) for part in tables)
    if if_clear is if_set:
        return if_set
    if if_set is ~if_clear:
        return first ^ if_clear
    if tables[0] & ~tables[1] == 0:
        return (first & if_set) | if_clear
    if tables[1] & ~tables[0] == 0:
        return (~first & if_clear) | if_set
    return (first & if_set) | (~first & if_clear)


@defines("LOP3 ULOP3")
def _logic(at: Lifting) -> None:
    at.accept("LUT")
    *inputs, table = at.sources
    bits = _by_table(int(table.value), list(map(at.signed_value, inputs)))
    at.result(bits)
    (other,) = at.predicates
    at.write_predicates(bits.ne(0) & other if at.has("PAND") else bits.ne(0) | other)


@defines("PLOP3 UPLOP3")
def _predicate_logic(at: Lifting) -> None:
    at.accept("LUT")

    def truth(operand: Operand) -> Expr:
        if operand.kind is Kind.PREDICATE:
            return at.predicate(operand)
        if operand.suffixes != ("SIGN",):
            at.refuse(f"the operand {operand.text}")
        return at.value(operand._replace(suffixes=())).lt(0, signed=True)

    _, _, a, b, c, *tables = at.operation.operands
    inputs = [truth(a), truth(b), truth(c)]
    at.write_predicates(*(_by_table(int(table.value), inputs) for table in tables))


@defines("SHF USHF")
def _funnel_shift(at: Lifting) -> None:
    of = at.type_among("S32 U32 S64 U64", U32)
    low, count, high = map(at.value, at.sources)
    amount = count & of.bits - 1 if at.has("W") else count.min(of.bits)
    is_left, is_high = at.which("L R") == "L", at.has("HI")
    if is_left and not is_high:
        at.result(low << amount)
    elif is_high and not is_left:
        at.result(high.ashr(amount) if of.is_signed else high >> amount)
    elif is_left:
        at.result((concat(high, low) << amount).bits(32, 32))
    else:
        whole = concat(high, low)
        at.result((whole.ashr(amount) if of.is_signed else whole >> amount).bits(0, 32))


@defines("PRMT UPRMT")
def _permute(at: Lifting) -> None:
    low, selector, high = map(at.value, at.sources)
    if mode := at.which(" ".join(_PERMUTE_MODES)):
        packed = joined([const(nibbles, 16) for nibbles in _PERMUTE_MODES[mode]])
        selector = (packed >> ((selector & 3) << 4)).bits(0, 32)

    def byte(nibble: Expr) -> Expr:
        word = select(nibble.bit(2), high, low)
        picked = (word >> (nibble.bits(0, 2).zext(32) << 3)).bits(0, 8)
        return select(nibble.bit(3), picked.ashr(7), picked)

    at.result(joined(list(map(byte, selector.bits(0, 16).split(4)))))


@defines("POPC UPOPC")
def _population_count(at: Lifting) -> None:
    at.result(at.signed_value(at.sources[0]).popcount())


@defines("BREV UBREV")
def _reverse(at: Lifting) -> None:
    at.result(at.value(at.sources[0]).reverse())


@defines("FLO UFLO")
def _find_leading_one(at: Lifting) -> None:
    x = at.signed_value(at.sources[0])
    if not at.has("U32"):  # then it is the first bit that differs from the sign
        x ^= x.ashr(31)
    at.result(select(x.eq(0), -1, x.leading_zeros()) if at.has("SH") else 31 - x.leading_zeros())
    at.write_predicates()


def _low_mask(width: Expr) -> Expr:
    return (const(1) << width) - 1


@defines("BMSK UBMSK")
def _bit_mask(at: Lifting) -> None:
    start, width = map(at.value, at.sources)
    if at.has("W"):
        start, width = start & 31, width & 31
    at.result(_low_mask(width) << start)


@defines("SGXT USGXT")
def _extend(at: Lifting) -> None:
    x, width = map(at.value, at.sources)
    width = width & 31 if at.has("W") else width.min(32)
    if at.has("U32"):
        at.result(x & _low_mask(width))
    else:
        at.result((x << 32 - width).ashr(32 - width))


def _predicate_file(operand: Operand) -> range:
    first = FIRST_UNIFORM_PREDICATE if operand.text == "UPR" else FIRST_PREDICATE
    return range(first, first + PREDICATES)


@defines("P2R UP2UR")
def _predicates_to_register(at: Lifting) -> None:
    file, others, mask = at.sources
    shift = 8 * int((at.which("B1 B2 B3") or "B0")[1])
    chosen, result = at.value(mask) & 0xFF, at.value(others)
    if chosen.value is None:
        at.refuse("a mask in a register")
    result &= ~(chosen << shift)
    for bit, number in enumerate(_predicate_file(file)):
        truth = register(number) if chosen.value >> bit & 1 else FALSE
        result |= select(truth, 1 << bit + shift, 0)
    at.result(result)


@defines("R2P UR2UP")
def _register_to_predicates(at: Lifting) -> None:
    file, source, *mask = at.operation.operands
    byte = ("B0", "B1", "B2", "B3").index(source.suffixes[0]) if source.suffixes else 0
    bits = at.value(source._replace(suffixes=()))
    chosen = at.value(mask[0]) if mask else const(0xFF)
    if chosen.value is None:
        at.refuse("a mask in a register")
    for bit, number in enumerate(_predicate_file(file)):
        if chosen.value >> bit & 1:
            at.write_register(number, (bits & 1 << 8 * byte + bit).ne(0))
