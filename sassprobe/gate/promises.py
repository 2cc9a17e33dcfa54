"""The account of a run: whatever was asked, and has no result at the end, is an error.

Gates and directives are accounted for here, and a baseline's entries in `compare/baseline.py`.
Only a result keeps a promise. So a waiver, which changes one result, cannot excuse another.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.gate.plan import Duty, Plan
from sassprobe.isa.arch import Arch, ArchRange
from sassprobe.loading import coverage
from sassprobe.loading.reading import Reading, Request
from sassprobe.probe.build import Build
from sassprobe.probe.directives import Directive, Probe
from sassprobe.results import ERROR, Absent, Asker, Claim, Origin, Result, Topic
from sassprobe.rules.claims import Rule
from sassprobe.sass.names import KernelIndex
from sassprobe.toolkit.discover import Toolkit

_Answered = Mapping[tuple[Claim, str], set[Arch | None]]  # by claim and target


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
    for reading in readings.values():
        for built in reading.builds:
            missing += _unfollowed_directives(plan, reading, built, answered, toolkit)
    return missing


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
        symbols = set(reading.unread).union(*reading.symbols.values())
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


def _is_kept(promise: Promise, readings: Mapping[Request, Reading], answered: _Answered) -> bool:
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


def _unfollowed_directives(
    plan: Plan, reading: Reading, built: Build, answered: _Answered, toolkit: Toolkit
) -> Iterator[Result]:
    label, cuda = reading.request.label, toolkit.compiler.nvcc.version
    may_lack_results = reading.is_refused or bool(plan.narrowing.kernels)

    def is_unfollowed(probe: Probe, directive: Directive) -> bool:
        if not plan.follows(directive) or directive.claim.conditions.unmet(built.arch, cuda):
            return False
        is_answered = built.arch in answered.get((directive.claim, label), ())
        return probe in built.missing or not (is_answered or may_lack_results)

    for probe in built.source.probes:
        if due := [directive for directive in probe.directives if is_unfollowed(probe, directive)]:
            message = (
                f"this directive belongs to no function compiled for {built.arch}. If an #if "
                "leaves it out there, add an `on` condition; if it is a template, instantiate it"
            )
            if probe.declaration.kind == "function":
                message += "; if it is host code, it needs __device__ or __global__"
            subject = Absent(probe.declaration.name, built.arch)
            origin = Origin(Asker.DIRECTIVE, due[0].location)
            yield Result(label, Topic.INPUT, ERROR, subject, origin, message=message)
