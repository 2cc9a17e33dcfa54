"""GitHub Actions annotations, one for each group of failures."""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe._files import display_path
from sassprobe.report.common import grouped, in_full, place, printable, skips, summary
from sassprobe.results import PASS, Evidence, Report, Result
from sassprobe.sass.instruction import SourceLine

_MOST_ANNOTATIONS = 50  # GitHub shows no more for a job
_MOST_PLACED = 10  # each costs a disassembly, and GitHub shows no more errors for a step


def _data(text: str) -> str:
    return "%0A".join(printable(line).replace("%", "%25") for line in text.split("\n"))


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def _line_at_fault(evidence: Evidence | None) -> SourceLine | None:
    """From a binary's line table: the innermost line that lies in the project."""
    sources = (s for line in evidence.lines for s in line.instruction.sources) if evidence else ()
    lines = (SourceLine(display_path(source.file), source.line) for source in sources)
    return next((s for s in lines if not s.file.startswith(("/", ".."))), None)


def placed_by_evidence(report: Report) -> list[Result]:
    """The failures in binaries, whose source line only their instructions can give."""
    worst = (group.worst for group in grouped(report.bad))
    return [r for r in worst if r.function and not r.function.source][:_MOST_PLACED]


def render(report: Report) -> Iterator[str]:
    groups = grouped(report.bad)
    for group in groups[:_MOST_ANNOTATIONS]:
        worst = group.worst
        where = _line_at_fault(worst.evidence) or place(worst)
        line = f",line={where.line}" if where else ""
        file = _property(where.file if where else worst.target)
        count = len(group.results)
        others = f"\nThe worst of {count:,}: {group.title}" if count > 1 else ""
        title = _property(f"sassprobe: {worst.claim.text}")
        yield f"::error file={file}{line},title={title}::{_data(in_full(worst) + others)}"
    if len(groups) > _MOST_ANNOTATIONS:
        yield f"::error title=sassprobe::and {len(groups) - _MOST_ANNOTATIONS:,} more groups"
    hints = grouped(r for r in report.results if r.status is PASS and r.findings)
    for level, lines in (
        ("notice", [in_full(group.worst) for group in hints]),
        ("warning", report.warnings),
        ("notice", [f"skipped {s}" for s in skips(report)]),
    ):
        yield from (
            f"::{level} title=sassprobe::{_data(text)}" for text in lines[:_MOST_ANNOTATIONS]
        )
    yield summary(report)
