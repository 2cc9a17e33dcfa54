"""The page of `show`: each function's resources, and its listing beside its source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from textwrap import dedent
from typing import Any

from sassprobe.commands.show import Overview
from sassprobe.report.common import plural, show_command_of
from sassprobe.report.formats import problems
from sassprobe.report.pages.frame import page
from sassprobe.report.pages.labels import labels_of
from sassprobe.report.pages.listings import Pool, function_data, listing_data
from sassprobe.report.views import show as view
from sassprobe.results import Report


def render(overviews: Sequence[Overview], report: Report) -> Iterator[str]:
    strings = Pool[str]()
    labels = labels_of(overview.function.symbol for overview in overviews)
    functions = [_function(shown, labels[shown.function.symbol], strings) for shown in overviews]
    data = {"functions": functions, "strings": list(strings)}
    summary = plural(len(overviews), "function")
    return page("show", summary, problems.notes(report), data, ["browser", "listing", "show"])


def _function(overview: Overview, label: str, strings: Pool[str]) -> dict[str, Any]:
    entry = function_data(overview.function, overview.target, strings)
    entry |= {
        "label": strings[label],
        "figures": view.figures_text(overview),
        "mix": view.mix_text(overview),
        "spills": bool(overview.metrics["spills"]),
    }
    if listing := overview.listing:
        entry["about"] = dedent("\n".join(view.about_listing(overview)))
        entry["listing"] = listing_data(listing, strings)
        if any(notes := view.instruction_notes(listing)):
            entry["listing"]["notes"] = [strings[note] for note in notes]
    else:
        entry["command"] = show_command_of(overview.function, overview.target)
    return entry
