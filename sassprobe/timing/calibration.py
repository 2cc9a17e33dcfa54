"""`calibrate`, for whole launches: time mechanisms.cu, and fit the memory system's numbers."""

from __future__ import annotations

import json
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sassprobe.backends.client import GpuWorker
from sassprobe.errors import ToolError
from sassprobe.isa.arch import Arch
from sassprobe.isa.timing import Timing
from sassprobe.loading.requests import Progress, no_progress
from sassprobe.measure.bench import require_device
from sassprobe.measure.cold_launches import SUPPORT, ColdLaunch
from sassprobe.measure.theory import model_of
from sassprobe.results import PASS
from sassprobe.timing.devices import FORMAT, Target, shipped_target
from sassprobe.timing.experiments import Experiment, experiments
from sassprobe.timing.launches import samples_of
from sassprobe.timing.model import estimate
from sassprobe.timing.sample import Sample
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

MECHANISMS = Path(__file__).with_name("mechanisms.cu")
_PASSES = 2  # since each number rests on the others
_FIRST_STEP, _LAST_STEP = 0.16, 0.01  # in a number's logarithm
_LEAST_GAIN = 0.002  # in the mean error, for a number to move


class Timed(NamedTuple):
    experiment: Experiment
    sample: Sample
    microseconds: float


def errors_of(launches: Sequence[Timed], target: Target, timing: Timing | None) -> list[float]:
    return [
        abs(estimate(launch.sample, target, timing).microseconds / launch.microseconds - 1)
        for launch in launches
    ]


def fitted(name: str, launches: Sequence[Timed], target: Target, timing: Timing | None) -> Target:
    """One number, by steps that halve. It stays if these launches do not show it."""

    def having(value: float) -> Target:
        return target._replace(mechanisms=target.mechanisms._replace(**{name: value}))

    errors: dict[float, float] = {}

    def error(value: float) -> float:
        if value not in errors:
            errors[value] = statistics.fmean(errors_of(launches, having(value), timing))
        return errors[value]

    best, step = getattr(target.mechanisms, name), _FIRST_STEP
    while step >= _LAST_STEP:
        others = [float(f"{best * math.exp(way * step):.3g}") for way in (-1, 1)]
        others = [other for other in others if other <= 1 or not name.endswith("_share")]
        if error(other := min(others, key=error)) < error(best) - _LEAST_GAIN:
            best = other
        else:
            step /= 2
    return having(best)


def fit(
    launches: Sequence[Timed],
    target: Target,
    timing: Timing | None = None,
    progress: Progress = no_progress,
) -> Target:
    showing: dict[str, list[Timed]] = {}
    for launch in launches:
        showing.setdefault(launch.experiment.fits, []).append(launch)
    order = [*showing] * _PASSES
    for done, name in enumerate(order, 1):
        target = fitted(name, showing[name], target, timing)
        progress("fitting launches", done, len(order))
    return target._replace(is_calibrated=True)


def timed(
    cubin: bytes, microseconds: Mapping[Experiment, float], toolkit: Toolkit
) -> Iterator[Timed]:
    for experiment, measured in microseconds.items():
        ((_, sample),) = samples_of(cubin, experiment.kernel, experiment.launch, toolkit)
        yield Timed(experiment, sample, measured)


def calibrate(
    toolkit: Toolkit, timing: Timing | None, progress: Progress = no_progress
) -> tuple[Target, list[Timed]] | None:
    """None if `time` does not know this GPU. `timing` has its SM's numbers."""
    with GpuWorker(toolkit) as gpu:
        device = require_device(gpu)
        if (model := model_of(device)) is None:
            return None
        target = shipped_target(model)._replace(clock_mhz=device.clock_mhz)
        support, cubin = (
            compile_source(toolkit, source, Arch(device.sm)).cubin
            for source in (SUPPORT, MECHANISMS)
        )
        wanted, microseconds = list(experiments(target)), {}
        for done, experiment in enumerate(wanted, 1):
            answer = gpu.run(ColdLaunch(support, cubin, experiment.kernel, experiment.launch))
            if answer.status is not PASS:
                raise ToolError(f"{experiment.kernel} could not be timed: {answer.message}")
            microseconds[experiment] = statistics.median(answer.data["microseconds"])
            progress("timing launches", done, len(wanted))
    launches = list(timed(cubin, microseconds, toolkit))
    return fit(launches, target, timing, progress), launches


def lines_of(target: Target) -> Iterator[str]:
    """As its data file. A JSON string is a TOML string too."""
    yield "# Written by `sassprobe calibrate`. docs/time.md says what each number means."
    yield f"format = {FORMAT}"
    yield f"device = {json.dumps(target.name)}"
    yield f"clock_mhz = {target.clock_mhz:g}"
    yield from ("", "[mechanisms]")
    yield from (f"{name} = {value:g}" for name, value in target.mechanisms._asdict().items())
