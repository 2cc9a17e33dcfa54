"""Timing launches in workers, where a user's problem function can do no harm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sassprobe.analysis.cycles.edits import Edits
from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import LoadedCubin
from sassprobe.binary.code import cubin_of
from sassprobe.errors import InputError, SassprobeError
from sassprobe.isa.timing import Timing
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.measure.emulation import emulate
from sassprobe.measure.launches import launch_for
from sassprobe.results import FAIL, PASS
from sassprobe.rules.launches import LaunchDescription
from sassprobe.targets.triton_cache import Variant
from sassprobe.timing.devices import find_target
from sassprobe.timing.estimate import Estimate
from sassprobe.toolkit.discover import Toolkit


class Untimed(NamedTuple):
    cause: str
    is_fault: bool = False  # the launch itself fails, as by a stray access or a trap


Outcome = list[Estimate] | Untimed  # an estimate for each problem


class TimedLaunch(NamedTuple):
    cubin: bytes
    kernel: str
    launch: LaunchDescription
    device: str
    variant: Variant | None
    timing: Timing | None
    edits: Sequence[Edits]

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        from sassprobe.backends.cpu import Cpu  # which loads LLVM
        from sassprobe.timing.launches import time_launch

        cpu = module.backend
        assert isinstance(cpu, Cpu)
        cubin, kernel, launch, device, variant, timing, edits = self
        found = time_launch(
            cubin, kernel, launch, device, cpu.toolkit, variant, timing, edits, cpu.metered
        )
        # The cache holds only plain data, and a launch takes about a second.
        return Answer(PASS, data={"estimates": found}, is_repeatable=False)


def _job(
    loaded: Loaded, launch: LaunchDescription, device: str, edits: Sequence[Edits]
) -> TimedLaunch:
    function, target = loaded.function, find_target(device)
    target.require_runs(function.arch)
    if not function.is_kernel:
        raise InputError("only a kernel can be launched")
    return TimedLaunch(
        cubin_of(function),
        function.cubin_symbol,
        launch_for(function, launch),
        device,
        loaded.request.file.variant,
        function.calibration if function.arch.number == target.model.sm else None,
        edits,
    )


def estimates_of(
    asked: Sequence[tuple[Loaded, LaunchDescription]],
    device: str,
    toolkit: Toolkit,
    progress: Progress,
    edits: Sequence[Sequence[Edits]] = (),
) -> list[Outcome]:
    """`edits` has, for each launch, the cures whose times are wanted too."""
    outcomes: dict[int, Outcome] = {}
    jobs = {}
    for number, (loaded, launch) in enumerate(asked):
        try:
            jobs[number] = _job(loaded, launch, device, edits[number] if edits else ())
        except SassprobeError as error:
            outcomes[number] = Untimed(str(error))
    answers = emulate(list(jobs.values()), toolkit, progress)
    for number, answer in zip(jobs, answers, strict=True):
        untimed = Untimed(answer.message, is_fault=answer.status is FAIL)
        outcomes[number] = answer.data.get("estimates") or untimed
    return [outcomes[number] for number in range(len(asked))]
