"""The `init` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import emit_problems
from sassprobe.errors import InputError
from sassprobe.gate.config import Config, read_config
from sassprobe.gate.draft import draft_config
from sassprobe.gate.plan import plan_recording
from sassprobe.gate.recording import BASELINE_NAME, record_baseline
from sassprobe.results import Topic
from sassprobe.targets.selection import Selection


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.selecting
@click.option(
    "--output",
    "-o",
    type=options.PATH,
    default="sassprobe.toml",
    metavar="FILE",
    show_default=True,
    help="With -, print it.",
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def init(targets: tuple[str, ...], output: Path, force: bool, **given: Any) -> int:
    """Draft a first configuration from today's SASS."""
    if output.exists() and not force:
        raise InputError(
            f"{output} exists; use --force to replace it, or --output - to print the draft"
        )
    config = arguments.config(given) if given["config"] else Config()
    selection, toolkit = arguments.selection(targets, given), arguments.toolkit(given)
    is_printed = str(output) == "-"
    # A baseline that is there already holds what someone accepted, and is left alone.
    is_taken = (output.parent / BASELINE_NAME).exists() and not force
    baseline = None if is_printed or is_taken else BASELINE_NAME
    draft, report = draft_config(selection, config, output.parent, baseline, toolkit, progress)
    emit_problems(report)
    if not draft or any(result.assertion is Topic.INPUT for result in report.results):
        raise InputError("no configuration was written")
    emit([draft.rstrip()], output)
    if is_printed:
        return 0
    drafted, also = read_config(output), ""
    if drafted.baseline:
        plan = plan_recording(Selection(), drafted)
        if emit_problems(record_baseline(plan, drafted.baseline, toolkit, progress).problems):
            raise InputError(
                f"wrote {output}, but no baseline; mend that, and run `sassprobe baseline`"
            )
        also = f" and a deep baseline, {baseline}"
    gates = len(drafted.gates)
    emit([f"wrote {output} with {gates} gate(s){also}; read it, then run `sassprobe check`"])
    if wrong := [w.assertion for w in drafted.waivers if w.assertion.startswith("lint ")]:
        emit([f"warning: it waives code that is wrong today: {', '.join(wrong)}"])
    return 0
