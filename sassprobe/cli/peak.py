"""The `peak` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.catalogue.peak import measure_peaks
from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import emit_problems, replaces_old_output
from sassprobe.measure import peak as peaks
from sassprobe.report.formats import json
from sassprobe.report.pages import peak as page
from sassprobe.report.views.peak import content, render
from sassprobe.results import Report


@click.command()
@click.option(
    "--theory", metavar="MODEL", help="Only the theory, for a GPU such as H100. Needs none."
)
@options.tools
@options.output("text", "json", "html")
@replaces_old_output
def peak(theory: str | None, form: str, output: Path | None, **given: Any) -> int:
    """Measure the GPU's peak rates, beside theory, and explain each gap."""
    if theory is None:
        found = measure_peaks(arguments.toolkit(given), progress)
    else:
        found = peaks.theory(theory)
    forms = {
        "text": render,
        "json": lambda p: json.document(**content(p)),
        "html": page.render,
    }
    emit(forms[form](found), output)
    bad = Report(found.report.bad)
    return found.report.exit_code if emit_problems(bad) else 0
