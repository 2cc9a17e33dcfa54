"""compile_commands.json: how a project's own build compiles each source."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe._files import display_path, read_text
from sassprobe.errors import InputError, ToolError
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.discover import Compiler, Toolkit
from sassprobe.toolkit.flags import BuildFlags, split_build_flags, system_folders
from sassprobe.toolkit.process import run

FILE_NAME = "compile_commands.json"
_HOW_TO_MAKE = "configure with `cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON`, or build under Bear"
_NVCC = re.compile(r"nvcc(?:-[\d.]+)?")
_LAUNCHERS = ("ccache", "sccache", "buildcache", "distcc", "icecc")
_PLANNED_PTX = re.compile(r'cicc\b.* -arch compute_(\w+) .* -o "(.*?\.ptx)"')
_PLANNED_SASS = re.compile(r'ptxas .*?-arch=sm_(\w+) .*?"([^"]*\.ptx)"')


@dataclass(frozen=True, eq=False)
class Command:
    source: Path
    folder: Path
    words: tuple[str, ...]  # from the compiler on, without a launcher
    output: str  # as a report shows it; empty if the entry names none

    @property
    def is_nvcc(self) -> bool:
        return bool(_NVCC.fullmatch(os.path.basename(self.words[0])))

    @cached_property
    def flags(self) -> BuildFlags:
        return split_build_flags(self.words[1:], self.folder, self.source)


class Setup(NamedTuple):
    """What a command comes to."""

    compiler: Compiler
    folder: Path
    flags: tuple[str, ...]
    archs: Mapping[Arch, Arch]  # each that it builds, and the one whose PTX that is made from
    only_as_ptx: Sequence[Arch]  # those that it ships no SASS of


class CompileCommands:
    def __init__(self, path: Path) -> None:
        """`path` is the file or its folder, which is read only when it is needed."""
        is_file = path.suffix == ".json" and not os.path.isdir(path)
        self.path = Path(os.path.abspath(path if is_file else path / FILE_NAME))
        self._setups: dict[object, Setup] = {}

    @property
    def label(self) -> str:
        return display_path(self.path)

    @cached_property
    def by_source(self) -> dict[str, list[Command]]:
        """By the source's real path."""
        if not os.path.isfile(self.path):
            raise InputError(f"there is no {self.label}; {_HOW_TO_MAKE}")
        try:
            entries = json.loads(read_text(self.path))
            commands = [_command(entry, self.path.parent) for entry in list(entries)]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"an entry lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{self.label} cannot be read: {cause}; {_HOW_TO_MAKE}") from None
        found: dict[str, dict[object, Command]] = {}
        for command in filter(None, commands):
            same = found.setdefault(os.path.realpath(command.source), {})
            same.setdefault((command.folder, command.words), command)
        return {source: list(same.values()) for source, same in found.items()}

    def of(self, source: Path) -> list[Command]:
        return self.by_source.get(os.path.realpath(source), [])

    def by_nvcc(self) -> Iterator[Command]:
        return (c for commands in self.by_source.values() for c in commands if c.is_nvcc)

    def is_a_system_header(self, path: Path) -> bool:
        return any(Path(os.path.realpath(path)).is_relative_to(f) for f in self._system_folders)

    @cached_property
    def _system_folders(self) -> set[str]:
        folders: set[str] = set()
        for command in self.by_nvcc():
            with suppress(InputError):  # it is reported with its source
                folders.update(system_folders(command.flags.others))
        return set(map(os.path.realpath, folders))

    def setup(self, command: Command, toolkit: Toolkit) -> Setup:
        if not os.path.isdir(command.folder):
            raise InputError(
                f"{self.label} compiles it in {command.folder}, which is not there; "
                "configure the build again"
            )
        compiler = toolkit.compiler_for(_program(command))
        key = compiler, command.folder, command.flags
        if key not in self._setups:
            archs = _planned_archs(compiler, command)
            self._setups[key] = Setup(compiler, command.folder, command.flags.others, *archs)
        return self._setups[key]


def _command(entry: Mapping[str, Any], home: Path) -> Command | None:
    """None for an entry that compiles nothing."""
    folder = Path(os.path.abspath(home / entry["directory"]))
    words = entry["arguments"] if "arguments" in entry else shlex.split(entry["command"])
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise ValueError("`arguments` must be a list of texts")
    names = [os.path.basename(word) for word in words]
    # Bear also records the preprocessor runs that nvcc starts.
    first = next((at for at, name in enumerate(names) if _NVCC.fullmatch(name)), None)
    if first is None:
        first = next((at for at, name in enumerate(names) if name not in _LAUNCHERS), None)
    words = list(takewhile(lambda word: word not in ("&&", ";"), words[first:]))
    if first is None or not words or not {"-E", "-M", "-MM"}.isdisjoint(words):
        return None
    output = entry.get("output", "")
    if "-o" in words[:-1]:  # CMake's `output` is not always relative to `directory`
        output = words[words.index("-o") + 1]
    source = Path(os.path.abspath(folder / entry["file"]))
    return Command(source, folder, tuple(words), output and display_path(folder / output))


def _program(command: Command) -> Path:
    name = command.words[0]
    return command.folder / name if "/" in name else Path(shutil.which(name) or name)


def _planned_archs(compiler: Compiler, command: Command) -> tuple[dict[Arch, Arch], list[Arch]]:
    """nvcc itself says what `-arch=all-major`, `native` or no flag at all come to."""
    asked = [str(compiler.nvcc.path), "--dryrun", "-dc", *command.flags.archs]
    output = run([*asked, "-x", "cu", os.devnull], cwd=command.folder)
    if output.status:
        said = output.stderr.strip().rpartition("\n")[2]
        raise ToolError(f"{compiler} refuses the build's archs: {said}")
    virtual = {file: Arch.parse(arch) for arch, file in _PLANNED_PTX.findall(output.stderr)}
    real: Sequence[tuple[str, str]] = _PLANNED_SASS.findall(output.stderr)
    if not real and "lto" in " ".join(command.flags.archs):
        raise InputError("its build makes only LTO code of it; check the device-linked binary")
    archs = {Arch.parse(arch): virtual[file] for arch, file in real}
    if not archs:  # then there is nothing else to check
        return {arch: arch for arch in virtual.values()}, []
    return archs, sorted(set(virtual.values()) - set(archs.values()))
