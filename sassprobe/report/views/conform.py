"""`conform`: a row for each family of instructions, and then each form that was not the same."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sassprobe.commands.conform import Conformance
from sassprobe.conformance.comparison import Outcome, Verdict
from sassprobe.conformance.forms import FAMILIES, Word
from sassprobe.report.common import indented, plural, table

_MOST_SHOWN = 20


def _reference(found: Conformance) -> str:
    return f"this {found.gpu.name}" if found.gpu else "Hopper's record"


def _share(outcomes: list[Outcome]) -> str:
    same = sum(outcome.verdict is Verdict.SAME for outcome in outcomes)
    return f"{same:,} of {len(outcomes):,}" if outcomes else ""


def _table(outcomes: list[Outcome]) -> list[str]:
    columns = {
        "PTX": [o for o in outcomes if not isinstance(o.form, Word)],
        "words": [o for o in outcomes if isinstance(o.form, Word) and not o.is_sweep],
        "sweeps": [o for o in outcomes if o.is_sweep],
    }
    columns = {name: column for name, column in columns.items() if column}
    rows = [["family", *columns]]
    for family in FAMILIES:
        cells = [
            _share([o for o in column if o.form.family == family]) for column in columns.values()
        ]
        if any(cells):
            rows.append([family, *cells])
    return table(rows, right=range(1, len(rows[0])))


def render(results: list[Conformance], verbose: bool) -> Iterator[str]:
    for found in results:
        bad = [outcome for outcome in found.outcomes if outcome.verdict is not Verdict.SAME]
        verdict = "FAIL" if any(o.verdict is Verdict.DIFFERENT for o in bad) else "ERROR"
        yield (
            f"{verdict if bad else 'PASS'} {found.arch}: the emulator and {_reference(found)} "
            f"agree in {_share(found.outcomes)} comparisons"
        )
        yield from (f"  {line}" for line in _table(found.outcomes))
        shown = bad if verbose else bad[:_MOST_SHOWN]
        for outcome in shown:
            yield f"  {outcome.form.text}"
            yield from indented(outcome.detail, "    ")
        if len(bad) > len(shown):
            yield f"  and {plural(len(bad) - len(shown), 'other')}, which -v shows"


def content(results: list[Conformance]) -> dict[str, Any]:
    return {
        "results": [
            {
                "arch": str(found.arch),
                "gpu": found.gpu.name if found.gpu else None,
                "family": outcome.form.family,
                "form": outcome.form.text,
                "method": "exhaustive" if outcome.is_sweep else "sample",
                "verdict": outcome.verdict.value,
                "detail": outcome.detail,
            }
            for found in results
            for outcome in found.outcomes
        ]
    }
