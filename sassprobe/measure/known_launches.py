"""What a LAUNCH tells the analyses: its block, its grid, and the numbers among its arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sassprobe.backends.arguments import Packer, geometry_of, packed_arguments, packed_number
from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.binary.code import cubin_of
from sassprobe.binary.cubin import Cubin
from sassprobe.errors import InputError
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.measure.emulation import emulate
from sassprobe.measure.launches import materialise, scalar_of
from sassprobe.results import PASS
from sassprobe.rules.launches import Array, LaunchDescription, PythonFunction, Spelled
from sassprobe.sass.attributes import Parameter
from sassprobe.sass.launch import Arguments, Block, Launch
from sassprobe.sass.names import qualified_name
from sassprobe.targets.triton_cache import Variant
from sassprobe.toolkit.discover import Toolkit

_WORD_BYTES, _POINTER_BYTES = 4, 8
_MOST_LAUNCHES = 16  # that differ, of one problem function

Launches = list[Launch] | InputError


def known_launches(
    asked: Sequence[tuple[Loaded, LaunchDescription]],
    toolkit: Toolkit,
    progress: Progress = no_progress,
) -> list[Launches]:
    """For each function, its distinct launches, or why the description does not fit it."""
    found: dict[int, Launches] = {}
    jobs: dict[int, _Problems] = {}
    for number, (loaded, description) in enumerate(asked):
        function, variant = loaded.function, loaded.request.file.variant
        try:
            if isinstance(description, Spelled):
                found[number] = [_spelled(description, loaded)]
            elif not function.is_kernel:
                found[number] = [Launch()]
            else:
                cubin, symbol = cubin_of(function), function.cubin_symbol
                jobs[number] = _Problems(cubin, symbol, description, variant)
        except InputError as error:
            found[number] = error
    for number, answer in zip(jobs, emulate(list(jobs.values()), toolkit, progress), strict=True):
        is_read = answer.status is PASS
        found[number] = _restored(answer.data) if is_read else InputError(answer.message)
    return [found[number] for number in range(len(asked))]


def _spelled(launch: Spelled, loaded: Loaded) -> Launch:
    function, variant = loaded.function, loaded.request.file.variant
    known = Launch(launch.block, shared=launch.shared or None)
    if not function.is_kernel:
        return known
    if not launch.arguments:
        return known._replace(arguments=Arguments(launch.grid))
    if (attributes := function.attributes) is None:
        raise InputError("a listing does not say where a kernel's arguments go; lint its binary")
    parameters = attributes.parameters
    arguments = [one if isinstance(one, Array) else scalar_of(one) for one in launch.arguments]
    if variant and len(arguments) < len(parameters):
        _require_count(function.name, arguments, parameters[: -len(variant.scratch) or None])
        arguments += [None] * len(variant.scratch)
    _require_count(function.name, arguments, parameters)
    cubin = Cubin(cubin_of(function))
    packed = packed_arguments(cubin, function.cubin_symbol, arguments, _spelled_bytes)
    return known._replace(arguments=Arguments(launch.grid, _words(packed, parameters)))


def _spelled_bytes(argument: Any, size: int, _position: int) -> bytes:
    """A buffer has none that are known. None stands for one of Triton's hidden buffers."""
    is_buffer = argument is None or isinstance(argument, Array)
    if is_buffer:
        raw, given = b"", _POINTER_BYTES
    else:
        is_typed = isinstance(argument, np.generic)
        raw = argument.tobytes() if is_typed else packed_number(argument, size)
        given = len(raw)
    if given != size:
        what = "a buffer" if is_buffer else given
        raise InputError(f"the kernel takes {size} bytes, and was given {what}")
    return raw


def _require_count(name: str, arguments: Sequence[Any], parameters: Sequence[Parameter]) -> None:
    if len(arguments) != len(parameters):
        raise InputError(
            f"{name} takes {len(parameters)} arguments, not {len(arguments)}; "
            "--kernel selects the kernels that a launch is for"
        )


def _words(
    packed: Iterable[bytes], parameters: Iterable[Parameter], buffers: Sequence[range] = ()
) -> tuple[tuple[int, int], ...]:
    """Each word that is given, by its offset. A buffer's address is left out: a GPU's differs."""
    given = {
        offset + at: byte
        for raw, (offset, _) in zip(packed, parameters, strict=True)
        for at, byte in enumerate(raw)
    }

    def number_at(offset: int, size: int) -> int:
        return int.from_bytes(bytes(given.get(offset + at, 0) for at in range(size)), "little")

    def is_address(offset: int) -> bool:
        number = number_at(offset - offset % _POINTER_BYTES, _POINTER_BYTES)
        return any(number in buffer for buffer in buffers)

    offsets = sorted({offset - offset % _WORD_BYTES for offset in given})
    return tuple((at, number_at(at, _WORD_BYTES)) for at in offsets if not is_address(at))


class _Problems(NamedTuple):
    """The worker's job: it calls a problem function, and runs nothing."""

    cubin: bytes
    kernel: str
    launch: PythonFunction
    variant: Variant | None

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        kernel, launches = Kernel(module, self.kernel), []
        for problem in materialise(self.launch, kernel, self.variant):
            launch = self._stored(kernel, *problem.ours)
            if launch not in launches:
                launches.append(launch)
            if len(launches) > _MOST_LAUNCHES:
                raise InputError(
                    f"{self.launch} gives more than {_MOST_LAUNCHES} different launches; "
                    "write a function with fewer for this command"
                )
            heartbeat()
        return Answer(PASS, data={"launches": launches})

    def _stored(self, kernel: Kernel, arguments: Sequence[Any], shapes: dict[str, Any]) -> object:
        """As plain lists, which the cache keeps."""
        module = kernel.module
        parameters = module.cubin.attributes(self.kernel).parameters
        packer = Packer(module.backend, kernel.upload)

        def pack(value: Any, size: int, _position: int) -> bytes:
            return packer.pack(value, size, "an argument")

        _require_count(qualified_name(self.kernel), arguments, parameters)
        packed = packed_arguments(module.cubin, self.kernel, arguments, pack)
        starts = ((b.allocation.address, b.nbytes) for b in (*packer.roles, *module.pinned))
        buffers = [range(start, start + size + 1) for start, size in starts]
        given = shapes["grid"], shapes["block"], shapes.get("shared", 0), shapes.get("cluster")
        grid, block, shared, _ = geometry_of(*given)
        Block.parse(str(block))  # which refuses one that no GPU runs
        return grid, tuple(block), shared, _words(packed, parameters, buffers)


def _restored(data: dict[str, Any]) -> list[Launch]:
    return [
        Launch(
            Block(*block),
            shared=shared or None,
            arguments=Arguments(tuple(grid), tuple(map(tuple, words))),
        )
        for grid, block, shared, words in data["launches"]
    ]
