"""Recording today's code as a baseline, and holding later code to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from sassprobe._files import display_path
from sassprobe.compare.baseline_file import Baseline
from sassprobe.compare.pairing import pair_files, pair_up
from sassprobe.compare.profile import Profile
from sassprobe.compare.regressions import Tolerance, regressions
from sassprobe.isa.arch import Arch
from sassprobe.loading.reading import Reading, Request
from sassprobe.loading.selection import Selection
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, WAIVED, Absent, Result, Topic, Worse
from sassprobe.sass.function import Function
from sassprobe.sass.names import qualified_name, signature, with_new_parameters

_Functions = dict[str, dict[Arch, list[Profile]]]
_LOST = Worse("lost")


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
            result.rule.claim: result.found or 0
            for result in self.failures
            if result.rule and result.status is FAIL
        }
        return replace(self.profile, accepted=dict(sorted(accepted.items())))


class Comparison(NamedTuple):
    results: list[Result]
    revised: dict[Result, Result]  # the failures of rules, in the light of the baseline


def _path(request: Request) -> str:
    return os.path.abspath(request.file.path)


def record(observations: Sequence[Observed]) -> Baseline:
    baseline: Baseline = {}
    for observed in observations:
        functions = baseline.setdefault(_path(observed.request), {})
        archs = functions.setdefault(signature(observed.function.symbol), {})
        archs.setdefault(observed.function.arch, []).append(observed.entry)
    return baseline


def keep_the_rest(
    new: Baseline, old: Baseline, is_outside: Callable[[str, str, Arch], bool]
) -> tuple[int, int]:
    """Copy the old entries that a narrowed run did not look at. Counts those, and the dropped."""
    kept = dropped = 0
    for path, functions in old.items():
        for name, archs in functions.items():
            for arch in archs.keys() - new.get(path, {}).get(name, {}).keys():
                if is_outside(path, name, arch):
                    new.setdefault(path, {}).setdefault(name, {})[arch] = archs[arch]
                    kept += len(archs[arch])
                else:
                    dropped += len(archs[arch])
    return kept, dropped


def compare(
    baseline: Baseline,
    observations: Sequence[Observed],
    readings: Sequence[Reading],
    narrowing: Selection,
    tolerance: Tolerance,
    is_expected: Callable[[str], bool],
) -> Comparison:
    """Each entry that `narrowing` takes in gets a result.

    `is_expected` says whether this run should have met a recorded file.
    """
    observed_in: dict[str, list[Observed]] = {}
    for observed in observations:
        observed_in.setdefault(_path(observed.request), []).append(observed)
    read: dict[str, list[Reading]] = {}
    for reading in readings:
        if reading.held or reading.problems:
            read.setdefault(_path(reading.request), []).append(reading)

    results: list[Result] = []
    revised: dict[Result, Result] = {}
    for olds, news in pair_files(list(baseline), list(read)):
        if not news:
            results.append(_absent_file(olds[0], is_expected(olds[0])))
            continue
        recorded: _Functions = {}
        for path in olds:
            for name, archs in baseline[path].items():
                for arch, profiles in archs.items():
                    recorded.setdefault(name, {}).setdefault(arch, []).extend(profiles)
        current: dict[tuple[str, Arch], list[Observed]] = {}
        for observed in (each for path in news for each in observed_in.get(path, ())):
            key = signature(observed.function.symbol), observed.function.arch
            current.setdefault(key, []).append(observed)
        for new, old in with_new_parameters(recorded, (name for name, _ in current)).items():
            recorded[new] = recorded.pop(old)

        for (name, arch), namesakes in current.items():
            before = recorded.get(name, {}).pop(arch, [])
            for observed, partner in _partners(before, namesakes, tolerance):
                results += _changes(partner, observed, tolerance)
                revised.update(_known_failures(partner, observed) if partner else ())
        results += _unmet(recorded, [reading for path in news for reading in read[path]], narrowing)
    return Comparison(results, revised)


def _absent_file(path: str, is_expected: bool) -> Result:
    label = display_path(path)
    if is_expected:
        return Result(label, _LOST, FAIL, message="it is in the baseline, but is gone")
    message = "it is in the baseline, but not in this run"
    return Result(label, Topic.BASELINE, SKIPPED, message=message)


def _partners(
    olds: Sequence[Profile], news: Sequence[Observed], tolerance: Tolerance
) -> list[tuple[Observed, Profile | None]]:
    if not olds:
        return [(observed, None) for observed in news]
    numbers = pair_up(olds, [each.entry for each in news], news[0].function.arch, tolerance)
    return [(observed, olds[number]) for observed, number in zip(news, numbers, strict=True)]


def _changes(old: Profile | None, observed: Observed, tolerance: Tolerance) -> list[Result]:
    label, function = observed.request.label, observed.function
    if old is None:
        message = "new since the baseline; write the baseline again to take it in"
        return [Result(label, Topic.BASELINE, SKIPPED, function, message=message)]
    if old.registers and observed.profile.registers is None:
        message = "a listing does not give the resources that the baseline holds; check the binary"
        return [Result(label, Topic.BASELINE, ERROR, function, message=message)]
    return [
        Result(label, Worse(kind), FAIL, function, found=found, message=message)
        for kind, found, message in regressions(old, observed.profile, function.arch, tolerance)
    ] or [Result(label, Topic.BASELINE, PASS, function, found=0)]


def _known_failures(old: Profile, observed: Observed) -> Iterator[tuple[Result, Result]]:
    for result in observed.failures:
        rule = result.rule
        if rule is None or rule.claim not in old.accepted:
            continue
        before, now = old.accepted[rule.claim], result.found or 0
        # A rule that lost all that it speaks of found 0, which is no improvement.
        vanished = rule.bound.holds(now) and not rule.bound.holds(before)
        if rule.bound.distance(now) <= rule.bound.distance(before) and not vanished:
            yield result, replace(result, status=WAIVED, excuse="in the baseline")
        else:
            message = f"{result.message}; the baseline had {before}".lstrip("; ")
            yield result, replace(result, message=message)


def _unmet(
    entries: _Functions, readings: Sequence[Reading], narrowing: Selection
) -> Iterator[Result]:
    """The results for the entries that met no function."""
    if any(reading.is_refused for reading in readings):
        return
    label = readings[0].request.label
    held = {arch for reading in readings for arch in reading.held}
    filters = {(r.request.archs, r.request.kernels.globs): r.request for r in readings}.values()
    unread = {signature(symbol) for reading in readings for symbol in reading.unread}
    lost_archs: dict[Arch, int] = {}
    ungated = 0
    for name, archs in entries.items():
        for arch in (arch for arch in archs if narrowing.takes(name, arch)):
            if not any(
                request.takes(arch) and request.kernels.matches(name) for request in filters
            ):
                ungated += 1
            elif arch not in held:
                lost_archs[arch] = lost_archs.get(arch, 0) + 1
            else:
                message = "this kernel is gone; if it was renamed, write the baseline again"
                if name in unread:
                    message = "this kernel no longer has SASS that can be read"
                subject = Absent(qualified_name(name), arch)
                yield Result(label, _LOST, FAIL, subject, found=0, message=message)
    for arch, count in sorted(lost_archs.items()):
        message = f"{arch} is gone; the baseline has {count} kernel(s) for it"
        yield Result(label, _LOST, FAIL, Absent(arch=arch), found=0, message=message)
    if ungated:
        message = f"no gate takes in {ungated:,} of its functions in the baseline"
        yield Result(label, Topic.BASELINE, SKIPPED, message=message)
