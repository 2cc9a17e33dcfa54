"""The `diff` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import emit_failure, emit_problems, replaces_old_output
from sassprobe.compare.diff import diff as compare
from sassprobe.compare.diff import fetch_rows
from sassprobe.report.formats import diff_pages, json, problems
from sassprobe.report.views.diff import diff_object, groups_of, render


@click.command(cls=options.CompilingCommand)
@click.argument("old")
@click.argument("new")
@options.selecting
@options.launch
@click.option("--strict", is_flag=True, help="Exit with 1 on any change, not only a worse one.")
@options.output("text", "json", "markdown", "html")
@options.verbose
@replaces_old_output
def diff(old: str, new: str, form: str, output: Path | None, **given: Any) -> int:
    """Show what changed, beyond register names, addresses and the order of independent code.

    It exits with 1 if something got worse or is gone. With two --cuda, OLD is compiled with the
    first and NEW with the second.
    """
    toolkits = arguments.toolkits(given)
    if len(toolkits) > 2:
        raise click.UsageError("give --cuda at most twice: for OLD, then for NEW")
    sides = [
        (arguments.project_selection((target,), given), toolkit)
        for target, toolkit in ((old, toolkits[0]), (new, toolkits[-1]))
    ]
    found = compare(sides, arguments.config(given).tolerance, progress)
    if emit_problems(found.report):
        emit_failure(found.report, form, output)
        return 2
    verbose = given["verbose"]
    fetch_rows([group[0] for group in groups_of(found, verbose)])
    if form == "json":
        emit(json.document(**diff_object(found), **problems.json_keys(found.report)), output)
    else:
        forms = {"markdown": diff_pages.render_markdown, "html": diff_pages.render_html}
        emit(forms.get(form, render)(found, verbose), output)
    return found.exit_code(given["strict"])
