"""The `conform` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import replaces_old_output
from sassprobe.commands import conform as conformance
from sassprobe.conformance.forms import FAMILIES
from sassprobe.report.formats import json
from sassprobe.report.views.conform import content, render


@click.command()
@options.arch
@click.option(
    "--family", multiple=True, type=click.Choice(FAMILIES), help="Only this one. Repeatable."
)
@click.option(
    "--seed",
    type=click.IntRange(0, 999_999),
    metavar="N",
    help="Other random operands and programs. Needs a GPU.",
)
@click.option(
    "--sweep", is_flag=True, help="Also try every value on sm_90's forms with one operand. Slow."
)
@options.tools
@options.output("text", "json")
@options.verbose
@replaces_old_output
def conform(
    family: tuple[str, ...],
    seed: int | None,
    sweep: bool,
    form: str,
    output: Path | None,
    verbose: bool,
    **given: Any,
) -> int:
    """Compare the emulator with this machine's GPU, instruction by instruction.

    For an arch that no GPU here can run, it compares with a record of Hopper's results.
    """
    request = conformance.Request(options.arch_set(given), family, seed, sweep)
    found = conformance.conform(request, arguments.toolkit(given), progress)
    emit(json.document(**content(found)) if form == "json" else render(found, verbose), output)
    return conformance.exit_status(found)
