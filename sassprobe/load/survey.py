"""The functions of a selection, for the commands that look at code and do not gate it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sassprobe._files import display_path
from sassprobe.binary.scan import Demand
from sassprobe.errors import SassprobeError
from sassprobe.gate.planning import Selection
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.load import coverage
from sassprobe.load.loader import Loaded, Loader, Progress, Request, no_progress
from sassprobe.load.targets import TargetFile, expand
from sassprobe.results import ERROR, INPUT, Report, Result
from sassprobe.sass.function import METRICS, Function
from sassprobe.sass.instruction import Mnemonic
from sassprobe.toolkit.discover import Toolkit


def survey(
    selection: Selection,
    toolkit: Toolkit,
    report: Report,
    demand: Demand,
    progress: Progress = no_progress,
    only_probes: bool = False,
) -> Iterator[Loaded]:
    """What could not be read, or was not there, goes to the report."""
    config = selection.config
    archs, flags = selection.archs or config.archs, (*config.flags, *selection.flags)
    targets: dict[str, list[Request]] = {}
    for target in selection.targets:
        label = target.label if isinstance(target, TargetFile) else display_path(target)
        try:
            files = [target] if isinstance(target, TargetFile) else expand(target, only_probes)
        except SassprobeError as error:
            report.results.append(Result.of_error(label, error))
            continue
        targets[label] = [
            Request(
                file, archs, selection.kernels, flags, only_probes and not file.was_named, False
            )
            for file in files
        ]
    requests = [request for own in targets.values() for request in own]
    found = 0
    for loaded in Loader(toolkit, report, selection.exact, config.opcodes, progress).load(
        requests, demand
    ):
        if loaded.is_selected:
            found += 1
            yield loaded
    for label, own in targets.items():
        report.results += coverage.missing_archs(label, own)
    label = next(iter(targets), "")
    if not any(request.is_broken for request in requests):
        report.results += coverage.unmatched_globs(label, selection.kernels, requests)
    if not found and not report.counts[ERROR]:
        report.results.append(
            Result(label, INPUT, ERROR, message="it holds no function for these archs")
        )


@dataclass(slots=True)
class Overview:
    target: str
    function: Function
    metrics: dict[str, int | None]
    census: Counter[Mnemonic]


def overviews(
    selection: Selection, toolkit: Toolkit, report: Report, progress: Progress = no_progress
) -> list[Overview]:
    found = [
        Overview(
            loaded.request.label,
            loaded.function,
            {metric: loaded.function.metric(metric) for metric in METRICS},
            Counter(loaded.function.code.census(EVERYTHING)),
        )
        for loaded in survey(selection, toolkit, report, Demand(EVERYTHING, spills=True), progress)
    ]
    return sorted(found, key=lambda each: (each.target, each.function.name, each.function.arch))
