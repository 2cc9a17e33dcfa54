"""`check`, and the commands that set a gate up: `baseline` and `init`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import options
from sassprobe.cli.output import emit, emit_problems, progress
from sassprobe.errors import InputError

_BASELINE_NAME = "sassprobe-baseline.json"


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.rule
@options.launch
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

    Without a TARGET it runs the gates of the project's configuration, and the directives of the
    sources in BUILD_DIR. With several --cuda, sources are checked under each toolkit.
    """
    from sassprobe.cli.reporting import run_and_report
    from sassprobe.gate.plan import Plan, plan_check
    from sassprobe.measure.mode import GpuMode

    def plan() -> Plan:
        selection = options.selection(targets, given)
        return plan_check(selection, options.config(given), given["rule"], given["baseline"])

    return run_and_report(plan, GpuMode(given["gpu"]), targets, form, output, given)


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.rule
@options.launch
@options.selecting
@click.option(
    "--output",
    "-o",
    type=options.PATH,
    metavar="FILE",
    help=f"[default: the configuration's `baseline`, or {_BASELINE_NAME}]",
)
@click.option(
    "--deep", is_flag=True, help="Also record lint's findings and the main loops' cycles."
)
def baseline(targets: tuple[str, ...], output: Path | None, deep: bool, **given: Any) -> int:
    """Record today's SASS, so that `check --baseline` fails only on what gets worse.

    Rules that fail today, from --rule or the configuration, are recorded as accepted.
    """
    from sassprobe._files import display_path
    from sassprobe.gate.plan import plan_recording
    from sassprobe.gate.recording import record_baseline
    from sassprobe.report.common import plural

    config = options.config(given)
    plan = plan_recording(options.selection(targets, given), config, given["rule"], deep)
    folder = config.path.parent if config.path else Path()
    path = output or config.baseline or folder / _BASELINE_NAME
    recorded = record_baseline(plan, path, options.toolkit(given), progress)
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
    from sassprobe.gate.config import Config, read_config
    from sassprobe.gate.draft import draft_config
    from sassprobe.gate.plan import plan_recording
    from sassprobe.gate.recording import record_baseline
    from sassprobe.results import Topic
    from sassprobe.targets.selection import Selection

    if output.exists() and not force:
        raise InputError(
            f"{output} exists; use --force to replace it, or --output - to print the draft"
        )
    config = options.config(given) if given["config"] else Config()
    selection, toolkit = options.selection(targets, given), options.toolkit(given)
    is_printed = str(output) == "-"
    # A baseline that is there already holds what someone accepted, and is left alone.
    is_taken = (output.parent / _BASELINE_NAME).exists() and not force
    baseline = None if is_printed or is_taken else _BASELINE_NAME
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
    gates = draft.count("[[gate]]")
    emit([f"wrote {output} with {gates} gate(s){also}; read it, then run `sassprobe check`"])
    return 0
