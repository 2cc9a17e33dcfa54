"""What `show`, `cycles`, `diff` and their like could not read, for their pages and their JSON."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sassprobe.report.common import statement, subject
from sassprobe.report.formats import json, markdown, text
from sassprobe.report.pages.frame import page
from sassprobe.report.skips import skips
from sassprobe.results import WAIVED, Report


def notes(report: Report) -> list[str]:
    """All that is about no function's code, the worst first."""
    loose = [result for result in report.results if not result.function]
    listed = [*(r for r in loose if r.is_bad), *(r for r in loose if r.status is WAIVED)]
    lines = []
    for result in listed:
        about = f"{result.target}  {subject(result)}".strip()
        lines.append(f"{result.status.value}: {about}: {statement(result)}")
    lines += (f"warning: {warning}" for warning in report.warnings)
    return [*lines, *(f"skipped: {line}" for line in skips(report))]


def json_keys(report: Report) -> dict[str, Any]:
    return {"problems": list(map(json.result_object, report.results)), "warnings": report.warnings}


def render_failure(report: Report, form: str) -> Iterable[str]:
    """The whole output of a command that could not do its work."""
    if form == "html":
        return page("", "could not check", notes(report))
    if form == "json":
        return json.document(**json_keys(report))
    return markdown.render(report) if form == "markdown" else text.failures(report.bad)
