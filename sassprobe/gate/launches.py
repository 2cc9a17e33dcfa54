"""Judging rules under a LAUNCH, which gives a kernel's run-time strides their values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.errors import InputError
from sassprobe.gate.judging import Case, judge_all
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, Result
from sassprobe.rules.evaluate import opcodes_read
from sassprobe.rules.launches import LaunchDescription, options_of
from sassprobe.sass.launch import Launch
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

_WORST_FIRST = FAIL, ERROR, SKIPPED, PASS


class Asked(NamedTuple):
    loaded: Loaded
    case: Case
    gates_launch: LaunchDescription | None = None


def judge_launched(
    asked: Sequence[Asked], typed: LaunchDescription | None, toolkit: Toolkit, progress: Progress
) -> list[list[Result]]:
    """`typed` is the command line's. Of several launches, a rule's worst result stands."""
    described = {
        number: (one.loaded, description)
        for number, one in enumerate(asked)
        if (description := typed or one.gates_launch) and _follows_lanes(one.case)
    }
    if not described:
        return _judged([one.case for one in asked], toolkit, progress)
    from sassprobe.measure.known_launches import known_launches  # which loads the back ends

    known = known_launches(list(described.values()), toolkit, progress)
    cases = [[one.case] for one in asked]
    misfits: dict[int, Result] = {}
    for number, launches in zip(described, known, strict=True):
        case = asked[number].case
        if isinstance(launches, InputError):
            misfits[number] = Result.of_error(case.target, launches, case.function.arch)
        else:
            shown = (*options_of(described[number][1]), *case.function.show_options)
            case = case._replace(function=replace(case.function, show_options=shown))
            cases[number] = [_under(case, launch, bool(typed)) for launch in launches]
    judged = iter(_judged([case for same in cases for case in same], toolkit, progress))
    results = [_worst([next(judged) for _ in same]) for same in cases]
    for number, misfit in misfits.items():
        results[number].append(misfit)
    return results


def as_launched(
    batch: Sequence[Loaded], selection: Selection, toolkit: Toolkit
) -> Sequence[Loaded]:
    """Under the first launch of the selection's LAUNCH. It raises if that does not fit."""
    if selection.described is None:
        return batch
    from sassprobe.measure.known_launches import known_launches

    launched, asked = [], [(loaded, selection.described) for loaded in batch]
    for loaded, launches in zip(batch, known_launches(asked, toolkit), strict=True):
        if isinstance(launches, InputError):
            raise launches
        launched.append(loaded.launched(launches[0]))
    return launched


def _judged(cases: Sequence[Case], toolkit: Toolkit, progress: Progress) -> list[list[Result]]:
    if not any(case.function.fingerprint for case in cases):
        return judge_all(cases, toolkit.jobs, progress)
    from sassprobe.gate.stored_lint import judge_with_store  # which a small check does not load

    return judge_with_store(cases, toolkit, progress)


def _follows_lanes(case: Case) -> bool:
    return any(opcodes_read(rule)[1] for rule, _ in case.rules)


def _under(case: Case, launch: Launch, comes_first: bool) -> Case:
    declared = case.function.launch
    launch = launch.over(declared) if comes_first else declared.over(launch)
    return case._replace(function=replace(case.function, launch=launch))


def _worst(by_launch: Sequence[Sequence[Result]]) -> list[Result]:
    def rank(result: Result) -> tuple[int, bool]:
        return _WORST_FIRST.index(result.status), not result.findings

    return [min(of_rule, key=rank) for of_rule in zip(*by_launch, strict=True)]
