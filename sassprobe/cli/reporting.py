"""Printing a check's report. Each format says what it will show, and that is fetched first."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from sassprobe.cli.output import emit
from sassprobe.loading.listings import listings_of, with_evidence
from sassprobe.report.formats import text
from sassprobe.results import ERROR, Report


def _lines(report: Report, form: str, verbose: bool) -> Iterable[str]:
    if form == "text":
        return text.render(with_evidence(report, text.printed_in_full(report, verbose)), verbose)
    if form == "github":
        from sassprobe.report.formats import github

        return github.render(with_evidence(report, github.placed_by_evidence(report)))
    if form == "html":
        from sassprobe.report.formats import html

        return html.render(report, listings_of(html.listed_functions(report)))
    lines: Iterable[str] = import_module(f"sassprobe.report.formats.{form}").render(report)
    return lines


def emit_report(report: Report, form: str, output: Path | None, verbose: bool) -> None:
    emit(_lines(report, form, verbose), output)
    if output:  # the log should still say what happened
        emit(text.render(report), stream=sys.stderr)
    elif form != "text" and report.exit_code == 2:
        emit(text.failures([r for r in report.bad if r.status is ERROR]), stream=sys.stderr)
