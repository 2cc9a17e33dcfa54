"""The page of `diff`: each change with its reasons, and its old and new instructions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sassprobe.compare.changes import Change, Diff, Row
from sassprobe.report.common import plural
from sassprobe.report.formats import problems
from sassprobe.report.pages.frame import page
from sassprobe.report.pages.labels import labels_of
from sassprobe.report.views import diff as view
from sassprobe.results import Quoted

_MOST_ROWS = 400  # for one change, unless all were asked for


def render(diff: Diff, verbose: bool, sides: Sequence[str]) -> Iterator[str]:
    """`sides` name the old build and the new."""
    groups = view.groups_of(diff, verbose)
    labels = labels_of(change.signature for change in diff.changes)
    left_out = ["Instructions that are the same, but for registers and addresses, are left out."]
    if hidden := len(diff.changes) - sum(map(len, groups)):
        left_out.append(f"So are {hidden:,} more functions that changed; --verbose lists all.")
    data = {
        "sides": sides,
        "changes": [_change(group, labels[group[0].signature], verbose) for group in groups],
        "leftOut": " ".join(left_out) if groups else "",
    }
    losses = [f"fail: {loss.message}" for loss in diff.losses]
    notes = [*losses, *problems.notes(diff.report), *view.doubt_lines(diff, verbose)]
    return page("diff", view.summary_of(diff), notes, data, ["diff"])


def _change(group: Sequence[Change], label: str, verbose: bool) -> dict[str, Any]:
    change = group[0]
    rows = change.rows or [] if verbose else change.telling_rows[:_MOST_ROWS]
    left_out = []
    if more := len(change.rows or ()) - len(rows):
        left_out.append(f"{plural(more, 'more difference')}, with moves and address arithmetic")
    if group[1:]:
        left_out.append(f"{plural(len(group) - 1, 'more instance')} that changed alike")
    return {
        "state": change.state,
        "label": label,
        "signature": change.signature,
        "arch": str(change.arch),
        "details": list(view.details(change, verbose)),
        "rows": list(map(_row, rows)),
        "leftOut": f"Left out: {'; '.join(left_out)}. --verbose lists all." if left_out else "",
    }


def _row(row: Row) -> dict[str, Any]:
    return {"old": _side(row.old), "new": _side(row.new), "inMainLoop": row.in_main_loop}


def _side(quoted: Quoted | None) -> tuple[int, str, str] | None:
    if quoted is None:
        return None
    return quoted.instruction.address, view.text_of(quoted.instruction), view.beside(quoted)[:300]
