"""The part of a check that profiles functions, and compares them with the baseline."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sassprobe.compare.baseline import compare
from sassprobe.compare.observed import Observed
from sassprobe.compare.profiling import demand_for, profiles_of
from sassprobe.gate.plan import Plan
from sassprobe.loading.requests import Loaded, LoadResult, Progress, Request
from sassprobe.results import FAIL, Result


class Profiler:
    def __init__(self, plan: Plan, jobs: int, progress: Progress) -> None:
        self._plan, self._jobs, self._progress = plan, jobs, progress
        self._requests = {r for run in plan.gate_runs if run.is_profiled for r in run.requests}
        self.demand = demand_for(plan.is_deep)
        self.observations: list[Observed] = []

    def observe(
        self, results_of: Mapping[Loaded, Sequence[Result]], with_launch: Callable[[Loaded], Loaded]
    ) -> list[Result]:
        """Profiles a batch of functions. Returns an error for each that could not be profiled."""
        chosen = [
            loaded
            for loaded, results in results_of.items()
            if loaded.request in self._requests
            and (results or loaded.request.kernels.matches(loaded.function.symbol))
        ]
        known = self._plan.deep_entries if self._plan.is_deep else None
        profiles = profiles_of(list(map(with_launch, chosen)), known, self._jobs, self._progress)
        errors = []
        for loaded, profile in zip(chosen, profiles, strict=True):
            if isinstance(profile, str):
                errors.append(loaded.request.refusal(profile, loaded.function.arch))
            else:
                failures = [result for result in results_of[loaded] if result.status is FAIL]
                self.observations.append(
                    Observed(loaded.request, loaded.function, profile, failures)
                )
        return errors

    def with_regressions(
        self, results: list[Result], load_results: Mapping[Request, LoadResult]
    ) -> list[Result]:
        """Waives the failures that the baseline accepts, and adds what got worse since."""
        plan = self._plan
        if plan.baseline is None:  # one is being recorded
            return results
        profiled = [load_results[r] for r in plan.gate_runs_of if r in self._requests]
        narrowing = replace(plan.narrowing, archs=plan.share or plan.narrowing.archs)
        changes, revised = compare(
            plan.baseline,
            self.observations,
            profiled,
            narrowing,
            plan.config.tolerance,
            plan.expects,
        )
        return [*(revised.get(result, result) for result in results), *changes]
