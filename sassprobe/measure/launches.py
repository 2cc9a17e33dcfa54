"""From the description of a LAUNCH to its problems: arrays, numbers and a geometry."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassprobe._limits import EMULATED_BYTES
from sassprobe.backends.buffers import Buffer
from sassprobe.backends.kernels import Kernel
from sassprobe.backends.layouts import Lane
from sassprobe.backends.triton_launches import with_tritons_part
from sassprobe.errors import InputError
from sassprobe.measure.problems import Problem, Setting, problems_of
from sassprobe.rules.launches import ELEMENT_BYTES, Array, LaunchDescription, Scalar, Spelled
from sassprobe.sass.function import Function
from sassprobe.targets.triton_cache import Variant


def materialise(
    launch: LaunchDescription,
    kernel: Kernel,
    variant: Variant | None = None,
    make_buffer: Callable[[Array, int], Buffer] | None = None,
) -> Iterator[Problem]:
    """Run each as `kernel.launch(*problem.ours.arguments, **problem.ours.geometry)`.

    `variant` is Triton's record of the kernel, if it has one. `make_buffer` takes the place of
    `array_of`, for a back end that does not fill its buffers whole.
    """
    if isinstance(launch, Spelled):
        setting = _setting(launch, make_buffer)
        problems = iter([Problem("", setting, setting, is_cold=False, variables={})])
    else:
        problems = problems_of(launch, kernel)
    for problem in problems:
        if variant:
            attributes = kernel.module.cubin.attributes(kernel.name)
            ours = Setting(*with_tritons_part(*problem.ours, variant, attributes))
            problem = problem._replace(ours=ours)
        elif problem.ours.geometry["block"] is None:
            raise InputError("a launch needs its --block; only Triton records one")
        yield problem


def launch_for(function: Function, launch: LaunchDescription) -> LaunchDescription:
    """A launch without a block takes that of the function's directive, gate or `<<<...>>>`."""
    if isinstance(launch, Spelled) and launch.block is None:
        return launch._replace(block=function.launched_block)
    return launch


def _setting(launch: Spelled, make_buffer: Callable[[Array, int], Buffer] | None) -> Setting:
    arrays = [argument for argument in launch.arguments if isinstance(argument, Array)]
    size = sum(array.length * ELEMENT_BYTES[array.type] for array in arrays)
    if make_buffer is None:
        EMULATED_BYTES.enforce(size, "the launch")
    make = make_buffer or array_of
    arguments = tuple(
        make(argument, position) if isinstance(argument, Array) else scalar_of(argument)
        for position, argument in enumerate(launch.arguments)
    )
    geometry = {key: getattr(launch, key) for key in ("grid", "block", "shared", "cluster")}
    return Setting(arguments, geometry)


def _typed(name: str, values: NDArray[Any]) -> NDArray[Any]:
    """NumPy has no bfloat16, so those stay as their bits."""
    lane = Lane("?" if name == "bool" else name[0], ELEMENT_BYTES[name])
    bits = lane.to_bits(values)
    return bits if name == "bf16" else lane.values(bits)


def scalar_of(scalar: Scalar) -> Any:
    return _typed(scalar.type, np.array([scalar.value]))[0] if scalar.type else scalar.value


def array_of(array: Array, seed: int) -> NDArray[Any]:
    """Without a range, floats lie between -1 and 1, and integers take any value."""
    if len(array.span) == 1:
        return np.repeat(_typed(array.type, np.array(array.span)), array.length)
    random = np.random.default_rng(seed)
    if "f" in array.type:
        low, high = array.span or (-1, 1)
        units = random.random(array.length, np.float64 if array.type == "f64" else np.float32)
        return _typed(array.type, low + (high - low) * units)
    dtype = _typed(array.type, np.zeros(0, int)).dtype
    least, most = (0, 1) if array.type == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    least, most = map(int, array.span or (least, most))
    values: NDArray[Any] = random.integers(least, most, array.length, dtype, endpoint=True)
    return values
