"""The account of a run: whatever was asked, and has no result at the end, is an error.

Gates are accounted for here, directives in `directives.py`, and a baseline's entries in
`compare/baseline.py`.
Only a result keeps a promise. So a waiver, which changes one result, cannot excuse another.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.gate.directives import Answered, unfollowed_directives
from sassprobe.gate.plan import Duty, Plan
from sassprobe.isa.arch import Arch, ArchRange
from sassprobe.loading import coverage
from sassprobe.loading.requests import Reading, Request
from sassprobe.results import Claim, Result, Topic
from sassprobe.rules.claims import Rule
from sassprobe.sass.names import KernelIndex
from sassprobe.toolkit.discover import Toolkit


class Promise(NamedTuple):
    """A rule will have a result, in one of these files and on one of these archs."""

    duty: Duty
    rule: Rule
    label: str
    requests: Sequence[Request]
    archs: ArchRange | None


def promises(plan: Plan) -> Iterator[Promise]:
    """A gate that the command line narrows may have lost all of its kernels, and rightly."""
    for duty in plan.duties if not plan.narrowing.kernels else ():
        gate = duty.gate
        if duty.is_partial or not duty.requests:
            continue
        targets = {label: [r for _, r in files] for label, files in duty.targets.items()}
        if gate.kernels or gate.exclude:  # they may be in any one of its targets
            targets = {next(iter(targets)): duty.requests}
        archs = plan.share or gate.archs
        for label, requests in targets.items():
            for span in archs.ranges if archs else [None]:
                yield from (Promise(duty, rule, label, requests, span) for rule in gate.rules)


def account(
    plan: Plan, readings: Mapping[Request, Reading], results: Sequence[Result], toolkit: Toolkit
) -> list[Result]:
    """The results that say what is missing, given all the others."""
    missing = [*_missing_archs(plan, readings), *_missing_kernels(plan, readings, toolkit)]
    missing += _stale_variants(plan, readings)
    answered: dict[tuple[Claim, str], set[Arch | None]] = {}
    for result in (*results, *missing):
        answered.setdefault((result.claim, result.target), set()).add(result.arch)

    reported = {result.origin for result in missing if result.claim is Topic.INPUT}
    for promise in promises(plan):
        origin = promise.duty.gate.origin
        if origin not in reported and not _is_kept(promise, readings, answered):
            reported.add(origin)
            among = f" on {promise.archs}" if promise.archs else ""
            message = f"nothing to check: it holds no kernel that the rules are for{among}"
            missing.append(replace(Result.of_error(promise.label, message), origin=origin))
    return [*missing, *unfollowed_directives(plan, list(readings.values()), answered)]


def _stale_variants(plan: Plan, readings: Mapping[Request, Reading]) -> Iterator[Result]:
    chosen = (d for d in plan.duties if d.is_profiled or d.gate.kernels or plan.narrowing.kernels)
    targets = {label: files for duty in chosen for label, files in duty.targets.items()}
    for label, files in targets.items():
        yield from coverage.stale_variants(label, (r for _, r in files if readings[r].cubins))


def _missing_archs(plan: Plan, readings: Mapping[Request, Reading]) -> Iterator[Result]:
    seen = set()
    for duty in plan.duties:
        for label, files in duty.targets.items():
            if (key := tuple(files)) not in seen:
                seen.add(key)
                for result in coverage.missing_archs(label, [(f, readings[r]) for f, r in files]):
                    # Narrowing hands a gate single files, and some may be for the host alone.
                    if not (duty.is_partial and result.claim is Topic.INPUT):
                        yield result


def _missing_kernels(
    plan: Plan, readings: Mapping[Request, Reading], toolkit: Toolkit
) -> Iterator[Result]:
    named: dict[Request, set[str]] = {}
    for request, duties in plan.duties_of.items():
        reading = readings[request]
        index = KernelIndex((duty.gate.kernels, duty.gate) for duty in duties)
        symbols = set(reading.unread).union(*reading.symbols.values()) if index.globs else ()
        named[request] = {glob for symbol in symbols for glob in index.globs.matching_globs(symbol)}

        def is_required(symbol: str, arch: Arch) -> bool:
            return any(
                not rule.conditions.archs or arch in rule.conditions.archs
                for gate in index.lookup(symbol)  # noqa: B023 (called at once)
                if (gate.kernels or plan.narrowing.kernels) and gate.selects(symbol)
                for rule in gate.rules
            )

        yield from coverage.kernels_lacking_archs(reading, is_required, toolkit)

    for duty in plan.duties:
        read = [readings[request] for request in duty.requests]
        if duty.is_partial or not read or any(reading.is_refused for reading in read):
            continue
        for glob in duty.gate.kernels.globs if any(r.symbols or r.unread for r in read) else ():
            if not any(glob in named[request] for request in duty.requests):
                unmatched = coverage.no_match(next(iter(duty.targets)), glob, read)
                yield replace(unmatched, origin=duty.gate.origin)
    if readings:
        label = next(label for duty in plan.duties for label in duty.targets)
        yield from coverage.unmatched_globs(label, plan.narrowing.kernels, list(readings.values()))


def _is_kept(promise: Promise, readings: Mapping[Request, Reading], answered: Answered) -> bool:
    def covers(arch: Arch | None) -> bool:
        return promise.archs is None or arch is None or promise.archs.covers(arch)

    gate = promise.duty.gate
    for request in promise.requests:
        reading = readings[request]
        if reading.is_refused or any(map(covers, answered.get((promise.rule, request.label), ()))):
            return True
        # Otherwise a result must say that the very code it is for has no SASS.
        is_unread = reading.has_unread_code and not (gate.kernels or gate.exclude)
        if is_unread or any(map(gate.selects, reading.unread)):
            return True
        said_to_lack = answered.get((Topic.UNCHECKED, request.label), ())
        if promise.archs and any(map(covers, said_to_lack)):
            symbols = (symbol for own in reading.symbols.values() for symbol in own)
            if promise.archs in reading.lacking or any(map(gate.selects, symbols)):
                return True
    return False
