"""`equals` and `faster` on two kernels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sassprobe.backends.arguments import arrays_in, leaves_of
from sassprobe.backends.buffers import Buffer
from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, Launch, LoadedCubin
from sassprobe.errors import InputError
from sassprobe.measure.problems import Difference, Problem, Setting, differences, problems_of
from sassprobe.results import FAIL, PASS
from sassprobe.rules.launches import PythonFunction
from sassprobe.rules.steps import Bounds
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

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        kernels = [Kernel(module, symbol) for symbol in self.kernels]

        def problems() -> Iterator[Problem]:
            for problem in problems_of(self.problem, kernels[0]):
                yield problem
                heartbeat()

        return (_compare if self.ratio is None else _race)(self, kernels, problems())


def _arrays_after(kernel: Kernel, setting: Setting) -> dict[int, Any]:
    """By the identity of the array that each started as."""
    launch = kernel.bind(*setting.arguments, **setting.geometry)
    launch.finish()
    return {id(array): launch.after(array) for array in arrays_in(setting.arguments)}


def _compare(job: KernelComparison, kernels: list[Kernel], problems: Iterable[Problem]) -> Answer:
    found: list[tuple[Difference, str, str]] = []  # with its argument and its problem
    count, has_written = 0, False
    for count, problem in enumerate(problems, 1):  # noqa: B007 (it is read below)
        given = leaves_of((*problem.ours.arguments, *problem.rivals.arguments))
        if kernels[0].module.pinned or any(isinstance(leaf, Buffer) for leaf in given):
            raise InputError(
                f"{job.problem} must give arrays, so that each kernel gets its own copy"
            )
        ours = _arrays_after(kernels[0], problem.ours)
        theirs = _arrays_after(kernels[1], problem.rivals)
        arguments = enumerate(problem.ours.arguments)
        for position, array in ((n, array) for n, a in arguments for array in arrays_in([a])):
            if id(array) not in ours or id(array) not in theirs:
                continue
            a, b = ours.pop(id(array)), theirs[id(array)]
            has_written = has_written or a.tobytes() != array.tobytes()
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
