"""The `check` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.problems import replaces_old_output
from sassprobe.cli.reporting import run_and_report
from sassprobe.gate.plan import Plan, plan_check
from sassprobe.measure.mode import Modes


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.rule
@options.launch
@options.device
@options.selecting
@click.option(
    "--gpu",
    type=click.Choice(["auto", "require", "off"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="Whether `equals`, `faster` and `run` use a GPU.",
)
@click.option(
    "--emulate",
    type=click.Choice(["auto", "require", "off"], case_sensitive=False),
    help="Whether `equals` and `run` use the CPU. [default: auto, or off with --gpu off]",
)
@click.option(
    "--emulate-only",
    multiple=True,
    metavar="ARCH|PATH",
    help="Under --emulate auto, skip what is for none of these. Repeatable.",
)
@click.option("--baseline", type=options.PATH, metavar="FILE", help="Fail on what got worse since.")
@options.output("text", "json", "junit", "sarif", "github", "markdown", "html")
@options.verbose
@replaces_old_output
def check(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """Check rules on sources, binaries, listings or folders.

    Without a TARGET it runs the gates of the project's configuration, and the directives of the
    sources in BUILD_DIR. With several --cuda, sources are checked under each toolkit.
    """

    def plan() -> Plan:
        selection = arguments.selection(targets, given)
        return plan_check(selection, arguments.config(given), given["rule"], given["baseline"])

    modes = Modes.parse(given["gpu"], given["emulate"], given["emulate_only"])
    return run_and_report(plan, modes, targets, form, output, given)
