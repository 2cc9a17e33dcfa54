"""The page of `time`: a launch's loads, its roofline, and its source with the costs beside it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sassprobe.commands.time import TimedKernel
from sassprobe.measure.theory import UNITS
from sassprobe.report.formats import problems
from sassprobe.report.formats.html import bar, page
from sassprobe.report.views import time as view
from sassprobe.results import Report
from sassprobe.timing.estimate import Estimate


def render_time(kernels: Sequence[TimedKernel], report: Report) -> Iterator[str]:
    notes = [*problems.notes(report), *view.closing_notes(kernels)]
    charts = list(map(_chart, kernels))
    return page({"title": "sassprobe time", "summary": "", "notes": notes, "charts": charts})


def _chart(timed: TimedKernel) -> dict[str, Any]:
    estimate = timed.estimate
    if estimate is None:
        return {"title": view.title(timed), "bars": []}
    whole, blank = estimate.total, [""] * len(view.COLUMNS)
    rows = [
        {
            "share": line.cost.microseconds / whole.microseconds if line.cost else 0,
            "cells": [*(view.cells(line.cost, whole) if line.cost else blank)],
            "place": view.place_of(line),
            "text": line.text,
        }
        for line in timed.lines
    ]
    loads = view.shown_loads(estimate).items()
    return {
        "title": view.title(timed),
        "notes": [f"bound by {estimate.bound_text}", *view.figures(estimate)],
        "bars": [bar(unit, share, 1, f"{share:.0%} busy") for unit, share in loads],
        "roofline": _roofline(estimate),
        "source": {"columns": view.COLUMNS, "rows": rows},
    }


def _roofline(estimate: Estimate) -> dict[str, Any] | None:
    """None for a launch with no floating-point or tensor work, or none that reaches DRAM."""
    memory, *rates = view.rates_of(estimate)
    points = [
        {
            "label": UNITS[rate.unit],
            "intensity": rate.count / memory.count,
            "rate": rate.per_second,
            "peak": rate.peak,
        }
        for rate in rates
        if rate.peak and memory.count
    ]
    return {"bandwidth": memory.peak, "points": points} if points else None
