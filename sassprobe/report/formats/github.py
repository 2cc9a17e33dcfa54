"""GitHub Actions annotations, one for each group of failures."""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe._files import display_path
from sassprobe.report.common import (
    gather_evidence,
    grouped,
    in_full,
    place,
    printable,
    skips,
    summary,
)
from sassprobe.results import Report
from sassprobe.rules.evidence import Evidence
from sassprobe.sass.instruction import SourceLine

_MOST_ANNOTATIONS = 50  # GitHub shows no more for a job
_MOST_PLACED = 10  # each costs a disassembly, and GitHub shows no more errors for a step


def _data(text: str) -> str:
    return "%0A".join(printable(line).replace("%", "%25") for line in text.split("\n"))


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def _line_at_fault(evidence: Evidence | None) -> SourceLine | None:
    """From a binary's line table: the innermost line that lies in the project."""
    sources = (s for hit in evidence.instructions for s in hit.sources) if evidence else ()
    lines = (SourceLine(display_path(source.file), source.line) for source in sources)
    return next((s for s in lines if not s.file.startswith(("/", ".."))), None)


def render(report: Report) -> Iterator[str]:
    groups = grouped(result for result in report.results if result.is_bad)
    unplaced = [g.worst for g in groups if g.worst.function and not g.worst.function.source]
    evidence = gather_evidence(unplaced[:_MOST_PLACED])
    for group in groups[:_MOST_ANNOTATIONS]:
        worst = group.worst
        where = _line_at_fault(evidence.get(worst)) or place(worst)
        line = f",line={where.line}" if where else ""
        file = _property(where.file if where else worst.target)
        others = f"\nThe worst of {len(group.results):,}: {group.title}" * (len(group.results) > 1)
        title = _property(f"sassprobe: {worst.rule}")
        yield f"::error file={file}{line},title={title}::{_data(in_full(worst) + others)}"
    if len(groups) > _MOST_ANNOTATIONS:
        yield f"::error title=sassprobe::and {len(groups) - _MOST_ANNOTATIONS:,} more groups"
    for level, lines in (
        ("warning", report.warnings),
        ("notice", [f"skipped {s}" for s in skips(report)]),
    ):
        yield from (
            f"::{level} title=sassprobe::{_data(text)}" for text in lines[:_MOST_ANNOTATIONS]
        )
    yield summary(report)
