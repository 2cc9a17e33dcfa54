"""One self-contained page: the matrix of a check, or the charts of other commands."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sassprobe.commands.cycles import Figures, FunctionPrediction
from sassprobe.commands.show import Listing
from sassprobe.isa.timing import Timing
from sassprobe.measure.bench import Bench
from sassprobe.measure.peak import Peaks
from sassprobe.measure.theory import UNITS
from sassprobe.report.common import in_full, place, severity, show_command, statement, summary
from sassprobe.report.findings import advice_for, cure_for
from sassprobe.report.formats import problems
from sassprobe.report.views import cycles as cycles_report
from sassprobe.report.views import peak as peak_report
from sassprobe.report.views.bench import measurement_object
from sassprobe.report.views.show import beside, innermost_loops, loop_text
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, WAIVED, Report, Result
from sassprobe.sass.function import Function
from sassprobe.sass.names import signature

_WORST_FIRST = (ERROR, FAIL, SKIPPED, WAIVED, PASS)
# A large library has gigabytes of listings. The page takes the worst functions' first.
LISTED_INSTRUCTIONS, _LISTED_CUBINS = 300_000, 400


class _Strings(dict[str, int]):
    """Each distinct text is stored once, and referred to by its number."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def page(data: dict[str, Any]) -> Iterator[str]:
    # Within a script element only "<" can end the data early, and JSON may escape it.
    payload = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    yield Path(__file__).with_name("page.html").read_text("utf-8").replace("PAGE_DATA", payload)


def _cells(report: Report) -> dict[Function, list[Result]]:
    cells: dict[Function, list[Result]] = {}
    for result in report.results:
        if result.function:
            cells.setdefault(result.function, []).append(result)
    return cells


def _status(cell: Sequence[Result]) -> int:
    """A skip shows before a pass, unless its rule is for other archs or versions."""
    counted = [result for result in cell if result.applies] or cell
    return min(_WORST_FIRST.index(result.status) for result in counted)


def _described(result: Result) -> str:
    if not result.findings:
        return statement(result)
    (finding,) = result.findings
    where = f"{place(result)}: " if finding.source else ""
    return f"{where}{statement(result)}\ninstead: {advice_for(finding)}\n{cure_for(finding).code}"


def _cell_results(cell: Sequence[Result], strings: _Strings) -> Iterator[list[int]]:
    """The status, the text and the reason of each. Lint's many plain passes are left out."""
    for result in cell:
        is_lints = result.rule and not result.rule.is_named
        if result.findings or not (is_lints and result.status is PASS):
            status = _WORST_FIRST.index(result.status)
            why = strings["" if result.status is PASS else result.why]
            yield from ([status, strings[_described(r)], why] for r in result.split_by_place())


def render(report: Report, listings: Mapping[Function, Listing]) -> Iterator[str]:
    cells, strings = _cells(report), _Strings()
    columns = sorted({(cell[0].arch, cell[0].toolkit) for cell in cells.values()})
    rows: dict[object, dict[str, Any]] = {}
    seen: Counter[object] = Counter()
    for function, cell in cells.items():
        first = cell[0]
        column = columns.index((first.arch, first.toolkit))
        name = first.target, function.part, signature(function.symbol)
        seen[name, column] += 1  # one cubin can hold several static kernels of one name
        row = rows.setdefault(
            (name, seen[name, column]),
            {
                "name": function.name,
                "target": strings[first.target],
                "part": strings[function.part],
                "cells": {},
            },
        )
        row["cells"][column] = {
            "status": _status(cell),
            "results": list(_cell_results(cell, strings)),
            **(
                _listing(listings[function], strings)
                if function in listings
                else {"command": show_command(first)}
            ),
        }
    return page(
        {
            "title": "sassprobe check",
            "summary": summary(report),
            "notes": problems.notes(report),
            "statuses": _WORST_FIRST,
            "columns": [[str(arch), toolkit] for arch, toolkit in columns],
            "rows": sorted(
                rows.values(), key=lambda row: min(c["status"] for c in row["cells"].values())
            ),
            "strings": list(strings),
        }
    )


def listed_functions(report: Report) -> dict[Function, list[Result]]:
    """Those whose listings the page has room for, with their results."""
    cells = _cells(report)

    def rank(function: Function) -> tuple[int, Any]:
        cell = cells[function]
        return _status(cell), min(map(severity, cell))

    chosen: list[Function] = []
    cubins: set[object] = set()
    room = LISTED_INSTRUCTIONS
    for function in sorted(cells, key=rank):
        cubin = cells[function][0].target, function.part, function.arch, function.cuda
        size = function.code.size_bound()
        if size <= room and (cubin in cubins or len(cubins) < _LISTED_CUBINS):
            chosen.append(function)
            cubins.add(cubin)
            room -= size
    return {function: cells[function] for function in chosen}


