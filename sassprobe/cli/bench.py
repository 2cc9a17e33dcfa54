"""The `bench` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import emit_problems, replaces_old_output
from sassprobe.measure.bench import bench as measure
from sassprobe.report.formats import json
from sassprobe.report.pages import bench as page
from sassprobe.report.views.bench import content, render


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.selecting
@options.output("text", "json", "html")
@replaces_old_output
def bench(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """Measure the latency and throughput of __device__ probes on the GPU.

    A loop that lost the probe's instructions gives no figure, and the exit status 2.
    """
    found = measure(arguments.project_selection(targets, given), arguments.toolkit(given), progress)
    forms = {
        "text": render,
        "json": lambda b: json.document(**content(b)),
        "html": page.render,
    }
    emit(forms[form](found), output)
    emit_problems(found.report)
    return found.exit_code
