"""Launching the kernels of a checked cubin on NumPy arrays, and timing them.

This is what a `run` function is handed. It lives in the worker process only.
"""

from __future__ import annotations

import statistics
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pycuda.driver as cuda
from numpy.typing import NDArray

from sassprobe.backends.device import Device
from sassprobe.backends.gpu_memory import Buffer, name_buffer, require_intact_guards
from sassprobe.errors import InputError
from sassprobe.sass.names import KernelFilter, qualified_name

Shape = int | tuple[int, ...]
Parameters = Sequence[tuple[int, int]]  # the offset and size of each


def fault_of(error: Exception) -> str:
    """Continues a kernel's name. The driver has no error of its own for a trap."""
    said = str(error).partition("failed: ")[2] or str(error)
    return "trapped" if said == "unspecified launch failure" else f"failed: {said}"


class Launch:
    """A kernel with its arguments and geometry. Calling it queues one run."""

    def __init__(self, queue: Callable[[], None], arguments: Sequence[Any]) -> None:
        self._queue = queue
        self._arguments = arguments  # buffers must outlive their addresses

    def __call__(self) -> None:
        self._queue()


@dataclass(frozen=True)
class Race:
    """Median seconds a launch for two rivals. A ratio above 1 means that the first is faster."""

    seconds: float
    rival_seconds: float
    ratio: float
    spread: float


class GpuModule:
    """A cubin loaded on the GPU."""

    def __init__(
        self,
        cubin: bytes,
        parameters: Mapping[str, Parameters],
        device: Device,
        support: GpuModule | None = None,
    ) -> None:
        self.handle = cuda.module_from_buffer(cubin)
        self.parameters, self.device = parameters, device
        self.support = support or self
        self.launched: set[str] = set()
        self.pending: dict[str, None] = {}  # the launches that may not have ended, in words
        self.shared_limits: dict[str, int] = {}

    def wait(self) -> None:
        cuda.Context.synchronize()
        self.pending.clear()

    def kernel(self, name: str) -> GpuKernel:
        wanted = KernelFilter((name,))
        found = [symbol for symbol in self.parameters if wanted.matches(symbol)]
        if len(found) != 1:
            raise InputError(
                f"{name!r} matches {len(found)} kernels; name one of: {', '.join(self.parameters)}"
            )
        return GpuKernel(self, found[0])


