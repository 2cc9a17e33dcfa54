"""What a run saw of a function, for a baseline to record or to judge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sassprobe.compare.profile import Profile
from sassprobe.loading.requests import Request
from sassprobe.results import FAIL, Result
from sassprobe.sass.function import Function


@dataclass(frozen=True)
class Observed:
    """A function of this run, and the results of the rules that it failed."""

    request: Request
    function: Function
    profile: Profile
    failures: Sequence[Result]

    @cached_property
    def entry(self) -> Profile:
        """What a baseline keeps of it."""
        accepted = {
            result.rule.assertion: result.found or 0
            for result in self.failures
            if result.rule and result.status is FAIL
        }
        if accepted == self.profile.accepted:
            return self.profile
        return replace(self.profile, accepted=dict(sorted(accepted.items())))
