"""Finding the compiler's runs in a build's shell command."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple

_NVCC = re.compile(r"nvcc(?:-[\d.]+)?")
_SEPARATORS = ("&&", "||", ";", "|", "(", ")")
_REDIRECTION = re.compile(r"[\d&]?[<>]")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_SHELLS = ("sh", "bash", "dash")
# These run the program that follows their options.
_LAUNCHERS = (
    *("ccache", "sccache", "buildcache", "distcc", "icecc"),
    *("env", "cmake", "exec", "nice", "time", "timeout"),
)


class Run(NamedTuple):
    """One program that a command runs."""

    folder: Path
    environment: tuple[tuple[str, str], ...]  # the variables that the command sets
    words: tuple[str, ...]  # from the program on, without a launcher


def is_nvcc(program: str) -> bool:
    return bool(_NVCC.fullmatch(os.path.basename(program)))


def runs_in(words: Sequence[str], folder: Path) -> Iterator[Run]:
    """`words` are a whole command, such as `cd ops && A=1 ccache nvcc -c k.cu > log`."""
    exported: dict[str, str] = {}
    for is_separator, group in groupby(words, _SEPARATORS.__contains__):
        simple = list(takewhile(lambda word: not _REDIRECTION.match(word), group))
        if is_separator or not simple:
            continue
        program, *arguments = simple
        if program == "cd" and arguments:
            folder = Path(os.path.abspath(folder / arguments[-1]))
        elif program == "export":
            exported |= _assignments(arguments)
        elif os.path.basename(program) in _SHELLS and "-c" in arguments[:-1]:
            yield from runs_in(shlex.split(arguments[arguments.index("-c") + 1]), folder)
        elif (start := _program_index(simple)) is not None:
            environment = exported | _assignments(simple[:start])
            yield Run(folder, tuple(environment.items()), tuple(simple[start:]))


def _assignments(words: Sequence[str]) -> dict[str, str]:
    matches = filter(None, map(_ASSIGNMENT.fullmatch, words))
    return {match[1]: os.path.expandvars(match[2]) for match in matches}


def _program_index(words: Sequence[str]) -> int | None:
    """Where nvcc is, behind any wrappers; or else the first program that is not a launcher."""
    first_program = None
    for index, word in enumerate(words):
        if word.startswith("-"):
            if first_program is not None:
                break  # a later word is an argument, even if it ends in /nvcc
        elif _ASSIGNMENT.fullmatch(word) or word.isdigit():
            continue
        elif is_nvcc(word):
            return index
        elif first_program is None and os.path.basename(word) not in _LAUNCHERS:
            first_program = index
    return first_program
