"""The `show` command."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.cli.problems import emit_problems, replaces_old_output
from sassprobe.commands.show import overviews, with_listings
from sassprobe.report.formats import json, problems
from sassprobe.report.pages import show as page
from sassprobe.report.pages.listings import within_room
from sassprobe.report.views.show import function_object, render_listing, render_loops, render_table

_MOST_LISTINGS = 16


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.selecting
@options.described_launch
@options.launch
@click.option(
    "--annotate", is_flag=True, help="Add the control bits, and each access's conflicts or sectors."
)
@click.option(
    "--registers", is_flag=True, help="Add the live registers, and the lines whose values spill."
)
@options.output("text", "json", "html")
@replaces_old_output
def show(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """List kernels with their resources; with --kernel, the listing beside its source."""
    selection = arguments.project_selection(targets, given)
    wants_listings = bool(selection.kernels or given["annotate"] or given["registers"])
    found, report = overviews(selection, arguments.toolkit(given), progress)
    listed = [overview.function for overview in found]
    if form == "html":
        listed = within_room(listed)
    elif len(listed) > _MOST_LISTINGS:
        listed = []
    found = with_listings(found, listed, given["annotate"], given["registers"])

    def lines() -> Iterator[str]:
        if form == "html":
            yield from page.render(found, report)
        elif form == "json":
            functions = [function_object(overview, wants_listings) for overview in found]
            yield from json.document(
                tools=report.tools, functions=functions, **problems.json_keys(report)
            )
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
