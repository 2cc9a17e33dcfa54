"""The account of a run: whatever was asked, and has no result at the end, is an error.

Gates are accounted for here, directives in `directives.py`, and a baseline's entries in
`compare/baseline.py`.
An expected result is met only by an actual one, so a waiver cannot hide that another is missing.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.gate.config import Gate
from sassprobe.gate.directives import Answered, unfollowed_directives
from sassprobe.gate.plan import GateRun, Plan
from sassprobe.isa.arch import Arch, ArchRange
from sassprobe.loading import coverage
from sassprobe.loading.requests import LoadResult, Request
from sassprobe.results import Assertion, Result, Topic
from sassprobe.rules.assertions import Rule
from sassprobe.sass.names import KernelIndex
from sassprobe.toolkit.discover import Toolkit

LoadResults = Mapping[Request, LoadResult]


class ExpectedResult(NamedTuple):
    """A rule must have a result in one of these files and on one of these archs."""

    gate_run: GateRun
    rule: Rule
    label: str
    requests: Sequence[Request]
    archs: ArchRange | None


def expected_results(plan: Plan) -> Iterator[ExpectedResult]:
    """None is expected of a gate that the command line narrows: it may rightly have no kernels."""
    if plan.narrowing.kernels:
        return
    for gate_run in plan.gate_runs:
        gate = gate_run.gate
        if gate_run.is_partial or not gate_run.requests:
            continue
        targets = {label: [r for _, r in files] for label, files in gate_run.targets.items()}
        if gate.kernels or gate.exclude:  # they may be in any one of its targets
            targets = {next(iter(targets)): gate_run.requests}
        archs = plan.share or gate.archs
        for label, requests in targets.items():
            for span in archs.ranges if archs else [None]:
                for rule in gate.rules:
                    yield ExpectedResult(gate_run, rule, label, requests, span)


def account(
    plan: Plan, load_results: LoadResults, results: Sequence[Result], toolkit: Toolkit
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


def _stale_variants(plan: Plan, load_results: LoadResults) -> Iterator[Result]:
    """Stale Triton kernels matter where they could stand in for one that is named or recorded."""
    targets = {}
    for gate_run in plan.gate_runs:
        if gate_run.is_profiled or gate_run.gate.kernels or plan.narrowing.kernels:
            targets.update(gate_run.targets)
    for label, files in targets.items():
        with_code = (request for _, request in files if load_results[request].cubins)
        yield from coverage.stale_variants(label, with_code)


def _missing_archs(plan: Plan, load_results: LoadResults) -> Iterator[Result]:
    seen = set()
    for gate_run in plan.gate_runs:
        for label, files in gate_run.targets.items():
            if tuple(files) in seen:
                continue
            seen.add(tuple(files))
            loaded = [(file, load_results[request]) for file, request in files]
            for result in coverage.missing_archs(label, loaded):
                # Narrowing hands a gate single files, and some may be for the host alone.
                if not (gate_run.is_partial and result.assertion is Topic.INPUT):
                    yield result


def _gates_by_kernel(plan: Plan, request: Request) -> KernelIndex[Gate]:
    return KernelIndex((run.gate.kernels, run.gate) for run in plan.gate_runs_of[request])


def _kernels_lacking_archs(
    plan: Plan, load_result: LoadResult, gates: KernelIndex[Gate], toolkit: Toolkit
) -> Iterator[Result]:
    def is_required(symbol: str, arch: Arch) -> bool:
        """A kernel must have an arch if a glob names it, and a rule applies there."""
        return any(
            not rule.conditions.archs or arch in rule.conditions.archs
            for gate in gates.lookup(symbol)
            if (gate.kernels or plan.narrowing.kernels) and gate.selects(symbol)
            for rule in gate.rules
        )

    yield from coverage.kernels_lacking_archs(load_result, is_required, toolkit)


def _matched_globs(load_result: LoadResult, gates: KernelIndex[Gate]) -> set[str]:
    if not gates.globs:
        return set()
    symbols = set(load_result.unread).union(*load_result.symbols.values())
    return {glob for symbol in symbols for glob in gates.globs.matching_globs(symbol)}


def _missing_kernels(plan: Plan, load_results: LoadResults, toolkit: Toolkit) -> Iterator[Result]:
    matched: dict[Request, set[str]] = {}
    for request in plan.gate_runs_of:
        gates = _gates_by_kernel(plan, request)
        matched[request] = _matched_globs(load_results[request], gates)
        yield from _kernels_lacking_archs(plan, load_results[request], gates, toolkit)

    for gate_run in plan.gate_runs:
        loaded = [load_results[request] for request in gate_run.requests]
        has_functions = any(result.symbols or result.unread for result in loaded)
        if gate_run.is_partial or not has_functions or any(result.is_refused for result in loaded):
            continue
        for glob in gate_run.gate.kernels.globs:
            if not any(glob in matched[request] for request in gate_run.requests):
                unmatched = coverage.no_match(next(iter(gate_run.targets)), glob, loaded)
                yield replace(unmatched, origin=gate_run.gate.origin)
    if load_results:
        label = next(label for gate_run in plan.gate_runs for label in gate_run.targets)
        loaded = list(load_results.values())
        yield from coverage.unmatched_globs(label, plan.narrowing.kernels, loaded)


def _is_answered(expected: ExpectedResult, load_results: LoadResults, answered: Answered) -> bool:
    def covers(arch: Arch | None) -> bool:
        return expected.archs is None or arch is None or expected.archs.covers(arch)

    gate = expected.gate_run.gate
    for request in expected.requests:
        load_result = load_results[request]
        archs_with_results = answered.get((expected.rule, request.label), ())
        if load_result.is_refused or any(map(covers, archs_with_results)):
            return True
        # Otherwise some result must say that the code which the rule is for has no SASS.
        is_unread = load_result.has_unread_code and not (gate.kernels or gate.exclude)
        if is_unread or any(map(gate.selects, load_result.unread)):
            return True
        unchecked_archs = answered.get((Topic.UNCHECKED, request.label), ())
        if expected.archs and any(map(covers, unchecked_archs)):
            symbols = (symbol for in_arch in load_result.symbols.values() for symbol in in_arch)
            if expected.archs in load_result.lacking or any(map(gate.selects, symbols)):
                return True
    return False
