"""`diff` as a pull request's comment."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from sassprobe.compare.changes import Change, Diff
from sassprobe.report.common import printable
from sassprobe.report.formats import problems
from sassprobe.report.formats.markdown import as_text
from sassprobe.report.views import diff as view

_LONGEST_COMMENT = 60_000  # GitHub takes 65,536 characters
_MOST_NOTES = 10


def _section(group: Sequence[Change], verbose: bool) -> Iterator[str]:
    yield from ("", f"**{as_text(view.title_of(group))}**", "")
    yield from (f"- {as_text(line)}" for line in view.details(group[0], verbose))
    if lines := list(map(printable, view.row_lines(group[0], verbose))):
        fence = "`" * max(3, 1 + max(map(len, re.findall("`*", "".join(lines)))))
        opening = "<details open>" if group[0].worse else "<details>"
        yield from ("", f"{opening}<summary>instructions</summary>", "", f"{fence}diff")
        yield from (*lines, fence, "", "</details>")


def render(diff: Diff, verbose: bool) -> Iterator[str]:
    verdict = "something got worse" if diff.exit_code() else "nothing got worse"
    yield from (f"### SASS diff: {verdict}", "", as_text(view.summary_of(diff)))
    for loss in diff.losses:
        yield from ("", f"**WORSE** {as_text(loss.message)}")
    for note in problems.notes(diff.report)[:_MOST_NOTES]:
        yield from ("", as_text(note))
    for line in view.doubt_lines(diff, verbose):
        yield from ("", as_text(line))
    room, shown = _LONGEST_COMMENT, 0
    for group in view.groups_of(diff, verbose):
        lines = list(_section(group, verbose))
        room -= sum(len(line) + 1 for line in lines)
        if room < 0 and not verbose:
            break
        yield from lines
        shown += len(group)
    if hidden := len(diff.changes) - shown:
        yield from ("", f"And {hidden:,} more; `--verbose` lists all.")
