"""The part of a check that profiles functions, and compares them with the baseline."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sassprobe.compare.baseline import compare
from sassprobe.compare.observed import Observed
from sassprobe.compare.profile import Profile
from sassprobe.compare.profiling import demand_for, profiles_of
from sassprobe.gate.plan import Plan
from sassprobe.loading.requests import Loaded, LoadResult, Progress, Request
from sassprobe.results import FAIL, Result
from sassprobe.rules.launches import LaunchDescription
from sassprobe.toolkit.discover import Toolkit


class Profiler:
    def __init__(self, plan: Plan, toolkit: Toolkit, progress: Progress) -> None:
        self._plan, self._toolkit, self._progress = plan, toolkit, progress
        self._requests = {r for run in plan.gate_runs if run.is_profiled for r in run.requests}
        self.demand = demand_for(plan.is_deep)
        self.observations: list[Observed] = []

    def observe(
        self,
        results_of: Mapping[Loaded, Sequence[Result]],
        with_launch: Callable[[Loaded], Loaded],
        described: Callable[[Loaded], LaunchDescription | None],
    ) -> list[Result]:
        """Profiles a batch of functions. Returns an error for each that could not be profiled."""
        chosen = [
            loaded
            for loaded, results in results_of.items()
            if loaded.request in self._requests
            and (results or loaded.request.kernels.matches(loaded.function.symbol))
        ]
        known = self._plan.deep_entries if self._plan.is_deep else None
        launched = list(map(with_launch, chosen))
        profiles = profiles_of(launched, known, self._toolkit.jobs, self._progress)
        if known is not None:
            self._add_times(profiles, launched, list(map(described, chosen)))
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

    def _add_times(
        self,
        profiles: list[Profile | str],
        functions: Sequence[Loaded],
        launches: Sequence[LaunchDescription | None],
    ) -> None:
        """To the profiles of the kernels that have a launch, and whose code is not recorded."""
        plan, untimed, asked = self._plan, {}, []
        for number, (loaded, launch) in enumerate(zip(functions, launches, strict=True)):
            profile, function = profiles[number], loaded.function
            if launch is None or isinstance(profile, str) or not function.is_kernel:
                continue
            if (function.arch, profile.identity) not in plan.deep_entries:
                untimed[number] = profile
                asked.append((loaded, launch))
        has_times = any(entry.times for entry in plan.deep_entries.values())
        if not asked or not (plan.records_deep or has_times):
            return
        from sassprobe.compare.launched import with_times  # which loads the back ends

        device = plan.config.with_defaults(plan.narrowing).device
        timed = with_times(list(untimed.values()), asked, device, self._toolkit, self._progress)
        for number, profile in zip(untimed, timed, strict=True):
            # A tiny launch, such as one for `sanitize`, would hide every later slowdown.
            if not (plan.records_deep and profile.is_launch_tiny):
                profiles[number] = profile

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
