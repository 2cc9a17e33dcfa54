"""Where reports and progress go."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from sassprobe._files import write_text

_BAR = 30
_COLOURS = {"PASS": 32, "FAIL": 31, "ERROR": 31, "WORSE": 31, "REMOVED": 31, "REFUSED": 31}
_COLOURS |= {"WRONG": 31, "SLOW": 35, "HINT": 36, "SKIP": 33, "WAIVED": 33, "warning:": 33}


def progress(what: str, done: int, total: int) -> None:
    """A bar on a terminal, which is gone again when the work is."""
    if sys.stderr.isatty():
        filled = _BAR * done // total
        bar = f"{what} [{'#' * filled}{'.' * (_BAR - filled)}] {done}/{total}"
        sys.stderr.write(f"\r\x1b[K{bar if done < total else ''}")
        sys.stderr.flush()


def _coloured(line: str) -> str:
    word, space, rest = line.partition(" ")
    return f"\x1b[{_COLOURS[word]}m{word}\x1b[0m{space}{rest}" if word in _COLOURS else line


def emit(lines: Iterable[str], path: Path | None = None, stream: TextIO | None = None) -> None:
    if path and str(path) != "-":
        write_text(path, (f"{line}\n" for line in lines))
        return
    stream = stream or sys.stdout
    if stream.isatty() and not os.environ.get("NO_COLOR"):
        lines = map(_coloured, lines)
    try:
        stream.buffer.writelines(f"{line}\n".encode("utf-8", "backslashreplace") for line in lines)
        stream.buffer.flush()
    except BrokenPipeError:
        # The reader has seen enough. The verdict stands, and Python must not flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
