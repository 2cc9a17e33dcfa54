"""The types and the primitives of native code.

A native function is an annotated Python function that is compiled and never called. It may assign,
branch, loop over `range` or `lanes_of`, return, and call other such functions. An `int` has 64 bits
and wraps, `//` and `%` are for numbers that are not negative, and a `float` is a double. A global
name is read when the function is compiled.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from functools import cache
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    NamedTuple,
    NoReturn,
    TypeVar,
    get_args,
    get_origin,
)
from typing import get_type_hints as annotations_of

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")
_S = TypeVar("_S", bound="Struct")
_F = TypeVar("_F", bound=Callable[..., Any])
ALIGNMENT = 64


class Element(NamedTuple):
    """How a number is stored. It is an `int` or a `float` once loaded."""

    llvm: str
    bytes: int
    is_signed: bool = False


U8, U16, U32 = Element("i8", 1), Element("i16", 2), Element("i32", 4)
I8, I16, I32 = Element("i8", 1, True), Element("i16", 2, True), Element("i32", 4, True)
I64, F32, F64 = Element("i64", 8, True), Element("float", 4), Element("double", 8)

u8 = Annotated[int, U8]
u16 = Annotated[int, U16]
u32 = Annotated[int, U32]
i8 = Annotated[int, I8]
i16 = Annotated[int, I16]
i32 = Annotated[int, I32]
f32 = Annotated[float, F32]
# A parameter that is fixed at compile time. Each value gets its own code, without dead branches.
Static = Annotated[_T, "static"]


def _only_native() -> NoReturn:
    raise TypeError("this is for native code, which is compiled and never called")


class Pointer(Generic[_T]):
    """To numbers, or to structs that lie one after another. `Pointer[u32](address)` makes one."""

    def __init__(self, address: int) -> None:
        self.address = address

    def __getitem__(self, index: int) -> _T:
        _only_native()

    def __setitem__(self, index: int, value: _T) -> None:
        _only_native()

    def __add__(self, count: int) -> Pointer[_T]:
        _only_native()


class Vector:
    """A word for each of 32 lanes. An int counts for all lanes, and a comparison gives a lane mask.

    Arithmetic wraps. Comparisons and `>>` are unsigned.
    """

    def _arithmetic(self, other: Vector | int) -> Vector:
        _only_native()

    def _comparison(self, other: object) -> Any:
        _only_native()

    __add__ = __sub__ = __mul__ = __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _arithmetic
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _comparison


class Inline(NamedTuple):
    length: int


def array(count: int) -> Any:
    """The default of a `Pointer` field whose elements lie within the struct."""
    return Inline(count)


class Field(NamedTuple):
    offset: int
    annotation: Any
    length: int = 0  # of an array


class Struct:
    """Memory that native code and Python share. Its annotations are its fields.

    A field is a number, a `Pointer`, another struct by reference, or an `array`. In Python a
    pointer has only its address, and an array can be indexed.
    """

    address: int

    def __init__(self, address: int) -> None:
        self.__dict__["address"] = address

    def __init_subclass__(cls) -> None:
        counts = {
            name: value.length for name, value in vars(cls).items() if isinstance(value, Inline)
        }
        _ARRAYS[cls] = counts
        for name in counts:
            delattr(cls, name)

    if not TYPE_CHECKING:  # so that a misspelt field is still an error

        def __getattr__(self, name):
            offset, stored, plain = _accessor(type(self), name)
            cell = stored.from_address(self.address + offset)
            return plain(cell.value) if plain else cell

        def __setattr__(self, name, value):
            offset, stored, _ = _accessor(type(self), name)
            stored.from_address(self.address + offset).value = getattr(value, "address", value)


_ARRAYS: dict[type, dict[str, int]] = {}


@cache
def _accessor(struct: type, name: str) -> tuple[int, Any, Any]:
    """A field's offset, its type in ctypes, and what Python makes of it unless it is an array."""
    offset, annotation, count = _field_of(struct, name)
    element = element_of(get_args(annotation)[0] if count else annotation)
    stored = np.ctypeslib.as_ctypes_type(dtype_of(element))
    if count:
        return offset, stored * count, None
    if get_origin(annotation) is Annotated:
        return offset, stored, get_args(annotation)[0]
    return offset, stored, get_origin(annotation) or annotation


