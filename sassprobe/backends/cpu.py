"""The emulator as a back end. A launch has ended when its queue returns."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Sequence
from functools import partial

from sassprobe._limits import EMULATED_BYTES
from sassprobe.backends.device import Device, Processor
from sassprobe.backends.protocol import Allocation, Bytes, Fault, NeedsGpu, Queue, TensorLayout
from sassprobe.binary.linking import with_data_placed
from sassprobe.emulator import memory, running, tensor_maps
from sassprobe.emulator.faults import KernelFault
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.module import Module
from sassprobe.emulator.program import Program
from sassprobe.emulator.runtime.divergence import TRAP
from sassprobe.emulator.runtime.scheduler import SMS
from sassprobe.errors import Unfinished
from sassprobe.sass.data import GLOBAL_INITIALISED, GLOBAL_ZEROED
from sassprobe.sass.geometry import Geometry
from sassprobe.toolkit.discover import Toolkit

_L2_BYTES = 4 << 20  # there is no cache; problems are sized by this, so it is a small GPU's
Metered = Callable[[Callable[[], int]], int]  # makes a launch, which returns its warp instructions


class CpuAllocation:
    def __init__(self, held: memory.Allocation) -> None:
        self.held, self.address = held, held.address

    def name(self, role: str) -> None:
        self.held.name = role

    def write(self, raw: Bytes) -> None:
        self.held.contents[: len(raw)] = raw

    def read(self, offset: int, size: int) -> Bytes:
        return self.held.contents[offset : offset + size].copy()


class CpuCode:
    def __init__(self, cpu: Cpu, program: Program) -> None:
        self._cpu, self._program = cpu, program
        self.device = Device("CPU", program.module.arch.number, SMS, 0, _L2_BYTES, 0, 0)

    def bind(
        self, symbol: str, parameters: Sequence[bytes], geometry: Geometry, description: str
    ) -> Queue:
        packed = self._program.module.cubin.attributes(symbol).laid_out(parameters)
        return partial(self._queue, symbol, packed, geometry)

    def set_variable(self, symbol: str, raw: bytes) -> None:
        self._cpu.forget_code()
        self._program.module.set_variable(symbol, raw)

    def read_variable(self, symbol: str, size: int) -> bytes:
        module = self._program.module
        return module.contents_of(module.data.variables[symbol])[:size].tobytes()

    def _queue(self, symbol: str, parameters: bytes, geometry: Geometry) -> None:
        self._cpu.execute(self._program, symbol, parameters, geometry)


class Cpu:
    """An observer of launches is a subclass, with its own `program_type` and `_run`."""

    processor: Processor = "cpu"
    program_type: type[Program] = Program

    def __init__(self, toolkit: Toolkit, metered: Metered = lambda run: run()) -> None:
        self.memory = memory.Memory()
        self.instructions = 0
        self.toolkit, self.metered = toolkit, metered
        self._last: tuple[bytes, CpuCode] | None = None
        # A finaliser may run at any moment, but memory may be freed only between launches.
        self._to_free: list[Callable[[], None]] = []

    def load(self, cubin: bytes) -> CpuCode:
        """Translation is slow, so the last cubin is kept, unless it has variables to reset."""
        if self._last and self._last[0] == cubin:
            return self._last[1]
        module = Module(with_data_placed(cubin, self.toolkit), self.memory, self.toolkit)
        code = CpuCode(self, self.program_type(module))
        weakref.finalize(code, self._to_free.append, module.free)
        if {GLOBAL_INITIALISED, GLOBAL_ZEROED}.isdisjoint(module.data.sections):
            self._last = cubin, code
        return code

    def forget_code(self) -> None:
        """So that the next load has fresh variables."""
        self._last = None

    def allocate(self, size: int, element_bytes: int = 1) -> CpuAllocation:
        self._free_dropped()
        held = self.memory.allocate(size, "a buffer")
        held.element_bytes = element_bytes
        allocation = CpuAllocation(held)
        weakref.finalize(allocation, self._to_free.append, partial(self.memory.free, held))
        return allocation

    def _free_dropped(self) -> None:
        while self._to_free:
            self._to_free.pop()()

    def free_bytes(self) -> int:
        self._free_dropped()
        return EMULATED_BYTES.value - sum(len(held.contents) for held in self.memory)

    def encode(self, layout: TensorLayout) -> bytes:
        if layout.interleave:
            raise Unfinished("the CPU has no interleaved tensor maps")
        return tensor_maps.encode(
            layout.address,
            layout.element_type,
            layout.sizes,
            layout.strides,
            layout.box,
            layout.element_strides,
            layout.swizzle,
            layout.fills_with_nan,
        )

    def execute(self, program: Program, symbol: str, parameters: bytes, geometry: Geometry) -> None:
        self._free_dropped()
        launch = Launch(program, symbol, parameters, geometry)
        try:
            self.instructions += self.metered(partial(self._run, launch))
        except KernelFault as fault:
            source = fault.instruction and fault.instruction.source
            place = f", at `{fault.instruction}`" + (f", {source}" if source else "")
            what = "trapped" if fault.what == TRAP.text else f"failed ({fault.what}{place})"
            thread = fault.thread.block[0] * geometry.block.x + fault.thread.thread[0]
            raise Fault(str(fault), what, thread) from None
        finally:
            sys.stdout.write("".join(launch.output))

    def _run(self, launch: Launch) -> int:
        return running.run(launch, self.toolkit.jobs)

    def wait(self, written: Sequence[Allocation] | None = None) -> None:
        pass

    def seconds(self, batch: Sequence[Queue]) -> float:
        raise NeedsGpu("it times a kernel, which needs a GPU")
