"""What the integer and predicate instructions compute, lane by lane.

Of any other instruction, only this is known: lanes with the same inputs get the same result.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.threads import PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import BITS, ZERO, Untraceable, Value, constant, unknown
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.operands import Kind, Operand, is_predicate
from sassprobe.sass.operation import Operation

CLUSTER_RANK = unknown()  # known by its identity
_WINDOW_SHIFT = 24  # a block's rank in its cluster is the top byte of its shared addresses

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
    "EQ": operator.eq,
    "NE": operator.ne,
}
_SAME_IN_BLOCK = ("SR_CTAID", "SR_Cga", "SR_SWINHI", "SR_SMEMSZ", "SR_VIRTUALSMID", "SR_GpcLocal")


class Reader(Protocol):
    """An instruction's view of its inputs. Asking for a value that is lost raises."""

    threads: Threads

    def value(self, operand: Operand, word: int = 0) -> Value: ...

    def predicate(self, operand: Operand) -> PredicateMask: ...

    def select(self, condition: PredicateMask, a: Value, b: Value) -> Value: ...


class NotModelled(Exception):
    """The general rule applies after all."""


def _exact(*inputs: Value) -> Sequence[Value]:
    if not all(value.is_exact for value in inputs):
        raise NotModelled
    return inputs


def _amount(value: Value) -> int:
    if value.constant is None:
        raise NotModelled
    return value.constant


def _wide(cases: NDArray[np.uint32], is_signed: bool) -> NDArray[np.int64]:
    return (cases.view(np.int32) if is_signed else cases).astype(np.int64)


def _is_signed(operation: Operation) -> bool:
    return not any(modifier.startswith("U") for modifier in operation.modifiers)


def _predicates(operation: Operation) -> list[Operand]:
    """Those that it reads."""
    pairs = zip(operation.operands, operation.roles or (), strict=False)
    return [o for o, role in pairs if o.kind is Kind.PREDICATE and not role.is_written]


def _carries(operation: Operation, read: Reader) -> list[Value]:
    if "X" not in operation.modifiers:
        return []
    return [read.select(read.predicate(each), constant(1), ZERO) for each in _predicates(operation)]


def _move(operation: Operation, word: int, read: Reader) -> Value:
    return read.value(operation.sources[0], word)


def _half_constant(operation: Operation, _word: int, read: Reader) -> Value:
    last_two = operation.operands[-2:]
    if not operation.mnemonic.is_move or any(each.kind is not Kind.REAL for each in last_two):
        raise NotModelled
    if any("BF16" in modifier for modifier in operation.modifiers):
        raise NotModelled
    return constant(int.from_bytes(struct.pack(">ee", *(o.value for o in last_two)), "big"))


def _add(operation: Operation, word: int, read: Reader) -> Value:
    if any("x" in modifier for modifier in operation.modifiers):
        raise NotModelled
    if word:
        halves = _exact(
            *(read.value(o._replace(sign=""), n) for o in operation.sources for n in (0, 1))
        )
        signs = [-1 if operand.sign else 1 for operand in operation.sources]

        def high(*cases: NDArray[np.uint32]) -> Any:
            wholes = (
                _wide(lo, False) + (_wide(hi, True) << BITS)
                for lo, hi in zip(cases[::2], cases[1::2], strict=True)
            )
            return sum(sign * whole for sign, whole in zip(signs, wholes, strict=True)) >> BITS

        return values.exactly(high, *halves)
    return values.total([*map(read.value, operation.sources), *_carries(operation, read)])