def element_of(annotation: Any) -> Element:
    if get_origin(annotation) is Annotated:
        element: Element = get_args(annotation)[1]
        return element
    return F64 if annotation is float else I64


@cache
def dtype_of(element: Element) -> np.dtype[Any]:
    letter = "f" if element in (F32, F64) else "i" if element.is_signed else "u"
    return np.dtype(f"{letter}{element.bytes}")


def view(address: int, count: int, element: Element = U8) -> NDArray[Any]:
    memory = (ctypes.c_char * (count * element.bytes)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype_of(element))


@cache
def layout_of(struct: type) -> tuple[dict[str, Field], int]:
    """Its fields and its size."""
    fields, end = {}, 0
    for name, annotation in annotations_of(struct, include_extras=True).items():
        if name == "address":
            continue
        count = _ARRAYS[struct].get(name, 0)
        size = element_of(get_args(annotation)[0] if count else annotation).bytes
        end += -end % (ALIGNMENT if count else size)
        fields[name] = Field(end, annotation, count)
        end += size * (count or 1)
    return fields, end + -end % 8


def _field_of(struct: type, name: str) -> Field:
    return layout_of(struct)[0][name]


def offset_of(struct: type, field: str) -> int:
    return _field_of(struct, field).offset


def size_of(struct: type) -> int:
    return layout_of(struct)[1]


class Arena:
    """Zeroed memory that lives as long as this does. Pages that are never touched cost nothing."""

    def __init__(self) -> None:
        self._held: list[NDArray[np.uint8]] = []

    def bytes(self, count: int) -> NDArray[np.uint8]:
        whole = np.zeros(count + ALIGNMENT, np.uint8)
        self._held.append(whole)
        start = -whole.ctypes.data % ALIGNMENT
        return whole[start : start + count]

    def pointer(self, count: int) -> Pointer[Any]:
        """To this many bytes."""
        return Pointer(self.bytes(count).ctypes.data)

    def holding(self, values: NDArray[Any]) -> Pointer[Any]:
        copy = self.bytes(values.nbytes)
        copy[:] = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        return Pointer(copy.ctypes.data)

    def new(self, struct: type[_S]) -> _S:
        return struct(self.pointer(size_of(struct)).address)


def outlined(function: _F) -> _F:
    """It is compiled once and shared, so it has no static parameter. Others go into each caller."""
    function.is_outlined = True  # type: ignore[attr-defined]
    return function


# Primitives. Native code also has min, max, abs, int, float and bool.


def lanes_of(mask: int) -> Iterator[int]:
    """The numbers of its set bits, the lowest first."""
    _only_native()


def first_lane(mask: int) -> int:
    _only_native()


def popcount(number: int) -> int:
    _only_native()


def bit_length(number: int) -> int:
    _only_native()


def vector(row: Pointer[u32]) -> Vector:
    _only_native()


def lane_numbers() -> Vector:
    _only_native()


def store_lanes(row: Pointer[u32], value: Vector | int, lanes: int) -> None:
    _only_native()


def gather(base: int, offsets: Vector, lanes: int) -> Vector:
    """The word at `base` plus each lane's offset. Other lanes read nothing."""
    _only_native()


def scratch(pointer: type[_T], count: Static[int]) -> _T:
    """Uninitialised elements on the stack: `scratch(Pointer[u32], 32)`."""
    _only_native()


def copy_bytes(to: int, source: int, count: int) -> None:
    """The two may overlap."""
    _only_native()


def fill_bytes(to: int, byte: int, count: int) -> None:
    _only_native()


def compare_and_swap(address: int, expected: int, new: int, size: Static[int]) -> int:
    """Atomically. It returns the old value, extended with zeros."""
    _only_native()


def fetch_and_add(address: int, amount: int) -> int:
    """Atomically, on 64 bits."""
    _only_native()


def call(function: int, first: Struct, second: int, third: int) -> int:
    """Call the native function at an address."""
    _only_native()


def double_from_bits(bits: int) -> float:
    _only_native()


def bits_of_double(number: float) -> int:
    _only_native()


def fused_multiply_add(a: float, b: float, c: float) -> float:
    _only_native()


def truncated(number: float) -> float:
    _only_native()
