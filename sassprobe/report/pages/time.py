"""The page of `time`: a launch's loads, its roofline, and its source with the costs beside it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sassprobe.commands.time import TimedKernel
from sassprobe.measure.theory import UNITS
from sassprobe.report.formats import problems
from sassprobe.report.pages.charts import Part, chart, loads, sentences, verdict
from sassprobe.report.pages.frame import page
from sassprobe.report.views import time as view
from sassprobe.results import Report
from sassprobe.sass.names import signature
from sassprobe.timing.estimate import Estimate


def render(kernels: Sequence[TimedKernel], report: Report) -> Iterator[str]:
    charts = [
        chart(view.title(timed), _parts(timed), signature(timed.function.symbol))
        for timed in kernels
    ]
    notes = [*problems.notes(report), *view.closing_notes(kernels)]
    return page("time", "", notes, {"charts": charts}, ["charts", "time"])


def _parts(timed: TimedKernel) -> Iterator[Part]:
    estimate = timed.estimate
    if estimate is None:
        return
    yield verdict(f"bound by {estimate.bound_text}")
    yield sentences("", view.figures(estimate))
    yield loads(view.shown_loads(estimate))
    if roofline := _roofline(estimate):
        yield {"kind": "roofline", "title": "Roofline", **roofline}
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
    yield {"kind": "source", "title": "Where the time goes", "columns": view.COLUMNS, "rows": rows}


def _roofline(estimate: Estimate) -> dict[str, Any] | None:
    """None for a launch with no floating-point or tensor work, or none that reaches DRAM."""
    memory, *rates = view.rates_of(estimate)
    points = [
        {
            "label": UNITS[rate.unit],
            "intensity": rate.amount / memory.amount,
            "rate": rate.per_second,
            "peak": rate.peak,
        }
        for rate in rates
        if rate.peak and memory.amount
    ]
    return {"bandwidth": memory.peak, "points": points} if points else None