def _multiply_add(operation: Operation, word: int, read: Reader) -> Value:
    first, second, *addends = operation.sources
    a, b = read.value(first), read.value(second)
    if word or "HI" in operation.modifiers:
        addend = [read.value(operand, n) for operand in addends for n in (0, 1)] or [ZERO, ZERO]
        is_signed = _is_signed(operation)
        if "X" in operation.modifiers or any(operand.sign for operand in addends):
            raise NotModelled

        def high(x: Any, y: Any, low: Any) -> Any:
            return _wide(x, is_signed) * _wide(y, is_signed) + _wide(low, False) >> BITS

        return values.add(values.exactly(high, *_exact(a, b, addend[0])), addend[1])
    product = (
        ZERO if a is CLUSTER_RANK and b.constant == 1 << _WINDOW_SHIFT else values.multiply(a, b)
    )
    return values.total([product, *map(read.value, addends), *_carries(operation, read)])


def _shift_left(value: Value, amount: Value) -> Value:
    if value is CLUSTER_RANK and amount.constant == _WINDOW_SHIFT:
        return ZERO  # every block's window is laid out alike
    if amount.constant is not None:
        return values.multiply(value, constant(1 << min(amount.constant, BITS)))
    if amount.is_exact:
        powers = values.exactly(lambda n: np.int64(1) << np.minimum(n, BITS), amount)
        return values.multiply(value, powers)
    if values.uniformity_of(amount) is Uniformity.LANE:
        raise NotModelled
    return values.multiply(value, unknown(values.uniformity_of(amount)))


def _funnel(low: Value, high: Value, right: int, is_signed: bool) -> Value:
    """The low word of high:low, shifted right."""
    if right >= BITS:
        return values.shift_right(high, right - BITS, is_signed)
    if not right:
        return low
    upper = values.multiply(high, constant(1 << BITS - right))
    return values.add(values.shift_right(low, right, False), upper)


def _shift(operation: Operation, _word: int, read: Reader) -> Value:
    modifiers, (first, count, last) = operation.modifiers, operation.sources
    amount, is_long = read.value(count), not {"U64", "S64"}.isdisjoint(modifiers)
    is_signed, most = not {"S32", "S64"}.isdisjoint(modifiers), 2 * BITS if is_long else BITS
    if "W" in modifiers:
        amount = values.bitwise(0xC0, amount, constant(most - 1), ZERO)
    if "L" in modifiers and "HI" not in modifiers:
        return _shift_left(read.value(first), amount)
    if amount.constant is None and "R" in modifiers and "HI" in modifiers:
        operands = _exact(read.value(last), amount)
        return values.exactly(lambda x, n: _wide(x, is_signed) >> np.minimum(n, BITS), *operands)
    bits = min(_amount(amount), most)
    if "L" in modifiers:
        if bits > BITS:
            return _shift_left(read.value(first), constant(bits - BITS))
        return _funnel(read.value(first), read.value(last), BITS - bits, False)
    if "HI" in modifiers:
        return values.shift_right(read.value(last), bits, is_signed)
    low = read.value(first)
    if is_long and not low.is_exact and bits < BITS:  # then the high word is the same in all lanes
        return values.add(
            values.shift_right(low, bits, False), unknown(low.uniformity, BITS - bits)
        )
    return _funnel(low, read.value(last), bits, is_signed)


def _scaled_add(operation: Operation, _word: int, read: Reader) -> Value:
    first, addend, *rest = operation.sources
    amount = read.value(rest[-1])
    if "HI" not in operation.modifiers:
        return values.add(_shift_left(read.value(first), amount), read.value(addend))
    if first.sign:
        raise NotModelled
    if "SX32" in operation.modifiers:
        shifted = values.shift_right(read.value(first), BITS - _amount(amount), True)
    else:
        shifted = _funnel(read.value(first), read.value(rest[0]), BITS - _amount(amount), False)
    return values.total([shifted, read.value(addend), *_carries(operation, read)])


def _logic(operation: Operation, _word: int, read: Reader) -> Value:
    *inputs, table = operation.sources
    return values.bitwise(int(table.value), *map(read.value, inputs))


