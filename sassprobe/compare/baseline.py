"""Recording today's code as a baseline, and holding later code to it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe._files import display_path
from sassprobe.compare.baseline_file import Baseline
from sassprobe.compare.deep import not_compared, with_analysis_of
from sassprobe.compare.kinds import Tolerance, lost_ptx
from sassprobe.compare.observed import Observed
from sassprobe.compare.pairing import is_retuned, pair_files, pair_up, successors
from sassprobe.compare.profile import FORMAT, Profile
from sassprobe.compare.regressions import weigh
from sassprobe.isa.arch import Arch
from sassprobe.loading.requests import LoadResult, Request
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, WAIVED, Absent, Result, Topic, Worse
from sassprobe.sass.names import qualified_name, signature, split_variant
from sassprobe.targets.files import Kind
from sassprobe.targets.selection import Selection
from sassprobe.targets.triton_cache import without_hash

_Functions = dict[str, dict[Arch, list[Profile]]]
_LOST = Worse("lost")
_NOT_IN_FORMAT = {
    1: "copies, waits, loads in flight, barriers, fences, setmaxnreg, tensor types, alloca or PTX",
    2: "grid-dependency waits, __syncwarp, what each barrier separates, or cycles outside the main "
    "loop",
}


class Comparison(NamedTuple):
    results: list[Result]
    revised: dict[Result, Result]  # the failures of rules, in the light of the baseline


def _path(request: Request) -> str:
    file = request.file
    is_a_variant = file.kind is Kind.BINARY and file.path.suffix == ".cubin"
    return os.path.abspath(without_hash(file.path) if is_a_variant else file.path)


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
    load_results: Sequence[LoadResult],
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
    read: dict[str, list[LoadResult]] = {}
    for load_result in load_results:
        if load_result.held or load_result.problems:
            read.setdefault(_path(load_result.request), []).append(load_result)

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
        for observed in (seen for path in news for seen in observed_in.get(path, ())):
            current.setdefault(_key(observed, recorded), []).append(observed)
        file_results = [load_result for path in news for load_result in read[path]]
        former = _former_names(recorded, current, file_results)

        pairs: list[tuple[Observed, Profile]] = []
        for (name, arch), duplicates in current.items():
            was = former.get((name, arch), name)
            before = recorded.get(was, {}).pop(arch, [])
            if len(before) > len(duplicates) and before[0].format > 1:
                results.append(_fewer_duplicates(len(before), duplicates))
            for observed, partner in _partners(before, duplicates, tolerance):
                results += _changes(partner, observed, tolerance, was)
                if partner:
                    revised.update(_known_failures(partner, observed))
                    pairs.append((observed, partner))
        results += _of_whole_files(pairs, tolerance)
        results += _unmet(recorded, file_results, narrowing)
    return Comparison(results, revised)


def _key(observed: Observed, recorded: _Functions) -> tuple[str, Arch]:
    """Format 1 knew Triton's variants only as duplicates of one name."""
    name = signature(observed.function.symbol)
    bare, _ = split_variant(name)
    return bare if name not in recorded and bare in recorded else name, observed.function.arch


def _former_names(
    recorded: _Functions,
    current: Collection[tuple[str, Arch]],
    load_results: Sequence[LoadResult],
) -> dict[tuple[str, Arch], str]:
    """A kernel has a successor only if it is gone from the file, and not just from this run."""
    former = {}
    for arch in {arch for _, arch in current}:
        news = {name for name, its in current if its == arch}
        olds = {name for name, archs in recorded.items() if arch in archs}
        if news - olds and olds - news:
            there = {
                signature(s)
                for load_result in load_results
                for s in load_result.symbols.get(arch, ())
            }
            found = successors(olds - (there - news), news)
            former.update({(new, arch): old for new, old in found.items()})
    return former


def _of_whole_files(
    pairs: Sequence[tuple[Observed, Profile]], tolerance: Tolerance
) -> Iterator[Result]:
    """What would be the same for thousands of functions is said once."""
    without_ptx: Counter[str] = Counter()
    older_formats: dict[tuple[str, int], None] = {}
    for observed, old in pairs:
        label, new = observed.request.label, observed.profile
        without_ptx[label] += old.ptx > new.ptx
        if old.format < FORMAT and not (old.format > 1 and _is_unchanged(old, new)):
            older_formats[label, old.format] = None
    for label, count in without_ptx.items():
        if count > tolerance.ptx:
            yield Result(label, Worse("ptx"), FAIL, found=count, message=lost_ptx(count))
    for label, version in older_formats:
        message = (
            f"its baseline has format {version}, without {_NOT_IN_FORMAT[version]}; "
            "`sassprobe baseline` adds them"
        )
        yield Result(label, Topic.BASELINE, SKIPPED, message=message)


