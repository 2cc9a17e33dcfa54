"""Recording today's code as a baseline, and holding later code to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sassprobe._files import display_path
from sassprobe.compare.baseline_file import Baseline
from sassprobe.compare.profile import Profile
from sassprobe.compare.regressions import Tolerance, pair_up, regressions
from sassprobe.isa.arch import Arch
from sassprobe.load.loader import Request
from sassprobe.results import BASELINE, ERROR, FAIL, PASS, SKIPPED, WAIVED, Result
from sassprobe.sass.function import Function
from sassprobe.sass.names import qualified_name, signature, with_new_parameters

_Functions = dict[str, dict[Arch, list[Profile]]]


@dataclass(slots=True)
class Observed:
    """A function of this run, and the results of the rules that it failed."""

    request: Request
    function: Function
    profile: Profile
    failures: list[Result]


def _path(request: Request) -> str:
    return os.path.abspath(request.file.path)


def _with_failures(observed: Observed) -> Profile:
    accepted = {
        result.claim.claim: int(result.found or 0)
        for result in observed.failures
        if result.claim and result.status == FAIL
    }
    return replace(observed.profile, accepted=dict(sorted(accepted.items())))


def record(observations: Sequence[Observed]) -> Baseline:
    baseline: Baseline = {}
    for observed in observations:
        function = observed.function
        archs = baseline.setdefault(_path(observed.request), {}).setdefault(
            signature(function.symbol), {}
        )
        archs.setdefault(function.arch, []).append(_with_failures(observed))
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


def _match_files(
    recorded: Sequence[str], current: Sequence[str]
) -> list[tuple[list[str], list[str]]]:
    """Files pair by path, then by name, since builds move. Whatever is left is pooled."""
    old, new = list(recorded), list(current)
    groups = []
    for key in (str, os.path.basename):
        olds: dict[str, list[str]] = {}
        news: dict[str, list[str]] = {}
        for paths, table in ((old, olds), (new, news)):
            for path in paths:
                table.setdefault(key(path), []).append(path)
        groups += [(olds[name], news[name]) for name in news if name in olds]
        old = [path for path in old if key(path) not in news]
        new = [path for path in new if key(path) not in olds]
    return [*groups, (old, new)] if new else [*groups, *(([path], []) for path in old)]


def compare(
    baseline: Baseline,
    observations: Sequence[Observed],
    requests: Sequence[Request],
    tolerance: Tolerance,
    is_expected: Callable[[str], bool],
) -> Iterator[Result]:
    """`is_expected` says whether this run should have met a recorded file."""
    by_path: dict[str, list[Observed]] = {}
    for observed in observations:
        by_path.setdefault(_path(observed.request), []).append(observed)
    asked: dict[str, list[Request]] = {}
    for request in requests:
        if request.held or request.is_broken:
            asked.setdefault(_path(request), []).append(request)
    for olds, news in _match_files(list(baseline), list(asked)):
        if not news:
            gone = is_expected(olds[0])
            message = "it is in the baseline, but " + ("is gone" if gone else "not in this run")
            rule, status = (f"{BASELINE} lost", FAIL) if gone else (BASELINE, SKIPPED)
            yield Result(display_path(olds[0]), rule, status, message=message)
            continue
        recorded: _Functions = {}
        for path in olds:
            for name, archs in baseline[path].items():
                for arch, profiles in archs.items():
                    recorded.setdefault(name, {}).setdefault(arch, []).extend(profiles)
        current: dict[tuple[str, Arch], list[Observed]] = {}
        for observed in (each for path in news for each in by_path.get(path, ())):
            current.setdefault(
                (signature(observed.function.symbol), observed.function.arch), []
            ).append(observed)
        for new, old in with_new_parameters(recorded, (name for name, _ in current)).items():
            recorded[new] = recorded.pop(old)
        for (name, arch), namesakes in current.items():
            yield from _compare_namesakes(
                recorded.get(name, {}).get(arch, []), namesakes, tolerance
            )
        own = [request for path in news for request in asked[path]]
        if not any(request.is_broken for request in own):
            yield from _lost(recorded, set(current), own)


def _compare_namesakes(
    olds: Sequence[Profile], news: Sequence[Observed], tolerance: Tolerance
) -> Iterator[Result]:
    arch = news[0].function.arch
    profiles = [_with_failures(observed) for observed in news]
    partners = [olds[n] for n in pair_up(olds, profiles, arch, tolerance)] if olds else []
    for number, observed in enumerate(news):
        label, function = observed.request.label, observed.function
        if not olds:
            message = "new since the baseline; write the baseline again to take it in"
            yield Result(label, BASELINE, SKIPPED, message=message, function=function)
            continue
        old = partners[number]
        if old.registers and observed.profile.registers is None:
            message = (
                "a listing does not give the resources that the baseline holds; check the binary"
            )
            yield Result(label, BASELINE, ERROR, message=message, function=function)
            continue
        _accept_known_failures(old, observed)
        found = regressions(old, observed.profile, arch, tolerance)
        for kind, value, message in found:
            yield Result(label, f"{BASELINE} {kind}", FAIL, value, message, function)
        if not found:
            yield Result(label, BASELINE, PASS, 0, function=function)


def _accept_known_failures(old: Profile, observed: Observed) -> None:
    for result in observed.failures:
        rule = result.claim
        if rule and result.status == FAIL and rule.claim in old.accepted:
            before, now = old.accepted[rule.claim], int(result.found or 0)
            # A rule that lost all that it speaks of found 0, which is no improvement.
            vanished = rule.bound.holds(now) and not rule.bound.holds(before)
            if rule.bound.distance(now) <= rule.bound.distance(before) and not vanished:
                result.status, result.why = WAIVED, "in the baseline"
            else:
                result.message = f"{result.message}; the baseline had {before}".lstrip("; ")


def _lost(
    recorded: _Functions, current: set[tuple[str, Arch]], requests: Sequence[Request]
) -> Iterator[Result]:
    label, rule = requests[0].label, f"{BASELINE} lost"
    held = {arch for request in requests for arch in request.held}
    lost_archs: dict[Arch, int] = {}
    for name, archs in recorded.items():
        for arch in archs:
            if (name, arch) in current or not any(r.covers(name, arch) for r in requests):
                continue
            if arch in held:
                message = "this kernel is gone; if it was renamed, write the baseline again"
                yield Result(label, rule, FAIL, 0, message, arch=arch, kernel=qualified_name(name))
            else:
                lost_archs[arch] = lost_archs.get(arch, 0) + 1
    for arch, count in sorted(lost_archs.items()):
        message = f"{arch} is gone; the baseline has {count} kernel(s) for it"
        yield Result(label, rule, FAIL, 0, message, arch=arch)