def _select(operation: Operation, word: int, read: Reader) -> Value:
    condition = read.predicate(operation.operands[-1])
    a, b = operation.sources
    if not condition.may or condition.must == read.threads.all:
        return read.value(a if condition.may else b, word)
    return read.select(condition, read.value(a, word), read.value(b, word))


def _permute(operation: Operation, _word: int, read: Reader) -> Value:
    if operation.modifiers:
        raise NotModelled
    low, selector, high = map(read.value, operation.sources)
    picks = [_amount(selector) >> 4 * byte & 15 for byte in range(4)]
    if low is CLUSTER_RANK and picks == [4, 5, 6, 0]:
        return high

    def permuted(a: Any, b: Any) -> Any:
        result: Any = 0
        for byte, pick in enumerate(picks):
            chosen = _wide(b if pick & 4 else a, False) >> 8 * (pick & 3) & 255
            result = result | ((chosen >> 7) * 255 if pick & 8 else chosen) << 8 * byte
        return result

    is_used = [any(pick & 4 == side for pick in picks) for side in (0, 4)]
    return values.exactly(
        permuted, *_exact(low if is_used[0] else ZERO, high if is_used[1] else ZERO)
    )


def _extend(operation: Operation, _word: int, read: Reader) -> Value:
    value, width = map(read.value, operation.sources)
    bits = min(_amount(width), BITS)
    kept = values.bitwise(0xC0, value, constant((1 << bits) - 1), ZERO)
    if not _is_signed(operation) or not bits:
        return kept
    return values.exactly(
        lambda x: (_wide(x, False) ^ 1 << bits - 1) - (1 << bits - 1), *_exact(kept)
    )


def _extreme(operation: Operation, _word: int, read: Reader) -> Value:
    if any(modifier not in ("U32", "S32") for modifier in operation.modifiers):
        raise NotModelled
    condition = _predicates(operation)[0]
    if condition.register is not None:
        raise NotModelled
    inputs = list(map(read.value, operation.sources))
    if operation.opcode == "VIADDMNMX":
        inputs[:2] = [values.add(*inputs[:2])]
    pick, is_signed = np.maximum if condition.sign else np.minimum, _is_signed(operation)
    return values.exactly(
        lambda *xs: reduce(pick, (_wide(x, is_signed) for x in xs)), *_exact(*inputs)
    )


def _absolute(operation: Operation, _word: int, read: Reader) -> Value:
    return values.exactly(lambda x: abs(_wide(x, True)), *_exact(read.value(operation.sources[0])))


def _special(operation: Operation, word: int, read: Reader) -> Value:
    name, threads = operation.operands[-1].text, read.threads
    if name == "SRZ":
        return ZERO
    if name == "SR_CgaCtaId":
        return CLUSTER_RANK
    if name.startswith("SR_TID.") and not word:
        index = threads.index(name[-1])
        return Value(index) if index.any() else ZERO
    if name == "SR_LANEID":
        return Value(threads.numbers % np.uint32(WARP))
    if name.endswith("MASK"):
        raise Untraceable("reads a mask of lanes")
    return unknown(Uniformity.BLOCK if name.startswith(_SAME_IN_BLOCK) else Uniformity.WARP)


def _shuffle(operation: Operation, _word: int, read: Reader) -> Value:
    source, lane, clamp = operation.sources
    if "IDX" in operation.modifiers and read.value(clamp).constant == WARP - 1:
        picked = read.value(lane)
        if picked.constant is not None:
            return _from_lane(read.value(source), picked.constant % WARP)
    value = read.value(source)
    if values.uniformity_of(value) is not Uniformity.LANE:
        return value
    raise NotModelled


def _from_lane(value: Value, lane: int) -> Value:
    if value.cases.shape[1] > 1:
        value = value._replace(cases=np.repeat(value.cases[:, lane::WARP], WARP, axis=1))
    return value._replace(uniformity=min(value.uniformity, Uniformity.WARP))


