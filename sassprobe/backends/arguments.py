"""From the arguments and the shapes of a launch, as Python has them, to what a back end takes."""

from __future__ import annotations

import ctypes
import operator
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.buffers import Buffer
from sassprobe.backends.declared_types import as_declared, declared_types
from sassprobe.backends.protocol import Backend
from sassprobe.backends.tensor_maps import MAP_ALIGNMENT, MAP_BYTES, TensorMap
from sassprobe.binary.cubin import Cubin
from sassprobe.errors import InputError
from sassprobe.sass.geometry import Geometry, Shape
from sassprobe.sass.launch import Block
from sassprobe.sass.names import qualified_name

Sides = int | tuple[int, ...]
_POINTER_BYTES = 8


def geometry_of(grid: Sides, block: Sides, shared: int, cluster: Sides | None) -> Geometry:
    if not isinstance(shared, int | np.integer):
        raise InputError(f"`shared` is a number of bytes, not {shared!r}")
    return Geometry(
        shape_of(grid, "grid"),
        Block(*shape_of(block, "block")),
        int(shared),
        None if cluster is None else shape_of(cluster, "cluster"),
    )


def shape_of(given: Any, name: str) -> Shape:
    try:
        sides = list(map(operator.index, given if isinstance(given, tuple | list) else [given]))
    except TypeError:
        sides = []
    if not 1 <= len(sides) <= 3:
        raise InputError(f"`{name}` is a whole number, or a tuple of up to three; not {given!r}")
    x, y, z = [*sides, 1, 1][:3]
    return x, y, z


def leaves_of(values: Iterable[Any]) -> Iterator[Any]:
    """A struct's members stand in its place, and a tensor map's source in the map's."""
    for value in values:
        if isinstance(value, tuple | Mapping):
            yield from leaves_of(value.values() if isinstance(value, Mapping) else value)
        else:
            yield value.source if isinstance(value, TensorMap) else value


def arrays_in(values: Iterable[Any]) -> list[NDArray[Any]]:
    """Each just once, in the order of their first places."""
    arrays = {id(leaf): leaf for leaf in leaves_of(values) if isinstance(leaf, np.ndarray)}
    return list(arrays.values())


