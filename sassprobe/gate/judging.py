"""Evaluating rules on many functions, on all cores when that is quicker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.binary.code import prefetch
from sassprobe.binary.scan import Demand
from sassprobe.errors import SassprobeError
from sassprobe.gate.placing import placed
from sassprobe.isa.opcodes import union
from sassprobe.loading.parallel import shared_out
from sassprobe.loading.requests import Progress, no_progress
from sassprobe.results import FAIL, Origin, Result
from sassprobe.rules.assertions import Rule
from sassprobe.rules.evaluate import body_for, opcodes_read
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.verdicts import Outcome, judge

_LINT_COST = 3  # beside one rule that analyses


class Case(NamedTuple):
    target: str
    function: Function
    rules: Sequence[tuple[Rule, Origin]]


def rule_demand(rules: Sequence[Rule]) -> Demand:
    read = [opcodes_read(rule) for rule in rules]
    return Demand(
        union(opcodes for opcodes, _ in read),
        spills=any(rule.metric == "spills" for rule in rules),
        whole_with=union(whole for _, whole in read),
    )


def _needs_analysis(rule: Rule) -> bool:
    """Other rules only count, which is quicker than sending a result between processes."""
    return bool(rule.scopes or opcodes_read(rule)[1])


def judge_all(
    cases: Sequence[Case], jobs: int, progress: Progress = no_progress
) -> list[list[Result]]:
    def outcomes_of(number: int) -> list[Outcome]:
        return judge([rule for rule, _ in cases[number].rules], cases[number].function)

    asked = {rule for case in cases for rule, _ in case.rules}
    if any(map(_needs_analysis, asked)):
        functions = [case.function for case in cases]
        cost = _LINT_COST if any(rule.check for rule in asked) else 1
        outcomes = shared_out(outcomes_of, functions, jobs, progress, cost=cost)
    else:
        outcomes = list(map(outcomes_of, range(len(cases))))

    results = [
        [
            o.result(target, rule, function, origin)
            for o, (rule, origin) in zip(of_case, rules, strict=True)
        ]
        for of_case, (target, function, rules) in zip(outcomes, cases, strict=True)
    ]
    prefetch(
        r.function.code
        for case_results in results
        for r in case_results
        if _lacks_lines(r) and r.function
    )
    return [
        [_with_lines(r) if _lacks_lines(r) else r for r in case_results] for case_results in results
    ]


def _lacks_lines(result: Result) -> bool:
    details, function = result.details, result.function
    if details is None or function is None or not function.unit.has_lines:
        return False
    return bool(result.findings) or (result.status is FAIL and details.loop is not None)


def _with_lines(result: Result) -> Result:
    assert result.details and result.rule and result.function
    try:
        listing = body_for(result.rule, Body(result.function)).code.listing()
    except SassprobeError:
        return result  # addresses still name the places
    if review := result.details.review:
        findings = [placed(finding, listing) for finding in review.findings]
        return replace(
            result, details=result.details._replace(review=review._replace(findings=findings))
        )
    assert result.details.loop
    source = listing[result.details.loop.closing // INSTRUCTION_BYTES].source
    return replace(result, details=result.details._replace(loop_source=source))
