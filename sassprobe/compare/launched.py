"""What a launch adds to profiles: its block, and its predicted times."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import replace

from sassprobe._files import read_text
from sassprobe.compare.profile import Profile
from sassprobe.errors import InputError
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.measure.known_launches import known_launches
from sassprobe.rules.launches import LaunchDescription, PythonFunction
from sassprobe.timing.estimate import Estimate
from sassprobe.timing.hosts import estimates_anywhere
from sassprobe.timing.job import Untimed
from sassprobe.timing.model import VERSION
from sassprobe.toolkit.discover import Toolkit


def in_their_blocks(
    functions: Sequence[Loaded], launch: LaunchDescription, toolkit: Toolkit
) -> list[Loaded]:
    """Each with the launch's block and shared memory. One that it does not fit stays as it is."""
    known = known_launches([(loaded, launch) for loaded in functions], toolkit)
    return [
        loaded
        if isinstance(found, InputError)
        else loaded.launched(found[0]._replace(arguments=None))
        for loaded, found in zip(functions, known, strict=True)
    ]


def with_times(
    profiles: Sequence[Profile],
    asked: Sequence[tuple[Loaded, LaunchDescription]],
    device: str,
    toolkit: Toolkit,
    progress: Progress,
) -> list[Profile]:
    outcomes = estimates_anywhere(asked, device, toolkit, progress)
    return [
        replace(profile, why_untimed=outcome.cause, launch_faults=outcome.is_fault)
        if isinstance(outcome, Untimed)
        else _timed(profile, launch, outcome)
        for profile, (_, launch), outcome in zip(profiles, asked, outcomes, strict=True)
    ]


def _timed(profile: Profile, launch: LaunchDescription, estimates: Sequence[Estimate]) -> Profile:
    by_problem: dict[str, Estimate] = {}
    for number, estimate in enumerate(estimates, 1):
        is_taken = estimate.problem in by_problem
        by_problem[f"problem {number}" if is_taken else estimate.problem] = estimate
    first = estimates[0]
    return replace(
        profile,
        times={name: round(estimate.microseconds, 2) for name, estimate in by_problem.items()},
        launch=[first.target.name, _digest(launch, first, profile)],
        bounds={name: estimate.bound_text for name, estimate in by_problem.items()},
        is_time_uncalibrated=not first.is_calibrated,
        is_launch_tiny=all(estimate.bound == "launch" for estimate in estimates),
    )


def _digest(launch: LaunchDescription, estimate: Estimate, profile: Profile) -> str:
    """Of all that a time rests on, apart from the kernel."""
    described: object = launch
    if isinstance(launch, PythonFunction):
        described = launch.name, read_text(launch.file).split()
    rests_on = described, estimate.target, profile.timing, VERSION
    return f"{zlib.crc32(repr(rests_on).encode()):08x}"
