"""The functions of a selection, for the commands that look at code and do not gate it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from sassprobe.binary.scan import Demand
from sassprobe.errors import SassprobeError
from sassprobe.loading import coverage
from sassprobe.loading.loader import load
from sassprobe.loading.requests import Loaded, Progress, Request, no_progress
from sassprobe.results import Report, Result
from sassprobe.targets.files import Found, expand
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

_Seen = TypeVar("_Seen")


def as_it_is(loaded: Loaded) -> Loaded:
    return loaded


def survey(
    selection: Selection,
    demand: Demand,
    look: Callable[[Loaded], _Seen],
    toolkit: Toolkit,
    progress: Progress = no_progress,
    only_probes: bool = False,
) -> tuple[list[_Seen], Report]:
    """What `look` saw in each function, and a report of what could not be read."""
    return survey_batches(
        selection, demand, lambda batch: map(look, batch), toolkit, progress, only_probes
    )


def survey_batches(
    selection: Selection,
    demand: Demand,
    look: Callable[[Sequence[Loaded]], Iterable[_Seen]],
    toolkit: Toolkit,
    progress: Progress = no_progress,
    only_probes: bool = False,
) -> tuple[list[_Seen], Report]:
    kernels = selection.kernels
    problems: list[Result] = []
    targets: dict[str, list[Request]] = {}
    for target in selection.targets:
        try:
            targets[target.label] = [
                Request(
                    file,
                    selection.archs,
                    selection.flags,
                    kernels,
                    kernels.globs,
                    only_probes=only_probes and file.found is not Found.BY_NAME,
                )
                for file in expand(target, only_probes)
            ]
        except SassprobeError as error:
            problems.append(Result.of_error(target.label, error))

    seen: list[_Seen] = []

    def examine(batch: Sequence[Loaded]) -> None:
        selected = (e for e in batch if e.is_asked_for and kernels.matches(e.function.symbol))
        seen.extend(look([loaded.launched(selection.launch) for loaded in selected]))

    requests = [request for of_target in targets.values() for request in of_target]
    load_results = load(requests, selection, demand, examine, toolkit, progress)
    problems += (
        problem for load_result in load_results.values() for problem in load_result.problems
    )
    for label, of_target in targets.items():
        problems += coverage.missing_archs(label, [(r.file, load_results[r]) for r in of_target])
    label = next(iter(targets), "")
    problems += coverage.unmatched_globs(label, kernels, list(load_results.values()))
    if not seen and not any(problem.is_bad for problem in problems):
        problems.append(Result.of_error(label, "it holds no function for these archs"))
    read = {
        label: [load_results[request] for request in of_target]
        for label, of_target in targets.items()
    }
    return seen, Report(
        problems, list(coverage.cautions(read, selection.is_old)), toolkit.versions()
    )
