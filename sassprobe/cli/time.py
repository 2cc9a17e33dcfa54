"""The `time` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import emit_problems, replaces_old_output
from sassprobe.commands.time import time_kernels
from sassprobe.errors import InputError
from sassprobe.report.formats import json, problems
from sassprobe.report.pages import time as page
from sassprobe.report.views.time import launch_object, render
from sassprobe.rules.launches import EXAMPLE


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.device
@options.described_launch
@options.block
@options.selecting
@options.output("text", "json", "html")
@replaces_old_output
def time(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """Predict a launch's time without a GPU, and say what bounds it.

    Describe the launch with --with, or with --grid, --block and --args. It exits with 2 if a
    time is not known.
    """
    if (launch := arguments.described_launch(given)) is None:
        raise InputError(f"describe a launch: --with FILE.py:FUNC, or such as {EXAMPLE}")
    selection = arguments.project_selection(targets, given)
    timed, report = time_kernels(selection, launch, arguments.toolkit(given), progress)
    if form == "html":
        emit(page.render(timed, report), output)
    elif form == "json":
        content = {"tools": report.tools, "launches": list(map(launch_object, timed))}
        emit(json.document(**content, **problems.json_keys(report)), output)
    else:
        emit(render(timed), output)
    is_whole = timed and not any(kernel.error for kernel in timed)
    return emit_problems(report) or (0 if is_whole else 2)
