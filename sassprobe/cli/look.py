"""`show` and `diff`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from sassprobe.cli import options
from sassprobe.cli.output import emit, emit_problems, progress

_MOST_LISTINGS = 16


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.selecting
@options.launch
@click.option(
    "--annotate", is_flag=True, help="Add the control bits, and each access's conflicts or sectors."
)
@options.output("text", "json")
def show(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """List kernels with their resources; with --kernel, the listing beside its source."""
    from sassprobe.commands.show import overviews
    from sassprobe.report.formats import json
    from sassprobe.report.views.show import (
        function_object,
        render_listing,
        render_loops,
        render_table,
    )

    selection = options.project_selection(targets, given)
    wants_listings = bool(selection.kernels or given["annotate"])
    found, report = overviews(
        selection, _MOST_LISTINGS, given["annotate"], options.toolkit(given), progress
    )

    def lines() -> Iterator[str]:
        if form == "json":
            functions = [function_object(overview, wants_listings) for overview in found]
            yield from json.document(tools=report.tools, functions=functions)
        elif wants_listings and all(overview.listing for overview in found):
            yield from (line for overview in found for line in render_listing(overview))
        else:
            yield from render_table(found)
            yield from (line for overview in found for line in render_loops(overview))
            if wants_listings:
                yield (
                    f"For listings, narrow --kernel and --arch to {_MOST_LISTINGS} functions or "
                    "fewer."
                )

    emit(lines(), output)
    return emit_problems(report)


@click.command(cls=options.CompilingCommand)
@click.argument("old")
@click.argument("new")
@options.selecting
@options.launch
@click.option("--strict", is_flag=True, help="Exit with 1 on any change, not only a worse one.")
@options.output("text", "json", "markdown", "html")
@options.verbose
def diff(old: str, new: str, form: str, output: Path | None, **given: Any) -> int:
    """Show what changed, beyond register names, addresses and the order of independent code.

    It exits with 1 if something got worse or is gone. With two --cuda, OLD is compiled with the
    first and NEW with the second.
    """
    from sassprobe.compare.diff import diff as compare
    from sassprobe.compare.diff import fetch_rows
    from sassprobe.report.formats import diff_pages, json
    from sassprobe.report.views.diff import change_object, groups_of, render

    toolkits = options.toolkits(given)
    if len(toolkits) > 2:
        raise click.UsageError("give --cuda at most twice: for OLD, then for NEW")
    sides = [
        (options.project_selection((target,), given), toolkit)
        for target, toolkit in ((old, toolkits[0]), (new, toolkits[-1]))
    ]
    found = compare(sides, options.config(given).tolerance, progress)
    if emit_problems(found.report):
        return 2
    verbose = given["verbose"]
    fetch_rows([group[0] for group in groups_of(found, verbose)])
    if form == "json":
        changes = list(map(change_object, found.changes))
        worse = {loss.kind: loss.message for loss in found.losses}
        emit(json.document(changes=changes, unchanged=found.unchanged, worse=worse), output)
    else:
        forms = {"markdown": diff_pages.render_markdown, "html": diff_pages.render_html}
        emit(forms.get(form, render)(found, verbose), output)
    return found.exit_code(given["strict"])
