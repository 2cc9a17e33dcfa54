"""Accounting for directives: each must have a result, and a header's is reported only once."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sassprobe._files import display_path
from sassprobe.gate.plan import Plan
from sassprobe.isa.arch import Arch
from sassprobe.loading.requests import LoadResult
from sassprobe.probe.build import Build
from sassprobe.probe.directives import Directive, Probe
from sassprobe.probe.sources import is_header
from sassprobe.results import ERROR, SKIPPED, Absent, Asker, Assertion, Origin, Result, Topic
from sassprobe.sass.names import signature

Answered = Mapping[tuple[Assertion, str], set[Arch | None]]  # by assertion and target


def unfollowed_directives(
    plan: Plan, load_results: Sequence[LoadResult], answered: Answered
) -> Iterator[Result]:
    builds = [(load_result, built) for load_result in load_results for built in load_result.builds]
    made: dict[Probe, set[Arch]] = {}
    instantiated_by: set[tuple[Probe, Path]] = set()
    for _, built in builds:
        for probe in set(built.source.probes) - set(built.missing):
            made.setdefault(probe, set()).add(built.arch)
            instantiated_by.add((probe, built.source.path))

    targets = {load_result.request.file.identity for load_result in load_results}
    reported: dict[tuple[Probe, str], Result] = {}
    for load_result, built in builds:
        label = load_result.request.label
        may_lack_results = load_result.is_refused or bool(plan.narrowing.kernels)
        for probe in built.source.probes:
            due, is_made = _due(plan, probe, built), built.arch in made.get(probe, ())
            if probe not in built.missing:
                due = [d for d in due if built.arch not in answered.get((d.assertion, label), ())]
                if due and not may_lack_results:
                    yield _without_function(label, probe, due[0], built.arch)
            elif due and probe.path == built.source.path:
                if not (is_made and is_header(probe.path)):
                    yield _without_function(label, probe, due[0], built.arch)
            # A source need not use a header's function, but if it does, it must on every arch.
            elif due and (probe not in made or (probe, built.source.path) in instantiated_by):
                is_error = not is_made and os.path.realpath(probe.path) in targets
                result = _without_instance(
                    probe, due[0], built if probe in made else None, is_error
                )
                reported.setdefault((probe, result.message), result)
    yield from (
        r for (probe, _), r in reported.items() if plan.narrowing.kernels.matches(probe.name)
    )


def _due(plan: Plan, probe: Probe, built: Build) -> list[Directive]:
    cuda = built.job.compiler.tool.version
    followed = filter(plan.follows, probe.directives)
    return [
        directive
        for directive in followed
        if not directive.assertion.conditions.unmet(built.arch, cuda)
    ]


def _without_function(label: str, probe: Probe, directive: Directive, arch: Arch) -> Result:
    message = (
        f"this directive belongs to no function compiled for {arch}. If an #if "
        "leaves it out there, add an `on` condition; if it is a template, instantiate it"
    )
    if probe.declaration.kind == "function":
        message += "; if it is host code, it needs __device__ or __global__"
    subject = Absent(probe.declaration.name, arch)
    origin = Origin(Asker.DIRECTIVE, directive.location)
    return Result(label, Topic.INPUT, ERROR, subject, origin, message=message)


def _without_instance(
    probe: Probe, directive: Directive, lacking: Build | None, is_error: bool
) -> Result:
    """`lacking` is a compilation without the instance, when another of that source has it."""
    function = f"{probe.name} ({display_path(probe.path)}:{directive.location.line})"
    message = f"no checked source makes an instance of {function}"
    cure = "instantiate it in one, or check one that does"
    if lacking:
        source = lacking.part or display_path(lacking.source.path)
        message = f"{source} makes no instance of {function} for {lacking.arch}"
        cure = "if an #if leaves it out there, add an `on` condition"
    return Result(
        display_path(probe.path),
        Topic.UNCHECKED,
        ERROR if is_error else SKIPPED,
        Absent(probe.name, lacking.arch if lacking else None),
        Origin(Asker.DIRECTIVE, directive.location),
        message=f"{message}; {cure}" if is_error else message,
    )


def without_repeats(results: Sequence[Result]) -> list[Result]:
    """Several sources may make the same instance of a header's function, with the same verdict."""
    first_target: dict[object, str] = {}

    def is_first(result: Result) -> bool:
        if result.origin.asker is not Asker.DIRECTIVE:
            return True
        name = signature(result.function.symbol) if result.function else result.kernel
        verdict = result.status, result.found, result.message, result.toolkit
        key = result.origin.location, result.assertion.text, name, result.arch, verdict
        part = result.function.part if result.function else ""
        return first_target.setdefault(key, result.target + part) == result.target + part

    return list(filter(is_first, results))
