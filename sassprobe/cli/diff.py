"""The `diff` command."""

from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import emit_failure, emit_problems, replaces_old_output
from sassprobe.cli.reporting import emit_report
from sassprobe.compare.diff import diff as compare
from sassprobe.compare.diff import fetch_rows
from sassprobe.report.formats import diff_markdown, json, problems
from sassprobe.report.pages import diff as page
from sassprobe.report.views.diff import diff_object, groups_of, render
from sassprobe.targets.files import Kind, expand
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.flags import resolve_flags


@click.command(cls=options.CompilingCommand)
@click.argument("old")
@click.argument("new")
@options.selecting
@options.launch
@click.option("--results", is_flag=True, help="Ask whether they compute the same, at any cost.")
@click.option("--old-arch", metavar="ARCH", help="With --results: the arch of OLD.")
@click.option("--new-arch", metavar="ARCH", help="With --results: the arch of NEW.")
@click.option("--old-flags", metavar="FLAGS", help="For nvcc, on OLD alone.")
@click.option("--new-flags", metavar="FLAGS", help="For nvcc, on NEW alone.")
@options.described_launch
@options.device
@click.option("--strict", is_flag=True, help="Exit with 1 on any change, not only a worse one.")
@options.output("text", "json", "markdown", "html")
@options.verbose
@replaces_old_output
def diff(old: str, new: str, form: str, output: Path | None, **given: Any) -> int:
    """Show what changed, beyond register names, addresses and the order of independent code.

    It exits with 1 if something got worse or is gone. With a launch, its predicted time decides
    what is slower. With two --cuda, OLD is compiled with the first and NEW with the second.

    With --results it exits with 0 if each function is proved the same, with 1 on a difference, and
    with 2 if it cannot tell.
    """
    toolkits = arguments.toolkits(given)
    if len(toolkits) > 2:
        raise click.UsageError("give --cuda at most twice: for OLD, then for NEW")
    sides = [(_side(old, "old", given), toolkits[0]), (_side(new, "new", given), toolkits[-1])]
    launch = arguments.described_launch(given)
    across_archs = bool(given["old_arch"] or given["new_arch"])
    if given["results"]:
        from sassprobe.compare.results import diff_results  # which loads the prover

        report = diff_results(sides, launch, across_archs, progress)
        emit_report(report, form, output, given["verbose"])
        return report.exit_code
    if across_archs:
        raise click.UsageError("--old-arch and --new-arch need --results; costs differ by arch")
    found = compare(sides, arguments.config(given).tolerance, progress)
    if emit_problems(found.report):
        emit_failure(found.report, form, output)
        return 2
    verbose = given["verbose"]
    fetch_rows([group[0] for group in groups_of(found, verbose)])
    if form == "json":
        emit(json.document(**diff_object(found), **problems.json_keys(found.report)), output)
    elif form == "html":
        names = [_name(old, "old", given), _name(new, "new", given)]
        emit(page.render(found, verbose, names), output)
    else:
        emit((diff_markdown.render if form == "markdown" else render)(found, verbose), output)
    return found.exit_code(given["strict"])


def _name(target: str, side: str, given: dict[str, Any]) -> str:
    """With what sets this side apart, since both may be one file."""
    roots = given["cuda"]
    toolkit = f"--cuda {roots[side == 'new']}" if len(roots) == 2 else ""
    return " ".join(filter(None, (target, given[f"{side}_flags"], toolkit)))


def _side(target: str, side: str, given: dict[str, Any]) -> Selection:
    arch = given[f"{side}_arch"]
    selection = arguments.project_selection((target,), given | ({"arch": [arch]} if arch else {}))
    try:
        flags = shlex.split(given[f"{side}_flags"] or "")
    except ValueError as error:
        raise click.UsageError(f"cannot read --{side}-flags: {error}") from None
    files = (file for place in selection.targets for file in expand(place, only_probes=False))
    if flags and not any(file.kind is Kind.SOURCE for file in files):
        raise click.UsageError(f"--{side}-flags needs a source, and {target} is compiled already")
    return replace(selection, flags=(*selection.flags, *resolve_flags(flags, Path.cwd())))
