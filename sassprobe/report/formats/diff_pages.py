"""`diff` as a pull request's comment, and as a page with the two sides next to each other."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from html import escape

from sassprobe.compare.changes import Change, Diff
from sassprobe.report.common import printable
from sassprobe.report.formats import problems
from sassprobe.report.formats.markdown import as_text
from sassprobe.report.views import diff as view
from sassprobe.results import Quoted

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


def render_markdown(diff: Diff, verbose: bool) -> Iterator[str]:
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


def _text(text: str) -> str:
    return escape(printable(text))


def _cells(quoted: Quoted | None, colour: str) -> str:
    if quoted is None:
        return "<td></td><td></td>"
    text = _text(f"{quoted.instruction.address:04x}  {view.text_of(quoted.instruction)}")
    return (
        f'<td class="{colour}">{text}</td><td class="faint">{_text(view.beside(quoted)[:70])}</td>'
    )


def render_html(diff: Diff, verbose: bool) -> Iterator[str]:
    yield from problems.html_start("sassprobe diff", view.summary_of(diff), diff.report)
    yield '<main><section id="charts">'
    yield from (f'<p class="result fail">{_text(loss.message)}</p>' for loss in diff.losses)
    for line in view.doubt_lines(diff, verbose):
        yield f'<p class="result">{_text(line)}</p>'
    groups = view.groups_of(diff, verbose)
    for group in groups:
        change = group[0]
        yield f"<h2>{_text(view.title_of(group))}</h2><ul>"
        yield from (f"<li>{_text(line)}</li>" for line in view.details(change, verbose))
        yield '</ul><table class="listing chart">'
        for row in change.rows or () if verbose else change.telling_rows:
            cells = _cells(row.old, "fail") + _cells(row.new, "pass")
            where = "main loop" if row.in_main_loop else ""
            yield f'<tr><td class="faint">{where}</td>{cells}</tr>'
        yield "</table>"
    if hidden := len(diff.changes) - sum(map(len, groups)):
        yield f"<p>And {hidden:,} more; --verbose lists all.</p>"
    yield "</section></main></body></html>"
