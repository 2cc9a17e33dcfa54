"""The nvcc flags that users give."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sassprobe.errors import InputError

_FOLDER_OPTIONS = ("-I", "--include-path", "-isystem", "--system-include")
_FILE_OPTIONS = ("-include", "--pre-include", "-optf", "--options-file")
_ARCH_OPTIONS = {
    "-arch",
    "--gpu-architecture",
    "-gencode",
    "--generate-code",
    "-code",
    "--gpu-code",
}
_OUTPUT_OPTIONS = {"-o", "--output-file", "-c", "-dc", "-ptx", "--ptx", "-fatbin", "-E", "-dlto"}
# A build's own dependency files are not ours to write, and they change no code.
_DEPENDENCY_OPTIONS = ("-MF", "--dependency-output", "-MT", "--dependency-target-name")
_DEPENDENCY_FLAGS = re.compile(r"-M(?:M?D|P)|--generate-[\w-]+-(?:with-compile|targets)")
_HANDS_ON = re.compile(r"-X\w+|--\w+-options")  # the next word is for another tool
# These name no file, and have no bearing on where a header is found.
_SELF_CONTAINED = re.compile(
    r"-[DU]\w+(?:=[\w.+-]*)?|-O\d|-G|-w|-lineinfo|--?std=[\w+]+|--?use_fast_math"
    r"|--?(?:rdc|fmad|ftz|prec-div|prec-sqrt|maxrregcount)=\w+|--?expt-[\w-]+|--?extended-lambda"
)


def _with_values(flags: Sequence[str], options: Sequence[str]) -> Iterator[tuple[str | None, str]]:
    """Each flag as (None, flag), or as (option, value) if it is one of `options`."""
    remaining = iter(flags)
    for flag in remaining:
        name, equals, value = flag.partition("=")
        if name in options:
            yield name, value if equals else next(remaining, "")
        elif _HANDS_ON.fullmatch(flag):
            yield None, f"{flag}={next(remaining, '')}"
        elif flag.startswith("-I") and "-I" in options:
            yield "-I", flag[2:]
        else:
            yield None, flag


def resolve_flags(flags: Sequence[str], folder: Path) -> tuple[str, ...]:
    """Refuse the flags that sassprobe sets itself, and make paths relative to `folder` absolute."""
    resolved: list[str] = []
    for option, value in _with_values(flags, _FOLDER_OPTIONS + _FILE_OPTIONS + _DEPENDENCY_OPTIONS):
        name = value.partition("=")[0]
        if option in _DEPENDENCY_OPTIONS or (option is None and _DEPENDENCY_FLAGS.fullmatch(value)):
            continue
        if option is None and name in _ARCH_OPTIONS:
            raise InputError(f"the nvcc flag {value} is not needed; choose archs with --arch")
        if option is None and name in _OUTPUT_OPTIONS:
            raise InputError(f"drop the nvcc flag {value}: sassprobe compiles to a cubin itself")
        if option is None:
            resolved.append(value)
            continue
        for piece in value.split(","):
            path = os.path.abspath(folder / piece)
            searched = option in _FILE_OPTIONS and not os.path.exists(path)
            resolved += [option, piece if searched else path]
    return tuple(resolved)


def are_self_contained(flags: Sequence[str]) -> bool:
    return all(map(_SELF_CONTAINED.fullmatch, flags))
