"""`baseline`: writing down today's code, or the part of it that was named."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sassprobe.compare.baseline import keep_the_rest, record
from sassprobe.compare.baseline_file import read_baseline, write_baseline
from sassprobe.compare.observed import Observed
from sassprobe.errors import InputError
from sassprobe.gate.check import conclude, run
from sassprobe.gate.plan import Plan
from sassprobe.gate.waivers import apply_waivers
from sassprobe.isa.arch import Arch
from sassprobe.loading.requests import Progress
from sassprobe.measure.mode import NO_STEPS
from sassprobe.results import FAIL, Report
from sassprobe.targets.paths import Place, PlaceIndex
from sassprobe.toolkit.discover import Toolkit

BASELINE_NAME = "sassprobe-baseline.json"


class Recorded(NamedTuple):
    problems: Report
    functions: int = 0  # none if nothing was written
    accepted: int = 0
    kept: int = 0
    dropped: int = 0


def record_baseline(plan: Plan, path: Path, toolkit: Toolkit, progress: Progress) -> Recorded:
    report, observations = run(plan, toolkit, NO_STEPS, progress)
    cautions, report = report.warnings, conclude(report, plan)
    about_input = (r for r in report.results if r.is_bad or not r.kernel)
    problems = Report([result for result in about_input if result.status is not FAIL], cautions)
    if problems.bad or not observations:
        return Recorded(problems)

    named = PlaceIndex((place, place) for place in plan.narrowing.places)
    targets = (target for gate in plan.config.gates for target in gate.targets)
    gated = PlaceIndex((target, target) for target in targets if isinstance(target, Place))

    def was_narrowed_away(file: str, name: str, arch: Arch) -> bool:
        is_named, is_gated = bool(named.lookup(file)), bool(gated.lookup(file))
        if plan.narrowing.targets and not is_named:
            return is_gated
        return (is_named or is_gated) and not plan.narrowing.takes(name, arch)

    recorded, kept, dropped = record(_with_waivers(observations, plan)), 0, 0
    with suppress(InputError):  # writing it again is the cure for a damaged one
        old = read_baseline(path) if path.is_file() else {}
        kept, dropped = keep_the_rest(recorded, old, was_narrowed_away)
    write_baseline(recorded, path)
    return Recorded(problems, len(observations), report.counts[FAIL], kept, dropped)


def _with_waivers(observations: Sequence[Observed], plan: Plan) -> list[Observed]:
    """A waived failure is not accepted too, or deleting its waiver would change nothing."""
    failures = [failure for observed in observations for failure in observed.failures]
    outcomes, _ = apply_waivers(failures, plan.config.waivers, is_whole_project=False)
    remaining = iter(outcomes)
    return [
        replace(observed, failures=list(islice(remaining, len(observed.failures))))
        if observed.failures
        else observed
        for observed in observations
    ]
