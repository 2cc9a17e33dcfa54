"""Launching the kernels of a cubin on NumPy arrays, on either back end.

A `Kernel` is what a `run` function is handed.
"""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.arguments import Packer, Sides, geometry_of, packed_arguments, shown
from sassprobe.backends.buffers import Buffer, bytes_of
from sassprobe.backends.protocol import Backend, Queue
from sassprobe.backends.tensor_maps import TensorMap
from sassprobe.binary.cubin import Cubin
from sassprobe.errors import InputError, did_you_mean
from sassprobe.isa.occupancy import most_registers
from sassprobe.sass.data import Symbol
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.names import KernelFilter, qualified_name


class LoadedCubin:
    def __init__(self, backend: Backend, cubin: bytes) -> None:
        self.backend, self.cubin = backend, Cubin(cubin)
        self.code = backend.load(cubin)
        self.device = self.code.device
        self.launched: set[str] = set()
        self.pinned: set[Buffer] = set()
        self.variables: dict[str, bytes] = {}  # those that were set, by their names

    def kernel(self, name: str) -> Kernel:
        wanted, symbols = KernelFilter((name,)), sorted(self.cubin.kernels())
        found = list(filter(wanted.matches, symbols))
        if len(found) != 1:
            raise InputError(
                f"{name!r} matches {len(found)} kernels; name one of: {', '.join(symbols)}"
            )
        return Kernel(self, found[0])

    def variable(self, name: str) -> Symbol:
        variables = self.cubin.module_data.named_variables
        if name not in variables:
            raise InputError(f"its cubin has no variable {name!r}{did_you_mean(name, variables)}")
        return variables[name]


class Launch:
    """A kernel with its arguments and geometry. Calling it queues one run."""

    def __init__(self, kernel: Kernel, queue: Queue, packer: Packer) -> None:
        self._kernel, self._queue, self._packer = kernel, queue, packer

    def __call__(self) -> None:
        for buffer, role in self._packer.roles.items():
            buffer.allocation.name(role)
        self._queue()
        self._kernel.module.launched.add(self._kernel.name)

    def finish(self) -> None:
        """Run once and wait."""
        self()
        self._kernel.module.backend.wait([buffer.allocation for buffer in self._packer.roles])
        for (array, copy), (other, its_copy) in permutations(self._packer.copies.values(), 2):
            overlaps = copy is not its_copy and np.shares_memory(array, other)
            if overlaps and np.any(bytes_of(array) != bytes_of(self.after(array))):
                written, beside = (self._packer.roles[buffer] for buffer in (copy, its_copy))
                raise InputError(
                    f"it writes to {written}, which overlaps {beside}, but each has its own copy; "
                    "pass one array, and an offset into it"
                )

    def after(self, array: NDArray[Any]) -> NDArray[Any]:
        """What the copy of one of its arrays holds now."""
        raw = self._packer.copies[id(array)][1].allocation.read(0, array.nbytes)
        return raw.view(array.dtype).reshape(array.shape)

    def changes(self) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Each writable array whose copy now differs from it, and that copy."""
        arrays = (array for array, _ in self._packer.copies.values() if array.flags.writeable)
        pairs = ((array, self.after(array)) for array in arrays)
        return [(old, new) for old, new in pairs if np.any(bytes_of(old) != bytes_of(new))]


@dataclass(frozen=True)
class Race:
    """Median seconds a launch for two rivals. A ratio above 1 means that the first is faster."""

    seconds: float
    rival_seconds: float
    ratio: float
    spread: float


class Kernel:
    """One kernel of the cubin whose SASS was checked."""

    def __init__(
        self, module: LoadedCubin, symbol: str, parameter_names: Sequence[str] = ()
    ) -> None:
        self.module, self.name, self.device = module, symbol, module.device
        self._parameter_names = parameter_names
        self.ran_on = module.backend.processor
        self._attributes = module.cubin.attributes(symbol)
        self._registers = module.cubin.functions(symbol.__eq__)[0].resources.registers or 0

    def sibling(self, name: str) -> Kernel:
        """Another kernel of the same cubin."""
        return self.module.kernel(name)

    def upload(self, array: NDArray[Any]) -> Buffer:
        """Copy an array to the device, to pass it to many launches."""
        if not isinstance(array, np.ndarray):
            raise InputError(f"`upload` takes a NumPy array, not a {type(array).__name__}")
        return Buffer(self.module.backend, array, self.module.pinned)

    def set_variable(self, name: str, value: NDArray[Any] | np.generic) -> None:
        """Copy to the start of a `__constant__` or `__device__` variable, for later launches."""
        if not isinstance(value, np.ndarray | np.generic):
            raise InputError(f"give {name} a NumPy array or scalar, not a {type(value).__name__}")
        symbol, raw = self.module.variable(name), value.tobytes()
        if len(raw) > symbol.size:
            raise InputError(f"{name} holds {symbol.size:,} bytes, and was given {len(raw):,}")
        self.module.code.set_variable(symbol.name, raw)
        self.module.variables[name] = raw + self.module.variables.get(name, b"")[len(raw) :]

    def encode(self, tensor_map: TensorMap) -> bytes:
        """The bytes of a buffer's tensor map, to put into a struct or an array."""
        if not isinstance(tensor_map.source, Buffer):
            raise InputError("only the map of a buffer has bytes; `upload` the array first")
        return self.module.backend.encode(tensor_map.at(tensor_map.source.address))

    def bind(
        self,
        *arguments: Any,
        grid: Sides,
        block: Sides,
        shared: int = 0,
        cluster: Sides | None = None,
    ) -> Launch:
        """Prepare a launch without running it. Arrays are uploaded once and not copied back."""
        name, packer = qualified_name(self.name), Packer(self.module.backend, self.upload)

        def pack(value: Any, size: int, position: int) -> bytes:
            return packer.pack(value, size, self._role(position))

        packed = packed_arguments(self.module.cubin, self.name, arguments, pack)
        geometry = geometry_of(grid, block, shared, cluster)
        self._require_allowed(name, geometry)
        shape = f"{grid}, {block}, {shared}" if shared else f"{grid}, {block}"
        description = f"{name}<<<{shape}>>>({', '.join(map(shown, arguments))})"
        return Launch(self, self.module.code.bind(self.name, packed, geometry, description), packer)

    def _role(self, position: int) -> str:
        names = self._parameter_names
        if len(names) == len(self._attributes.parameters) and names[position - 1]:
            return f"{names[position - 1]} (argument {position})"
        return f"argument {position} of {qualified_name(self.name)}"

    def _require_allowed(self, name: str, geometry: Geometry) -> None:
        geometry.allowed_for(name, self._attributes, self.module.cubin.arch)
        if self._registers > most_registers(geometry.block.threads):
            raise InputError(
                f"no SM has {self._registers} registers for each of {geometry.block.threads} "
                f"threads of {name}; use a smaller block, or __launch_bounds__"
            )

    def launch(
        self,
        *arguments: Any,
        grid: Sides,
        block: Sides,
        shared: int = 0,
        cluster: Sides | None = None,
    ) -> None:
        """Run once and wait. Writable arrays are copied back in place."""
        launch = self.bind(*arguments, grid=grid, block=block, shared=shared, cluster=cluster)
        launch.finish()
        for array, contents in launch.changes():
            array[...] = contents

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
        return self.module.backend.seconds(batch) / len(batch)
