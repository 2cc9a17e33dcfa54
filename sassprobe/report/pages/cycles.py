"""The page of `cycles`: for each loop, what bounds it and where its cycles go."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassprobe.commands.cycles import Figures, FunctionPrediction
from sassprobe.isa.timing import Timing
from sassprobe.report.common import plural
from sassprobe.report.formats import problems
from sassprobe.report.pages.charts import Part, bar, chart, loads, sentences, table, verdict
from sassprobe.report.pages.frame import page
from sassprobe.report.pages.labels import labels_of
from sassprobe.report.views import cycles as view
from sassprobe.results import Report


def render(predictions: Sequence[FunctionPrediction], report: Report) -> Iterator[str]:
    labels = labels_of(predicted.function.symbol for predicted in predictions)
    charts = []
    for predicted in predictions:
        function = predicted.function
        title = view.function_title(predicted, labels[function.symbol])
        if predicted.error:
            refusal = verdict(f"not predicted: {predicted.error}", "error")
            charts.append(chart(title, [refusal], predicted.target))
        if launches := list(view.launch_lines(predicted)):
            charts.append(chart(title, [sentences("", launches)], predicted.target))
        for loop in predicted.loops:
            parts = [verdict(view.loop_title(loop), "" if loop.figures else "error")]
            parts += _parts(loop.figures, function.timing) if loop.figures else ()
            charts.append(chart(title, parts, predicted.target))
    summary = plural(len(predictions), "function")
    notes = [*problems.notes(report), *view.closing_notes(predictions)]
    return page("cycles", summary, notes, {"charts": charts}, ["charts", "plain"])


def _parts(figures: Figures, timing: Timing) -> Iterator[Part]:
    found = figures.prediction
    bound = f"bound by {found.cause.text}"
    yield sentences("", [bound, view.summary_of(figures), *view.outlook(figures)])
    yield loads(view.shown_loads(figures))
    rows = [
        (view.short_place(line), bar(line.cycles, found.cycles, f"{line.cycles:,.0f}"), line.text)
        for line in figures.lines
    ]
    yield table("Where the cycles go", {"place": "text", "cycles": "bar", "code": "code"}, rows)
    yield sentences("What it assumes", view.assumptions(figures, timing))
