"""The directives that need a GPU: `equals`, `faster` and `run`.

Their kernels are generated and their SASS is checked even without one, so that a misspelt name or
a lost instruction shows on any machine.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sassprobe.backends.client import Gpu
from sassprobe.backends.device import Device
from sassprobe.errors import SassprobeError
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.measure.generation import generate
from sassprobe.measure.gpu_jobs import (
    Prepared,
    order_equals,
    order_faster,
    prepare_launches,
    rival_of,
)
from sassprobe.measure.mode import GpuMode
from sassprobe.measure.step import Step
from sassprobe.probe.build import Build
from sassprobe.results import ERROR, PASS, SKIPPED, Details, Report, Result
from sassprobe.toolkit.discover import Toolkit

_REHEARSAL_SM = 90  # without a GPU, kernels are generated for the arch nearest to this


def run_steps(
    steps: Sequence[Step],
    compiled: Mapping[Build, Sequence[Loaded]],
    mode: GpuMode,
    toolkit: Toolkit,
    progress: Progress,
) -> Report:
    """A result for each step. Of one directive's archs, only the best for this GPU runs."""
    archs_of: dict[object, list[Step]] = {}
    for step in steps:
        job = step.build.job
        key = step.assertion, step.target, job.path, job.flags, step.function.name
        archs_of.setdefault(key, []).append(step)

    with Gpu(toolkit) as gpu:
        device = "--gpu off" if mode is GpuMode.OFF else gpu.device
        results = {
            step: _skip(step, same_step, device)
            for same_step in archs_of.values()
            for step in same_step
        }
        chosen = [_choose(same_step, device) for same_step in archs_of.values()]
        due = []
        for step, prepared in _prepare(chosen, compiled, device, toolkit, progress).items():
            if isinstance(prepared, SassprobeError):
                results[step] = step.result(ERROR, str(prepared))
                continue
            if prepared.caution:
                results[step] = replace(results[step], details=Details(caution=prepared.caution))
            if step.runs_on(device):
                due.append((step, prepared))
        for done, (step, prepared) in enumerate(due, 1):
            results[step] = replace(_perform(gpu, step, prepared), details=results[step].details)
            progress("running", done, len(due))

    if isinstance(device, Device):
        return Report(list(results.values()), tools={"gpu": device.name})
    refusal = Result.of_error(steps[0].target, f"--gpu require, but {device}")
    return Report([*results.values(), refusal] if mode is GpuMode.REQUIRE else [*results.values()])


def _skip(step: Step, archs: Sequence[Step], device: Device | str) -> Result:
    if isinstance(device, str):
        return step.result(SKIPPED, device)
    none_runs = not any(other.runs_on(device) for other in archs)
    return step.result(SKIPPED, f"this GPU is sm_{device.sm}", applies=none_runs)


def _choose(archs: Sequence[Step], device: Device | str) -> Step:
    """The one to run or, failing that, to rehearse."""
    if runnable := [step for step in archs if step.runs_on(device)]:
        return max(runnable, key=lambda step: step.function.arch)
    return min(archs, key=lambda step: abs(step.function.arch.number - _REHEARSAL_SM))


def _prepare(
    steps: Sequence[Step],
    compiled: Mapping[Build, Sequence[Loaded]],
    device: Device | str,
    toolkit: Toolkit,
    progress: Progress,
) -> dict[Step, Prepared | SassprobeError]:
    prepared: dict[Step, Prepared | SassprobeError] = {}
    orders = {}
    for step in steps:
        try:
            step.assertion.require_fitting_kind("kernel" if step.function.is_kernel else "device")
            if step.function.is_kernel:
                prepared[step] = prepare_launches(step)
            elif step.assertion.verb == "equals":
                orders[step] = partial(order_equals, step)
            else:
                rival = rival_of(step, compiled[step.build])
                orders[step] = partial(order_faster, step, rival, step.runs_on(device))
        except SassprobeError as error:
            prepared[step] = error
    outcomes = generate([(step.build, order) for step, order in orders.items()], toolkit, progress)
    return prepared | dict(zip(orders, outcomes, strict=True))


def _perform(gpu: Gpu, step: Step, prepared: Prepared) -> Result:
    try:
        answer = gpu.run(prepared.job)
    except SassprobeError as error:
        return step.result(ERROR, str(error))
    if answer.status is PASS:
        answer = prepared.interpret(answer)
    ratio = answer.data.get("ratio") if step.assertion.verb == "faster" else None
    return replace(step.result(answer.status, answer.message), found=ratio, data=answer.data)
