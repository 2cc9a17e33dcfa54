"""The page of `bench`: each probe's throughput and latency, on one scale for all files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sassprobe.measure.bench import Bench
from sassprobe.report.formats import problems
from sassprobe.report.pages.charts import ColumnKind, bar, chart, table
from sassprobe.report.pages.frame import page
from sassprobe.report.views.bench import measurement_object, title

_THROUGHPUT, _LATENCY = "calls_per_clock_per_sm", "latency_cycles"
_COLUMNS: dict[str, ColumnKind] = {
    "probe": "text",
    "SASS": "code",
    "calls per clock per SM (more is better)": "bar",
    "latency in cycles (less is better)": "bar",
    "bound by": "note",
}


def render(bench: Bench) -> Iterator[str]:
    entries = list(map(measurement_object, bench.measurements))
    most = {key: max((e[key] or 0 for e in entries), default=0) for key in (_THROUGHPUT, _LATENCY)}
    rows: dict[str, list[Any]] = {}
    for entry in entries:
        work = (name if n == 1 else f"{n}\u00d7{name}" for name, n in entry["instructions"].items())
        bars = [
            bar(entry[key], most[key], _figure(entry, key, kind))
            for key, kind in ((_THROUGHPUT, "throughput"), (_LATENCY, "latency"))
        ]
        row = entry["kernel"], " ".join(work), *bars, entry["bound_by"] or ""
        rows.setdefault(entry["target"], []).append(row)
    charts = [chart(target, [table("", _COLUMNS, own)]) for target, own in rows.items()]
    notes = problems.notes(bench.report)
    return page("bench", title(bench), notes, {"charts": charts}, ["charts", "plain"])


def _figure(entry: dict[str, Any], key: str, kind: str) -> str:
    if entry[key] is not None:
        return f"{entry[key]:.1f}"
    return f"{'skipped' if entry['skipped'] else 'refused'}: {entry['refused'].get(kind, '')}"
