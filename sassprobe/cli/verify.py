"""The `verify` command."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from sassprobe._files import write_text
from sassprobe.cli import arguments, options
from sassprobe.cli.problems import replaces_old_output
from sassprobe.cli.reporting import run_and_report
from sassprobe.errors import SassprobeError
from sassprobe.gate.plan import Plan, plan_rule
from sassprobe.measure.mode import NO_STEPS
from sassprobe.results import FAIL, Report, Result
from sassprobe.rules.grammar import launched_rule
from sassprobe.toolkit.cache import digest


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.described_launch
@options.block
@click.option(
    "--reproducers",
    type=options.PATH,
    metavar="DIR",
    default="sassprobe-reproducers",
    show_default=True,
    help="Where to write a reproducer of each miscompile.",
)
@options.selecting
@options.output("text", "json", "junit", "sarif", "github", "markdown", "html")
@options.verbose
@replaces_old_output
def verify(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """Prove that ptxas's optimiser kept each function's meaning.

    It compares the SASS with that of the same PTX under `ptxas -O0`. A TARGET is a source, a binary
    that ships its PTX, or a Triton cache. Without a launch, it follows any thread of any launch.
    """

    def plan() -> Plan:
        rule = launched_rule("verify", arguments.described_launch(given))
        return plan_rule(arguments.selection(targets, given), arguments.config(given), rule)

    def with_reproducers(report: Report) -> Report:
        results = map(partial(_with_reproducer, given["reproducers"]), report.results)
        return replace(report, results=list(results))

    return run_and_report(plan, NO_STEPS, targets, form, output, given, with_reproducers)


def _with_reproducer(root: Path, result: Result) -> Result:
    if not (result.status is FAIL and result.details and (files := result.details.reproducer)):
        return result
    name = re.sub(r"\W+", "_", result.kernel or "", flags=re.A)[:40]
    folder = root / f"{name}-{result.arch}-{digest(files)[:8]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            write_text(folder / file, text)
    except (OSError, SassprobeError) as error:
        said = f"no reproducer was written: {error}; choose a folder with --reproducers"
        return replace(result, message=f"{result.message}\n{said}")
    data = {**(result.data or {}), "reproducer": str(folder)}
    return replace(result, message=f"{result.message}\nreproducer: {folder}", data=data)
