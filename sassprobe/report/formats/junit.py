"""JUnit XML: a suite for each target, and a case for each result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape

from sassprobe.report.common import in_full, place, printable, statement
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, WAIVED, Report, Result

_ELEMENTS = {FAIL: "failure", ERROR: "error", SKIPPED: "skipped", WAIVED: "skipped"}


def _attributes(**values: object) -> str:
    return " ".join(f'{key}="{escape(printable(str(value)))}"' for key, value in values.items())


def _totals(results: Sequence[Result]) -> dict[str, int]:
    counts = Counter(result.status for result in results)
    return {"tests": len(results), "failures": counts[FAIL], "errors": counts[ERROR]}


def _text(text: str) -> str:
    return "\n".join(escape(printable(line)) for line in text.split("\n"))


def render(report: Report) -> Iterator[str]:
    suites: dict[str, list[Result]] = {}
    for result in report.results:
        suites.setdefault(result.target, []).append(result)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield f"<testsuites {_attributes(name='sassprobe', **_totals(report.results))}>"
    for target, results in suites.items():
        skipped = sum(result.status in (SKIPPED, WAIVED) for result in results)
        yield (
            f" <testsuite {_attributes(name=target, **_totals(results), skipped=skipped, time=0)}>"
        )
        yield "  <properties>"
        for name, version in report.tools.items():
            yield f"   <property {_attributes(name=name, value=version)}/>"
        yield "  </properties>"
        names: Counter[tuple[str, str]] = Counter()
        for result in results:
            yield _case(result, names)
        if report.warnings and target == next(iter(suites)):
            yield f"  <system-err>{_text(chr(10).join(report.warnings))}</system-err>"
        yield " </testsuite>"
    yield "</testsuites>"


def _case(result: Result, names: Counter[tuple[str, str]]) -> str:
    group = result.kernel or result.target
    where = " ".join(filter(None, (str(result.arch or ""), result.toolkit)))
    name = f"{result.claim.text} [{where}]" if where else result.claim.text
    names[group, name] += 1  # consumers merge cases of one name, which could hide a failure
    name += f" #{names[group, name]}" if names[group, name] > 1 else ""
    opening = f"  <testcase {_attributes(classname=group, name=name, time=0)}"
    if result.status == PASS:
        return f"{opening}/>"
    element = _ELEMENTS[result.status]
    message = (
        f"waived: {result.why}" if result.status == WAIVED else statement(result).split("\n")[0]
    )
    body = _text(f"{place(result) or result.target}: {in_full(result)}") if result.is_bad else ""
    return f"{opening}><{element} {_attributes(message=message)}>{body}</{element}></testcase>"
