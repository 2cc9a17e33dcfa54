"""The nvcc flags that users and their builds give."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sassprobe._files import display_path, read_text
from sassprobe.errors import InputError

_FOLDER_OPTIONS = ("-I", "--include-path", "-isystem", "--system-include")
_OPTIONS_FILE = ("-optf", "--options-file")
_FILE_OPTIONS = ("-include", "--pre-include", *_OPTIONS_FILE)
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


# What a build says of its outputs, its phases and its warnings changes no code.
_IDLE_OPTIONS = (
    *("-o", "--output-file", "-odir", "--output-directory", "-keep-dir", "--keep-dir"),
    *("-Werror", "--Werror", "-t", "--threads", "-time", "--time", "-run-args", "--run-args"),
    *("-fdevice-time-trace", "--fdevice-time-trace", "-l", "--library", "-L", "--library-path"),
)
_IDLE_FLAGS = re.compile(
    r"--?(?:c|compile|link|lib|dw|device-w|dlink|device-link|run|keep|save-temps|dryrun|v|verbose"
    r"|t\d+|objtemp|objdir-as-tempdir|lineinfo|generate-line-info|jobserver)"
    r"|[^-].*\.(?:cu|c|cc|cpp|cxx|ptx|o|a|so|cubin|fatbin)"
)
_LAST_PHASE = re.compile(r"--?(ptx|cubin|fatbin|cuda|ltoir|optix-ir)")
_LANGUAGE_OPTIONS = ("-x", "--x")
_MACRO_OPTIONS = ("-D", "--define-macro", "-U", "--undefine-macro")
_PTXAS_OPTIONS = ("-Xptxas", "--ptxas-options")
_HOST_COMPILER_OPTIONS = ("-ccbin", "--compiler-bindir")
_WARNINGS_AS_ERRORS = re.compile(r"(?:^|[,\s])(?:-Werror|--warning-as-error)(?![^,\s])")
_DEEPEST_OPTIONS_FILE = 16


class BuildFlags(NamedTuple):
    archs: tuple[str, ...]
    others: tuple[str, ...]  # those that bear on the code
    language: str = ""  # that of -x
    stops_at: str = ""  # such as "ptx", if the output is not an object or a program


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


def _with_options_files(flags: Sequence[str], folder: Path, depth: int = 0) -> Iterator[str]:
    for option, value in _with_values(flags, _OPTIONS_FILE):
        if option is None and not value.startswith("@"):
            yield value
            continue
        for file in (folder / name for name in value.removeprefix("@").split(",")):
            if not os.path.isfile(file):
                raise InputError(f"its options file {display_path(file)} is missing; build first")
            try:
                if depth > _DEEPEST_OPTIONS_FILE:
                    raise ValueError("it includes itself")
                words = shlex.split(read_text(file))
            except ValueError as error:
                raise InputError(f"cannot read {display_path(file)}: {error}") from None
            yield from _with_options_files(words, folder, depth + 1)


def split_build_flags(arguments: Sequence[str], folder: Path, source: Path) -> BuildFlags:
    """`arguments` follow nvcc in a build's command, which runs in `folder`."""
    archs: list[str] = []
    others: list[str] = []
    language = stops_at = ""
    options = (
        *(*_ARCH_OPTIONS, *_IDLE_OPTIONS, *_LANGUAGE_OPTIONS, *_PTXAS_OPTIONS),
        *(*_FILE_OPTIONS, *_DEPENDENCY_OPTIONS, *_MACRO_OPTIONS),
    )
    for option, value in _with_values(list(_with_options_files(arguments, folder)), options):
        if option in _ARCH_OPTIONS:
            archs.append(f"{option}={value}")
        elif option in _LANGUAGE_OPTIONS:
            language = value
        elif option in _PTXAS_OPTIONS:
            # Our own flags, and functions that we compile apart, can draw warnings.
            kept = _WARNINGS_AS_ERRORS.sub("", value).strip(", ")
            others += [f"{option}={kept}"] if kept else []
        elif option:
            others += () if option in _IDLE_OPTIONS else (option, value)
        elif value in ("-dlto", "--dlink-time-opt", "-lto", "--lto"):
            archs.append("-dlto")
        elif value in ("-dc", "--device-c"):
            others.append("-rdc=true")
        elif phase := _LAST_PHASE.fullmatch(value):
            stops_at = phase[1]
        elif not _IDLE_FLAGS.fullmatch(value) and os.path.abspath(folder / value) != str(source):
            others.append(value)
    return BuildFlags(tuple(archs), resolve_flags(others, folder), language, stops_at)


def option_value(flags: Sequence[str], *spellings: str) -> str:
    """The last value that is given to an option, or an empty text."""
    values = [value for option, value in _with_values(flags, spellings) if option]
    return values[-1] if values else ""


def ptxas_options(flags: Sequence[str]) -> str:
    """Those that nvcc would hand on."""
    given = (value for option, value in _with_values(flags, _PTXAS_OPTIONS) if option)
    registers = option_value(flags, "-maxrregcount", "--maxrregcount")
    return " ".join([*given, registers and f"-maxrregcount={registers}"]).replace(",-", " -")


def cuda_inputs(arguments: Sequence[str]) -> list[str]:
    """The `.cu` files that an nvcc command compiles."""
    parts = _with_values(arguments, (*_IDLE_OPTIONS, *_FILE_OPTIONS, *_DEPENDENCY_OPTIONS, "-D"))
    words = (word for option, word in parts if option is None)
    return [word for word in words if word.endswith(".cu") and not word.startswith("-")]


def host_compiler(flags: Sequence[str], folder: Path) -> str:
    """The one that -ccbin names, or an empty text."""
    named = option_value(flags, *_HOST_COMPILER_OPTIONS)
    return os.path.abspath(folder / named) if "/" in named else named


def has_debug_info(flags: Sequence[str]) -> bool:
    """Such code has line numbers already, and ptxas warns if -lineinfo is added."""
    for option, value in _with_values(flags, _PTXAS_OPTIONS):
        words = re.split(r"[,\s]+", value) if option else [value]
        if "--device-debug" in words or ("-g" if option else "-G") in words:
            return True
    return False


def include_folders(flags: Sequence[str]) -> list[str]:
    """The project's own, and not the system's."""
    return [value for option, value in _with_values(flags, ("-I", "--include-path")) if option]


def system_folders(flags: Sequence[str]) -> list[str]:
    options = ("-isystem", "--system-include")
    return [value for option, value in _with_values(flags, options) if option]


def are_self_contained(flags: Sequence[str]) -> bool:
    return all(map(_SELF_CONTAINED.fullmatch, flags))


def without_relocation(flags: Sequence[str]) -> tuple[str, ...]:
    parts = _with_values(flags, ("-rdc", "--relocatable-device-code"))
    others = (flag for option, flag in parts if option is None)
    return tuple(flag for flag in others if flag not in ("-ewp", "--extensible-whole-program"))


def for_debugging(flags: Sequence[str]) -> tuple[str, ...]:
    """With -G, and without the options for the optimiser that would conflict with it."""
    parts = _with_values(flags, (*_PTXAS_OPTIONS, "-dopt", "--dopt"))
    return (*(flag for option, flag in parts if option is None), "-G")
