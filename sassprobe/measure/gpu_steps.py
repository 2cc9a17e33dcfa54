"""The directives that need a GPU: `equals`, `faster` and `run`, and the timing behind `bench`.

Their kernels are generated and their SASS is checked even without one, so that a misspelt name or
a lost instruction shows on any machine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from sassprobe.binary.containers import Image
from sassprobe.binary.scan import Demand, scan
from sassprobe.errors import InputError, SassprobeError
from sassprobe.gpu import jobs
from sassprobe.gpu.client import Gpu
from sassprobe.gpu.device import Device
from sassprobe.isa.arch import Arch
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.load.loader import Loaded, Progress
from sassprobe.probe.build import Build
from sassprobe.probe.directives import Directive, GpuStep, require_fitting_kind
from sassprobe.probe.harness import (
    Harness,
    Subject,
    audit_loop,
    describing_kernel,
    require_expected,
)
from sassprobe.results import ERROR, FAIL, INPUT, PASS, Report, Result
from sassprobe.sass.function import Function
from sassprobe.sass.names import parameter_list
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import in_parallel

_REHEARSAL_SM = 90  # without a GPU, kernels are generated for the arch nearest to this


@dataclass(frozen=True)
class Generated:
    cubin: bytes
    kernels: Mapping[str, Function]


def generate(
    harnesses: Sequence[Harness], toolkit: Toolkit, progress: Progress
) -> dict[Harness, Generated | SassprobeError]:
    def compile_one(harness: Harness) -> bytes | SassprobeError:
        try:
            return harness.compile(toolkit)
        except SassprobeError as error:
            return error

    outcomes: dict[Harness, Generated | SassprobeError] = {}
    owners: dict[Image, Harness] = {}
    for harness, cubin in zip(
        harnesses, in_parallel(compile_one, harnesses, toolkit.jobs), strict=True
    ):
        progress("generating kernels", len(outcomes) + len(owners) + 1, len(harnesses))
        if isinstance(cubin, bytes):
            owners[Image.of_cubin(cubin)] = harness
        else:
            outcomes[harness] = cubin

    def is_checked(_image: Image, symbol: str) -> bool:
        return symbol.startswith(("sassprobe_apply", "sassprobe_time"))

    for image, functions, error in scan(owners, toolkit, Demand(EVERYTHING), is_checked):
        outcomes[owners[image]] = error or Generated(image.read(), {f.symbol: f for f in functions})
    return outcomes


class Loops:
    """The generated loops that time one function, of which the fastest sound one counts."""

    def __init__(self, harness: Harness, subject: Subject, latency: bool) -> None:
        self._subject, self._latency = subject, latency
        self._describe = describing_kernel(harness.add_function(subject))
        self._candidates = harness.add_loops(subject, latency)
        self.extras: dict[str, dict[str, float]] = {}

    def sound(self, generated: Generated) -> Iterator[jobs.Loop]:
        """Raises at the end if none was."""
        refusals = []
        for loop in self._candidates:
            try:
                kernel = generated.kernels[loop.kernel]
                self.extras[loop.kernel] = audit_loop(self._subject, loop, kernel)
            except InputError as error:
                refusals.append(error)
            else:
                yield jobs.Loop(self._describe, loop.kernel, loop.calls, self._latency)
        if not self.extras:
            raise InputError(f"no figure for {self._subject.function.name}: {refusals[0]}")

    def best(self, timings: Mapping[str, jobs.Timing]) -> tuple[jobs.Timing, dict[str, float]]:
        kernel = min(self.extras, key=lambda kernel: timings[kernel].cycles)
        return timings[kernel], self.extras[kernel]


def describe_extras(extras: Mapping[str, float]) -> str:
    """Below a twentieth for each call there is only the loop's own counter and branch."""
    return ", ".join(f"{n:g} {opcode}" for opcode, n in extras.items() if n >= 0.05)


@dataclass(eq=False)
class _Step:
    loaded: Loaded
    claim: GpuStep
    result: Result
    can_run: bool = False
    harness: Harness | None = None
    prepare: Callable[[Generated], jobs.Job] | None = None
    judge: Callable[[jobs.Answer], jobs.Answer] = field(default=lambda answer: answer)
    job: jobs.Job | None = None

    def refuse(self, error: SassprobeError) -> None:
        self.result.status, self.result.message = ERROR, str(error)


