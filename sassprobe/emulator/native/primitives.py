"""The code of each primitive of `language`, and of the built-in functions that native code has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, get_args

from sassprobe.emulator.native import language
from sassprobe.emulator.native.language import ALIGNMENT, Vector, element_of
from sassprobe.emulator.native.values import MASK, VECTOR, Operators, Value, llvm_type, type_of

_F = TypeVar("_F", bound=Callable[..., "Value | None"])
PRIMITIVES: dict[Any, Callable[..., Value | None]] = {}


def _compiles(primitive: Any) -> Callable[[_F], _F]:
    def add(generator: _F) -> _F:
        PRIMITIVES[primitive] = generator
        return generator

    return add


def _intrinsic(primitive: Any, of: type, name: str, flag: bool = False) -> None:
    @_compiles(primitive)
    def generate(code: Operators, *arguments: Any) -> Value:
        values = (code.coerce(argument, of) for argument in arguments)
        return Value(code.intrinsic(name, llvm_type(of), *values, flag=flag), of)


_intrinsic(language.first_lane, int, "cttz", flag=True)
_intrinsic(language.popcount, int, "ctpop")
_intrinsic(language.fused_multiply_add, float, "fma")
_intrinsic(language.truncated, float, "trunc")


def _extreme(builtin: Any, relation: str) -> None:
    @_compiles(builtin)
    def generate(code: Operators, first: Any, second: Any) -> Value:
        common = code.common_type(first, second)
        a, b, name = code.coerce(first, common), code.coerce(second, common), llvm_type(common)
        test = f"fcmp o{relation}" if common is float else f"icmp s{relation}"
        is_second = code.emit(f"{test} {name} {b}, {a}")
        return Value(code.emit(f"select i1 {is_second}, {name} {b}, {name} {a}"), common)


_extreme(min, "lt")
_extreme(max, "gt")


@_compiles(abs)
def _abs(code: Operators, number: Value) -> Value:
    if number.type is float:
        return Value(code.intrinsic("fabs", "double", number.name), float)
    return Value(code.intrinsic("abs", "i64", number.name, flag=True), int)


@_compiles(int)
def _int(code: Operators, number: Value) -> Value:
    if number.type is float:
        return Value(
            code.emit(f"freeze i64 {code.emit(f'fptosi double {number.name} to i64')}"), int
        )
    return Value(code.coerce(number, int), int)


PRIMITIVES[float] = lambda code, number: Value(code.coerce(number, float), float)
PRIMITIVES[bool] = lambda code, anything: Value(code.coerce(anything, bool), bool)


@_compiles(language.bit_length)
def _bit_length(code: Operators, number: Any) -> Value:
    zeros = code.intrinsic("ctlz", "i64", code.coerce(number, int), flag=True)
    return Value(code.emit(f"sub i64 64, {zeros}"), int)


@_compiles(language.double_from_bits)
def _double_from_bits(code: Operators, bits: Any) -> Value:
    return Value(code.emit(f"bitcast i64 {code.coerce(bits, int)} to double"), float)


@_compiles(language.bits_of_double)
def _bits_of_double(code: Operators, number: Any) -> Value:
    return Value(code.emit(f"bitcast double {code.coerce(number, float)} to i64"), int)


@_compiles(language.vector)
def _vector(code: Operators, row: Value) -> Value:
    return Value(code.emit(f"load {VECTOR}, ptr {row.name}, align 4"), Vector)


@_compiles(language.lane_numbers)
def _lane_numbers(code: Operators) -> Value:
    return Value(f"<{', '.join(f'i32 {lane}' for lane in range(32))}>", Vector)


def _mask(code: Operators, lanes: Any) -> str:
    bits = code.emit(f"trunc i64 {code.coerce(lanes, int)} to i32")
    return code.emit(f"bitcast i32 {bits} to {MASK}")


@_compiles(language.gather)
def _gather(code: Operators, base: Any, offsets: Value, lanes: Any) -> Value:
    # Processors take signed offsets, so both sides move by half their range.
    start = code.offset(code.as_pointer(base), 1 << 31)
    signed = code.emit(f"xor {VECTOR} {offsets.name}, splat (i32 {1 << 31})")
    places = code.emit(f"getelementptr i8, ptr {start}, {VECTOR} {signed}")
    arguments = ("<32 x ptr>", places), ("i32", "4"), (MASK, _mask(code, lanes))
    callee = "@llvm.masked.gather.v32i32.v32p0"
    return Value(code.call(VECTOR, callee, *arguments, (VECTOR, "zeroinitializer")), Vector)


@_compiles(language.store_lanes)
def _store_lanes(code: Operators, row: Value, value: Any, lanes: Any) -> None:
    new, old = code.coerce(value, Vector), _vector(code, row).name
    mask = _mask(code, lanes)
    merged = code.emit(f"select {MASK} {mask}, {VECTOR} {new}, {VECTOR} {old}")
    code.do(f"store {VECTOR} {merged}, ptr {row.name}, align 4")


@_compiles(language.scratch)
def _scratch(code: Operators, pointer: Any, count: int) -> Value:
    size = element_of(get_args(pointer)[0]).bytes * count
    return Value(code.slot(f"[{size} x i8]", ALIGNMENT), pointer)


@_compiles(language.copy_bytes)
def _copy_bytes(code: Operators, to: Any, source: Any, count: Any) -> None:
    places = [("ptr", code.as_pointer(address)) for address in (to, source)]
    size = "i64", code.coerce(count, int)
    code.call("void", "@llvm.memmove.p0.p0.i64", *places, size, ("i1", "false"))


@_compiles(language.fill_bytes)
def _fill_bytes(code: Operators, to: Any, byte: Any, count: Any) -> None:
    filling = "i8", code.emit(f"trunc i64 {code.coerce(byte, int)} to i8")
    arguments = ("ptr", code.as_pointer(to)), filling, ("i64", code.coerce(count, int))
    code.call("void", "@llvm.memset.p0.i64", *arguments, ("i1", "false"))


@_compiles(language.compare_and_swap)
def _compare_and_swap(code: Operators, address: Any, expected: Any, new: Any, size: int) -> Value:
    word = f"i{8 * size}"
    values = [code.coerce(value, int) for value in (expected, new)]
    if size < 8:
        values = [code.emit(f"trunc i64 {value} to {word}") for value in values]
    operands = f"ptr {code.as_pointer(address)}, {word} {values[0]}, {word} {values[1]}"
    pair = code.emit(f"cmpxchg {operands} seq_cst seq_cst")
    old = code.emit(f"extractvalue {{{word}, i1}} {pair}, 0")
    return Value(code.emit(f"zext {word} {old} to i64") if size < 8 else old, int)


@_compiles(language.fetch_and_add)
def _fetch_and_add(code: Operators, address: Any, amount: Any) -> Value:
    operands = f"ptr {code.as_pointer(address)}, i64 {code.coerce(amount, int)}"
    return Value(code.emit(f"atomicrmw add {operands} seq_cst"), int)


@_compiles(language.call)
def _call(code: Operators, function: Any, *arguments: Any) -> Value:
    typed = [(llvm_type(type_of(a)), code.coerce(a, type_of(a))) for a in arguments]
    return Value(code.call("i64", code.as_pointer(function), *typed), int)
