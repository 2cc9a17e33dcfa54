"""Lint's results for a large input. A function whose results are stored is not even decoded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from sassprobe.binary.rescan import rescan
from sassprobe.errors import SassprobeError
from sassprobe.gate.function_store import FunctionStore
from sassprobe.gate.judging import Case, judge_all
from sassprobe.loading.requests import Progress
from sassprobe.results import ERROR, Result
from sassprobe.rules.assertions import Rule
from sassprobe.sass.function import Function
from sassprobe.toolkit.cache import digest
from sassprobe.toolkit.discover import Toolkit
from sassprobe.verdicts import Outcome


def judge_with_store(
    cases: Sequence[Case], toolkit: Toolkit, progress: Progress
) -> list[list[Result]]:
    """As `judge_all`, for cases of which some have a fingerprint."""
    linted = {n: _part(case, True) for n, case in enumerate(cases) if case.function.fingerprint}
    linted = {number: case for number, case in linted.items() if case.rules}
    others = [_part(case, False) if n in linted else case for n, case in enumerate(cases)]
    results = judge_all(others, toolkit.jobs, progress)
    for number, outcomes in _outcomes(linted, toolkit, progress):
        target, function, rules = cases[number]
        of_lint, of_others = iter(outcomes), iter(results[number])
        results[number] = [
            next(of_lint).result(target, rule, function, origin) if rule.check else next(of_others)
            for rule, origin in rules
        ]
    return results


def _part(case: Case, is_lint: bool) -> Case:
    return case._replace(rules=[asked for asked in case.rules if bool(asked[0].check) == is_lint])


def _outcomes(
    cases: dict[int, Case], toolkit: Toolkit, progress: Progress
) -> Iterator[tuple[int, list[Outcome]]]:
    store = FunctionStore(toolkit, "lint")
    missing: dict[Function, list[int]] = {}
    for number, case in cases.items():
        if (stored := store.get(case.function, _question(case))) is None:
            missing.setdefault(case.function, []).append(number)
        else:
            toolkit.nvdisasm_for(case.function.arch)  # so that the report names what decoded it
            yield number, stored
    for wave in rescan(missing, toolkit):
        decoded: dict[int, Case] = {}
        for function, whole in wave.items():
            for number in missing[function]:
                if isinstance(whole, SassprobeError):
                    yield number, [Outcome(ERROR, message=str(whole))] * len(cases[number].rules)
                else:
                    decoded[number] = cases[number]._replace(function=whole)
        judged = judge_all(list(decoded.values()), toolkit.jobs, progress)
        for number, results in zip(decoded, judged, strict=True):
            outcomes = _outcomes_of(results)
            if all(map(_is_final, results)):
                store.put(cases[number].function, _question(cases[number]), outcomes)
            yield number, outcomes
        store.flush()  # so that an interrupted run keeps what it has done


def _is_final(result: Result) -> bool:
    """An error, or a finding without its line, may be the fault of a tool that failed this time."""
    assert result.function
    is_placed = not result.function.unit.has_lines or all(
        finding.source or not finding.addresses for finding in result.findings
    )
    return is_placed and result.status is not ERROR


def _question(case: Case) -> str:
    return _digest_of(tuple(rule for rule, _ in case.rules))


@lru_cache(maxsize=64)
def _digest_of(rules: tuple[Rule, ...]) -> str:
    return digest(*((rule.text, rule.check, rule.is_named, str(rule.conditions)) for rule in rules))


def _outcomes_of(results: Sequence[Result]) -> list[Outcome]:
    """Most are the same plain pass, which as one object is stored once."""
    plain: dict[Outcome, Outcome] = {}
    outcomes = (Outcome(r.status, r.found, r.message, r.applies, r.details) for r in results)
    return [one if one.details else plain.setdefault(one, one) for one in outcomes]
