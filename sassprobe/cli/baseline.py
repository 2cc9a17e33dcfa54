"""The `baseline` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe._files import display_path
from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import emit_problems
from sassprobe.errors import InputError
from sassprobe.gate.plan import plan_recording
from sassprobe.gate.recording import BASELINE_NAME, record_baseline
from sassprobe.report.common import plural


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.rule
@options.launch
@options.device
@options.selecting
@click.option(
    "--output",
    "-o",
    type=options.PATH,
    metavar="FILE",
    help=f"[default: the configuration's `baseline`, or {BASELINE_NAME}]",
)
@click.option(
    "--deep", is_flag=True, help="Also record lint's findings and the main loops' cycles."
)
def baseline(targets: tuple[str, ...], output: Path | None, deep: bool, **given: Any) -> int:
    """Record today's SASS, so that `check --baseline` fails only on what gets worse.

    Rules that fail today, from --rule or the configuration, are recorded as accepted.
    """
    config = arguments.config(given)
    plan = plan_recording(arguments.selection(targets, given), config, given["rule"], deep)
    folder = config.path.parent if config.path else Path()
    path = output or config.baseline or folder / BASELINE_NAME
    recorded = record_baseline(plan, path, arguments.toolkit(given), progress)
    emit_problems(recorded.problems)
    if not recorded.functions:
        raise InputError("no baseline was written, since not all of the code could be read")

    said = [plural(recorded.functions, "function"), plural(recorded.accepted, "accepted failure")]
    if recorded.kept:
        said.append(f"{recorded.kept:,} kept from before")
    if recorded.dropped:
        said.append(f"{recorded.dropped:,} dropped")
    emit([f"wrote {display_path(path)}: {', '.join(said)}"])
    return 0
