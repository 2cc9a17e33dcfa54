"""JUnit XML: a suite for each target, and a case for each result as far as GitLab reads them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from html import escape

from sassprobe.report.common import clipped, in_full, place, printable, severity, statement
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, WAIVED, Report, Result, Status

_MOST_BYTES = 29_000_000  # GitLab reads no file of 30 MB
_MOST_CASES = 500_000  # nor more cases than this
_LONGEST_TEXT = 100_000  # XML parsers refuse a huge node
_GROWTH = 64  # the bytes that a case may add to the totals, and to its name as a number
_ELEMENTS = {FAIL: "failure", ERROR: "error", SKIPPED: "skipped", WAIVED: "skipped"}
_OUTCOMES = {
    PASS: "passed",
    FAIL: "failed",
    ERROR: "could not be checked",
    SKIPPED: "skipped",
    WAIVED: "waived",
}


def _attributes(**values: object) -> str:
    texts = {key: clipped(str(value), _LONGEST_TEXT) for key, value in values.items()}
    return " ".join(f'{key}="{escape(printable(text))}"' for key, text in texts.items())


def _text(text: str) -> str:
    return "\n".join(escape(printable(line)) for line in clipped(text, _LONGEST_TEXT).split("\n"))


def _totals(counts: Counter[Status]) -> dict[str, int]:
    return {"tests": counts.total(), "failures": counts[FAIL], "errors": counts[ERROR]}


def _size(line: str) -> int:
    return len(line.encode()) + 1


def _within(most_bytes: int, lines: Iterable[str]) -> list[str] | None:
    kept = []
    for line in lines:
        most_bytes -= _size(line)
        if most_bytes < 0:
            return None
        kept.append(line)
    return kept


def render(report: Report) -> Iterator[str]:
    if len(report.results) <= _MOST_CASES:
        whole = _within(_MOST_BYTES, _document(report, set(report.results)))
        if whole:
            return iter(whole)
    # Failures get at least half of the room, however many targets and rules there are to count.
    counted = _within(_MOST_BYTES // 2, _document(report, ()))
    frame = counted or _document(report, (), as_one=True)
    room, kept = _MOST_BYTES - sum(map(_size, frame)), set()
    for result in sorted(report.bad, key=severity):
        room -= _size(_case(result, Counter())) + _GROWTH
        if room < 0:
            break
        kept.add(result)
    return _document(report, kept, as_one=not counted)


class _Suite:
    def __init__(self) -> None:
        self.kept: list[Result] = []
        self.folded: Counter[tuple[str, Status]] = Counter()  # by rule

    @property
    def counts(self) -> Counter[Status]:
        """Of cases, not results, since consumers count those again."""
        return Counter([*(r.status for r in self.kept), *(status for _, status in self.folded)])


def _document(report: Report, kept: Container[Result], as_one: bool = False) -> Iterator[str]:
    """What is not kept is counted: by target and rule, or else `as_one`."""
    suites: dict[str, _Suite] = {}
    for result in report.results:
        target, rule = (
            ("sassprobe", "all rules") if as_one else (result.target, result.assertion.text)
        )
        suite = suites.get(target) or suites.setdefault(target, _Suite())
        if result in kept:
            suite.kept.append(result)
        else:
            suite.folded[rule, result.status] += 1
    total = sum((suite.counts for suite in suites.values()), Counter[Status]())
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield f"<testsuites {_attributes(name='sassprobe', **_totals(total))}>"
    for target, suite in suites.items():
        counts = suite.counts
        skipped = counts[SKIPPED] + counts[WAIVED]
        yield f" <testsuite {_attributes(name=target, **_totals(counts), skipped=skipped, time=0)}>"
        yield "  <properties>"
        for name, version in report.tools.items():
            yield f"   <property {_attributes(name=name, value=version)}/>"
        yield "  </properties>"
        names: Counter[tuple[str, str]] = Counter()
        for result in suite.kept:
            yield _case(result, names)
        for (rule, status), count in suite.folded.items():
            yield _counted_case(target, rule, status, count)
        if report.warnings and target == next(iter(suites)):
            yield f"  <system-err>{_text(chr(10).join(report.warnings))}</system-err>"
        yield " </testsuite>"
    yield "</testsuites>"


def _counted_case(target: str, rule: str, status: Status, count: int) -> str:
    outcome, is_bad = f"{count:,} {_OUTCOMES[status]}", status in (FAIL, ERROR)
    # A failure whose name changed with its count would be shown as fixed.
    name = f"{rule} [{f'others that {_OUTCOMES[status]}' if is_bad else outcome}]"
    opening = f"  <testcase {_attributes(classname=target, name=name, assertions=count, time=0)}"
    if status is PASS:
        return f"{opening}/>"
    element, message = _ELEMENTS[status], f"{outcome}; `--format json` lists all"
    body = message if is_bad else ""
    return f"{opening}><{element} {_attributes(message=message)}>{body}</{element}></testcase>"


def _described(result: Result) -> str:
    parts = result.split_by_place()
    return _text("\n".join(f"{place(part) or part.target}: {in_full(part)}" for part in parts))


def _case(result: Result, names: Counter[tuple[str, str]]) -> str:
    group = result.kernel or result.target
    where = " ".join(filter(None, (str(result.arch or ""), result.toolkit)))
    name = f"{result.assertion.text} [{where}]" if where else result.assertion.text
    names[group, name] += 1  # consumers merge cases of one name, which could hide a failure
    name += f" #{names[group, name]}" if names[group, name] > 1 else ""
    opening = f"  <testcase {_attributes(classname=group, name=name, time=0)}"
    if result.status == PASS and (result.findings or result.ran_on):
        return f"{opening}><system-out>{_described(result)}</system-out></testcase>"
    if result.status == PASS:
        return f"{opening}/>"
    element = _ELEMENTS[result.status]
    message = (
        f"waived: {result.why}" if result.status == WAIVED else statement(result).split("\n")[0]
    )
    body = _described(result) if result.is_bad else ""
    return f"{opening}><{element} {_attributes(message=message)}>{body}</{element}></testcase>"
