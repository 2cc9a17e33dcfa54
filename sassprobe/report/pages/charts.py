"""The parts from which the pages of `cycles`, `time`, `bench` and `peak` are made."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

Part = dict[str, Any]
ColumnKind = Literal["text", "code", "number", "bar", "note"]


def chart(title: str, parts: Iterable[Part], subtitle: str = "") -> Part:
    return {"title": title, "subtitle": subtitle, "parts": list(parts)}


def verdict(text: str, status: str = "") -> Part:
    """The line that a reader should see first. A status colours it."""
    return {"kind": "verdict", "text": text, "status": status}


def sentences(title: str, lines: Iterable[str]) -> Part:
    return {"kind": "sentences", "title": title, "lines": list(lines)}


def table(title: str, columns: Mapping[str, ColumnKind], rows: Iterable[Sequence[Any]]) -> Part:
    """A cell is a text, or under a column of bars what `bar` returns."""
    return {"kind": "table", "title": title, "columns": list(columns.items()), "rows": list(rows)}


def bar(value: float | None, whole: float | None, text: str) -> Part:
    """Without a value there is only the text."""
    return {"share": value / whole if value is not None and whole else None, "text": text}


def loads(shares: Mapping[str, float]) -> Part:
    rows = [(unit, bar(share, 1, f"{share:.0%}")) for unit, share in shares.items()]
    return table("How busy each unit is", {"unit": "text", "busy": "bar"}, rows)
