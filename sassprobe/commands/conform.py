"""What `conform` computes: for each arch, how the emulator compares with the hardware."""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import chain
from typing import NamedTuple

from sassprobe.backends.device import Device
from sassprobe.backends.single_launch import gpu_here
from sassprobe.conformance import assembler, record, suite
from sassprobe.conformance.comparison import Comparison, Outcome, Verdict
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.toolkit.discover import Toolkit

Progress = Callable[[str, int, int], None]


class Request(NamedTuple):
    archs: ArchSet | None  # by default the GPU's, or else the record's
    families: Collection[str]  # none means all
    seed: int | None
    sweeps: bool


class Conformance(NamedTuple):
    arch: Arch
    gpu: Device | None  # None if the record stood in for one
    outcomes: list[Outcome]


def _archs(request: Request, gpu: Device | None, toolkit: Toolkit) -> list[Arch]:
    if request.archs is None:
        return [Arch(gpu.sm) if gpu else assembler.ARCH]
    if archs := request.archs.expand(toolkit.compiler.archs):
        return archs
    raise InputError(f"{toolkit.compiler} has no arch in {request.archs}")


def _outcomes(comparison: Comparison, request: Request, progress: Progress) -> list[Outcome]:
    forms = suite.forms_for(comparison.arch, comparison.seed, on_gpu=comparison.gpu is not None)
    forms = [form for form in forms if not request.families or form.family in request.families]
    if not forms:
        raise InputError(f"{comparison.arch} has no form in {', '.join(request.families)}")
    swept = suite.swept(forms) if request.sweeps else []
    outcomes = []
    for outcome in chain(comparison.samples(forms), map(comparison.sweep, swept)):
        outcomes.append(outcome)
        progress(str(comparison.arch), len(outcomes), len(forms) + len(swept))
    return outcomes


def conform(request: Request, toolkit: Toolkit, progress: Progress) -> list[Conformance]:
    device = gpu_here(toolkit)
    here = device if isinstance(device, Device) else None
    gpus = {
        arch: here if here and arch.runs_on(here.sm) else None
        for arch in _archs(request, here, toolkit)
    }
    for arch, gpu in gpus.items():
        if gpu is None and request.seed is not None:
            raise InputError(f"--seed needs a GPU that runs {arch}; leave it out to use the record")
        if request.sweeps and arch.number != assembler.ARCH.number:
            raise InputError(f"--sweep is for {assembler.ARCH}, not {arch}; leave it out")
    seed, found = record.SEED if request.seed is None else request.seed, []
    for arch, gpu in gpus.items():
        comparison = Comparison.of(toolkit, arch, gpu is not None, seed)
        found.append(Conformance(arch, gpu, _outcomes(comparison, request, progress)))
    return found


def exit_status(found: list[Conformance]) -> int:
    verdicts = {outcome.verdict for conformance in found for outcome in conformance.outcomes}
    return 1 if Verdict.DIFFERENT in verdicts else 2 if Verdict.UNFINISHED in verdicts else 0
