"""Code that a program hands over as text, and that is in no file."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from sassprobe._files import encode
from sassprobe.targets.files import Found, Kind, TargetFile, looks_like_listing
from sassprobe.toolkit.nvcc import quoted

LINES: dict[str, list[str]] = {}  # by the path that stands for each text, for reports to quote
_PTX_INSTRUCTION = re.compile(r"\s*(?:@!?%?\w+\s+)?[a-z][\w.:]*[\s;]")


def is_code(argument: str) -> bool:
    return bool(re.search(r"[\n{;]", argument)) and not os.path.exists(argument)


def target_of(text: str) -> TargetFile:
    if looks_like_listing(text):
        return TargetFile.of_bytes(encode(text))
    is_ptx = bool(re.search(r"^\s*\.version\s", text, re.M)) and "__global__" not in text
    path = Path(f"<text {zlib.crc32(encode(text)):08x}>{'.ptx' if is_ptx else '.cu'}")
    lines = LINES[str(path.absolute())] = text.splitlines()
    if is_ptx and not re.search(r"^\s*\.file\s", text, re.M):
        lines = [*_with_line_marks(lines), f".file 1 {quoted(path.absolute())}"]
    return TargetFile(path, Kind.SOURCE, Found.BY_NAME, text="\n".join(lines) + "\n")


def _with_line_marks(ptx: list[str]) -> Iterator[str]:
    """ptxas records only the lines that `.loc` gives it."""
    starts_a_statement = False
    for number, line in enumerate(ptx, 1):
        is_instruction = starts_a_statement and _PTX_INSTRUCTION.match(line)
        yield f".loc 1 {number} 0 {line}" if is_instruction else line
        if code := line.partition("//")[0].strip():
            starts_a_statement = code.endswith((";", "{", "}", ":"))
