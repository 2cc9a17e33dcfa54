"""The PASS lines of the text report. None covers a function for which its check was skipped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sassprobe.report.common import indented, plural, printable, statement, table
from sassprobe.results import PASS, Asker, Report, Result, Topic, Worse
from sassprobe.rules.steps import GpuStep
from sassprobe.sass.names import shorten

_MOST_PROBES = 40  # to list one by one
_APART_FROM_FAILURES = "  (apart from what fails below)"
_APART_FROM_SKIPS = "  (apart from what is skipped below)"


def pass_lines(report: Report, verbose: bool) -> Iterator[str]:
    passes = list(_whole_passes(report))
    yield from _probe_passes(report, passes, verbose)
    yield from _counted_passes(report, passes)


def _archs(results: Sequence[Result]) -> str:
    return " ".join(map(str, sorted({result.arch for result in results if result.arch})))


def _whole_passes(report: Report) -> Iterator[Result]:
    """`lint` and a baseline ask many things, and pass only a function that passed them all."""
    unproven = {
        (result.function, _as_asked(result))
        for result in report.results
        if result.function and (result.is_bad or result.is_skipped)
    }
    for result in report.results:
        if result.status is PASS and (result.function, _as_asked(result)) not in unproven:
            yield result


def _probe_passes(report: Report, passes: Sequence[Result], verbose: bool) -> Iterator[str]:
    """A probe gets its rules, and the archs where each holds. Many probes get a count."""
    probes: dict[tuple[str, str], dict[str, list[Result]]] = {}
    for result in passes:
        if result.origin.asker is Asker.DIRECTIVE:
            assertions = probes.setdefault((result.target, result.kernel or ""), {})
            assertions.setdefault(_as_asked(result), []).append(result)
    if not probes:
        return
    is_brief = len(probes) > _MOST_PROBES and not verbose
    failing = {(result.target, result.kernel or "") for result in report.bad}
    skipped = _skipped_probes(report)
    in_file = Counter(target for target, _ in probes.keys() | failing | skipped)
    passing = Counter(target for target, _ in probes.keys() - failing)
    with_skips = {target for target, _ in skipped}

    previous = None
    for (target, kernel), assertions in sorted(
        probes.items(), key=lambda item: _first_line(item[1])
    ):
        steps: dict[str, list[Result]] = {}  # the archs that say the same share their lines
        for result in (r for same in assertions.values() for r in same if r.ran_on or not r.rule):
            steps.setdefault(statement(result), []).append(result)
        if not is_brief:
            rest = _APART_FROM_SKIPS if (target, kernel) in skipped else ""
            rest = _APART_FROM_FAILURES if (target, kernel) in failing else rest
            yield printable(f"PASS {target}  {shorten(kernel)}{rest}")
            static = {
                text: rs for text, rs in assertions.items() if rs[0].rule and not rs[0].ran_on
            }
            rules = [(printable(text), _archs(rs)) for text, rs in static.items()]
            yield from (f"  {line}" for line in table(rules))
            yield from (line for said, rs in steps.items() for line in _step_lines(said, rs))
            continue
        if target != previous:
            some = f"{passing[target]} of " if passing[target] < in_file[target] else ""
            rest = _APART_FROM_SKIPS if target in with_skips else ""
            yield printable(f"PASS {target}  {some}{plural(in_file[target], 'probe')}{rest}")
        previous = target
        for said, results in steps.items():
            step = results[0].assertion
            if results[0].message and isinstance(step, GpuStep) and step.verb != "equals":
                yield from _step_lines(f"{shorten(kernel)}  {said}", results)


def _step_lines(said: str, results: Sequence[Result]) -> Iterator[str]:
    first, *rest = indented(said)
    yield f"{first}  {_archs(results)}"
    yield from rest


def _skipped_probes(report: Report) -> set[tuple[str, str]]:
    return {
        (result.target, result.kernel or "")
        for result in report.results
        if result.is_skipped and result.origin.asker is Asker.DIRECTIVE and result.function
    }


def _counted_passes(report: Report, passes: Sequence[Result]) -> Iterator[str]:
    """Any other rule gets a count, out of all its functions if some were skipped."""
    by_rule: dict[tuple[str, str], list[Result]] = {}
    for result in passes:
        if result.origin.asker is not Asker.DIRECTIVE:
            by_rule.setdefault((result.target, _as_asked(result)), []).append(result)
    asked: dict[tuple[str, str], set[object]] = {
        (result.target, _as_asked(result)): set()
        for result in report.results
        if result.is_skipped and result.function
    }
    for result in report.results if asked else ():
        if result.applies and (key := (result.target, _as_asked(result))) in asked:
            asked[key].add(result.function)
    for (target, what), results in by_rule.items():
        passed = len({result.function for result in results})
        count = plural(passed, "function")
        if (target, what) in asked:
            count = f"{passed:,} of {plural(len(asked[target, what]), 'function')}"
        yield printable(f"PASS {target}  {what}  {count}  {_archs(results)}")
        ran: dict[str, list[Result]] = {}
        for result in (result for result in results if result.ran_on):
            ran.setdefault(f"{shorten(result.kernel or '')}  {statement(result)}", []).append(
                result
            )
        yield from (line for said, same in ran.items() for line in _step_lines(said, same))


def _as_asked(result: Result) -> str:
    if result.assertion is Topic.BASELINE or isinstance(result.assertion, Worse):
        return "nothing got worse"
    if result.rule and not result.rule.is_named:
        return f"lint {result.rule.group}".rstrip()
    return result.assertion.text


def _first_line(assertions: Mapping[str, Sequence[Result]]) -> tuple[str, int]:
    return min(r.origin.location or ("", 0) for results in assertions.values() for r in results)