class GpuSteps:
    def __init__(self, toolkit: Toolkit, report: Report, mode: str, progress: Progress) -> None:
        self._toolkit, self._report, self._mode, self._progress = toolkit, report, mode, progress
        self._steps: dict[tuple[Directive, object, str], list[_Step]] = {}
        self._compiled: dict[Build, list[Loaded]] = {}

    def meet(self, loaded: Loaded) -> None:
        if loaded.build:
            self._compiled.setdefault(loaded.build, []).append(loaded)

    def add(self, loaded: Loaded, directive: Directive, result: Result) -> None:
        """`result` starts as a skip, and is filled in if the step runs."""
        assert isinstance(directive.claim, GpuStep)
        key = directive, loaded.request, loaded.function.name
        self._steps.setdefault(key, []).append(_Step(loaded, directive.claim, result))

    def run(self) -> None:
        if not self._steps:
            return
        with Gpu(self._toolkit) as gpu:
            device = "--gpu off" if self._mode == "off" else gpu.device
            chosen = [self._choose(steps, device) for steps in self._steps.values()]
            self._generate(chosen)
            due = [step for step in chosen if step.can_run and step.job]
            for done, step in enumerate(due, 1):
                self._perform(gpu, step)
                self._progress("running", done, len(due))
        if isinstance(device, Device):
            self._report.tools["gpu"] = device.name
        if self._mode == "require" and not any(step.can_run for step in chosen):
            step = chosen[0]
            message = f"--gpu require, but no GPU step could run: {step.result.message}"
            if isinstance(device, str):
                message = f"--gpu require, but {device}"
            self._report.results.append(Result(step.result.target, INPUT, ERROR, message=message))

    @staticmethod
    def _choose(steps: Sequence[_Step], device: Device | str) -> _Step:
        """Of one directive's archs, the one to run or, failing that, to rehearse."""

        def arch(step: _Step) -> Arch:
            return step.loaded.function.arch

        runnable = [s for s in steps if isinstance(device, Device) and arch(s).runs_on(device.sm)]
        for step in steps:
            if isinstance(device, str):
                step.result.message = device
            else:
                step.result.message = f"this GPU is sm_{device.sm}"
                step.result.applies = not runnable
        if runnable:
            best = max(runnable, key=arch)
            best.can_run = True
            return best
        return min(steps, key=lambda step: abs(arch(step).number - _REHEARSAL_SM))

    def _generate(self, steps: Sequence[_Step]) -> None:
        shared: dict[Build, Harness] = {}
        for step in steps:
            build = step.loaded.build
            assert build
            self._plan(step, shared.setdefault(build, Harness(build)))
        failed = self._prepare([step for step in steps if step.harness])
        # One bad directive spoils its file's kernels; apart, each gets its own verdict.
        for step in failed:
            assert step.loaded.build
            self._plan(step, Harness(step.loaded.build))
        self._prepare(failed, last_try=True)

    def _prepare(self, steps: Sequence[_Step], last_try: bool = False) -> list[_Step]:
        harnesses = list(dict.fromkeys(step.harness for step in steps if step.harness))
        outcomes, failed = generate(harnesses, self._toolkit, self._progress), []
        for step in steps:
            assert step.harness and step.prepare
            outcome = outcomes[step.harness]
            try:
                if isinstance(outcome, Generated):
                    step.job = step.prepare(outcome)
                elif last_try:
                    raise outcome
                else:
                    failed.append(step)
            except SassprobeError as error:
                step.refuse(error)
        return failed

    def _plan(self, step: _Step, harness: Harness) -> None:
        loaded, claim = step.loaded, step.claim
        assert loaded.probe
        python = jobs.PythonFunction(claim.file, claim.name) if claim.file else None
        try:
            require_fitting_kind(claim, "kernel" if loaded.function.is_kernel else "device")
            if claim.verb == "run" and python:
                step.job = jobs.Run(_cubin_of(loaded), loaded.function.symbol, python)
                return
            subject = Subject(loaded.function, loaded.probe)
            if claim.verb == "equals":
                _plan_equals(step, harness, subject, python)
            else:
                _plan_faster(step, harness, subject, self._rival(loaded, claim.name))
            step.harness = harness
        except SassprobeError as error:
            step.refuse(error)

    def _rival(self, loaded: Loaded, name: str) -> Subject:
        assert loaded.build and loaded.probe
        named = loaded.build.source.resolve(name, loaded.probe)
        arguments = name.replace(" ", "").partition("<")[2]
        rivals = [
            Subject(other.function, other.probe)
            for other in self._compiled[loaded.build]
            if other.probe and other.probe in named and other.function is not loaded.function
            if not other.function.is_kernel
            and other.function.name.replace(" ", "").endswith(arguments)
        ]
        own = parameter_list(loaded.function.symbol)
        alike = [r for r in rivals if parameter_list(r.function.symbol) == own] or rivals
        if len(alike) != 1:
            raise InputError(
                f"{name} must be one other __device__ function of this file, compiled for "
                f"{loaded.function.arch}; found {len(alike)}"
            )
        return alike[0]

    @staticmethod
    def _perform(gpu: Gpu, step: _Step) -> None:
        assert step.job
        try:
            answer = gpu.run(step.job)
        except SassprobeError as error:
            step.refuse(error)
            return
        answer = step.judge(answer) if answer.status == PASS else answer
        result = step.result
        result.status, result.message, result.applies = answer.status, answer.message, True
        result.data = answer.data or None
        result.found = answer.data.get("ratio") if step.claim.verb == "faster" else None


