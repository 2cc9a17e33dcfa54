"""Probes and gates as pytest items, and the `sass` fixture."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from sassprobe import api
from sassprobe.errors import SassprobeError, SassprobeWarning
from sassprobe.gate.check import Check, Plan, conclude
from sassprobe.gate.config import Config, Gate, find_config, read_config
from sassprobe.gate.planning import Selection, plan_check
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.probe.build import choose_archs
from sassprobe.probe.directives import Directive, GpuStep, mentions_directives, read_source
from sassprobe.report.common import skips, statement
from sassprobe.report.formats.text import failures
from sassprobe.results import BASELINE, INPUT, PASS, SKIPPED, WAIVED, Report, Result
from sassprobe.sass.instruction import SourceLine
from sassprobe.toolkit.discover import Toolkit


class _Failure(Exception):
    pass


class Sass:
    def __init__(self, folder: Path, config: pytest.Config) -> None:
        self._folder, self._cuda = folder, config.getoption("sass_cuda")
        self._archs = config.getoption("sass_arch")

    def _find(self, path: str | os.PathLike[str]) -> Path:
        return self._folder / path if (self._folder / path).exists() else Path(path)

    def compile(self, source: str | os.PathLike[str], **options: Any) -> api.Module:
        return api.compile(
            self._find(source), **{"cuda": self._cuda, "arch": self._archs, **options}
        )

    def load(self, target: Any, **options: Any) -> api.Module:
        is_path = isinstance(target, str | os.PathLike)
        return api.load(
            self._find(target) if is_path else target, **{"arch": self._archs, **options}
        )


@cache
def _toolkit(config: pytest.Config) -> Toolkit:
    return Toolkit(config.getoption("sass_cuda"))


def collector_for(path: Path, parent: pytest.Collector, is_source: bool) -> pytest.File | None:
    if is_source and not mentions_directives(path):
        return None
    return (ProbeFile if is_source else GateFile).from_parent(parent, path=path)


class _File(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            yield from list(self.items())
        except SassprobeError as error:
            raise self.CollectError(str(error)) from None

    def items(self) -> Iterator[pytest.Item]:
        raise NotImplementedError

    def selection(self, targets: Sequence[Path], config: Config) -> Selection:
        return Selection.parse(targets, self.config.getoption("sass_arch"), config=config)


class _Item(pytest.Item):
    def __init__(self, *, line: int, **options: Any) -> None:
        super().__init__(**options)
        self.add_marker("sass")
        self._line = line

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._line - 1, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, _Failure | SassprobeError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def settle(self, results: Sequence[Result], warnings: Sequence[str] = ()) -> None:
        for warning in warnings:
            self.warn(SassprobeWarning(warning))
        if bad := [result for result in results if result.is_bad]:
            # The line that pytest and editors jump to is the failing directive's own.
            places = [
                f"{r.location}: {statement(r).splitlines()[0]}" for r in bad[:10] if r.location
            ]
            raise _Failure("\n".join([*dict.fromkeys(places), "", *failures(bad)]).strip())
        for result in results:
            if result.status == PASS and result.message and not result.claim:
                self.add_report_section("call", "sassprobe", statement(result))
        if not any(result.status in (PASS, WAIVED) for result in results):
            reasons = dict.fromkeys(
                result.message for result in results if result.status == SKIPPED
            )
            pytest.skip("; ".join(reasons) or "nothing applies")


class ProbeFile(_File):
    def items(self) -> Iterator[pytest.Item]:
        config = find_config(self.path.parent)
        selection = self.selection([self.path], config)
        source = read_source(self.path, config.opcodes)
        archs = choose_archs(source, selection.archs or config.archs, _toolkit(self.config))
        self._selection = selection
        self._reports: dict[Arch | None, Report] = {}
        names = [probe.name for probe in source.probes]
        for probe in source.probes:
            is_unique = probe.declaration.name and names.count(probe.name) == 1
            name = probe.name if is_unique else f"{probe.name}:{probe.last_line}"
            rules = [d for d in probe.directives if not isinstance(d.claim, GpuStep)]
            if not archs:
                yield ProbeItem.from_parent(self, name=name, directives=probe.directives, arch=None)
            for arch in archs if rules else ():
                yield ProbeItem.from_parent(
                    self, name=f"{name}[{arch}]", directives=rules, arch=arch
                )
            # An item of their own, so that a machine without a GPU shows them as skipped.
            if archs and (steps := [d for d in probe.directives if d not in rules]):
                yield ProbeItem.from_parent(self, name=f"{name}[gpu]", directives=steps, arch=None)

    def report(self, arch: Arch | None, lines: frozenset[int]) -> Report:
        """One arch's rules for the whole file, or the GPU steps on these lines for every arch."""
        if arch in self._reports:
            return self._reports[arch]
        selection, config = self._selection, self._selection.config
        archs = ArchSet.of([arch]) if arch else selection.archs or config.archs
        gate = Gate((self.path,), archs=archs, flags=config.flags)
        mode = self.config.getoption("sass_gpu")
        plan = Plan([gate], config, gpu=mode, gpu_lines=lines, archs_were_narrowed=True)
        report = _run(plan, self.config)
        if arch:
            self._reports[arch] = report
        return report