def _to_uniform(operation: Operation, _word: int, read: Reader) -> Value:
    value = read.value(operation.sources[0])
    if values.uniformity_of(value) is Uniformity.LANE:
        raise NotModelled
    return value


_VALUES: dict[str, Callable[[Operation, int, Reader], Value]] = {
    **dict.fromkeys(("MOV", "UMOV", "MOV64IUR", "LDC", "ULDC", "LDCU"), _move),
    **dict.fromkeys(("IADD", "IADD3", "UIADD3", "VIADD", "UVIADD"), _add),
    **dict.fromkeys(("IMAD", "UIMAD", "IMUL"), _multiply_add),
    **dict.fromkeys(("LEA", "ULEA"), _scaled_add),
    **dict.fromkeys(("SHF", "USHF"), _shift),
    **dict.fromkeys(("LOP3", "ULOP3"), _logic),
    **dict.fromkeys(("SEL", "USEL"), _select),
    **dict.fromkeys(("PRMT", "UPRMT"), _permute),
    **dict.fromkeys(("SGXT", "USGXT"), _extend),
    **dict.fromkeys(("IMNMX", "VIMNMX", "VIMNMX3", "VIADDMNMX", "UVIMNMX"), _extreme),
    **dict.fromkeys(("IABS", "UIABS"), _absolute),
    **dict.fromkeys(("S2R", "S2UR", "CS2R", "CS2UR"), _special),
    "HFMA2": _half_constant,
    "SHFL": _shuffle,
    "R2UR": _to_uniform,
}
LINEAR = ("MOV", "IADD", "IADD3", "VIADD", "IMAD", "LEA")  # these keep a stride what it is


def compare(name: str, a: Value, b: Value, is_signed: bool, threads: Threads) -> PredicateMask:
    if a.is_exact and b.is_exact:
        (x, y), uniformity, _ = values.crossed((a, b))
        return _truth_of(
            _COMPARISONS[name](_wide(x, is_signed), _wide(y, is_signed)), uniformity, threads
        )
    difference = values.add(a, values.negated(b))
    offsets, alignment = _wide(difference.cases, True), difference.alignment
    is_guess = values.variation(difference.cases) < difference.uniformity
    if name in ("EQ", "NE"):
        # Only a lane whose known low bits are zero can be equal.
        may = threads.mask(np.asarray((offsets % (1 << alignment) == 0).any(axis=0)))
        equal = PredicateMask(may, 0, values.uniformity_of(difference), is_guess=is_guess)
        return equal if name == "EQ" else threads.negated(equal)
    # The sign of the difference lies in its high bits, which lanes may well share.
    tops = offsets - (name in ("LE", "GT")) >> alignment
    return threads.unknown(max(values.variation(tops), difference.uniformity), is_guess=is_guess)


def _truth_of(flags: NDArray[np.bool_], uniformity: Uniformity, threads: Threads) -> PredicateMask:
    may, must = (threads.mask(np.asarray(each)) for each in (flags.any(axis=0), flags.all(axis=0)))
    if may == must:
        return PredicateMask(may, must)
    seen = values.variation(flags)
    return PredicateMask(may, must, max(uniformity, seen), is_guess=seen < uniformity)


def _combined(how: str, a: PredicateMask, b: PredicateMask, threads: Threads) -> PredicateMask:
    if how == "XOR":
        return threads.choose(a, threads.negated(b), b)
    return threads.both(a, b) if how == "AND" else threads.either(a, b)