class GpuKernel:
    """One kernel of the cubin whose SASS was checked."""

    def __init__(self, module: GpuModule, symbol: str) -> None:
        self._module = module
        self._function = module.handle.get_function(symbol)
        self.name = symbol
        self.device = module.device

    def sibling(self, name: str) -> GpuKernel:
        """Another kernel of the same cubin."""
        return self._module.kernel(name)

    def upload(self, array: NDArray[Any]) -> Buffer:
        """Copy an array to the GPU, to pass it to many launches."""
        return Buffer(array)

    def bind(self, *arguments: Any, grid: Shape, block: Shape, shared: int = 0) -> Launch:
        """Prepare a launch without running it. Arrays are uploaded once and not copied back."""
        parameters = self._module.parameters[self.name]
        if len(arguments) != len(parameters):
            raise InputError(f"{self.name} takes {len(parameters)} arguments, not {len(arguments)}")
        values = [Buffer(a) if isinstance(a, np.ndarray) else a for a in arguments]
        packed = bytearray(max((offset + size for offset, size in parameters), default=0))
        name = qualified_name(self.name)
        for position, (value, (offset, size)) in enumerate(zip(values, parameters, strict=True), 1):
            packed[offset : offset + size] = _pack(value, size, f"{self.name}, argument {position}")
            if isinstance(value, Buffer):
                name_buffer(value, f"argument {position} of {name}")
        # The limit is the function's, and must still allow the launches that were bound before.
        if shared > self._module.shared_limits.get(self.name, 0):
            attribute = cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._function.set_attribute(attribute, shared)
            self._module.shared_limits[self.name] = shared
        launch = _xyz(grid), _xyz(block), bytes(packed), shared, None
        shown = ", ".join("..." if isinstance(v, bytes) else str(v) for v in values)
        description = f"{name}<<<{grid}, {block}{f', {shared}' if shared else ''}>>>({shown})"

        def queue() -> None:
            self._module.pending[description] = None
            self._function._launch_kernel(*launch)
            self._module.launched.add(self.name)

        return Launch(queue, values)

    def launch(self, *arguments: Any, grid: Shape, block: Shape, shared: int = 0) -> None:
        """Run once and wait. Writable arrays are copied back in place."""
        values = [Buffer(a) if isinstance(a, np.ndarray) else a for a in arguments]
        self.bind(*values, grid=grid, block=block, shared=shared)()
        self._module.wait()
        require_intact_guards([value for value in values if isinstance(value, Buffer)])
        for argument, value in zip(arguments, values, strict=True):
            if isinstance(argument, np.ndarray) and argument.flags.writeable:
                argument[...] = value.read()

    def time(self, launches: Launch | Sequence[Launch], rounds: int = 9) -> float:
        """Median seconds a launch. Several launches take turns, to rotate buffers past L2."""
        batch = self._batch(launches)
        return statistics.median(self._seconds(batch) for _ in range(rounds))

    def race(
        self, ours: Launch | Sequence[Launch], rival: Launch | Sequence[Launch], rounds: int = 15
    ) -> Race:
        """Time two launches in alternation, so that a drifting clock slows both alike."""
        first, second = self._batch(ours), self._batch(rival)
        pairs = [(self._seconds(first), self._seconds(second)) for _ in range(rounds)]
        ratios = [theirs / mine for mine, theirs in pairs]
        ratio = statistics.median(ratios)
        mine, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
        return Race(mine, theirs, ratio, (max(ratios) - min(ratios)) / ratio)

    def _batch(self, launches: Launch | Sequence[Launch]) -> list[Launch]:
        """Warm up, and repeat the launches until they fill about two milliseconds."""
        turn = [launches] if isinstance(launches, Launch) else list(launches)
        if not turn:
            raise InputError("nothing to time: give a launch from kernel.bind(...)")
        self._seconds(turn)
        repeats = int(2e-3 / (self._seconds(turn) * len(turn))) + 1
        return turn * max(1, min(repeats, 200 // len(turn)))

    def _seconds(self, batch: Sequence[Launch]) -> float:
        # The GPU is held while the batch is queued, so Python's launch cost is not timed.
        hold_ns = 100_000 + 20_000 * len(batch)
        self._module.support.kernel("sassprobe_hold").bind(hold_ns, grid=1, block=1)()
        start, end = cuda.Event(), cuda.Event()
        start.record()
        for launch in batch:
            launch()
        end.record()
        self._module.wait()
        return float(end.time_since(start)) / 1e3 / len(batch)


def _xyz(shape: Shape) -> tuple[int, ...]:
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    return (*map(int, sizes), 1, 1)[:3]


def _pack(value: Any, size: int, what: str) -> bytes:
    if isinstance(value, Buffer):
        raw = struct.pack("<Q", value.address)
    elif isinstance(value, np.generic):
        raw = value.tobytes()
    elif isinstance(value, bytes):
        raw = value
    elif isinstance(value, int) and -(1 << 8 * size - 1) <= value < 1 << 8 * size:
        raw = value.to_bytes(size, "little", signed=value < 0)
    elif isinstance(value, float) and size in (4, 8):
        raw = struct.pack("<f" if size == 4 else "<d", value)
    else:
        raise InputError(
            f"{what}: cannot pass {value!r} in {size} bytes; "
            "give an array, a buffer, a NumPy scalar, bytes, or a number that fits"
        )
    if len(raw) != size:
        raise InputError(f"{what}: the kernel takes {size} bytes, and was given {len(raw)}")
    return raw
