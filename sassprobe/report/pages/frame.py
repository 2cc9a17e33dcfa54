"""What every page has: one offline file with its styles and scripts, a header, and the notes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from sassprobe.report.common import plural, printable

_ASSETS = Path(__file__).with_name("assets")
_MOST_NOTES, _MOST_UNFOLDED = 1000, 3
_URGENT = ("error:", "fail:")


def page(
    command: str,
    summary: str,
    notes: Sequence[str],
    data: Mapping[str, Any] | None = None,
    scripts: Sequence[str] = (),
) -> Iterator[str]:
    """`scripts` are names in `assets/`, and the last one draws `data`."""
    # Within a script element only "<" can end the data early, and JSON may escape it.
    payload = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    yield Template(_asset("page.html")).substitute(
        title=escape(f"sassprobe {command}".strip()),
        summary=escape(printable(summary)),
        notes=_notes(notes),
        data=payload,
        styles=_asset("page.css"),
        scripts="\n".join(_asset(f"{name}.js") for name in ("dom", *scripts)),
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")


def _notes(notes: Sequence[str]) -> str:
    """Errors and failures are always in view. Many other notes fold into one line."""
    urgent = [note for note in notes if note.startswith(_URGENT)]
    others = [note for note in notes if not note.startswith(_URGENT)]
    if len(others) <= _MOST_UNFOLDED:
        return _note_list(urgent, "urgent") + _note_list(others, "plain")
    skips = sum(note.startswith("skipped:") for note in others)
    title = plural(len(others), "note") + (f", {skips:,} on what was skipped" if skips else "")
    folded = f"<details><summary>{title}</summary>{_note_list(others, 'plain')}</details>"
    return _note_list(urgent, "urgent") + folded


def _note_list(notes: Sequence[str], kind: str) -> str:
    shown = ["\n".join(map(printable, note.split("\n"))) for note in notes[:_MOST_NOTES]]
    if more := len(notes) - len(shown):
        shown.append(f"and {more:,} more; --format json lists all")
    items = "".join(f"<li>{escape(note)}</li>" for note in shown)
    return f'<ul class="notes {kind}">{items}</ul>' if items else ""
