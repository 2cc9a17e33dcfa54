"""Editing a header's functions, in the preprocessor's output, since the header is the user's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sassprobe._files import encode

_MARKER = re.compile(r'# (\d+) "((?:[^"\\]|\\.)*)"')
_DEVICE, _KEEP = "__attribute__((device))", " __attribute__((used))"


class Head(NamedTuple):
    """The lines of a `__device__` function's head."""

    file: str  # its real path
    first: int
    last: int


def unescaped_path(quoted: str) -> str:
    """From the C string in which the preprocessor, or PTX, names a file."""
    return os.fsdecode(encode(quoted).decode("unicode_escape").encode("latin-1"))


def keeping(preprocessed: str, heads: Sequence[Head], folder: Path) -> Iterator[str]:
    """Its lines, changed so that the compiler keeps these functions, inlined or not."""

    @cache
    def heads_in(quoted: str) -> list[Head]:
        file = os.path.realpath(folder / unescaped_path(quoted))
        return [head for head in heads if head.file == file]

    here: list[Head] = []
    number = 0
    for line in preprocessed.split("\n"):
        if marker := line.startswith("# ") and _MARKER.match(line):
            number, here = int(marker[1]), heads_in(marker[2])
            yield line
            continue
        is_head = any(head.first <= number <= head.last for head in here)
        yield line.replace(_DEVICE, _DEVICE + _KEEP, 1) if is_head else line
        number += 1
