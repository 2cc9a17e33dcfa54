"""`calibrate`: time the microbenchmarks on this GPU, and fit the cycle model's numbers to them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import NamedTuple

from sassprobe.analysis.cycles.simulation import simulate
from sassprobe.analysis.cycles.steps import steps_of
from sassprobe.analysis.cycles.trace import Trace
from sassprobe.backends.client import GpuWorker
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch
from sassprobe.isa.timing import FORMAT, Timing, shipped
from sassprobe.loading.requests import Progress, no_progress
from sassprobe.measure.bench import require_device
from sassprobe.measure.microbenchmarks import Microbenchmark, microbenchmarks
from sassprobe.measure.timed_loops import clock, compile_loops, main_loops
from sassprobe.toolkit.discover import Toolkit

_LEAST_GAIN = 0.004  # in the mean error, for a number to move
_FINE_NUMBERS = {"uncached_fetch": 0.1, "conflict_slack": 0.5}  # the others are whole
_MOST_NAMED = 4  # loops, in a number's source


class Timed(NamedTuple):
    name: str
    trace: Trace
    cycles: Mapping[int, float]  # by the number of warps
    fits: Sequence[str]


def errors_of(loops: Sequence[Timed], timing: Timing) -> list[float]:
    errors = []
    for loop in loops:
        steps = steps_of(loop.trace.executed, timing)
        for warps, measured in loop.cycles.items():
            errors.append(abs(simulate(steps, timing, warps, warps).cycles / measured - 1))
    return errors


def _fitted(name: str, loops: Sequence[Timed], timing: Timing) -> float | None:
    """By steps that halve. None if these loops do not show the number."""

    @cache
    def error(value: float) -> float:
        return fmean(errors_of(loops, replace(timing, numbers={**timing.numbers, name: value})))

    unit, best = _FINE_NUMBERS.get(name, 1), timing.numbers[name]
    step, is_shown = max(1, int(best / unit) // 2), False
    while step:
        others = [round(best + way * step * unit, 1) for way in (-1, 1)]
        others = [other for other in others if other >= (0 if name.endswith("_slack") else 1)]
        is_shown = is_shown or any(error(other) != error(best) for other in others)
        if error(other := min(others, key=error)) < error(best) - _LEAST_GAIN:
            best = other
        else:
            step //= 4 if step > 2 and len(loops) > _MOST_NAMED else 2
    return best if is_shown else None


def fit(loops: Sequence[Timed], timing: Timing, progress: Progress = no_progress) -> Timing:
    """Numbers with loops of their own are fitted twice, since each rests on the others."""
    showing: dict[str, list[Timed]] = {}
    for loop in loops:
        for name in loop.fits:
            showing.setdefault(name, []).append(loop)
    order = [*(name for name in showing if len(showing[name]) <= _MOST_NAMED), *showing]
    for done, name in enumerate(order, 1):
        if (value := _fitted(name, showing[name], timing)) is not None:
            names = ", ".join(loop.name for loop in showing[name])
            source = f"measured: {names if len(showing[name]) <= _MOST_NAMED else 'random mixes'}"
            numbers, sources = {**timing.numbers, name: value}, {**timing.sources, name: source}
            timing = replace(timing, numbers=numbers, sources=sources)
        progress("fitting", done, len(order))
    return timing


def timed(
    written: Mapping[str, Microbenchmark],
    traces: Mapping[str, Trace],
    cycles: Mapping[str, Mapping[int, float]],
) -> list[Timed]:
    """Without those whose loop the compiler removed."""
    return [
        Timed(name, traces[name], {warps: cycles[name][warps] for warps in loop.warps}, loop.fits)
        for name, loop in written.items()
        if name in traces
    ]


def arch_for(sm: int) -> Arch:
    return Arch(sm, "a" if sm == 90 else "")  # for wgmma


def calibrate(toolkit: Toolkit, progress: Progress = no_progress) -> tuple[Timing, list[Timed]]:
    with GpuWorker(toolkit) as gpu:
        device = require_device(gpu)
        if device.sm < 75:
            raise InputError(f"cycles are predicted from sm_75 on, and this GPU is sm_{device.sm}")
        written = microbenchmarks(device.sm)
        cubin = compile_loops(written, arch_for(device.sm), toolkit)
        cycles = clock(gpu, cubin, tuple(written))
    loops = timed(written, main_loops(cubin, toolkit), cycles)
    return replace(fit(loops, shipped(device.sm), progress), measured_on=device.name), loops


def lines_of(timing: Timing) -> Iterator[str]:
    """As its data file. A JSON string is a TOML string too."""
    yield "# Written by `sassprobe calibrate`. A measured number names its loops in sassprobe's"
    yield "# measure/microbenchmarks.toml, and docs/cycles.md says what each number means."
    yield f"format = {FORMAT}"
    yield f"measured_on = {json.dumps(timing.measured_on)}"
    yield "numbers = ["
    for source in dict.fromkeys(timing.sources.values()):
        from_source = (name for name in timing.numbers if timing.sources[name] == source)
        values = ", ".join(f"{name} = {timing.numbers[name]:g}" for name in from_source)
        yield f"  {{ values = {{ {values} }}, source = {json.dumps(source)} }},"
    yield from ("]", "", "[pipes]")
    yield from (f'{name} = "{pipe}"' for name, pipe in timing.pipes.items())
