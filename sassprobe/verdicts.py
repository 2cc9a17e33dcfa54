"""From a rule and a function to a result."""

from __future__ import annotations

from sassprobe.errors import SassprobeError
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, Origin, Result
from sassprobe.rules.evaluate import evaluate
from sassprobe.rules.grammar import Rule
from sassprobe.sass.function import Function


def judge(rule: Rule, function: Function, target: str, origin: Origin) -> Result:
    try:
        if unmet := rule.conditions.unmet(function.arch, function.cuda):
            return Result(target, rule, SKIPPED, function, origin, message=unmet, applies=False)
        verdict = evaluate(rule, function)
    except SassprobeError as error:
        return Result(target, rule, ERROR, function, origin, message=str(error))
    status, message = PASS if verdict.holds else FAIL, verdict.vacuous or verdict.caution
    return Result(target, rule, status, function, origin, verdict.found, message)
