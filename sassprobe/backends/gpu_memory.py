"""Arrays in device memory, between guard bytes that show a write just outside them."""

from __future__ import annotations

import weakref
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import pycuda.driver as cuda
from numpy.typing import NDArray

GUARD_BYTES = 1 << 14  # on each side; it keeps cudaMalloc's alignment

_numbers = count()
_live: weakref.WeakSet[Buffer] = weakref.WeakSet()
_overruns: list[str] = []


class Overrun(Exception):
    pass


def _guards(number: int, itemsize: int) -> NDArray[np.uint8]:
    """They differ between buffers, so that copying one's to another's shows. As floats they are
    near 1, so that adding to one shows."""
    guards = np.random.default_rng(number).integers(1, 255, (2, GUARD_BYTES), np.uint8)
    if itemsize % 2 == 0:
        guards[:, 1::2] = 0x3F + guards[:, 1::2] % 2
    return guards


class Buffer:
    """A NumPy array's copy in device memory."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._shape, self._dtype, self._bytes = array.shape, array.dtype, array.nbytes
        self._role = ""  # of the last kernel that was given it
        self._guards = _guards(next(_numbers), array.itemsize)
        self._memory = cuda.mem_alloc(array.nbytes + 2 * GUARD_BYTES)
        if array.nbytes:
            cuda.memcpy_htod(self.address, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        for address, guard in zip(self._guard_addresses(), self._guards, strict=True):
            cuda.memcpy_htod(address, guard)
        _live.add(self)

    def __del__(self) -> None:
        with suppress(cuda.Error, AttributeError):  # after a trap, or if it was never allocated
            self._inspect()

    def __repr__(self) -> str:
        return f"{self._dtype.name}{list(self._shape)}"

    @property
    def address(self) -> int:
        return int(self._memory) + GUARD_BYTES

    def read(self) -> NDArray[Any]:
        """The present contents, as a new array."""
        array = np.empty(self._shape, self._dtype)
        if array.nbytes:
            cuda.memcpy_dtoh(array.reshape(-1).view(np.uint8), self.address)
        return array

    def _guard_addresses(self) -> tuple[int, int]:
        return self.address - GUARD_BYTES, self.address + self._bytes

    def _inspect(self) -> None:
        found = np.empty_like(self._guards)
        for address, guard in zip(self._guard_addresses(), found, strict=True):
            cuda.memcpy_dtoh(guard, address)
        before, after = (np.flatnonzero(changed) for changed in found != self._guards)
        offsets = np.concatenate([before - GUARD_BYTES, after + self._bytes])
        if len(offsets):
            first, last = (offset // max(self._dtype.itemsize, 1) for offset in offsets[[0, -1]])
            where = f"at index {first}" if first == last else f"from index {first} to {last}"
            _overruns.append(f"a write outside {self._role or 'a buffer'} ({self!r}), {where}")
            self._guards = found


def name_buffer(buffer: Buffer, role: str) -> None:
    buffer._role = role


def require_intact_guards(buffers: list[Buffer] | None = None) -> None:
    """Of these or else of all, and of any that have been freed meanwhile."""
    for buffer in list(_live) if buffers is None else buffers:
        buffer._inspect()
    if _overruns:
        first = _overruns[0]
        _overruns.clear()
        raise Overrun(first)
