"""The directives that run code: `equals`, `faster`, `run` and `proves`.

Each goes to the GPU or to the CPU. Where one runs nowhere, its kernels are still generated for one
arch and their SASS is checked, so that a misspelt name or a lost instruction shows on any machine.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sassprobe.backends.client import GpuWorker
from sassprobe.backends.device import Device, Processor
from sassprobe.backends.jobs import Answer, Job
from sassprobe.errors import SassprobeError
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.measure.emulation import emulate
from sassprobe.measure.mode import ONLY_GPU, Mode, Modes
from sassprobe.measure.preparation import Prepared, prepare_steps
from sassprobe.measure.proofs import as_proves, with_proof
from sassprobe.measure.step import Step
from sassprobe.probe.build import Build
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, Details, Report, Result
from sassprobe.toolkit.discover import Toolkit

_REHEARSAL_SM = 90  # a step that runs nowhere is generated for the arch nearest to this


def run_steps(
    steps: Sequence[Step],
    compiled: Mapping[Build, Sequence[Loaded]],
    modes: Modes,
    toolkit: Toolkit,
    progress: Progress,
) -> Report:
    """A result for each step."""
    directives: dict[object, list[Step]] = {}
    for step in steps:
        job = step.build.job
        key = step.assertion, step.target, job.path, job.flags, step.function.name
        directives.setdefault(key, []).append(step)

    with GpuWorker(toolkit) as gpu:
        device = "--gpu off" if modes.gpu is Mode.OFF else gpu.device
        if modes.gpu is Mode.REQUIRE and modes.emulate is Mode.AUTO and isinstance(device, str):
            modes = ONLY_GPU  # the run is an error already, so it should end soon
        results: dict[Step, Result] = {}
        places: dict[Step, Processor | None] = {}  # None for a rehearsal
        for archs in directives.values():
            results |= {step: _skip(step, archs, device, modes) for step in archs}
            places |= _places(archs, device, modes)
        due: dict[Step, Prepared] = {}
        for step, prepared in prepare_steps(places, compiled, toolkit, progress).items():
            if isinstance(prepared, SassprobeError):
                results[step] = step.result(ERROR, str(prepared))
                continue
            if prepared.caution:
                results[step] = replace(results[step], details=Details(caution=prepared.caution))
            due[step] = prepared

        provable = {step: due[step].proof for step in due if places[step]}
        proofs = _on_cpu({step: job for step, job in provable.items() if job}, toolkit, progress)
        for step, proof in proofs.items():
            # With bounds, it is a run that tells the worst error.
            if proof.status is PASS and places[step] == "cpu" and not step.assertion.bounds:
                results[step] = _result(results[step], proof, "cpu")
                del due[step]

        emulated = {step: due[step].job for step in due if places[step] == "cpu"}
        for step, answer in _on_cpu(emulated, toolkit, progress).items():
            if answer.needs_gpu and step.runs_on(device):
                places[step] = "gpu"
            elif step.assertion.verb == "proves":
                results[step] = _result(results[step], as_proves(answer), "cpu")
            else:
                answer, _ = with_proof(answer, "cpu", proofs.get(step))
                results[step] = _emulated_result(results[step], answer, modes.emulate)
        on_gpu = [step for step in due if places[step] == "gpu"]
        for done, step in enumerate(on_gpu, 1):
            answer = gpu.run(due[step].job)
            answer = due[step].interpret(answer) if answer.status is PASS else answer
            results[step] = _result(results[step], *with_proof(answer, "gpu", proofs.get(step)))
            progress("running", done, len(on_gpu))

    if isinstance(device, Device):
        return Report(list(results.values()), tools={"gpu": device.name})
    refusal = Result.of_error(steps[0].target, f"--gpu require, but {device}")
    return Report([*results.values(), *([refusal] if modes.gpu is Mode.REQUIRE else [])])


def _on_cpu(jobs: Mapping[Step, Job], toolkit: Toolkit, progress: Progress) -> dict[Step, Answer]:
    return dict(zip(jobs, emulate(list(jobs.values()), toolkit, progress), strict=True))


def _is_left_out(step: Step, modes: Modes) -> bool:
    is_timed = step.assertion.verb == "faster"
    return not is_timed and modes.leaves_out(step.function.arch, Path(step.target))


def _skip(step: Step, archs: Sequence[Step], device: Device | str, modes: Modes) -> Result:
    """Its result if it does not run."""
    reason = device if isinstance(device, str) else f"this GPU is sm_{device.sm}"
    if _is_left_out(step, modes) and not step.runs_on(device):
        return step.result(SKIPPED, f"{reason}; --emulate-only leaves it out")
    return step.result(SKIPPED, reason, applies=not any(other.runs_on(device) for other in archs))


def _places(
    archs: Sequence[Step], device: Device | str, modes: Modes
) -> dict[Step, Processor | None]:
    """Where each arch of one directive runs."""
    if archs[0].assertion.verb == "proves" and (modes.gpu, modes.emulate) != (Mode.OFF, Mode.OFF):
        return dict.fromkeys(archs, "cpu")
    runnable = [step for step in archs if step.runs_on(device)]
    if modes.emulate is not Mode.OFF and archs[0].assertion.verb != "faster":
        on_gpu = runnable if modes.emulate is Mode.AUTO else []
        if chosen := [step for step in archs if step in on_gpu or not _is_left_out(step, modes)]:
            return {step: "gpu" if step in on_gpu else "cpu" for step in chosen}
    if runnable:
        return {max(runnable, key=lambda step: step.function.arch): "gpu"}
    return {min(archs, key=lambda step: abs(step.function.arch.number - _REHEARSAL_SM)): None}


def _emulated_result(skip: Result, answer: Answer, mode: Mode) -> Result:
    if answer.needs_gpu:
        return replace(skip, message=f"{skip.message}; {answer.message.splitlines()[0]}")
    if answer.status is SKIPPED:
        status = ERROR if mode is Mode.REQUIRE else SKIPPED
        message = f"the CPU cannot finish it: {answer.message}"
        return replace(skip, status=status, message=message, applies=True)
    return _result(skip, answer, "cpu")


def _result(skip: Result, answer: Answer, processor: Processor) -> Result:
    data = {**answer.data, "ran_on": processor}
    if answer.status in (PASS, FAIL):
        data.setdefault("method", "sample")
    return replace(
        skip,
        status=answer.status,
        message=answer.message,
        applies=True,
        found=answer.found,
        data=data,
    )
