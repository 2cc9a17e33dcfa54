"""The values of native code while it is compiled, and the operators on them."""

from __future__ import annotations

import ast
import struct
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from sassprobe.emulator.native.builder import Builder
from sassprobe.emulator.native.language import (
    F32,
    F64,
    Pointer,
    Struct,
    Vector,
    element_of,
    size_of,
)

VECTOR, MASK = "<32 x i32>", "<32 x i1>"
_ARITHMETIC: dict[type[ast.operator], tuple[str, str]] = {  # for ints, and for floats
    ast.Add: ("add", "fadd"),
    ast.Sub: ("sub", "fsub"),
    ast.Mult: ("mul", "fmul"),
    ast.Div: ("", "fdiv"),
    ast.FloorDiv: ("udiv", ""),
    ast.Mod: ("urem", ""),
    ast.BitAnd: ("and", ""),
    ast.BitOr: ("or", ""),
    ast.BitXor: ("xor", ""),
    ast.LShift: ("shl", ""),
    ast.RShift: ("ashr", ""),
}
_RELATIONS: dict[type[ast.cmpop], str] = {
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip


class Value(NamedTuple):
    """Known only when the code runs. Anything else is a Python object, known at compile time."""

    name: str
    type: Any  # int, bool, float, Vector, a Struct's class, or Pointer[...]


def is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


def is_pointer(annotation: Any) -> bool:
    return get_origin(annotation) is Pointer


def loaded_type(annotation: Any) -> Any:
    """`int` for u32."""
    return (
        loaded_type(get_args(annotation)[0]) if get_origin(annotation) is Annotated else annotation
    )


def llvm_type(annotation: Any) -> str:
    plain = {int: "i64", bool: "i1", float: "double", Vector: VECTOR, type(None): "void"}
    return plain.get(loaded_type(annotation), "ptr")


def type_of(value: Any) -> Any:
    if isinstance(value, Value):
        return value.type
    return next(plain for plain in (bool, int, float, object) if isinstance(value, plain))


class Operators(Builder):
    def coerce(self, value: Any, to: Any) -> str:
        """Only as Python would: a bool to an int, an int to a float, and anything to its truth."""
        to, source = loaded_type(to), type_of(value)
        if not isinstance(value, Value):
            if to is float:
                return f"0x{struct.pack('>d', value).hex()}"
            if to is bool:
                return str(bool(value)).lower()
            value, source = Value(str((int(value) + (1 << 63)) % (1 << 64) - (1 << 63)), int), int
        if source == to:
            return str(value.name)
        if to is bool and llvm_type(source) in ("i64", "ptr"):
            zero = "0" if source is int else "null"
            return self.emit(f"icmp ne {llvm_type(source)} {value.name}, {zero}")
        if (source, to) == (bool, int):
            return self.emit(f"zext i1 {value.name} to i64")
        if (source, to) == (int, float):
            return self.emit(f"sitofp i64 {value.name} to double")
        if (source, to) == (int, Vector):
            return self.splat("i32", self.emit(f"trunc i64 {value.name} to i32"), 32)
        raise TypeError(f"{source} is not {to}")

    def common_type(self, *values: Any) -> Any:
        types = list(map(type_of, values))
        return next((wide for wide in (Vector, float, int) if wide in types), types[0])

    def arithmetic(self, operator: ast.operator, left: Any, right: Any) -> Value:
        if is_pointer(type_of(left)) and isinstance(operator, ast.Add):
            return Value(self.element_address(left, right), left.type)
        common = self.common_type(left, right)
        if common is bool and not isinstance(operator, ast.BitAnd | ast.BitOr | ast.BitXor):
            common = int
        name = _ARITHMETIC[type(operator)][common is float]
        if not name:
            raise TypeError(f"{common} has no {type(operator).__name__}")
        if common is Vector and name == "ashr":
            name = "lshr"
        a, b = self.coerce(left, common), self.coerce(right, common)
        return Value(self.emit(f"{name} {llvm_type(common)} {a}, {b}"), common)

    def comparison(self, relation: ast.cmpop, left: Any, right: Any) -> Value:
        common, name = self.common_type(left, right), _RELATIONS[type(relation)]
        a, b = self.coerce(left, common), self.coerce(right, common)
        if common is float:
            return Value(
                self.emit(f"fcmp {'une' if name == 'ne' else 'o' + name} double {a}, {b}"), bool
            )
        sign = "" if name in ("eq", "ne") else "u" if common is Vector else "s"
        truth = self.emit(f"icmp {sign}{name} {llvm_type(common)} {a}, {b}")
        if common is not Vector:
            return Value(truth, bool)
        bits = self.emit(f"bitcast {MASK} {truth} to i32")
        return Value(self.emit(f"zext i32 {bits} to i64"), int)

    def offset(self, pointer: str, amount: int | str) -> str:
        return self.emit(f"getelementptr i8, ptr {pointer}, i64 {amount}")

    def element_address(self, pointer: Value, index: Any) -> str:
        (element,) = get_args(pointer.type)
        size = size_of(element) if is_struct(element) else element_of(element).bytes
        return self.emit(
            f"getelementptr [{size} x i8], ptr {pointer.name}, i64 {self.coerce(index, int)}"
        )

    def as_pointer(self, address: Any) -> str:
        return self.emit(f"inttoptr i64 {self.coerce(address, int)} to ptr")

    def load(self, address: str, annotation: Any) -> Value:
        element, plain = element_of(annotation), loaded_type(annotation)
        stored = "ptr" if llvm_type(plain) == "ptr" else element.llvm
        loaded = self.emit(f"load {stored}, ptr {address}, align {element.bytes}")
        if element == F32:
            loaded = self.emit(f"fpext float {loaded} to double")
        elif element.bytes < 8:
            extension = "sext" if element.is_signed else "zext"
            loaded = self.emit(f"{extension} {stored} {loaded} to i64")
        return Value(loaded, plain)

    def store(self, address: str, annotation: Any, value: Any) -> None:
        element, name = element_of(annotation), self.coerce(value, annotation)
        stored = "ptr" if llvm_type(annotation) == "ptr" else element.llvm
        if element == F32:
            name = self.emit(f"fptrunc {F64.llvm} {name} to float")
        elif element.bytes < 8:
            name = self.emit(f"trunc i64 {name} to {stored}")
        self.do(f"store {stored} {name}, ptr {address}, align {element.bytes}")
