"""`equals` and `faster` on two kernels."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from sassprobe.backends.gpu_memory import Buffer
from sassprobe.backends.jobs import Answer, KernelComparison
from sassprobe.backends.kernels import GpuKernel, GpuModule, Launch
from sassprobe.errors import InputError
from sassprobe.measure.problems import Difference, Problem, Setting, differences, problems_in
from sassprobe.results import FAIL, PASS
from sassprobe.sass.names import qualified_name

_PAST_L2 = 8  # times its size, so that no buffer is still cached when its turn comes again
_MOST_COPIES = 200


def compare_kernels(
    module: GpuModule,
    job: KernelComparison,
    make: Callable[..., Any],
    report_progress: Callable[[], None],
) -> Answer:
    kernels = [GpuKernel(module, symbol) for symbol in job.kernels]
    parameters = inspect.signature(make).parameters.values()
    wants_kernel = any(
        p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters
    )

    def problems() -> Iterator[Problem]:
        for problem in problems_in(make(kernels[0]) if wants_kernel else make(), str(job.problem)):
            yield problem
            report_progress()

    return (_compare if job.ratio is None else _race)(job, kernels, problems())


def _uploaded(setting: Setting) -> list[Any]:
    """An array that is given twice is one buffer."""
    arrays = {id(a): a for a in setting.arguments if isinstance(a, np.ndarray)}
    buffers = {key: Buffer(array) for key, array in arrays.items()}
    return [buffers.get(id(argument), argument) for argument in setting.arguments]


def _arrays_after(kernel: GpuKernel, setting: Setting) -> dict[int, Any]:
    """By the identity of the array that each started as."""
    values = _uploaded(setting)
    kernel.launch(*values, **setting.geometry)
    pairs = zip(setting.arguments, values, strict=True)
    return {id(given): value.read() for given, value in pairs if isinstance(given, np.ndarray)}


def _compare(
    job: KernelComparison, kernels: list[GpuKernel], problems: Iterable[Problem]
) -> Answer:
    found: list[tuple[Difference, str, str]] = []  # with its argument and its problem
    count, has_written = 0, False
    for count, problem in enumerate(problems, 1):  # noqa: B007 (it is read below)
        if any(isinstance(a, Buffer) for a in (*problem.ours.arguments, *problem.rivals.arguments)):
            raise InputError(
                f"{job.problem} must give arrays, so that each kernel gets its own copy"
            )
        ours = _arrays_after(kernels[0], problem.ours)
        theirs = _arrays_after(kernels[1], problem.rivals)
        for position, given in enumerate(problem.ours.arguments):
            if id(given) not in ours or id(given) not in theirs:
                continue
            a, b = ours.pop(id(given)), theirs[id(given)]
            has_written = has_written or a.tobytes() != given.tobytes()
            name = job.arguments[position] if position < len(job.arguments) else ""
            argument = f"argument {position + 1}, {name}"
            found += (
                (difference, argument, problem.name) for difference in differences(a, b, job.bounds)
            )
        if any(difference.worst.fails for difference, _, _ in found):
            break
    if not has_written and not any(difference.worst.fails for difference, _, _ in found):
        raise InputError(
            f"neither kernel changed an array that {job.problem} gives them both, so nothing "
            "was checked"
        )
    return _verdict(job, count, *max(found, key=lambda entry: entry[0].worst.badness))


def _verdict(
    job: KernelComparison, count: int, difference: Difference, argument: str, problem: str
) -> Answer:
    worst, where = difference.worst, f"{argument}{difference.element}"
    within = f" in {problem}" if problem else ""
    data: dict[str, Any] = {"problems": count}
    if worst.fails or worst.score:
        data["worst"] = {**worst.figures(), "place": where, "results": difference.values}
    if not worst.fails:
        said = f"the same buffers after {count} problem{'' if count == 1 else 's'}"
        if worst.score:
            said += f"; the worst error is {worst}, at {where}{within}"
        return Answer(PASS, said, data)
    names = list(map(qualified_name, job.kernels))
    width = max(map(len, names))
    lines = [
        f"differs{within}, at {where}",
        *(f"  {n:{width}} gives {v}" for n, v in zip(names, difference.values, strict=True)),
        f"  {worst.failures:,} of {difference.size:,} values fail; this is the worst, by {worst}",
    ]
    return Answer(FAIL, "\n".join(lines), data)


def launches_of(kernel: GpuKernel, setting: Setting, is_cold: bool) -> list[Launch]:
    size = sum(a.nbytes for a in setting.arguments if isinstance(a, np.ndarray))
    copies = -(-_PAST_L2 * kernel.device.l2_bytes // max(size, 1)) if is_cold else 1
    if copies > _MOST_COPIES:
        raise InputError(f"a problem of {size:,} bytes is too small to be timed `cold`")
    return [kernel.bind(*_uploaded(setting), **setting.geometry) for _ in range(copies)]


def _race(job: KernelComparison, kernels: list[GpuKernel], problems: Iterable[Problem]) -> Answer:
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
    return Answer(PASS if least.ratio >= (job.ratio or 0) else FAIL, "\n".join(lines), data)