def _set_predicate(operation: Operation, position: int, read: Reader) -> PredicateMask:
    modifiers, threads = operation.modifiers, read.threads
    name, how = modifiers[0], next((m for m in modifiers if m in ("AND", "OR", "XOR")), "AND")
    first, second = operation.sources
    other, *lower = _predicates(operation)
    if name not in _COMPARISONS:
        raise NotModelled
    is_signed = _is_signed(operation)
    if lower or not {"U64", "S64"}.isdisjoint(modifiers):
        # The high words decide, unless they are equal.
        word = 0 if lower else 1
        a, b = read.value(first, word), read.value(second, word)
        low = (
            read.predicate(lower[0])
            if lower
            else compare(name, read.value(first), read.value(second), False, threads)
        )
        tied = compare("EQ", a, b, is_signed, threads)
        truth = threads.choose(tied, low, compare(name, a, b, is_signed, threads))
    else:
        truth = compare(name, read.value(first), read.value(second), is_signed, threads)
    return _combined(
        how, threads.negated(truth) if position else truth, read.predicate(other), threads
    )


def _predicate_logic(operation: Operation, position: int, read: Reader) -> PredicateMask:
    inputs, threads = _predicates(operation), read.threads
    if len(inputs) != 3 or len(operation.sources) != 2:
        raise NotModelled

    def lookup(table: int, rest: Sequence[Operand]) -> PredicateMask:
        half = 1 << len(rest) >> 1
        if not rest:
            return threads.true if table else threads.false
        low, high = table & (1 << half) - 1, table >> half
        if low == high:
            return lookup(low, rest[1:])
        condition = read.predicate(rest[0])
        if not condition.may or condition.must == threads.all:
            return lookup(high if condition.may else low, rest[1:])
        if_set, if_clear = lookup(high, rest[1:]), lookup(low, rest[1:])
        if if_set == threads.true or if_clear == threads.true:
            is_set = if_set == threads.true
            return threads.either(
                condition if is_set else threads.negated(condition), if_clear if is_set else if_set
            )
        return threads.choose(condition, if_set, if_clear)

    return lookup(int(operation.sources[position].value), inputs)


def _logic_is_not_zero(operation: Operation, _position: int, read: Reader) -> PredicateMask:
    truth = compare("NE", _logic(operation, 0, read), ZERO, False, read.threads)
    how = "AND" if "PAND" in operation.modifiers else "OR"
    return _combined(how, truth, read.predicate(operation.operands[-1]), read.threads)


def _carry_out(operation: Operation, position: int, read: Reader) -> PredicateMask:
    if operation.modifiers or any(operand.sign for operand in operation.sources):
        raise NotModelled
    inputs = [read.value(operand) for operand in operation.sources]
    if operation.opcode.endswith("LEA"):
        inputs = [_shift_left(inputs[0], inputs[2]), inputs[1]]
    cases, uniformity, _ = values.crossed(_exact(*inputs))
    carried: Any = sum(_wide(each, False) for each in cases)
    return _truth_of(carried >> BITS >= position, uniformity, read.threads)


def _elect(_operation: Operation, _position: int, read: Reader) -> PredicateMask:
    return read.threads.first_lanes()


_TRUTHS: dict[str, Callable[[Operation, int, Reader], PredicateMask]] = {
    **dict.fromkeys(("ISETP", "UISETP"), _set_predicate),
    **dict.fromkeys(("PLOP3", "UPLOP3"), _predicate_logic),
    **dict.fromkeys(("LOP3", "ULOP3"), _logic_is_not_zero),
    **dict.fromkeys(("IADD3", "UIADD3", "LEA", "ULEA"), _carry_out),
    "ELECT": _elect,
}


def result(operation: Operation, register: int, read: Reader) -> Value | PredicateMask:
    """What it writes to one register. Raises NotModelled or Untraceable."""
    if is_predicate(register):
        positions = (n for n, o in enumerate(operation.operands) if o.register == register)
        position = next(positions, None)
        if operation.opcode not in _TRUTHS or position is None:
            raise NotModelled
        return _TRUTHS[operation.opcode](operation, position, read)
    if operation.opcode not in _VALUES:
        raise NotModelled
    first = next(o.register for o in operation.operands if o.kind is Kind.REGISTER)
    return _VALUES[operation.opcode](operation, register - (first or 0), read)
