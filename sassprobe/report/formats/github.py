"""GitHub Actions annotations, one for each group of failures, and plain lines past the limit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassprobe.report.common import (
    Group,
    Repository,
    grouped,
    in_full,
    printable,
    summary,
    without_commands,
)
from sassprobe.report.skips import skips
from sassprobe.results import PASS, Report, Result

_MOST_ANNOTATIONS = 10  # of one level; GitHub drops a step's others without a word


def _data(text: str) -> str:
    return "%0A".join(printable(line).replace("%", "%25") for line in text.split("\n"))


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def _plain(text: str) -> str:
    return without_commands(printable(text.replace("\n", "; ")))


def _levels(report: Report) -> dict[str, Sequence[Group | str]]:
    hints = grouped(alert for alert in report.alerts if alert.status is PASS)
    return {
        "error": grouped(alert for alert in report.alerts if alert.is_bad),
        "warning": report.warnings,
        "notice": [*(f"skipped {line}" for line in skips(report)), *hints],
    }


def _shown(entries: Sequence[Group | str]) -> Sequence[Group | str]:
    """Where there are too many, the last annotation goes to saying so."""
    return entries if len(entries) <= _MOST_ANNOTATIONS else entries[: _MOST_ANNOTATIONS - 1]


def annotated(report: Report) -> list[Result]:
    shown = (entry for entries in _levels(report).values() for entry in _shown(entries))
    return [entry.worst for entry in shown if isinstance(entry, Group)]


def _message(group: Group, repository: Repository) -> str:
    count = len(group.results)
    others = f"\nThe worst of {count:,}: {group.title}" if count > 1 else ""
    return in_full(group.worst, repository.root) + others


def _annotation(level: str, entry: Group | str, repository: Repository) -> str:
    if isinstance(entry, str):
        return f"::{level} title=sassprobe::{_data(entry)}"
    file, line = repository.place(entry.worst)
    where = f"file={_property(file)}" + (f",line={line}" if line else "")
    title = _property(f"sassprobe: {entry.worst.assertion.text}")
    return f"::{level} {where},title={title}::{_data(_message(entry, repository))}"


def _logged(level: str, entry: Group | str, repository: Repository) -> str:
    if isinstance(entry, Group):
        entry = f"{repository.path(entry.worst.target)}: {_message(entry, repository)}"
    return _plain(f"{level}: {entry}")


def render(report: Report, repository: Repository) -> Iterator[str]:
    for level, entries in _levels(report).items():
        shown = _shown(entries)
        yield from (_annotation(level, entry, repository) for entry in shown)
        if rest := entries[len(shown) :]:
            more = f"{len(rest):,} more {level}s are in this step's log"
            yield _annotation(level, more, repository)
            yield from (_logged(level, entry, repository) for entry in rest)
    yield summary(report)
