"""`equals` and `faster` on two kernels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.arguments import arrays_in, leaves_of
from sassprobe.backends.buffers import Buffer
from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, Launch, LoadedCubin
from sassprobe.errors import InputError
from sassprobe.measure.inspection import only_with_zeros
from sassprobe.measure.problems import Difference, Problem, Setting, differences, problems_of
from sassprobe.results import FAIL, PASS
from sassprobe.rules.launches import PythonFunction
from sassprobe.rules.steps import Bounds
from sassprobe.sass.data import Symbol
from sassprobe.sass.names import qualified_name

_PAST_L2 = 8  # times its size, so that no buffer is still cached when its turn comes again
_MOST_COPIES = 200


class KernelComparison(NamedTuple):
    """Two kernels on the same problems. With a ratio they are timed, and else compared."""

    cubin: bytes
    kernels: tuple[str, str]
    arguments: tuple[str, ...]  # their names, as far as the source shows
    problem: PythonFunction
    bounds: Bounds
    ratio: float | None
    constants: tuple[str, ...]  # those that the host must set

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        kernels = [Kernel(module, symbol) for symbol in self.kernels]

        def problems() -> Iterator[Problem]:
            for problem in problems_of(self.problem, kernels[0]):
                yield problem
                heartbeat()

        return (_compare if self.ratio is None else _race)(self, kernels, problems())


class _Ending(NamedTuple):
    arrays: dict[int, NDArray[Any]]  # by the identity of the array that each started as
    variables: dict[Symbol, bytes]


class _Output(NamedTuple):
    name: str
    ours: NDArray[Any]
    theirs: NDArray[Any]
    bounds: Bounds
    is_written: bool
    advice: str = ""  # for a difference


def _variables_of(module: LoadedCubin) -> dict[Symbol, bytes]:
    variables = module.cubin.module_data.device_variables
    return {v: module.code.read_variable(v.name, v.size) for v in variables}


def _ending(kernel: Kernel, setting: Setting, start: Mapping[Symbol, bytes]) -> _Ending:
    """It leaves the variables as they were at the start."""
    launch = kernel.bind(*setting.arguments, **setting.geometry)
    launch.finish()
    variables = _variables_of(kernel.module)
    for variable, raw in start.items():
        if variables[variable] != raw:
            kernel.module.code.set_variable(variable.name, raw)
    return _Ending({id(a): launch.after(a) for a in arrays_in(setting.arguments)}, variables)


def _outputs(job: KernelComparison, kernels: list[Kernel], problem: Problem) -> Iterator[_Output]:
    """The arrays that both kernels get, and the variables that either changes."""
    module = kernels[0].module
    given = leaves_of((*problem.ours.arguments, *problem.rivals.arguments))
    if module.pinned or any(isinstance(leaf, Buffer) for leaf in given):
        raise InputError(f"{job.problem} must give arrays, so that each kernel gets its own copy")
    types = {module.variable(name): dtype for name, dtype in problem.variables.items()}
    start = _variables_of(module)
    ours = _ending(kernels[0], problem.ours, start)
    theirs = _ending(kernels[1], problem.rivals, start)
    arguments = enumerate(problem.ours.arguments)
    for position, array in ((n, array) for n, a in arguments for array in arrays_in([a])):
        if id(array) in ours.arrays and id(array) in theirs.arrays:
            a, b = ours.arrays.pop(id(array)), theirs.arrays[id(array)]
            name = job.arguments[position] if position < len(job.arguments) else ""
            is_written = a.tobytes() != array.tobytes()
            yield _Output(f"argument {position + 1}, {name}", a, b, job.bounds, is_written)
    for variable, raw in start.items():
        ends = ours.variables[variable], theirs.variables[variable]
        if ends != (raw, raw) and (variable not in types or types[variable] is not None):
            yield _variable_output(variable, ends, types.get(variable), job.bounds)


def _variable_output(
    variable: Symbol, ends: tuple[bytes, bytes], dtype: np.dtype[Any] | None, bounds: Bounds
) -> _Output:
    name, advice = qualified_name(variable.name), ""
    if dtype is None:  # a cubin does not tell, so the bits must match
        dtype, bounds = np.dtype(f"u{math.gcd(variable.size, 4)}"), {}
        advice = f"the problem's `variables` can give {name} a type, or None if it is scratch"
    if not dtype.itemsize or variable.size % dtype.itemsize:
        raise InputError(f"{name} holds {variable.size:,} bytes, so it is no array of {dtype}")
    ours, theirs = (np.frombuffer(raw, dtype) for raw in ends)
    return _Output(f"__device__ {name}", ours, theirs, bounds, True, advice)


def _compare(job: KernelComparison, kernels: list[Kernel], problems: Iterable[Problem]) -> Answer:
    found: list[tuple[Difference, _Output, str]] = []  # with its problem
    count, has_written = 0, False
    for count, problem in enumerate(problems, 1):  # noqa: B007 (it is read below)
        for output in _outputs(job, kernels, problem):
            has_written |= output.is_written
            worst = differences(output.ours, output.theirs, output.bounds)
            found += ((difference, output, problem.name) for difference in worst)
        found = sorted(found, key=lambda entry: entry[0].worst.badness, reverse=True)[:1]
        if any(difference.worst.fails for difference, _, _ in found):
            break
    if not has_written and not any(difference.worst.fails for difference, _, _ in found):
        raise InputError(
            f"neither kernel changed a variable, or an array that {job.problem} gives them both, "
            "so nothing was checked"
        )
    unset = [name for name in job.constants if name not in kernels[0].module.variables]
    extent = f"after {count} problem{'' if count == 1 else 's'}{only_with_zeros(unset)}"
    return _verdict(job, count, extent, *found[0])


def _verdict(
    job: KernelComparison,
    count: int,
    extent: str,
    difference: Difference,
    output: _Output,
    problem: str,
) -> Answer:
    worst, where = difference.worst, f"{output.name}{difference.element}"
    within = f" in {problem}" if problem else ""
    data: dict[str, Any] = {"problems": count}
    if worst.fails or worst.score:
        data["worst"] = {**worst.figures(), "place": where, "results": difference.values}
    if not worst.fails:
        said = f"the same buffers {extent}"
        if worst.score:
            said += f"; the worst error is {worst}, at {where}{within}"
        return Answer(PASS, said, data)
    names = list(map(qualified_name, job.kernels))
    width = max(map(len, names))
    lines = [
        f"differs{within}, at {where}",
        *(f"  {n:{width}} gives {v}" for n, v in zip(names, difference.values, strict=True)),
        f"  {worst.failures:,} of {difference.size:,} values fail; this is the worst, by {worst}",
        *([f"  {output.advice}"] if output.advice else []),
    ]
    return Answer(FAIL, "\n".join(lines), data)


def launches_of(kernel: Kernel, setting: Setting, is_cold: bool) -> list[Launch]:
    size = sum(a.nbytes for a in arrays_in(setting.arguments))
    copies = -(-_PAST_L2 * kernel.device.l2_bytes // max(size, 1)) if is_cold else 1
    if copies > _MOST_COPIES:
        raise InputError(f"a problem of {size:,} bytes is too small to be timed `cold`")
    return [kernel.bind(*setting.arguments, **setting.geometry) for _ in range(copies)]


def _race(job: KernelComparison, kernels: list[Kernel], problems: Iterable[Problem]) -> Answer:
    """The ratio must hold for each problem."""
    lines, races = [], []
    for problem in problems:
        sides = zip(kernels, (problem.ours, problem.rivals), strict=True)
        ours, theirs = (launches_of(kernel, setting, problem.is_cold) for kernel, setting in sides)
        races.append(race := kernels[0].race(ours, theirs))
        lines.append(
            f"{race.ratio:.2f} times the speed of {qualified_name(job.kernels[1])}"
            f"{f' in {problem.name}' if problem.name else ''}: "
            f"{race.seconds * 1e6:.1f} against {race.rival_seconds * 1e6:.1f} us"
        )
    least = min(races, key=lambda race: race.ratio)
    data = {**vars(least), "ratio": round(least.ratio, 2), "spread": round(least.spread, 4)}
    status = PASS if least.ratio >= (job.ratio or 0) else FAIL
    return Answer(status, "\n".join(lines), data, found=data["ratio"])
