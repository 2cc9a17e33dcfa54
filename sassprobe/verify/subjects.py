"""From a loaded function to a kernel that the prover can follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from sassprobe.binary.code import image_of
from sassprobe.binary.containers import Image
from sassprobe.errors import SassprobeError, Unfinished
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.measure.generation import Generated, generate
from sassprobe.probe.harness import Harness, Subject, describing_kernel
from sassprobe.targets.triton_cache import Variant
from sassprobe.toolkit.discover import Toolkit


class Runnable(NamedTuple):
    cubin: bytes
    symbol: str
    describe: str = ""  # for a `__device__` function, the kernel that gives its types
    variant: Variant | None = None


def runnables(
    functions: Sequence[Loaded], toolkit: Toolkit, progress: Progress
) -> dict[Loaded, Runnable | SassprobeError]:
    """A kernel runs as it is, and a `__device__` function within a generated kernel."""
    found: dict[Loaded, Runnable | SassprobeError] = {}
    orders, read = {}, cache(_read)
    for loaded in functions:
        function = loaded.function
        try:
            if function.is_kernel:
                cubin, variant = read(image_of(function)), loaded.request.file.variant
                found[loaded] = Runnable(cubin, function.cubin_symbol, variant=variant)
            elif loaded.probe and loaded.build and not loaded.build.source.is_ptx:
                orders[loaded] = loaded.build, partial(_order, Subject(function, loaded.probe))
            else:
                raise Unfinished("a __device__ function needs its CUDA source, to be run alone")
        except SassprobeError as error:
            found[loaded] = error
    return found | dict(
        zip(orders, generate(list(orders.values()), toolkit, progress), strict=True)
    )


def _read(image: Image) -> bytes:
    return image.read()


def _order(subject: Subject, harness: Harness) -> Callable[[Generated], Runnable]:
    identifier = harness.add_function(subject)
    kernel = harness.add_apply(identifier)
    return lambda generated: Runnable(generated.cubin, kernel, describing_kernel(identifier))


def is_only_a_callee(loaded: Loaded) -> bool:
    """It is compared as a part of the kernels that call it."""
    function = loaded.function
    return not (function.is_kernel or loaded.probe or function.unit.is_relocatable)