def _cubin_of(loaded: Loaded) -> bytes:
    assert loaded.build
    images = loaded.build.origins.items()
    return next(image for image, origins in images if loaded.function.symbol in origins).read()


def _plan_equals(
    step: _Step, harness: Harness, subject: Subject, python: jobs.PythonFunction | None
) -> None:
    own = harness.add_function(subject)
    apply = harness.add_apply(own)
    reference: str | jobs.PythonFunction
    if python:
        reference = python
    else:
        name = step.claim.name
        if found := harness.build.source.resolve(name, subject.probe):
            name = found[0].name + "".join(name.partition("<")[1:])
        other = harness.add_function(subject, name)
        if other == own or (found == [subject.probe] and "<" not in name):
            raise InputError("a function always equals itself; name an independent reference")
        reference = harness.add_apply(other, same_size_as=own)

    def prepare(generated: Generated) -> jobs.Job:
        require_expected(subject, generated.kernels[apply])
        names = subject.function.name, str(python or step.claim.name)
        return jobs.Equals(
            generated.cubin, describing_kernel(own), apply, reference, names, step.claim.ulp
        )

    step.prepare = prepare


def _plan_faster(step: _Step, harness: Harness, subject: Subject, rival: Subject) -> None:
    sides = [Loops(harness, each, latency=False) for each in (subject, rival)]

    def prepare(generated: Generated) -> jobs.Job:
        most = None if step.can_run else 1  # a rehearsal only has to show that there is one
        loops = (loop for side in sides for loop in islice(side.sound(generated), most))
        return jobs.Time(generated.cubin, tuple(loops))

    def judge(answer: jobs.Answer) -> jobs.Answer:
        (ours, our_extras), (theirs, their_extras) = (side.best(answer.data) for side in sides)
        ratio = round(theirs.cycles / ours.cycles, 2)
        lines = [
            f"{ratio:g} times the throughput of {rival.function.name}: "
            f"{1 / ours.cycles:.1f} against {1 / theirs.cycles:.1f} calls per clock per SM"
        ]
        for each, extras in ((subject, our_extras), (rival, their_extras)):
            if held := describe_extras(extras):
                lines.append(
                    f"  the loop of {each.function.name} also holds, for each call: {held}"
                )
        data = {"ratio": ratio, "spread": round(max(ours.spread, theirs.spread), 4)}
        return jobs.Answer(
            PASS if ratio >= (step.claim.ratio or 0) else FAIL, "\n".join(lines), data
        )

    step.prepare, step.judge = prepare, judge
