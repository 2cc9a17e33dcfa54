"""`bench`: the latency and throughput of `__device__` probes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from sassprobe.binary.scan import Demand
from sassprobe.errors import InputError, SassprobeError, ToolError
from sassprobe.gate.planning import Selection
from sassprobe.gpu import jobs
from sassprobe.gpu.client import Gpu
from sassprobe.gpu.device import Device
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.load.loader import Loaded, Progress, no_progress
from sassprobe.load.survey import survey
from sassprobe.measure.gpu_steps import Generated, Loops, generate
from sassprobe.probe.build import Build
from sassprobe.probe.harness import Harness, Subject
from sassprobe.results import Report
from sassprobe.toolkit.discover import Toolkit

_KINDS = ("latency", "throughput")


@dataclass
class Figure:
    timing: jobs.Timing
    extras: dict[str, float]  # what else the loop holds, for each call


@dataclass(eq=False)
class Measurement:
    target: str
    subject: Subject
    figures: dict[str, Figure] = field(default_factory=dict)  # by kind
    refusals: dict[str, str] = field(default_factory=dict)
    is_timeable: bool = True  # false if no loop can be generated, as for a pointer argument


@dataclass
class Bench:
    device: Device
    measurements: list[Measurement]
    report: Report

    @property
    def exit_code(self) -> int:
        timeable = [each for each in self.measurements if each.is_timeable]
        is_whole = timeable and not any(each.refusals for each in timeable)
        return 0 if is_whole and not any(result.is_bad for result in self.report.results) else 2


def require_device(gpu: Gpu) -> Device:
    if isinstance(gpu.device, str):
        raise ToolError(f"this measures on a GPU, and there is {gpu.device}")
    return gpu.device


def native_archs(device: Device, toolkit: Toolkit) -> ArchSet:
    runnable = [arch for arch in toolkit.compiler.archs if arch.runs_on(device.sm)]
    return ArchSet.of([max(runnable, default=Arch(device.sm))])


def prepare(
    functions: Iterable[Loaded], toolkit: Toolkit, progress: Progress = no_progress
) -> dict[Measurement, tuple[dict[str, Loops], jobs.Time | None]]:
    """Generate each function's loops and check their SASS. This much needs no GPU."""
    builds = {
        Measurement(loaded.request.label, Subject(loaded.function, loaded.probe)): loaded.build
        for loaded in functions
        if loaded.probe and loaded.build and not loaded.function.is_kernel
    }
    prepared: dict[Measurement, tuple[dict[str, Loops], jobs.Time | None]] = {}
    # A file's functions share one compilation, unless one of them spoils it.
    for together in (True, False):
        shared: dict[Build, Harness] = {}
        harnesses = {
            each: shared.setdefault(build, Harness(build)) if together else Harness(build)
            for each, build in builds.items()
            if each not in prepared
        }
        loops = {
            each: {kind: Loops(harness, each.subject, kind == "latency") for kind in _KINDS}
            for each, harness in harnesses.items()
        }
        outcomes = generate(list(dict.fromkeys(harnesses.values())), toolkit, progress)
        for each, harness in harnesses.items():
            outcome = outcomes[harness]
            if isinstance(outcome, Generated):
                prepared[each] = loops[each], _job(each, loops[each], outcome)
            elif not together:
                each.refusals, each.is_timeable = dict.fromkeys(_KINDS, str(outcome)), False
                prepared[each] = {}, None
    return {each: prepared[each] for each in builds}


def _job(each: Measurement, loops: dict[str, Loops], generated: Generated) -> jobs.Time | None:
    sound: list[jobs.Loop] = []
    for kind, own in loops.items():
        try:
            sound += own.sound(generated)
        except SassprobeError as error:
            each.refusals[kind] = str(error)
    return jobs.Time(generated.cubin, tuple(sound)) if sound else None


def bench(selection: Selection, toolkit: Toolkit, progress: Progress = no_progress) -> Bench:
    report = Report()
    with Gpu(toolkit) as gpu:
        device = require_device(gpu)
        selection = replace(selection, archs=selection.archs or native_archs(device, toolkit))
        found = survey(selection, toolkit, report, Demand(EVERYTHING), progress, only_probes=True)
        prepared = prepare(
            (f for f in found if f.function.arch.runs_on(device.sm)), toolkit, progress
        )
        if not prepared and not any(result.is_bad for result in report.results):
            raise InputError(
                f"nothing to time: no __device__ probe is compiled for this GPU's sm_{device.sm}; "
                "put a `// sass:` rule above one, or name it with --kernel"
            )
        for done, (each, (loops, job)) in enumerate(prepared.items(), 1):
            answer = gpu.run(job) if job else None
            for kind in loops.keys() - each.refusals.keys():
                if answer and answer.status == "pass":
                    each.figures[kind] = Figure(*loops[kind].best(answer.data))
                elif answer:
                    each.refusals[kind] = answer.message
            progress("timing", done, len(prepared))
    ordered = sorted(prepared, key=lambda each: (each.target, each.subject.probe.first_line))
    return Bench(device, ordered, report)