def _listing(listing: Listing, strings: _Strings) -> dict[str, Any]:
    """For each instruction: its address, its text, its source, its depth in loops, and its mark."""
    marks: dict[int, int] = {}
    for result in sorted(listing.hits, key=lambda result: -_WORST_FIRST.index(result.status)):
        marks.update(dict.fromkeys(listing.hits[result], _WORST_FIRST.index(result.status)))
    rows, loops = [], innermost_loops(listing)
    for line, source in zip(listing.lines, beside(listing), strict=True):
        address = line.instruction.address
        depth = loops[address].depth if address in loops else 0
        text = strings[str(line.instruction)]
        rows.append([address, text, strings[source], depth, marks.get(address, -1)])
    titles = [[loop.address, loop.depth, strings[loop_text(loop)]] for loop in listing.loops or ()]
    return {"listing": rows, "loops": titles}


def bar(
    label: str, value: float | None, whole: float | None, text: str, note: str = ""
) -> dict[str, Any]:
    return {
        "label": label,
        "share": (value or 0) / whole if whole else 0,
        "text": text,
        "note": note,
    }


def render_bench(bench: Bench) -> Iterator[str]:
    entries = list(map(measurement_object, bench.measurements))
    charts = []
    for kind, key, title in (
        (
            "throughput",
            "calls_per_clock_per_sm",
            "Throughput, in calls per clock per SM (more is better)",
        ),
        ("latency", "latency_cycles", "Latency, in cycles (less is better)"),
    ):
        most = max((entry[key] or 0 for entry in entries), default=0)
        bars = [
            bar(e["kernel"], e[key], most, "no figure" if e[key] is None else f"{e[key]:g}",
                 e["refused"].get(kind) or " ".join(e["instructions"]))
            for e in entries
        ]  # fmt: skip
        charts.append({"title": title, "bars": bars})
    notes = problems.notes(bench.report)
    return page(
        {"title": "sassprobe bench", "summary": bench.device.name, "notes": notes, "charts": charts}
    )


def render_cycles(predictions: Sequence[FunctionPrediction], report: Report) -> Iterator[str]:
    charts = []
    for predicted in predictions:
        heading, timing = cycles_report.function_title(predicted), predicted.function.timing
        if predicted.error:
            charts.append({"title": f"{heading}: not predicted: {predicted.error}", "bars": []})
        for loop in predicted.loops:
            chart = _loop_chart(loop.figures, timing) if loop.figures else {"bars": []}
            charts.append({"title": f"{heading}, {cycles_report.loop_title(loop)}", **chart})
    notes = [*problems.notes(report), *cycles_report.closing_notes(predictions)]
    return page({"title": "sassprobe cycles", "summary": "", "notes": notes, "charts": charts})


def _loop_chart(figures: Figures, timing: Timing) -> dict[str, Any]:
    found = figures.prediction
    loads = cycles_report.shown_loads(figures).items()
    bars = [bar(unit, share, 1, f"{share:.0%} busy") for unit, share in loads]
    for line in figures.lines:
        place = cycles_report.short_place(line)
        bars.append(bar(place, line.cycles, found.cycles, f"{line.cycles:,.0f} cycles", line.text))
    notes = [f"bound by {found.cause.text}", cycles_report.summary_of(figures)]
    notes += (*cycles_report.outlook(figures), *cycles_report.assumptions(figures, timing))
    return {"bars": bars, "notes": notes}


def _failures(report: Report) -> list[str]:
    return [f"{result.status.value}: {in_full(result)}" for result in report.bad]


def render_peak(peaks: Peaks) -> Iterator[str]:
    bars = []
    most = max((row.theory.per_second or 0 for row in peaks.rows), default=0)
    for row in peaks.rows:
        unit, measured = row.theory.unit, row.measured
        theory = peak_report.tera(row.theory.per_second, unit)
        if measured:
            text = f"{peak_report.tera(measured.per_second, unit)} of {theory}"
            bars.append(
                bar(
                    f"{UNITS[unit]}: {measured.instruction}",
                    row.share,
                    1,
                    text,
                    peak_report.gap(row),
                )
            )
        else:
            value = None if peaks.device or unit == "memory" else row.theory.per_second
            bars.append(
                bar(UNITS[unit], value, most, theory, peak_report.gap(row) if peaks.device else "")
            )
    title = "Measured, as a share of theory (T ops/s)" if peaks.device else "Theory (T ops/s)"
    notes = [*_failures(peaks.report), *peak_report.remarks(peaks)]
    charts = [{"title": title, "bars": bars}]
    return page(
        {
            "title": "sassprobe peak",
            "summary": peak_report.title(peaks),
            "notes": notes,
            "charts": charts,
        }
    )
