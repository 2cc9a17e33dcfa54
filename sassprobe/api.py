"""The public Python API."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.summaries import summarise_loops
from sassprobe.binary.scan import Demand
from sassprobe.errors import CheckFailed, InputError, SassprobeError, SassprobeWarning
from sassprobe.gate.check import check
from sassprobe.gate.config import Config, find_config
from sassprobe.gate.plan import every_directive, no_directive, plan_check
from sassprobe.loading.listings import with_evidence
from sassprobe.loading.selection import Selection
from sassprobe.loading.survey import survey
from sassprobe.loading.targets import TargetFile
from sassprobe.report.formats import text
from sassprobe.results import ERROR, Report, Result
from sassprobe.rules.metrics import resource, why_only_a_floor
from sassprobe.rules.pattern import Pattern
from sassprobe.sass import function as model
from sassprobe.sass.launch import Block, Launch
from sassprobe.sass.names import KernelFilter
from sassprobe.toolkit.discover import Toolkit

_Path = str | os.PathLike[str]


class Instruction(NamedTuple):
    address: int
    predicate: str | None
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]
    source: tuple[str, int] | None  # file and line


@dataclass(frozen=True)
class Loop:
    name: str  # "1.2" is the second loop within the first
    parent: str | None
    kind: str  # "loop", "wait" or "slow path"
    is_main: bool
    address: int
    source: tuple[str, int] | None
    instructions: tuple[Instruction, ...] = field(repr=False)  # its inner loops' too


@dataclass(frozen=True, repr=False)
class Function:
    """One compiled function, for one arch. A figure that the input does not give is None."""

    _function: model.Function
    _opcodes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Function {self.name} {self.arch}>"

    @property
    def name(self) -> str:
        return self._function.name

    @property
    def symbol(self) -> str:
        return self._function.symbol

    @property
    def arch(self) -> str:
        return str(self._function.arch)

    def _final(self, metric: str) -> int | None:
        return (
            None if why_only_a_floor(self._function, metric) else resource(self._function, metric)
        )

    @property
    def registers(self) -> int | None:
        return self._final("registers")

    @property
    def stack(self) -> int | None:
        return self._final("stack")

    @property
    def spills(self) -> int | None:
        return self._final("spills")

    @property
    def shared(self) -> int | None:
        return self._final("shared")

    @property
    def instructions(self) -> list[Instruction]:
        return [
            Instruction(i.address, i.predicate, i.opcode, i.modifiers, i.operands, i.source)
            for i in self._function.code.listing()
        ]

    @property
    def loops(self) -> list[Loop]:
        """Each comes before its inner loops."""
        instructions = self.instructions
        return [
            Loop(
                loop.name,
                loop.parent,
                loop.role.value,
                loop.is_main,
                loop.address,
                loop.source,
                tuple(each for each in instructions if each.address in loop.addresses),
            )
            for loop in summarise_loops(Body(self._function))
        ]

    @property
    def main_loop(self) -> Loop | None:
        return next((loop for loop in self.loops if loop.is_main), None)

    def count(self, pattern: str) -> int:
        return Pattern(pattern, self._opcodes).count(Body(self._function))


class Module:
    """Some compiled functions. Get one from `compile` or `load`."""

    def __init__(
        self, selection: Selection, toolkit: Toolkit, among: set[str] | None = None
    ) -> None:
        found, report = survey(selection, Demand(), lambda loaded: loaded.function, toolkit)
        _raise_for(report)
        found = [function for function in found if among is None or function.symbol in among]
        if not found:
            raise InputError(f"none of the kernels chosen so far matches {selection.kernels.globs}")
        self._selection, self._toolkit, self._found = selection, toolkit, found

    def __repr__(self) -> str:
        return f"<Module of {len(self._found)} function(s)>"

    @property
    def functions(self) -> list[Function]:
        return [Function(function, self._selection.opcodes) for function in self._found]

    def kernel(self, *globs: str) -> Module:
        """The functions that match any of these. Each glob must match one."""
        among = {f.symbol for f in self._found} if self._selection.kernels else None
        return Module(
            replace(self._selection, kernels=KernelFilter(_texts(globs))), self._toolkit, among
        )

    def check(self, *rules: str, block: int | Sequence[int] | str | None = None) -> Module:
        """Hold every function to these rules or, without any, to its own `// sass:` lines.

        Raises CheckFailed if one fails, and SassprobeError if nothing could be checked.
        """
        __tracebackhide__ = True
        selection = self._selection
        if block is not None:
            shape = ",".join(map(str, block)) if isinstance(block, list | tuple) else str(block)
            selection = replace(selection, launch=Launch(Block.parse(shape)))
        if selection.kernels:
            symbols = (function.symbol for function in self._found)
            selection = replace(selection, kernels=selection.kernels.only(symbols))
        plan = plan_check(selection, Config(opcodes=selection.opcodes), _texts(rules))
        plan = replace(plan, follows=no_directive if rules else every_directive)
        report = check(plan, [self._toolkit])
        for warning in report.warnings:
            warnings.warn(warning, SassprobeWarning, stacklevel=2)
        _raise_for(report)
        return self


def _texts(arguments: Sequence[str]) -> Sequence[str]:
    if not all(isinstance(argument, str) for argument in arguments):
        raise InputError(f"give each rule or glob as a string of its own, not {arguments!r}")
    return arguments


def _raise_for(report: Report) -> None:
    __tracebackhide__ = True
    if report.bad:
        raise (SassprobeError if report.counts[ERROR] else CheckFailed)(describe(report.bad))


def describe(bad: Sequence[Result]) -> str:
    """The failures as the text report prints them."""
    report = Report(bad)
    illustrated = with_evidence(report, text.printed_in_full(report, verbose=False))
    return "\n".join(text.failures_and_hints(illustrated)).strip()


def _open(
    target: _Path | TargetFile,
    arch: str | Sequence[str] | None,
    flags: Sequence[str],
    cuda: _Path | None,
) -> Module:
    project = find_config(Path.cwd())
    archs = [str(each) for each in ([arch] if isinstance(arch, str | int | float) else arch or ())]
    config = Config(flags=project.flags, opcodes=project.opcodes)
    flags = flags.split() if isinstance(flags, str) else flags
    selection = config.with_defaults(Selection.parse([target], archs, (), flags))
    return Module(selection, Toolkit(Path(cuda) if cuda else None))


def compile(
    source: _Path,
    *,
    arch: str | Sequence[str] | None = None,
    flags: Sequence[str] = (),
    cuda: _Path | None = None,
) -> Module:
    """Compile a `.cu`, `.cuh` or `.ptx` file. `cuda` is a toolkit's root folder."""
    return _open(Path(source), arch, flags, cuda)


def load(
    target: _Path | bytes | bytearray | memoryview, *, arch: str | Sequence[str] | None = None
) -> Module:
    """Read a binary, a listing or a folder of them, or the bytes of a binary."""
    if isinstance(target, bytes | bytearray | memoryview):
        return _open(TargetFile.of_bytes(bytes(target)), arch, (), None)
    if not isinstance(target, str | os.PathLike):
        raise InputError(f"cannot load a {type(target).__name__}; give a path or a cubin's bytes")
    return _open(Path(target), arch, (), None)