def _is_same(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether they are views of the same bytes, in the same order."""
    are_plain = a.flags.c_contiguous and b.flags.c_contiguous
    return are_plain and (a.ctypes.data, a.nbytes) == (b.ctypes.data, b.nbytes)


class Packer:
    """Makes the bytes of one launch's parameters. An array that is given twice is one buffer."""

    def __init__(self, backend: Backend, upload: Callable[[NDArray[Any]], Buffer]) -> None:
        self._backend, self._upload = backend, upload
        self.copies: dict[int, tuple[NDArray[Any], Buffer]] = {}  # by the array's identity
        self.roles: dict[Buffer, str] = {}

    def pack(self, value: Any, size: int, role: str) -> bytes:
        if isinstance(value, TensorMap) and size == _POINTER_BYTES:
            value = np.frombuffer(self._member(value, role)[0], np.uint8)
        if isinstance(value, int | float) and not isinstance(value, np.generic):
            return packed_number(value, size)
        raw = self._member(value, role)[0]
        if isinstance(value, tuple | Mapping) and len(raw) <= size:
            # A struct may be aligned beyond its members, and offsets need not name the last one.
            is_padding = isinstance(value, Mapping) or size - len(raw) < min(size & -size, len(raw))
            raw = raw.ljust(size, b"\0") if is_padding else raw
        if len(raw) != size:
            given = "an array's address" if isinstance(value, np.ndarray | Buffer) else len(raw)
            raise InputError(f"the kernel takes {size} bytes, and was given {given}")
        return raw

    def _buffer(self, value: NDArray[Any] | Buffer, role: str) -> Buffer:
        if isinstance(value, np.ndarray):
            if id(value) not in self.copies:
                same = (copy for other, copy in self.copies.values() if _is_same(other, value))
                self.copies[id(value)] = value, next(same, None) or self._upload(value)
            value = self.copies[id(value)][1]
        self.roles.setdefault(value, role)
        return value

    def _member(self, value: Any, role: str) -> tuple[bytes, int]:
        """Its bytes and its alignment."""
        if isinstance(value, np.ndarray | Buffer):
            return struct.pack("<Q", self._buffer(value, role).allocation.address), _POINTER_BYTES
        if value is None:
            return bytes(_POINTER_BYTES), _POINTER_BYTES
        if isinstance(value, TensorMap):
            address = self._buffer(value.source, role).allocation.address
            return self._backend.encode(value.at(address))[:MAP_BYTES], MAP_ALIGNMENT
        if isinstance(value, np.generic):
            return value.tobytes(), value.dtype.alignment
        if isinstance(value, ctypes.Structure):
            return bytes(value), ctypes.alignment(value)
        if isinstance(value, bytes | bytearray):
            return bytes(value), 1
        if isinstance(value, tuple):
            return self._struct(value, role)
        if isinstance(value, Mapping):
            return self._struct_by_offsets(value, role)
        if isinstance(value, int | float):
            raise InputError(f"in a struct, {value!r} needs a size, as in np.int32({value!r})")
        raise InputError(
            f"cannot pass a {type(value).__name__}; give a NumPy array or scalar, a number, a "
            "buffer, a TensorMap, bytes, or a tuple for a struct"
        )

    def _struct(self, members: tuple[Any, ...], role: str) -> tuple[bytes, int]:
        raw, most = b"", 1
        for number, member in enumerate(members, 1):
            packed, alignment = self._member(member, f"member {number} of {role}")
            raw, most = raw + bytes(-len(raw) % alignment) + packed, max(most, alignment)
        return raw + bytes(-len(raw) % most), most

    def _struct_by_offsets(self, members: Mapping[Any, Any], role: str) -> tuple[bytes, int]:
        raw, most = bytearray(), 1
        if not all(isinstance(offset, int) and 0 <= offset < 1 << 16 for offset in members):
            raise InputError("a dict is a struct, and its keys are the members' offsets in bytes")
        for offset in sorted(members):
            if offset < len(raw):
                raise InputError(f"the member at byte {offset} overlaps the one before it")
            packed, alignment = self._member(members[offset], f"the member at {offset} of {role}")
            raw, most = raw.ljust(offset, b"\0") + packed, max(most, alignment)
        return bytes(raw), most


def packed_arguments(
    cubin: Cubin, kernel: str, arguments: Sequence[Any], pack: Callable[[Any, int, int], bytes]
) -> list[bytes]:
    """`pack` takes a value, its parameter's size, and its position from 1."""
    name, parameters = qualified_name(kernel), cubin.attributes(kernel).parameters
    if len(arguments) != len(parameters):
        raise InputError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
    types, packed = declared_types(cubin.data, kernel, len(parameters)), []
    for position, (value, declared) in enumerate(zip(arguments, types, strict=True), 1):
        try:
            size = parameters[position - 1].size
            packed.append(pack(as_declared(value, declared), size, position))
        except InputError as error:
            raise InputError(f"{name}, argument {position}: {error}") from None
    return packed


def packed_number(value: int | float, size: int) -> bytes:
    if isinstance(value, int) and -(1 << 8 * size - 1) <= value < 1 << 8 * size:
        return value.to_bytes(size, "little", signed=value < 0)
    if isinstance(value, float) and size in (4, 8):
        with np.errstate(over="ignore"):
            return np.array(value, f"<f{size}").tobytes()
    raise InputError(
        f"cannot pass {value!r} in {size} bytes; give a number that fits, or a NumPy scalar"
    )


def shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}{list(value.shape)}"
    is_short = isinstance(value, int | float | np.number | Buffer | TensorMap | None)
    return str(value) if is_short else "..."
