"""The rule `limit microseconds`: from the kernels that it is asked of to their results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sassprobe.errors import InputError, SassprobeError
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.measure.sanitizing import Asked
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, Details, Result
from sassprobe.rules.assertions import Rule
from sassprobe.rules.launches import LaunchDescription
from sassprobe.timing.devices import find_target
from sassprobe.timing.estimate import Estimate
from sassprobe.timing.job import Outcome, Untimed, estimates_of
from sassprobe.toolkit.discover import Toolkit


def limit_all(
    asked: Sequence[Asked], device: str, toolkit: Toolkit, progress: Progress
) -> list[Result]:
    results: list[Result] = []
    launches: dict[Result, tuple[Loaded, LaunchDescription]] = {}
    for loaded, rule, origin in asked:
        result = Result(loaded.request.label, rule, SKIPPED, loaded.function, origin)
        try:
            if unmet := _why_it_does_not_apply(loaded, rule):
                results.append(replace(result, message=unmet, applies=False))
            else:
                launches[result] = loaded, _launch_of(rule, device)
        except SassprobeError as error:
            results.append(replace(result, status=ERROR, message=str(error)))

    # Other archs are passed over only if the device runs one, so that something is checked.
    runnable = {
        r for r, (loaded, _) in launches.items() if find_target(device).runs(loaded.function.arch)
    }
    checked = {_identity(result) for result in runnable}
    for result in [r for r in launches if r not in runnable and _identity(r) in checked]:
        del launches[result]
        message = f"applies only to code that the {device} runs"
        results.append(replace(result, message=message, applies=False))
    outcomes = estimates_of(list(launches.values()), device, toolkit, progress)
    return [*results, *map(_judged, launches, outcomes)]


def _identity(result: Result) -> object:
    return result.target, result.assertion.text, result.kernel


def _why_it_does_not_apply(loaded: Loaded, rule: Rule) -> str:
    function = loaded.function
    unmet = rule.conditions.unmet(function.arch, function.cuda)
    return unmet or ("" if function.is_kernel else "applies only to kernels")


def _launch_of(rule: Rule, device: str) -> LaunchDescription:
    if not device:
        raise InputError('it needs a device: give --device H100, or set device = "H100"')
    if rule.launch is None:
        raise InputError("it needs a launch: add `with FILE.py:FUNC`, or give its gate a `launch`")
    return rule.launch


def _judged(skip: Result, outcome: Outcome) -> Result:
    """Every problem must hold, so the one that is nearest to breaking the rule decides."""
    if isinstance(outcome, Untimed):
        return replace(skip, status=ERROR, message=f"the time is not known: {outcome.cause}")
    assert skip.rule
    bound = skip.rule.bound
    pick = max if bound.comparison.startswith("<") else min
    worst: Estimate = pick(outcome, key=lambda estimate: estimate.microseconds)
    found, device = round(worst.microseconds, 1), worst.target.name
    uncalibrated = "" if worst.is_calibrated else f"the {device} is uncalibrated"
    problem = f" for {worst.problem}" if worst.problem else ""
    return replace(
        skip,
        status=PASS if bound.holds(found) else FAIL,
        found=found,
        message=f"predicted {found:,} on the {device}{problem}; bound by {worst.bound_text}",
        data={
            "ran_on": "cpu",
            "method": "sample",
            "device": device,
            "microseconds": found,
            "bound": worst.bound,
            "calibrated": worst.is_calibrated,
        },
        details=Details(caution=worst.caution or uncalibrated),
    )
