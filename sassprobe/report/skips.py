"""What was not checked although it applies, counted and explained. Every format prints this."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from sassprobe.lint.registry import check_named
from sassprobe.report.common import plural
from sassprobe.results import WAIVED, Report, Result
from sassprobe.sass.names import shorten

_ADDRESS = re.compile(r"0x[0-9a-f]+")
_MOST_NAMES = 3
_MOST_REASONS = 200  # of lint's, since a library can have thousands


def skips(report: Report) -> list[str]:
    """One line for each reason."""
    return [*_of_rules(report.results), *_of_lint(report.results)]


def rule_skips(report: Report) -> list[str]:
    """As warnings, for pytest and the API, where a check that returns would look like a pass."""
    return all_skips(Report([result for result in report.results if result.rule]))


def all_skips(report: Report) -> list[str]:
    """The same, with the steps."""
    return [f"skipped {line}" for line in skips(report)]


def _of_rules(results: Sequence[Result]) -> Iterable[str]:
    by_reason: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        if result.is_skipped and not result.check:
            target = "" if result.kernel else result.target
            by_reason.setdefault((result.message, target), []).append(result)
    for (reason, target), skipped in by_reason.items():
        verbs = ", ".join(sorted({result.assertion.text.split()[0] for result in skipped}))
        what = target or f"{plural(len(skipped), 'check')} ({verbs})"
        # A reason that many kernels share is not about them, as when there is no GPU.
        kernels = dict.fromkeys(shorten(r.kernel, 40) for r in skipped if r.kernel)
        names = f" of {', '.join(kernels)}" if 0 < len(kernels) <= _MOST_NAMES else ""
        yield f"{what}{names}: {reason}"


def _of_lint(results: Sequence[Result]) -> Iterable[str]:
    """The checks for wrong code come first. One that found a fault may have left other places."""
    by_reason: dict[str, list[Result]] = {}
    for result in results:
        if reason := _why_lint_stopped(result):
            by_reason.setdefault(_ADDRESS.sub("", reason), []).append(result)

    def rank(reason: str) -> tuple[int, int]:
        checks = {result.check for result in by_reason[reason]}
        return min(check_named(check).severity.rank for check in checks), -len(by_reason[reason])

    reasons = sorted(by_reason, key=rank)
    for reason in reasons[:_MOST_REASONS]:
        skipped = by_reason[reason]
        checks = _some(result.check for result in skipped)
        functions = plural(len({result.function for result in skipped}), "function")
        names = _some(shorten(result.kernel or "", 40) for result in skipped)
        first = _why_lint_stopped(skipped[0])
        lead = (
            "" if all(_why_lint_stopped(result) == first for result in skipped) else "for example, "
        )
        yield f"lint could not work out {checks} in {functions} ({names}): {lead}{first}"
    if rest := reasons[_MOST_REASONS:]:
        count = sum(len(by_reason[reason]) for reason in rest)
        yield f"{plural(count, 'check')} of lint, for other reasons; --format json lists all"


def _why_lint_stopped(result: Result) -> str:
    if result.check and result.is_skipped:
        return result.message
    review = result.details and result.details.review
    return review.reason if review and review.unknown and result.status is not WAIVED else ""


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    listed, more = ", ".join(distinct[:_MOST_NAMES]), len(distinct) - _MOST_NAMES
    return f"{listed} and {more:,} more" if more > 0 else listed
