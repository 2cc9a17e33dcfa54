"""The account of a run: whatever was asked, and has no result at the end, is an error.

Gates are accounted for here, directives in `directives.py`, and a baseline's entries in
`compare/baseline.py`.
An expected result is met only by an actual one, so a waiver cannot hide that another is missing.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.gate.directives import Answered, unfollowed_directives
from sassprobe.gate.plan import GateRun, Plan
from sassprobe.isa.arch import Arch, ArchRange
from sassprobe.loading import coverage
from sassprobe.loading.requests import LoadResult, Request
from sassprobe.results import Assertion, Result, Topic
from sassprobe.rules.claims import Rule
from sassprobe.sass.names import KernelIndex
from sassprobe.toolkit.discover import Toolkit


class ExpectedResult(NamedTuple):
    """A rule must have a result in one of these files and on one of these archs."""

    gate_run: GateRun
    rule: Rule
    label: str
    requests: Sequence[Request]
    archs: ArchRange | None


def expected_results(plan: Plan) -> Iterator[ExpectedResult]:
    """A gate that the command line narrows may have lost all of its kernels, and rightly."""
    for gate_run in plan.gate_runs if not plan.narrowing.kernels else ():
        gate = gate_run.gate
        if gate_run.is_partial or not gate_run.requests:
            continue
        targets = {label: [r for _, r in files] for label, files in gate_run.targets.items()}
        if gate.kernels or gate.exclude:  # they may be in any one of its targets
            targets = {next(iter(targets)): gate_run.requests}
        archs = plan.share or gate.archs
        for label, requests in targets.items():
            for span in archs.ranges if archs else [None]:
                yield from (
                    ExpectedResult(gate_run, rule, label, requests, span) for rule in gate.rules
                )


def account(
    plan: Plan,
    load_results: Mapping[Request, LoadResult],
    results: Sequence[Result],
    toolkit: Toolkit,
) -> list[Result]:
    """The results that say what is missing, given all the others."""
    missing = [*_missing_archs(plan, load_results), *_missing_kernels(plan, load_results, toolkit)]
    missing += _stale_variants(plan, load_results)
    answered: dict[tuple[Assertion, str], set[Arch | None]] = {}
    for result in (*results, *missing):
        answered.setdefault((result.assertion, result.target), set()).add(result.arch)

    reported = {result.origin for result in missing if result.assertion is Topic.INPUT}
    for expected in expected_results(plan):
        origin = expected.gate_run.gate.origin
        if origin not in reported and not _is_answered(expected, load_results, answered):
            reported.add(origin)
            among = f" on {expected.archs}" if expected.archs else ""
            message = f"nothing to check: it holds no kernel that the rules are for{among}"
            missing.append(replace(Result.of_error(expected.label, message), origin=origin))
    return [*missing, *unfollowed_directives(plan, list(load_results.values()), answered)]


def _stale_variants(plan: Plan, load_results: Mapping[Request, LoadResult]) -> Iterator[Result]:
    chosen = (
        d for d in plan.gate_runs if d.is_profiled or d.gate.kernels or plan.narrowing.kernels
    )
    targets = {label: files for gate_run in chosen for label, files in gate_run.targets.items()}
    for label, files in targets.items():
        yield from coverage.stale_variants(label, (r for _, r in files if load_results[r].cubins))


def _missing_archs(plan: Plan, load_results: Mapping[Request, LoadResult]) -> Iterator[Result]:
    seen = set()
    for gate_run in plan.gate_runs:
        for label, files in gate_run.targets.items():
            if (key := tuple(files)) not in seen:
                seen.add(key)
                for result in coverage.missing_archs(
                    label, [(f, load_results[r]) for f, r in files]
                ):
                    # Narrowing hands a gate single files, and some may be for the host alone.
                    if not (gate_run.is_partial and result.assertion is Topic.INPUT):
                        yield result


def _missing_kernels(
    plan: Plan, load_results: Mapping[Request, LoadResult], toolkit: Toolkit
) -> Iterator[Result]:
    named: dict[Request, set[str]] = {}
    for request, gate_runs in plan.gate_runs_of.items():
        load_result = load_results[request]
        index = KernelIndex((gate_run.gate.kernels, gate_run.gate) for gate_run in gate_runs)
        symbols = (
            set(load_result.unread).union(*load_result.symbols.values()) if index.globs else ()
        )
        named[request] = {glob for symbol in symbols for glob in index.globs.matching_globs(symbol)}

        def is_required(symbol: str, arch: Arch) -> bool:
            return any(
                not rule.conditions.archs or arch in rule.conditions.archs
                for gate in index.lookup(symbol)  # noqa: B023 (called at once)
                if (gate.kernels or plan.narrowing.kernels) and gate.selects(symbol)
                for rule in gate.rules
            )

        yield from coverage.kernels_lacking_archs(load_result, is_required, toolkit)

    for gate_run in plan.gate_runs:
        read = [load_results[request] for request in gate_run.requests]
        if gate_run.is_partial or not read or any(load_result.is_refused for load_result in read):
            continue
        for glob in gate_run.gate.kernels.globs if any(r.symbols or r.unread for r in read) else ():
            if not any(glob in named[request] for request in gate_run.requests):
                unmatched = coverage.no_match(next(iter(gate_run.targets)), glob, read)
                yield replace(unmatched, origin=gate_run.gate.origin)
    if load_results:
        label = next(label for gate_run in plan.gate_runs for label in gate_run.targets)
        yield from coverage.unmatched_globs(
            label, plan.narrowing.kernels, list(load_results.values())
        )


def _is_answered(
    expected: ExpectedResult, load_results: Mapping[Request, LoadResult], answered: Answered
) -> bool:
    def covers(arch: Arch | None) -> bool:
        return expected.archs is None or arch is None or expected.archs.covers(arch)

    gate = expected.gate_run.gate
    for request in expected.requests:
        load_result = load_results[request]
        if load_result.is_refused or any(
            map(covers, answered.get((expected.rule, request.label), ()))
        ):
            return True
        # Otherwise a result must say that the very code it is for has no SASS.
        is_unread = load_result.has_unread_code and not (gate.kernels or gate.exclude)
        if is_unread or any(map(gate.selects, load_result.unread)):
            return True
        said_to_lack = answered.get((Topic.UNCHECKED, request.label), ())
        if expected.archs and any(map(covers, said_to_lack)):
            symbols = (symbol for in_arch in load_result.symbols.values() for symbol in in_arch)
            if expected.archs in load_result.lacking or any(map(gate.selects, symbols)):
                return True
    return False
