"""The driver's calls that PyCUDA lacks: launches in clusters, and tensor maps.

PyCUDA hides the handles of its functions, so cubins are loaded here too.
"""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from sassprobe.backends.protocol import Queue, TensorLayout
from sassprobe.sass.geometry import Geometry

# From cuda.h.
_OUT_OF_MEMORY = 2
_MAX_DYNAMIC_SHARED, _ALLOWS_LARGE_CLUSTERS = 8, 14
_CLUSTER_DIMENSION = 4
_TYPES = ("U8", "U16", "U32", "S32", "U64", "S64", "F16", "F32", "F64", "BF16", "F32_FTZ", "TF32")
_INTERLEAVES, _SWIZZLES = (0, 16, 32), (0, 32, 64, 128)
_MOST_PORTABLE_CLUSTER_BLOCKS = 8
_MAP_BYTES = 128


class DriverError(Exception):
    def __init__(self, status: int) -> None:
        said = c_char_p()
        _library().cuGetErrorString(status, byref(said))
        super().__init__(said.value.decode() if said.value else f"error {status}")
        self.is_out_of_memory = status == _OUT_OF_MEMORY


class _Attribute(ctypes.Structure):
    _fields_ = (("id", c_uint), ("padding", c_uint), ("value", c_uint * 16))


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", c_uint),
    )


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise DriverError(status)


class Module:
    def __init__(self, cubin: bytes) -> None:
        self._handle = c_void_p()
        _call("cuModuleLoadData", byref(self._handle), cubin)
        weakref.finalize(self, _library().cuModuleUnload, self._handle).atexit = False
        self._shared_limits: dict[str, int] = {}

    def bind(self, symbol: str, parameters: Sequence[bytes], geometry: Geometry) -> Queue:
        function = c_void_p()
        _call("cuModuleGetFunction", byref(function), self._handle, symbol.encode())
        # The limit is the function's, and must still allow the launches that were bound before.
        if geometry.shared > self._shared_limits.get(symbol, 0):
            _call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED, geometry.shared)
            self._shared_limits[symbol] = geometry.shared
        config = _Config(geometry.grid, tuple(geometry.block), geometry.shared)
        if geometry.cluster:
            attribute = _Attribute(_CLUSTER_DIMENSION, 0, geometry.cluster)
            config.attributes, config.attribute_count = ctypes.pointer(attribute), 1
        if math.prod(geometry.cluster_shape) > _MOST_PORTABLE_CLUSTER_BLOCKS:
            _call("cuFuncSetAttribute", function, _ALLOWS_LARGE_CLUSTERS, 1)
        pointers = (c_char_p * len(parameters))(*parameters)
        return lambda: _call("cuLaunchKernelEx", byref(config), function, pointers, None)

    def set_variable(self, symbol: str, raw: bytes) -> None:
        _call("cuMemcpyHtoD_v2", self._address_of(symbol), raw, c_size_t(len(raw)))

    def read_variable(self, symbol: str, size: int) -> bytes:
        room = ctypes.create_string_buffer(size)
        _call("cuMemcpyDtoH_v2", room, self._address_of(symbol), c_size_t(size))
        return room.raw

    def _address_of(self, symbol: str) -> c_uint64:
        address = c_uint64()
        _call("cuModuleGetGlobal_v2", byref(address), None, self._handle, symbol.encode())
        return address


def encode(layout: TensorLayout) -> bytes:
    room = ctypes.create_string_buffer(2 * _MAP_BYTES)
    start = -ctypes.addressof(room) % _MAP_BYTES
    rank = len(layout.sizes)
    _call(
        "cuTensorMapEncodeTiled",
        byref(room, start),
        _TYPES.index(layout.element_type),
        rank,
        c_void_p(layout.address),
        (c_uint64 * rank)(*layout.sizes),
        (c_uint64 * rank)(*layout.strides),
        (c_uint * rank)(*layout.box),
        (c_uint * rank)(*layout.element_strides),
        _INTERLEAVES.index(layout.interleave),
        _SWIZZLES.index(layout.swizzle),
        0,  # no promotion in L2
        int(layout.fills_with_nan),
    )
    return room.raw[start : start + _MAP_BYTES]