def _is_unchanged(old: Profile, new: Profile) -> bool:
    return old.identity is not None and old.identity == new.identity


def _absent_file(path: str, is_expected: bool) -> Result:
    label = display_path(path)
    if is_expected:
        return Result(label, _LOST, FAIL, message="it is in the baseline, but is gone")
    message = "it is in the baseline, but not in this run"
    return Result(label, Topic.BASELINE, SKIPPED, message=message)


def _fewer_duplicates(recorded: int, left: Sequence[Observed]) -> Result:
    """A library's copies of one template come and go with its sources, and so do not fail."""
    request, function = left[0].request, left[0].function
    message = f"the baseline has {recorded} functions of this name, and now there are {len(left)}"
    if request.file.kind is Kind.SOURCE or split_variant(function.symbol)[1]:
        return Result(request.label, _LOST, FAIL, function, found=len(left), message=message)
    message = "the baseline has more functions of the same name"
    return Result(request.label, Topic.BASELINE, SKIPPED, function, message=message)


def _partners(
    olds: Sequence[Profile], news: Sequence[Observed], tolerance: Tolerance
) -> list[tuple[Observed, Profile | None]]:
    if not olds:
        return [(observed, None) for observed in news]
    numbers = pair_up(olds, [observed.entry for observed in news], news[0].function.arch, tolerance)
    return [(observed, olds[number]) for observed, number in zip(news, numbers, strict=True)]


def _changes(
    old: Profile | None, observed: Observed, tolerance: Tolerance, was: str
) -> list[Result]:
    label, function = observed.request.label, observed.function
    if old is None:
        message = "new since the baseline; write the baseline again to take it in"
        return [Result(label, Topic.BASELINE, SKIPPED, function, message=message)]
    if old.registers and observed.profile.registers is None:
        message = "a listing does not give the resources that the baseline holds; check the binary"
        return [Result(label, Topic.BASELINE, ERROR, function, message=message)]
    name = signature(function.symbol)
    if name != was == split_variant(name)[0]:  # recorded without its dynamic shared memory
        old, was = replace(old, shared=observed.profile.shared), name
    new, is_deep = observed.profile, old.deep and observed.profile.deep
    if is_deep and _is_unchanged(old, new):
        new = with_analysis_of(new, old)
    worse, trades = weigh(old, new, function.arch, tolerance, is_retuned(was, name))
    notes = [f"it follows {was}"] if was != name else []
    if worse:
        return [
            Result(
                label, Worse(kind), FAIL, function, found=found, message="; ".join([said, *notes])
            )
            for kind, found, said in worse
        ]
    notes += (f"trade: {trade}" for trade in trades)
    results = [Result(label, Topic.BASELINE, PASS, function, found=0, message="; ".join(notes))]
    if is_deep and not _is_unchanged(old, new):
        reasons = not_compared(old, new, tolerance)
        results += (Result(label, Topic.BASELINE, SKIPPED, function, message=r) for r in reasons)
    return results


def _known_failures(old: Profile, observed: Observed) -> Iterator[tuple[Result, Result]]:
    for result in observed.failures:
        rule = result.rule
        if rule is None or rule.assertion not in old.accepted:
            continue
        before, now = old.accepted[rule.assertion], result.found or 0
        # A rule that lost all that it speaks of found 0, which is no improvement.
        vanished = rule.bound.holds(now) and not rule.bound.holds(before)
        if rule.bound.distance(now) <= rule.bound.distance(before) and not vanished:
            yield result, replace(result, status=WAIVED, excuse="in the baseline")
        else:
            message = f"{result.message}; the baseline had {before}".lstrip("; ")
            yield result, replace(result, message=message)


def _unmet(
    entries: _Functions, load_results: Sequence[LoadResult], narrowing: Selection
) -> Iterator[Result]:
    """The results for the entries that met no function."""
    if any(load_result.is_refused for load_result in load_results):
        return
    label = load_results[0].request.label
    held = {arch for load_result in load_results for arch in load_result.held}
    filters = {(r.request.archs, r.request.kernels.globs): r.request for r in load_results}.values()
    unread = {signature(symbol) for load_result in load_results for symbol in load_result.unread}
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
        if any(load_result.ptx for load_result in load_results):
            message += "; if those were assembled from PTX, give --assemble-ptx and --arch again"
        yield Result(label, _LOST, FAIL, Absent(arch=arch), found=0, message=message)
    if ungated:
        message = f"no gate takes in {ungated:,} of its functions in the baseline"
        yield Result(label, Topic.BASELINE, SKIPPED, message=message)
