"""compile_commands.json: how a project's own build compiles each source."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe._files import display_path, read_text
from sassprobe.build.outputs import Outputs, outputs_of
from sassprobe.build.shell import Run, is_nvcc, runs_in
from sassprobe.errors import InputError
from sassprobe.toolkit.discover import Compiler, Toolkit
from sassprobe.toolkit.flags import (
    BuildFlags,
    cuda_inputs,
    host_compiler,
    option_value,
    split_build_flags,
    system_folders,
)

FILE_NAME = "compile_commands.json"
_HOW_TO_MAKE = "configure with `cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON`, or build under Bear"
_COMPILER = re.compile(r"(?:\+\+|cc|cxx|clang|icp?x|nvcc_wrapper)(?:-[\d.]+)?$")
_LINKER_INPUT = re.compile(r"\.(?:o|obj|lo|a|so(?:\.\d+)*|cubin|fatbin|ltoir)$")
# With one of these a compiler makes no code. Bear also records the preprocessor runs of nvcc.
_MAKES_NO_CODE = {
    *("-E", "--preprocess", "-M", "--generate-dependencies", "-MM"),
    *("--generate-nonsystem-dependencies", "-clean", "--clean-targets"),
    *("-fsyntax-only", "-fdevice-syntax-only", "--fdevice-syntax-only"),
}


@dataclass(frozen=True, eq=False)
class Command:
    source: Path
    run: Run
    output: str  # as a report shows it; empty if the entry names none

    @cached_property
    def is_nvcc(self) -> bool:
        """Whether nvcc makes device code of the source, and does not just hand it on."""
        if not is_nvcc(self.run.words[0]):
            return False
        try:
            language = self.flags.language
        except InputError:
            return True  # the error is reported with its source
        return language == "cu" if language else self.source.suffix in (".cu", ".ptx")

    @cached_property
    def flags(self) -> BuildFlags:
        return split_build_flags(self.run.words[1:], self.run.folder, self.source)


class Setup(NamedTuple):
    """What a command comes to."""

    command: Command
    compiler: Compiler
    outputs: Outputs


class CompileCommands:
    def __init__(self, path: Path) -> None:
        """`path` is the file or its folder, which is read only when it is needed."""
        is_file = path.suffix == ".json" and not os.path.isdir(path)
        self.path = Path(os.path.abspath(path if is_file else path / FILE_NAME))
        self._outputs: dict[object, Outputs] = {}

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
            commands = [c for entry in list(entries) for c in _commands(entry, self.path.parent)]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"an entry lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{self.label} cannot be read: {cause}; {_HOW_TO_MAKE}") from None
        found: dict[str, dict[object, Command]] = {}
        for command in commands:
            same = found.setdefault(os.path.realpath(command.source), {})
            same.setdefault(command.run, command)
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
        folder, environment, _ = command.run
        if not os.path.isdir(folder):
            raise InputError(
                f"{self.label} compiles it in {folder}, which is not there; "
                "configure the build again"
            )
        flags, variables = command.flags, dict(environment)
        if flags.stops_at == "optix-ir":
            raise InputError("its build makes OptiX IR of it, which only OptiX turns into SASS")
        host = host_compiler(flags.others, folder) or variables.get("NVCC_CCBIN", "")
        compiler = toolkit.compiler_for(_program(command.run), host)
        key = compiler, folder, environment, flags
        if key not in self._outputs:
            self._outputs[key] = outputs_of(compiler, flags, folder, variables)
        return Setup(command, compiler, self._outputs[key])


def _commands(entry: Mapping[str, Any], home: Path) -> Iterator[Command]:
    """What an entry compiles. Ninja lists every step of a build, under its first input."""
    folder = Path(os.path.abspath(home / entry["directory"]))
    words = entry["arguments"] if "arguments" in entry else shlex.split(entry["command"])
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise ValueError("`arguments` must be a list of texts")
    file = Path(os.path.abspath(folder / entry["file"]))
    runs = list(filter(_compiles, runs_in(words, folder)))
    compiled = {run: _sources(run, file) for run in runs}
    if runs and not any(compiled.values()) and not _LINKER_INPUT.search(file.name):
        compiled[runs[0]] = [file]  # an options file names it, or the path is spelt another way
    for run, sources in compiled.items():
        # CMake's `output` is not always relative to `directory`.
        output = option_value(run.words, "-o", "--output-file") or entry.get("output", "")
        for source in dict.fromkeys(sources):
            yield Command(source, run, output and display_path(run.folder / output))


def _compiles(run: Run) -> bool:
    program = run.words[0]
    is_compiler = is_nvcc(program) or bool(_COMPILER.search(program)) or "-c" in run.words
    return is_compiler and _MAKES_NO_CODE.isdisjoint(run.words)


def _sources(run: Run, file: Path) -> list[Path]:
    """The entry's file, if this run compiles it, and any other CUDA source that it names."""

    def path(word: str) -> Path:
        return Path(os.path.abspath(run.folder / word))

    program, *arguments = run.words
    inputs = (word for before, word in pairwise(run.words) if before not in ("-o", "-include"))
    named = (word for word in inputs if word.endswith(file.name))
    is_compiled = file in map(path, named) and not _LINKER_INPUT.search(file.name)
    others = map(path, cuda_inputs(arguments) if is_nvcc(program) else ())
    return [file, *others] if is_compiled else list(others)


def _program(run: Run) -> Path:
    name = run.words[0]
    if "/" in name:
        return run.folder / name
    return Path(shutil.which(name, path=dict(run.environment).get("PATH")) or name)
