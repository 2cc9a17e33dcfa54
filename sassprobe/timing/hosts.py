"""Timing launches of any arch, for the commands that need no device to be named."""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.analysis.cycles.edits import Edits
from sassprobe.isa.arch import Arch
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.measure.theory import find_model, model_names
from sassprobe.rules.launches import LaunchDescription
from sassprobe.timing.job import Outcome, Untimed, estimates_of
from sassprobe.toolkit.discover import Toolkit


def device_for(arch: Arch, given: str) -> str:
    """The given one if it runs the arch, or else the first that does. Empty if none does."""
    names = [given, *model_names()] if given else model_names()
    return next((name for name in names if arch.runs_on(find_model(name).sm)), "")


def estimates_anywhere(
    asked: Sequence[tuple[Loaded, LaunchDescription]],
    given: str,
    toolkit: Toolkit,
    progress: Progress,
    edits: Sequence[Sequence[Edits]] = (),
) -> list[Outcome]:
    """As `estimates_of`, with each function on the `device_for` its arch."""
    archs = [loaded.function.arch for loaded, _ in asked]
    devices = [device_for(arch, given) for arch in archs]
    outcomes: list[Outcome] = [Untimed(f"no known device runs {arch}") for arch in archs]
    for device in filter(None, dict.fromkeys(devices)):
        numbers = [number for number, name in enumerate(devices) if name == device]
        their_edits = [edits[number] for number in numbers] if edits else []
        found = estimates_of([asked[n] for n in numbers], device, toolkit, progress, their_edits)
        for number, outcome in zip(numbers, found, strict=True):
            outcomes[number] = outcome
    return outcomes
