"""What a back end does: load, allocate, launch and read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.device import Device, Processor
from sassprobe.errors import CheckFailed, SassprobeError
from sassprobe.sass.geometry import Geometry

Bytes = NDArray[np.uint8]
Queue = Callable[[], None]  # starts one run of a launch


class Fault(CheckFailed):
    """A kernel trapped, or reached outside its memory."""

    def __init__(self, message: str, what: str = "failed", thread: int | None = None) -> None:
        super().__init__(message)
        self.what = what  # continues a function's name, as "trapped" does
        self.thread = thread  # its x index in the grid, if that is known


class NeedsGpu(SassprobeError):
    """The CPU cannot stand in for a GPU here, as when something is timed."""


class TensorLayout(NamedTuple):
    """The arguments of cuTensorMapEncodeTiled. The innermost dimension comes first."""

    address: int
    element_type: str  # as SASS names it, such as F16
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, without the innermost
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    interleave: int  # in bytes: 0, 16 or 32
    swizzle: int  # in bytes: 0, 32, 64 or 128
    fills_with_nan: bool


class Allocation(Protocol):
    """Global memory. It is freed with this object."""

    @property
    def address(self) -> int: ...

    def name(self, role: str) -> None:
        """What to call it in the report of a stray access."""

    def write(self, raw: Bytes) -> None:
        """At its start."""

    def read(self, offset: int, size: int) -> Bytes:
        """A copy."""


class Code(Protocol):
    """A loaded cubin, with fresh global variables."""

    @property
    def device(self) -> Device: ...

    def bind(
        self, symbol: str, parameters: Sequence[bytes], geometry: Geometry, description: str
    ) -> Queue:
        """`description` names the launch in the report of a fault."""

    def set_variable(self, symbol: str, raw: bytes) -> None:
        """The first bytes of a `__device__` or `__constant__` variable."""

    def read_variable(self, symbol: str, size: int) -> bytes:
        """The same, once all launches have ended."""


class Backend(Protocol):
    """Any method may raise the Fault of a launch that was queued before it."""

    def __hash__(self) -> int:
        """By identity, so that what is loaded on it can be cached."""

    @property
    def processor(self) -> Processor: ...

    @property
    def instructions(self) -> int:
        """How many warp instructions it has run. A GPU does not count them."""

    def load(self, cubin: bytes) -> Code: ...

    def allocate(self, size: int, element_bytes: int = 1) -> Allocation:
        """Its contents are not defined."""

    def free_bytes(self) -> int: ...

    def encode(self, layout: TensorLayout) -> bytes:
        """The 128 bytes of a tensor map."""

    def wait(self, written: Sequence[Allocation] | None = None) -> None:
        """Until all launches have ended. `written` are the buffers that they got, if known."""

    def seconds(self, batch: Sequence[Queue]) -> float:
        """How long these take, one after another."""
