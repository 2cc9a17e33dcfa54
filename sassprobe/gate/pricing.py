"""Pricing the findings of lint: in cycles, or as shares of a launch's time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from sassprobe._limits import PRICED_FUNCTIONS
from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.edits import Edits
from sassprobe.binary.rescan import decoded_whole
from sassprobe.errors import InputError
from sassprobe.gate.function_store import FunctionStore
from sassprobe.gate.launches import Asked
from sassprobe.gate.plan import Plan
from sassprobe.lint.edits import edits_for
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.prices import WORTH_CURING, Place, cycles_saved, places_of
from sassprobe.loading.parallel import shared_out
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.results import FAIL, PASS, Result
from sassprobe.rules.launches import LaunchDescription
from sassprobe.sass.function import Function
from sassprobe.sass.names import family_name
from sassprobe.toolkit.discover import Toolkit

if TYPE_CHECKING:
    from sassprobe.timing.estimate import Estimate

_COST = 10  # of simulating an instruction, beside analysing it
_USUAL_FUNCTION = 1000  # instructions; a larger function counts as several towards the limit
_MOST_PLACES = 16  # of one kernel, that are priced in its launch


class _Launched(NamedTuple):
    loaded: Loaded
    launch: LaunchDescription
    results: Sequence[Result]
    places: Sequence[Place]
    cures: Sequence[Edits]


def _places(results: Sequence[Result]) -> list[Place]:
    places = [place for result in results for place in places_of(result.check, result.findings)]
    return sorted(places, key=lambda place: place.findings[0].rank)


def _wants_cycles(result: Result) -> bool:
    """A large input has many hints, in long functions. Only those that a rule names are priced."""
    if not (result.function and places_of(result.check, result.findings)):
        return False
    return result.status is FAIL or not result.function.fingerprint


def _revised(result: Result, revisions: Mapping[Finding, Finding]) -> Result:
    """It passes if only hints are left, unless its rule names the check."""
    if not any(finding in revisions for finding in result.findings):
        return result
    assert result.rule and result.details and result.details.review
    findings = [revisions.get(finding, finding) for finding in result.findings]
    findings.sort(key=lambda finding: (finding.is_hint, finding.rank))
    details = result.details._replace(review=result.details.review._replace(findings=findings))
    passes = result.status is FAIL and findings[0].is_hint and not result.rule.is_named
    return replace(result, status=PASS if passes else result.status, details=details)


class Pricer:
    """It takes a run's batches as they come, while their instructions are still decoded."""

    def __init__(self, plan: Plan, toolkit: Toolkit, progress: Progress) -> None:
        self._toolkit, self._progress = toolkit, progress
        self._typed = plan.narrowing.described
        self._device = plan.config.with_defaults(plan.narrowing).device
        self._functions_left = PRICED_FUNCTIONS.value
        self._worst: dict[str, tuple[float, ...]] = {}  # the rank of each check's worst so far

    def priced(self, asked: Sequence[Asked], judged: list[list[Result]]) -> list[list[Result]]:
        """`judged` has the results of each that was asked."""
        in_cycles = self._in_cycles([result for results in judged for result in results])
        judged = [[in_cycles.get(result, result) for result in results] for results in judged]
        in_time = self._in_time(asked, judged)
        return [[in_time.get(result, result) for result in results] for results in judged]

    def _chosen(self, results: Sequence[Result]) -> dict[Function, list[Result]]:
        """Simulating takes longer than linting, so past the limit only a new worst is priced."""
        chosen: dict[Function, list[Result]] = {}
        for result in _most_telling_first(results):
            assert result.function
            rank = result.findings[0].rank
            is_worst = result.check not in self._worst or rank < self._worst[result.check]
            if is_worst:
                self._worst[result.check] = rank
            if result.function not in chosen and (is_worst or self._functions_left > 0):
                chosen[result.function] = []
                size = result.function.code.size_bound()
                self._functions_left -= max(1, size // _USUAL_FUNCTION)
            if result.function in chosen:
                chosen[result.function].append(result)
        return chosen

    def _in_cycles(self, results: Sequence[Result]) -> dict[Result, Result]:
        chosen = self._chosen(results)
        places = {function: _places(of_function) for function, of_function in chosen.items()}
        priced: dict[Result, Result] = {}
        for function, cycles in self._prices(places):
            revisions = {finding: finding._replace(cycles=cycles[finding]) for finding in cycles}
            priced.update((result, _revised(result, revisions)) for result in chosen[function])
        return priced

    def _prices(
        self, places: Mapping[Function, list[Place]]
    ) -> Iterator[tuple[Function, dict[Finding, int]]]:
        """Those of a large input are stored, as its findings are."""
        store, missing = FunctionStore(self._toolkit, "prices"), []
        for function in places:
            if (stored := store.get(function, places[function])) is None:
                missing.append(function)
            else:
                yield function, stored
        for wave in decoded_whole(missing, self._toolkit):
            asked = [(whole, places[function]) for function, whole in wave.items()]
            for function, cycles in zip(wave, self._cycles_saved(asked), strict=True):
                store.put(function, places[function], cycles)
                yield function, cycles
        store.flush()

    def _cycles_saved(
        self, asked: Sequence[tuple[Function, list[Place]]]
    ) -> list[dict[Finding, int]]:
        def saved(number: int) -> dict[Finding, int]:
            function, places = asked[number]
            return cycles_saved(Inspection(Body(function)), places)

        functions = [function for function, _ in asked]
        return shared_out(saved, functions, self._toolkit.jobs, self._progress, cost=_COST)

    def _in_time(
        self, asked: Sequence[Asked], judged: Sequence[Sequence[Result]]
    ) -> dict[Result, Result]:
        kernels = []
        for one, results in zip(asked, judged, strict=True):
            launch, function = self._typed or one.gates_launch, one.case.function
            places = _places(results)[:_MOST_PLACES] if launch and function.is_kernel else []
            if launch and (cures := _cures(function, places)):
                loaded = one.loaded._replace(function=function)
                kernels.append(_Launched(loaded, launch, results, places, cures))
        if not kernels:
            return {}
        from sassprobe.timing.hosts import estimates_anywhere  # which loads the back ends

        launches = [(kernel.loaded, kernel.launch) for kernel in kernels]
        edits = [kernel.cures for kernel in kernels]
        outcomes = estimates_anywhere(launches, self._device, self._toolkit, self._progress, edits)
        priced: dict[Result, Result] = {}
        for kernel, outcome in zip(kernels, outcomes, strict=True):
            if not isinstance(outcome, list):
                priced.update((r, _cautioned(r, outcome.cause)) for r in kernel.results)
            # A gate's launch may be a tiny one for `sanitize`, in which nothing seems to matter.
            elif self._typed or any(estimate.bound != "launch" for estimate in outcome):
                revisions = _with_shares(kernel.places, outcome)
                priced.update((result, _revised(result, revisions)) for result in kernel.results)
        return priced


def _most_telling_first(results: Sequence[Result]) -> list[Result]:
    """Each check's worst place, then each one's second worst, other instances, and the hints."""
    ranked = sorted(
        filter(_wants_cycles, results),
        key=lambda result: (result.status is not FAIL, result.findings[0].rank),
    )
    instances, places, order = Counter[object](), Counter[str](), {}
    for result in ranked:
        assert result.function
        place = result.check, result.findings[0].source or family_name(result.function.symbol)
        places[result.check] += not instances[place]
        instances[place] += 1
        order[result] = result.status is not FAIL, instances[place], places[result.check]
    return sorted(ranked, key=order.__getitem__)


def _with_shares(places: Sequence[Place], estimates: Sequence[Estimate]) -> dict[Finding, Finding]:
    """Of several problems, the one that gains most counts."""
    revisions = {}
    for position, place in enumerate(places):
        share = max(_share(one.microseconds, one.edited, position) for one in estimates)
        reason = f"a cure would gain under {WORTH_CURING:.0%}" if share < WORTH_CURING else ""
        for finding in place.findings:
            revisions[finding] = finding._replace(share=share, hint_reason=reason)
    return revisions


def _cures(function: Function, places: Sequence[Place]) -> list[Edits]:
    """Each place cured alone. Of several, then all but each one, and then all."""
    cured = [place.cured for place in places]
    choices = [[one] for one in cured]
    if len(cured) > 1:
        choices += [*(cured[:n] + cured[n + 1 :] for n in range(len(cured))), cured]
    code = Inspection(Body(function))
    try:
        return [edits_for(code, choice) for choice in choices]
    except InputError:
        return []


def _share(microseconds: float, cured: Sequence[float], position: int) -> float:
    """One fault may hide behind another, so it is also cured after all the others."""
    saved = microseconds - cured[position]
    if len(cured) > 1:
        saved = max(saved, cured[len(cured) // 2 + position] - cured[-1])
    return max(0, saved / microseconds)


def _cautioned(result: Result, cause: str) -> Result:
    if not (result.findings and result.details):
        return result
    caution = f"its price is in cycles, since the launch's time is not known: {cause}"
    return replace(result, details=result.details._replace(caution=caution))
