"""`check`, and the commands that set a gate up: `baseline` and `init`."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from sassprobe.cli import options
from sassprobe.cli.output import emit, emit_problems, progress
from sassprobe.errors import InputError, SassprobeError

_BASELINE_NAME = "sassprobe-baseline.json"


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.rule
@options.selecting
@click.option(
    "--gpu",
    type=click.Choice(["auto", "require", "off"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="Whether `equals`, `faster` and `run` may be skipped.",
)
@click.option("--baseline", type=options.PATH, metavar="FILE", help="Fail on what got worse since.")
@options.output("text", "json", "junit", "sarif", "github", "markdown", "html")
@options.verbose
def check(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """Check rules on sources, binaries, listings or folders.

    Without a TARGET it runs the gates of the project's configuration. With several --cuda, sources
    are checked under each toolkit.
    """
    from sassprobe.gate.check import check as run_check
    from sassprobe.gate.planning import plan_check
    from sassprobe.report.formats import text
    from sassprobe.results import Report, Result

    try:
        plan = plan_check(
            options.selection(targets, given), given["rule"], given["baseline"], given["gpu"]
        )
        report = run_check(plan, options.toolkits(given), progress)
    except SassprobeError as error:
        if form == "text" and not output:
            raise
        report = Report([Result.of_error(targets[0] if targets else ".", error)])
    if form == "text":
        emit(text.render(report, given["verbose"]), output)
    else:
        emit(import_module(f"sassprobe.report.formats.{form}").render(report), output)
    if output:  # the log should still say what happened
        emit(text.render(report, illustrated=False), stream=sys.stderr)
    elif form != "text" and report.exit_code == 2:
        emit(text.failures([r for r in report.results if r.status == "error"]), stream=sys.stderr)
    return report.exit_code


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.rule
@options.selecting
@click.option(
    "--output",
    "-o",
    type=options.PATH,
    metavar="FILE",
    help=f"[default: the configuration's `baseline`, or {_BASELINE_NAME}]",
)
def baseline(targets: tuple[str, ...], output: Path | None, **given: Any) -> int:
    """Record today's SASS, so that `check --baseline` fails only on what gets worse.

    Rules that fail today, from --rule or the configuration, are recorded as accepted.
    """
    from sassprobe._files import display_path
    from sassprobe.compare.baseline import keep_the_rest, record
    from sassprobe.compare.baseline_file import read_baseline, write_baseline
    from sassprobe.gate.check import Check, conclude
    from sassprobe.gate.planning import plan_check
    from sassprobe.report.common import plural
    from sassprobe.results import FAIL, Report

    selection = options.selection(targets, given)
    plan = plan_check(selection, given["rule"], records=True)
    run = Check(plan, options.toolkit(given), progress)
    report = run.run()
    conclude(report, plan, may_be_empty=True)
    problems = [r for r in report.results if r.status != FAIL and not (r.kernel and not r.is_bad)]
    if emit_problems(Report(problems)) or not run.observations:
        raise InputError("no baseline was written, since not all of the code could be read")
    config = plan.config
    path = (
        output
        or config.baseline
        or (config.path.parent if config.path else Path()) / _BASELINE_NAME
    )
    recorded, said = record(run.observations), [plural(len(run.observations), "function")]
    said.append(plural(report.counts[FAIL], "accepted failure"))
    with suppress(InputError):  # writing it again is the cure for a damaged one
        old = read_baseline(path) if path.is_file() else {}
        kept, dropped = keep_the_rest(recorded, old, selection.leaves_out)
        said += [f"{kept:,} kept from before"] * bool(kept) + [f"{dropped:,} dropped"] * bool(
            dropped
        )
    write_baseline(recorded, path)
    emit([f"wrote {display_path(path)}: {', '.join(said)}"])
    return 0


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
    from sassprobe.gate.config import Config
    from sassprobe.gate.draft import draft_config
    from sassprobe.results import INPUT, Report

    if output.exists() and not force:
        raise InputError(
            f"{output} exists; use --force to replace it, or --output - to print the draft"
        )
    selection = options.selection(targets, {**given, "config": given["config"] or Config()})
    report = Report()
    draft = draft_config(selection, output.parent, options.toolkit(given), report, progress)
    emit_problems(report)
    if not draft or any(result.rule == INPUT for result in report.results):
        raise InputError("no configuration was written")
    emit([draft.rstrip()], output)
    if str(output) != "-":
        emit(
            [
                f"wrote {output} with {draft.count('[[gate]]')} gate(s); read it, then run "
                "`sassprobe check`"
            ]
        )
    return 0
