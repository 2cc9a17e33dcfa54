"""A NumPy array's copy in a back end's memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.protocol import Allocation, Backend, Bytes
from sassprobe.errors import InputError


def bytes_of(array: NDArray[Any]) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Buffer:
    def __init__(self, backend: Backend, array: NDArray[Any], pinned: set[Buffer]) -> None:
        """It joins `pinned` once its address is taken, since a struct may then point to it."""
        if array.dtype.hasobject or not array.dtype.isnative:
            raise InputError(f"a kernel cannot read an array of {array.dtype}; convert it first")
        self.shape, self.dtype, self.nbytes = array.shape, array.dtype, array.nbytes
        self.allocation = backend.allocate(array.nbytes, array.itemsize)
        self.allocation.write(bytes_of(array))
        self._pinned = pinned

    def __repr__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"

    @property
    def address(self) -> int:
        self._pinned.add(self)
        return self.allocation.address

    def read(self) -> NDArray[Any]:
        """The present contents, as a new array."""
        return self.allocation.read(0, self.nbytes).view(self.dtype).reshape(self.shape)


class FlatBuffer(Buffer):
    """One that was never an array on the host, since its back end fills it."""

    def __init__(self, allocation: Allocation, length: int, dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype, self.nbytes = (length,), dtype, length * dtype.itemsize
        self.allocation, self._pinned = allocation, set()