class ProbeItem(_Item):
    def __init__(
        self, *, directives: Sequence[Directive], arch: Arch | None, **options: Any
    ) -> None:
        super().__init__(line=directives[0].location.line, **options)
        self._locations: set[SourceLine | None] = {directive.location for directive in directives}
        self._arch = arch

    def runtest(self) -> None:
        assert isinstance(self.parent, ProbeFile)
        lines = frozenset(place.line for place in self._locations if place and not self._arch)
        report = self.parent.report(self._arch, lines)
        own = [
            result
            for result in report.results
            if result.location in self._locations or result.location is None
            if self._arch is None or result.arch in (None, self._arch)
        ]
        self.settle(
            own,
            [f"{r.rule}: {r.message}" for r in own if r.claim and r.status == PASS and r.message],
        )


class GateFile(_File):
    """An item for each gate and named arch: the pieces that pytest-xdist can spread."""

    def items(self) -> Iterator[pytest.Item]:
        config = read_config(self.path)
        if not config.gates:
            return
        plan = plan_check(self.selection([], config), gpu=self.config.getoption("sass_gpu"))
        numbers = {gate.location: number for number, gate in enumerate(config.gates, 1)}
        for gate in plan.gates:
            assert gate.location
            for archs in _one_by_one(gate.archs):
                gates = [replace(gate, archs=archs)]
                piece = replace(plan, gates=gates, is_whole_project=False, archs_were_narrowed=True)
                name = f"gate{numbers[gate.location]}" + (f"[{archs}]" if archs else "")
                yield GateItem.from_parent(self, name=name, line=gate.location.line, plan=piece)
        if plan.baseline is not None:
            piece = replace(plan, gpu_lines=frozenset())
            yield GateItem.from_parent(self, name="baseline", line=1, plan=piece, is_baseline=True)


def _one_by_one(archs: ArchSet | None) -> list[ArchSet | None]:
    return [ArchSet((span,)) for span in archs.ranges] if archs else [None]


class GateItem(_Item):
    """Gates use the baseline only to accept known failures; one item reports the regressions."""

    def __init__(self, *, plan: Plan, is_baseline: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self._plan, self._is_baseline = plan, is_baseline

    def runtest(self) -> None:
        report = _run(self._plan, self.config)
        own = [
            result
            for result in report.results
            if result.rule == INPUT or result.rule.startswith(BASELINE) == self._is_baseline
        ]
        self.settle(own, [*report.warnings, *(f"skipped {line}" for line in skips(Report(own)))])


def _run(plan: Plan, config: pytest.Config) -> Report:
    """An item to which nothing applies is a skip, not the error that it is for a whole run."""
    report = Check(plan, _toolkit(config)).run()
    conclude(report, plan, may_be_empty=True)
    return report
