"""The page of `peak`: each unit's measured rate as a share of theory, or the theory alone."""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.measure.peak import Peaks
from sassprobe.measure.theory import UNITS
from sassprobe.report.common import in_full
from sassprobe.report.pages.charts import ColumnKind, Part, bar, chart, sentences, table
from sassprobe.report.pages.frame import page
from sassprobe.report.views import peak as view

_MEASURED: dict[str, ColumnKind] = {
    "unit": "text",
    "instruction": "code",
    "T ops/s": "number",
    "theory": "number",
    "share of theory": "bar",
    "the gap": "note",
}
_THEORY: dict[str, ColumnKind] = {
    "unit": "text",
    "T ops/s": "bar",
    "per clock per SM": "number",
    "MHz": "number",
}


def render(peaks: Peaks) -> Iterator[str]:
    rates = _measured(peaks) if peaks.device else _theory(peaks)
    remarks = sentences("", [*view.remarks(peaks), *view.footnotes(peaks)])
    charts = [chart("Measured rates" if peaks.device else "Rates in theory", [rates, remarks])]
    failures = [f"{result.status.value}: {in_full(result)}" for result in peaks.report.bad]
    return page("peak", view.title(peaks), failures, {"charts": charts}, ["charts", "plain"])


def _measured(peaks: Peaks) -> Part:
    rows = []
    for row in peaks.rows:
        unit, instruction, rate, theory, _, share, gap = view.measured_row(row)
        rows.append((unit, instruction, rate, theory, bar(row.share, 1, share), gap))
    return table("", _MEASURED, rows)


def _theory(peaks: Peaks) -> Part:
    theories = [row.theory for row in peaks.rows]
    most = max(theory.per_second or 0 for theory in theories)
    rows = []
    for theory in theories:
        # Memory is in bytes, so it has no place on the scale of operations.
        rate = None if theory.unit == "memory" else theory.per_second or None
        text = view.tera(theory.per_second, theory.unit)
        rows.append((UNITS[theory.unit], bar(rate, most, text), *view.factors(theory)))
    return table("", _THEORY, rows)
