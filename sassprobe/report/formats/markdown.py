"""A summary for a pull request or a job's page."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sassprobe.report.common import (
    first_breaks,
    grouped,
    place,
    printable,
    statement,
    summary,
)
from sassprobe.report.findings import advice_for
from sassprobe.report.skips import skips
from sassprobe.results import PASS, WAIVED, Report

_MOST_ROWS = 50
_VERDICTS = ("passed", "failed", "could not check")
_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$#@!]|(?<!\w)_|_(?!\w)|:(?=//)")


def as_text(text: str) -> str:
    """As character references, which mean the same within a table and outside one."""
    lines = (
        _SPECIAL.sub(lambda m: f"&#{ord(m[0])};", printable(line)) for line in text.split("\n")
    )
    return "<br>".join(lines)


def render(report: Report) -> Iterator[str]:
    skipped = sum(result.is_skipped for result in report.results)
    proviso = f", with {skipped:,} skipped" if skipped and not report.exit_code else ""
    yield f"### sassprobe {_VERDICTS[report.exit_code]}{proviso}"
    yield ""
    yield as_text(summary(report))
    groups = grouped(alert for alert in report.alerts if alert.is_bad)
    groups += grouped(result for result in report.results if result.status == WAIVED)
    groups += grouped(alert for alert in report.alerts if alert.status is PASS)
    if groups:
        yield ""
        yield "| Status | Where | Kernel | Finding | Count | Why |"
        yield "|---|---|---|---|--:|---|"
    for group in groups[:_MOST_ROWS]:
        worst = group.worst
        where, count = str(place(worst) or worst.target), f"{len(group.results):,}"
        status = "hint" if worst.status is PASS else worst.status.value
        cure = f"\ninstead: {advice_for(worst.findings[0])}" if worst.findings else ""
        cells = status, where, group.title, statement(worst) + cure, count, worst.why
        yield f"| {' | '.join(map(as_text, cells))} |"
    if len(groups) > _MOST_ROWS:
        yield ""
        yield f"And {len(groups) - _MOST_ROWS:,} more groups; `--format json` lists all."
    notes = [f"Toolkits: {line}" for line in first_breaks(report)]
    notes += [f"Warning: {text}" for text in report.warnings]
    notes += [f"Skipped: {line}" for line in skips(report)]
    if notes:
        yield ""
        yield from (f"- {as_text(note)}" for note in notes[:_MOST_ROWS])
    if len(notes) > _MOST_ROWS:
        yield f"- And {len(notes) - _MOST_ROWS:,} more; `--format json` lists all."
