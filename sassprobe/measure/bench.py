"""`bench`: the latency and throughput of `__device__` probes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from sassprobe.backends.client import GpuWorker
from sassprobe.backends.device import Device
from sassprobe.binary.scan import Demand
from sassprobe.errors import InputError, SassprobeError, ToolError
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.measure.generation import Generated, Loops, generate
from sassprobe.measure.timing import Loop, Time, Timing
from sassprobe.probe.harness import Harness, Subject, Untimeable
from sassprobe.results import PASS, Report
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

_KINDS = ("latency", "throughput")


class Figure(NamedTuple):
    timing: Timing
    extras: dict[str, float]  # what else the loop holds, for each call
    bound: str = ""  # for throughput, by the cycle model


@dataclass(frozen=True, eq=False)
class Measurement:
    target: str
    subject: Subject
    figures: Mapping[str, Figure] = field(default_factory=dict)  # by kind
    refusals: Mapping[str, str] = field(default_factory=dict)
    is_timeable: bool = True  # false if no loop could time it, as with a pointer argument


class Prepared(NamedTuple):
    """A measurement that has no figures yet."""

    measurement: Measurement
    loops: Mapping[str, Loops]  # the sound ones, by kind
    job: Time | None


@dataclass(frozen=True)
class Bench:
    device: Device
    measurements: list[Measurement]
    report: Report

    @property
    def exit_code(self) -> int:
        timeable = [measurement for measurement in self.measurements if measurement.is_timeable]
        is_whole = timeable and not any(measurement.refusals for measurement in timeable)
        return 0 if is_whole and not self.report.bad else 2


def require_device(gpu: GpuWorker) -> Device:
    if isinstance(gpu.device, str):
        raise ToolError(f"this measures on a GPU, and there is {gpu.device}")
    return gpu.device


def native_archs(device: Device, toolkit: Toolkit) -> ArchSet:
    runnable = [arch for arch in toolkit.compiler.archs if arch.runs_on(device.sm)]
    return ArchSet.of([max(runnable, default=Arch(device.sm))])


def prepare(
    functions: Iterable[Loaded], toolkit: Toolkit, progress: Progress = no_progress
) -> list[Prepared]:
    builds = {
        Measurement(loaded.request.label, Subject(loaded.function, loaded.probe)): loaded.build
        for loaded in functions
        if loaded.probe and loaded.build and not loaded.function.is_kernel
    }
    orders = [(build, partial(_order_loops, measurement)) for measurement, build in builds.items()]
    prepared = []
    for measurement, outcome in zip(builds, generate(orders, toolkit, progress), strict=True):
        if isinstance(outcome, SassprobeError):
            refusals = dict.fromkeys(_KINDS, str(outcome))
            outcome = Prepared(replace(measurement, refusals=refusals, is_timeable=False), {}, None)
        prepared.append(outcome)
    return prepared


def _order_loops(measurement: Measurement, harness: Harness) -> Callable[[Generated], Prepared]:
    loops = {kind: Loops(harness, measurement.subject, kind == "latency") for kind in _KINDS}

    def audit(generated: Generated) -> Prepared:
        sound: list[Loop] = []
        refusals: dict[str, SassprobeError] = {}
        for kind in _KINDS:
            try:
                sound += loops[kind].sound(generated)
            except SassprobeError as error:
                refusals[kind] = error
                del loops[kind]
        job = Time(generated.cubin, tuple(sound)) if sound else None
        reasons = {kind: str(error) for kind, error in refusals.items()}
        is_timeable = not refusals or not all(isinstance(e, Untimeable) for e in refusals.values())
        return Prepared(replace(measurement, refusals=reasons, is_timeable=is_timeable), loops, job)

    return audit


def _measured(prepared: Prepared, gpu: GpuWorker) -> Measurement:
    measurement, loops, job = prepared
    if job is None:
        return measurement
    answer = gpu.run(job)
    if answer.status is not PASS:
        refusals = {**measurement.refusals, **dict.fromkeys(loops, answer.message)}
        return replace(measurement, refusals=refusals, is_timeable=True)
    figures = {kind: Figure(*loops[kind].best(answer.data)) for kind in loops}
    if "throughput" in figures:
        bound = loops["throughput"].bound(answer.data)
        figures["throughput"] = figures["throughput"]._replace(bound=bound)
    return replace(measurement, figures=figures)


def bench(selection: Selection, toolkit: Toolkit, progress: Progress = no_progress) -> Bench:
    with GpuWorker(toolkit) as gpu:
        device = require_device(gpu)
        selection = replace(selection, archs=selection.archs or native_archs(device, toolkit))
        found, report = survey(
            selection, Demand(EVERYTHING), as_it_is, toolkit, progress, only_probes=True
        )
        runnable = (loaded for loaded in found if loaded.function.arch.runs_on(device.sm))
        prepared = prepare(runnable, toolkit, progress)
        if not prepared and not report.bad:
            raise InputError(
                f"nothing to time: no __device__ probe is compiled for this GPU's sm_{device.sm}; "
                "put a `// sass:` rule above one, or name it with --kernel"
            )
        measurements = []
        for loops in prepared:
            measurements.append(_measured(loops, gpu))
            progress("timing", len(measurements), len(prepared))
    measurements.sort(
        key=lambda measurement: (measurement.target, measurement.subject.probe.first_line)
    )
    return Bench(device, measurements, report)
