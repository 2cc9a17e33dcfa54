"""The `sanitize` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.problems import replaces_old_output
from sassprobe.cli.reporting import run_and_report
from sassprobe.errors import InputError
from sassprobe.gate.plan import Plan, plan_rule
from sassprobe.measure.mode import NO_STEPS
from sassprobe.rules.grammar import launched_rule
from sassprobe.rules.launches import EXAMPLE


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.described_launch
@options.block
@options.selecting
@options.output("text", "json", "junit", "sarif", "github", "markdown", "html")
@options.verbose
@replaces_old_output
def sanitize(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """Run a launch on the CPU, and find races and stray accesses.

    A TARGET is a source, a binary, or a folder such as a Triton cache. Describe the launch with
    --with, or with --grid, --block and --args.
    """

    def plan() -> Plan:
        if (launch := arguments.described_launch(given)) is None:
            raise InputError(f"describe a launch: --with FILE.py:FUNC, or such as {EXAMPLE}")
        rule = launched_rule("sanitize", launch)
        return plan_rule(arguments.selection(targets, given), arguments.config(given), rule)

    return run_and_report(plan, NO_STEPS, targets, form, output, given)
