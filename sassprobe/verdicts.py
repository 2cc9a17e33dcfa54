"""From rules and a function to results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.errors import SassprobeError
from sassprobe.isa.opcodes import union
from sassprobe.lint.registry import Severity, check_named, severity_of
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, Details, Origin, Result, Status
from sassprobe.rules.assertions import Rule
from sassprobe.rules.evaluate import evaluate
from sassprobe.sass.function import Function

if TYPE_CHECKING:
    from sassprobe.lint.inspection import Inspection


class Outcome(NamedTuple):
    """A result without its subject. It is small, so a worker process can send it back."""

    status: Status
    found: float | None = None
    message: str = ""
    applies: bool = True
    details: Details | None = None

    def result(self, target: str, rule: Rule, function: Function, origin: Origin) -> Result:
        status, found, message, applies, details = self
        return Result(
            target, rule, status, function, origin, found, message, applies=applies, details=details
        )


_NOTHING_FOUND = Outcome(PASS, 0)
_NOT_A_BINARY = Outcome(SKIPPED, message="does not apply to listings", applies=False)


def judge(rules: Sequence[Rule], function: Function) -> list[Outcome]:
    """The rules share the function's analyses."""
    body = Body(function)
    if not any(rule.check for rule in rules):
        return [_outcome(rule, rules, body) for rule in rules]
    from sassprobe.lint.inspection import Inspection

    code = Inspection(body)
    return [_linted(rule, code) if rule.check else _outcome(rule, rules, body) for rule in rules]


def _linted(rule: Rule, code: Inspection) -> Outcome:
    from sassprobe.lint.review import CLEAN, review

    function, check = code.function, check_named(rule.check)
    try:
        if unmet := rule.conditions.unmet(function.arch, function.cuda) or check.lacks(code):
            return Outcome(SKIPPED, message=unmet, applies=False)
        if (
            rule.check == "cannot-launch"
            and function.resources.registers is None
            and not rule.is_named
        ):
            return _NOT_A_BINARY
        seen = review(check, code)
    except SassprobeError as error:
        return Outcome(ERROR, message=str(error))
    if seen is CLEAN:
        return _NOTHING_FOUND
    details = Details(assumed_block=seen.assumed_block, review=seen)
    if not seen.findings and seen.unknown:
        return Outcome(SKIPPED, message=seen.reason, details=details)
    fails = any(
        rule.is_named or severity_of(check.name, finding) is not Severity.HINT
        for finding in seen.findings
    )
    return Outcome(FAIL if fails else PASS, seen.total, details=details)


def _outcome(rule: Rule, rules: Sequence[Rule], body: Body) -> Outcome:
    function = body.function
    try:
        if unmet := rule.conditions.unmet(function.arch, function.cuda):
            return Outcome(SKIPPED, message=unmet, applies=False)
        verdict = evaluate(rule, body)
        if verdict.caution:  # a sibling that another rule names has not been overlooked
            named = union(pattern.opcodes for each in rules for pattern in each.patterns)
            verdict = evaluate(rule, body, named)
    except SassprobeError as error:
        return Outcome(ERROR, message=str(error))

    assumed = verdict.assumed_block
    details = None
    if verdict.loop or verdict.doubts or assumed:
        details = Details(verdict.loop, None, assumed, verdict.doubts, cycles=verdict.cycles)
    message = verdict.vacuous or verdict.caution
    return Outcome(PASS if verdict.holds else FAIL, verdict.found, message, details=details)
