"""The `cycles` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import emit_problems, replaces_old_output
from sassprobe.commands.cycles import predict_cycles
from sassprobe.report.formats import json, problems
from sassprobe.report.pages import cycles as page
from sassprobe.report.views.cycles import function_object, render


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.selecting
@options.described_launch
@options.launch
@options.device
@options.output("text", "json", "html")
@replaces_old_output
def cycles(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """Predict each loop's cycles without a GPU, and say what bounds them.

    A function with no loop is predicted whole. With a launch, it also says how much of that
    launch's time each loop takes. It exits with 2 if something cannot be predicted.
    """
    selection = arguments.project_selection(targets, given)
    found, report = predict_cycles(selection, arguments.toolkit(given), progress)
    if form == "html":
        emit(page.render(found, report), output)
    elif form == "json":
        content = {"tools": report.tools, "functions": list(map(function_object, found))}
        emit(json.document(**content, **problems.json_keys(report)), output)
    else:
        emit(render(found), output)
    loops = [loop for predicted in found for loop in predicted.loops]
    errors = [*(f.error or f.launch_error for f in found), *(loop.error for loop in loops)]
    is_whole = loops and not any(errors)
    return emit_problems(report) or (0 if is_whole else 2)
