"""The little that `verify` reads of PTX: where its functions are, and cutting one kernel out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.S)
_DEBUG_LINE = re.compile(r"^[ \t]*\.(?:loc|file)\b.*", re.M)
_DEBUG_SECTION = re.compile(r"\.section\s+\.debug\w*\s*\{[^}]*\}")
_DEBUG_TARGET = re.compile(r"(\.target\b[^\n]*?),\s*debug")
_HEAD = re.compile(
    r"(?:\.(?:visible|weak|extern)\s+)?\.(?:entry|func)\s*"
    r"(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)?(?:\([^()]*\)\s*)?([\w$%]+)"
    r'(?:\.pragma\s*"[^"]*"\s*;|[^{;])*([{;])'
)
_BRACE = re.compile(r"[{}]")
_NAME = re.compile(r"[\w$%]+")


class Span(NamedTuple):
    """A function's definition, or a declaration of it."""

    symbol: str
    start: int
    end: int


def without_debugging(ptx: str) -> str:
    """Comments go too, since they may look like code."""
    code = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), ptx.rstrip("\0"))
    return _DEBUG_TARGET.sub(r"\1", _DEBUG_SECTION.sub("", _DEBUG_LINE.sub("", code)))


def functions_in(ptx: str) -> Iterator[Span]:
    end = 0
    while head := _HEAD.search(ptx, end):
        end, depth = head.end(), int(head[2] == "{")
        while depth and (brace := _BRACE.search(ptx, end)):
            end, depth = brace.end(), depth + (1 if brace[0] == "{" else -1)
        yield Span(head[1], head.start(), end)


def only_kernels(ptx: str, symbols: set[str]) -> str:
    """Without the functions that these do not reach. Variables stay, and so do lines' numbers."""
    spans = list(functions_in(ptx))
    starts, ends = [*(span.start for span in spans), len(ptx)], [0, *(span.end for span in spans)]
    between = [ptx[end:start] for end, start in zip(ends, starts, strict=True)]
    mentions: dict[str, set[str]] = {}
    for symbol, start, end in spans:
        mentions.setdefault(symbol, set()).update(_NAME.findall(ptx, start, end))
    reached: set[str] = set()
    pending = symbols | set(_NAME.findall("\n".join(between)))  # a table may point at a function
    while pending := (pending & mentions.keys()) - reached:
        reached |= pending
        pending = set().union(*(mentions[symbol] for symbol in pending))
    bodies = (
        ptx[start:end] if symbol in reached else "\n" * ptx.count("\n", start, end)
        for symbol, start, end in spans
    )
    return between[0] + "".join(map(str.__add__, bodies, between[1:]))
