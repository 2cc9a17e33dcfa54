"""The GPU as a back end. A fault ruins the process's context, so this belongs in a worker."""

from __future__ import annotations

import atexit
import struct
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
import pycuda.driver as cuda

from sassprobe.backends import libcuda
from sassprobe.backends.device import Device, Processor
from sassprobe.backends.protocol import Allocation, Bytes, Fault, Queue, TensorLayout
from sassprobe.errors import InputError, ToolError
from sassprobe.isa.arch import Arch
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.launch import Block
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

GUARD_BYTES = 1 << 14  # on each side of a buffer; it keeps cudaMalloc's alignment
_HOLD_SOURCE = Path(__file__).with_name("hold.cu")
_MOST_SUSPECTS = 2
_numbers = count()


def _guards(element_bytes: int) -> Bytes:
    """They differ between buffers, so that copying one's to another's shows. As floats they are
    near 1, so that adding to one shows."""
    guards = np.random.default_rng(next(_numbers)).integers(1, 255, (2, GUARD_BYTES), np.uint8)
    if element_bytes % 2 == 0:
        guards[:, 1::2] = 0x3F + guards[:, 1::2] % 2
    return guards


class GpuAllocation:
    """It lies between guard bytes, which show a write just outside it."""

    def __init__(self, gpu: Gpu, size: int, element_bytes: int) -> None:
        self._gpu, self._size, self._element_bytes = gpu, size, max(element_bytes, 1)
        self._role = "a buffer"
        self._guards = _guards(element_bytes)
        self._memory = cuda.mem_alloc(size + 2 * GUARD_BYTES)
        self.address = int(self._memory) + GUARD_BYTES
        for address, guard in zip(self._guard_addresses(), self._guards, strict=True):
            cuda.memcpy_htod(address, guard)

    def __del__(self) -> None:
        with suppress(cuda.Error, AttributeError):  # after a trap, or if it was never allocated
            self.inspect_guards()

    def name(self, role: str) -> None:
        self._role = role

    def write(self, raw: Bytes) -> None:
        if len(raw):
            with self._gpu.reporting_faults():
                cuda.memcpy_htod(self.address, raw)

    def read(self, offset: int, size: int) -> Bytes:
        raw = np.empty(size, np.uint8)
        if size:
            with self._gpu.reporting_faults():
                cuda.memcpy_dtoh(raw, self.address + offset)
        return raw

    def _guard_addresses(self) -> tuple[int, int]:
        return self.address - GUARD_BYTES, self.address + self._size

    def inspect_guards(self) -> None:
        found = np.empty_like(self._guards)
        for address, guard in zip(self._guard_addresses(), found, strict=True):
            cuda.memcpy_dtoh(guard, address)
        before, after = (np.flatnonzero(changed) for changed in found != self._guards)
        offsets = np.concatenate([before - GUARD_BYTES, after + self._size])
        if len(offsets):
            first, last = offsets[[0, -1]] // self._element_bytes
            where = f"at index {first}" if first == last else f"from index {first} to {last}"
            length = self._size // self._element_bytes
            self._gpu.overruns.append(f"a write {where} of {self._role}, which has {length:,}")
            self._guards = found


class GpuCode:
    def __init__(self, gpu: Gpu, cubin: bytes) -> None:
        self._gpu, self.device = gpu, gpu.device
        try:
            self._module = libcuda.Module(cubin)
        except libcuda.DriverError as error:
            raise ToolError(f"the driver refused the cubin: {error}") from None

    def bind(
        self, symbol: str, parameters: Sequence[bytes], geometry: Geometry, description: str
    ) -> Queue:
        with self._gpu.reporting_faults():
            launch = self._module.bind(symbol, parameters, geometry)

        def queue() -> None:
            self._gpu.pending[description] = None
            with self._gpu.reporting_faults():
                launch()

        return queue

    def set_variable(self, symbol: str, raw: bytes) -> None:
        with self._gpu.reporting_faults():
            self._module.set_variable(symbol, raw)

    def read_variable(self, symbol: str, size: int) -> bytes:
        with self._gpu.reporting_faults():
            return self._module.read_variable(symbol, size)


class Gpu:
    """The first visible one. Its primary context is used, which PyTorch and CuPy share."""

    processor: Processor = "gpu"
    instructions = 0

    def __init__(self, toolkit: Toolkit) -> None:
        cuda.init()
        gpu = cuda.Device(0)
        gpu.retain_primary_context().push()
        atexit.register(_leave)
        major, minor = gpu.compute_capability()
        attribute = cuda.device_attribute
        self.device = Device(
            name=gpu.name(),
            sm=major * 10 + minor,
            sm_count=gpu.get_attribute(attribute.MULTIPROCESSOR_COUNT),
            clock_mhz=gpu.get_attribute(attribute.CLOCK_RATE) / 1e3,
            l2_bytes=gpu.get_attribute(attribute.L2_CACHE_SIZE),
            memory_clock_mhz=gpu.get_attribute(attribute.MEMORY_CLOCK_RATE) / 1e3,
            memory_bus_bits=gpu.get_attribute(attribute.GLOBAL_MEMORY_BUS_WIDTH),
        )
        self._toolkit = toolkit
        self._live: weakref.WeakSet[GpuAllocation] = weakref.WeakSet()
        self.pending: dict[str, None] = {}  # the launches that may not have ended, in words
        self.overruns: list[str] = []

    @contextmanager
    def reporting_faults(self) -> Iterator[None]:
        """Any call may be the one that learns of a fault in an earlier launch."""
        try:
            yield
        except (cuda.Error, libcuda.DriverError) as error:
            if isinstance(error, cuda.MemoryError) or getattr(error, "is_out_of_memory", False):
                raise ToolError(f"the GPU is out of memory: {error}") from None
            said = str(error).partition("failed: ")[2] or str(error)
            # The driver has no error of its own for a trap.
            what = "trapped" if said == "unspecified launch failure" else f"failed: {said}"
            launches = " or ".join(list(self.pending)[-_MOST_SUSPECTS:]) or "it"
            earlier = " or an earlier launch" if len(self.pending) > _MOST_SUSPECTS else ""
            raise Fault(f"{launches}{earlier} {what}", what) from None

    def load(self, cubin: bytes) -> GpuCode:
        return GpuCode(self, cubin)

    def allocate(self, size: int, element_bytes: int = 1) -> GpuAllocation:
        with self.reporting_faults():
            allocation = GpuAllocation(self, size, element_bytes)
        self._live.add(allocation)
        return allocation

    def free_bytes(self) -> int:
        with self.reporting_faults():
            return int(cuda.mem_get_info()[0])

    def encode(self, layout: TensorLayout) -> bytes:
        try:
            return libcuda.encode(layout)
        except libcuda.DriverError as error:
            raise InputError(f"the driver refused the tensor map: {error}") from None

    def wait(self, written: Sequence[Allocation] | None = None) -> None:
        with self.reporting_faults():
            cuda.Context.synchronize()
            self.pending.clear()
            for allocation in list(self._live) if written is None else written:
                assert isinstance(allocation, GpuAllocation)
                allocation.inspect_guards()
        if self.overruns:  # those of the buffers that were freed meanwhile are here too
            first, self.overruns = self.overruns[0], []
            raise Fault(first, f"made {first}")

    @cached_property
    def _hold(self) -> GpuCode:
        sm = self.device.sm
        known = [arch for arch in self._toolkit.compiler.archs if arch.runs_on(sm)]
        arch = max(known, default=Arch(sm))
        return self.load(compile_source(self._toolkit, _HOLD_SOURCE, arch).cubin)

    def seconds(self, batch: Sequence[Queue]) -> float:
        # The GPU is held while the batch is queued, so Python's launch cost is not timed.
        nanoseconds = struct.pack("<Q", 100_000 + 20_000 * len(batch))
        one_thread = Geometry((1, 1, 1), Block(1))
        self._hold.bind("sassprobe_hold", [nanoseconds], one_thread, "a pause")()
        with self.reporting_faults():
            start, end = cuda.Event(), cuda.Event()
            start.record()
            for queue in batch:
                queue()
            end.record()
            self.wait(())
            return float(end.time_since(start)) / 1e3


def _leave() -> None:
    with suppress(cuda.Error):
        cuda.Context.pop()
