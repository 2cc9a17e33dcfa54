"""Probes and gates as pytest items, and the `sass` fixture.

An item runs a part of the plan that `sassprobe check` would, and takes its own results.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pytest

from sassprobe import api
from sassprobe.errors import SassprobeError, SassprobeWarning
from sassprobe.gate.check import conclude, run, warnings_about
from sassprobe.gate.config import Config, find_config, read_config
from sassprobe.gate.narrowing import Narrowed
from sassprobe.gate.plan import Plan, all_but_gpu_steps, choose_gates, no_directive, plan_gates
from sassprobe.isa.arch import Arch, ArchRange, ArchSet
from sassprobe.loading.selection import Selection
from sassprobe.loading.targets import Kind
from sassprobe.measure.gpu_steps import GpuMode
from sassprobe.probe.build import choose_archs
from sassprobe.probe.directives import Directive, read_source
from sassprobe.probe.sources import mentions_directives
from sassprobe.report.common import skips, statement
from sassprobe.results import PASS, SKIPPED, Asker, Report, Result, Topic, Worse
from sassprobe.toolkit.discover import Toolkit

_Part = Callable[[], Report]  # an item's share of the results


class _Failure(Exception):
    pass


class Sass:
    def __init__(self, folder: Path, config: pytest.Config) -> None:
        self._folder, self._cuda = folder, config.getoption("sass_cuda")
        self._archs = config.getoption("sass_arch")

    def _find(self, path: str | os.PathLike[str]) -> Path:
        return self._folder / path if (self._folder / path).exists() else Path(path)

    def compile(self, source: str | os.PathLike[str], **options: Any) -> api.Module:
        options = {"cuda": self._cuda, "arch": self._archs, **options}
        return api.compile(self._find(source), **options)

    def load(self, target: Any, **options: Any) -> api.Module:
        if isinstance(target, str | os.PathLike):
            target = self._find(target)
        return api.load(target, **{"arch": self._archs, **options})


@cache
def _toolkit(config: pytest.Config) -> Toolkit:
    return Toolkit(config.getoption("sass_cuda"))


def collector_for(path: Path, parent: pytest.Collector, is_source: bool) -> pytest.File | None:
    if is_source and not mentions_directives(path):
        return None
    return (ProbeFile if is_source else GateFile).from_parent(parent, path=path)


class SassItem(pytest.Item):
    def __init__(self, *, line: int, part: _Part, **options: Any) -> None:
        super().__init__(**options)
        self.add_marker("sass")
        self._line, self._part = line, part

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._line - 1, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, _Failure | SassprobeError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def runtest(self) -> None:
        report = self._part()
        for warning in report.warnings:
            self.warn(SassprobeWarning(warning))
        if report.bad:
            # The line that pytest and editors jump to is the failing directive's own.
            places = dict.fromkeys(
                f"{result.origin.location}: {statement(result).splitlines()[0]}"
                for result in report.bad[:10]
                if result.origin.location
            )
            raise _Failure("\n".join([*places, "", api.describe(report.bad)]).strip())
        for result in report.results:
            if result.status is PASS and result.message and not result.rule:
                self.add_report_section("call", "sassprobe", statement(result))
        if not any(result.is_a_verdict for result in report.results):
            reasons = dict.fromkeys(r.message for r in report.results if r.status is SKIPPED)
            pytest.skip("; ".join(reasons) or "nothing applies")


class _File(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            for name, line, part in list(self.parts()):
                yield SassItem.from_parent(self, name=name, line=line, part=part)
        except SassprobeError as error:
            raise self.CollectError(str(error)) from None

    def parts(self) -> Iterator[tuple[str, int, _Part]]:
        raise NotImplementedError

    def selection(self, *targets: Path) -> Selection:
        return Selection.parse(targets, self.config.getoption("sass_arch"))

    def run(self, plan: Plan) -> Report:
        gpu = GpuMode(self.config.getoption("sass_gpu"))
        return conclude(run(plan, _toolkit(self.config), gpu).report, plan)


def _is_about_the_baseline(result: Result) -> bool:
    return isinstance(result.claim, Worse) or result.claim is Topic.BASELINE


class ProbeFile(_File):
    """An item for each probe and arch. Its gates decide how the file is compiled."""

    def parts(self) -> Iterator[tuple[str, int, _Part]]:
        config, selection = find_config(self.path.parent), self.selection(self.path)
        source = read_source(self.path, config.opcodes)
        gates = choose_gates(selection, config)
        archs_of = {g: choose_archs(source, g.gate.archs, _toolkit(self.config)) for g in gates}
        archs = sorted({arch for chosen in archs_of.values() for arch in chosen})

        @cache
        def rules_on(arch: Arch) -> Report:
            alone = [
                each._replace(gate=replace(each.gate, archs=ArchSet.of([arch])))
                for each in gates
                if arch in archs_of[each]
            ]
            return self.run(
                replace(plan_gates(alone, selection, config), follows=all_but_gpu_steps)
            )

        def follow(directives: Sequence[Directive], arch: Arch | None) -> Report:
            places = {directive.location for directive in directives}
            if arch:
                return _own_part(rules_on(arch), places)
            plan = plan_gates(gates, selection, config)
            report = self.run(replace(plan, follows=lambda each: each.location in places))
            return _own_part(report, places)

        names = [probe.name for probe in source.probes]
        for probe in source.probes:
            is_unique = probe.declaration.name and names.count(probe.name) == 1
            name = probe.name if is_unique else f"{probe.name}:{probe.last_line}"
            rules = list(filter(all_but_gpu_steps, probe.directives))
            steps = [directive for directive in probe.directives if directive not in rules]
            if not archs:
                line = probe.directives[0].location.line
                yield name, line, partial(follow, probe.directives, None)
            for arch in archs if rules else ():
                yield f"{name}[{arch}]", rules[0].location.line, partial(follow, rules, arch)
            # An item of their own, so that a machine without a GPU shows them as skipped.
            if archs and steps:
                yield f"{name}[gpu]", steps[0].location.line, partial(follow, steps, None)


def _own_part(report: Report, places: set[Any]) -> Report:
    """The results of these directives, and what is wrong with their file as a whole."""
    results = [
        result
        for result in report.results
        if result.origin.location in places
        or (result.origin.asker is Asker.COMMAND and not _is_about_the_baseline(result))
    ]
    return Report(results, warnings_about(results))


class GateFile(_File):
    """An item for each gate and named arch: the pieces that pytest-xdist can spread."""

    def parts(self) -> Iterator[tuple[str, int, _Part]]:
        config, selection = read_config(self.path), self.selection()
        if not config.gates:
            return
        gates = choose_gates(selection, config)
        numbers = {id(gate.origin): number for number, gate in enumerate(config.gates, 1)}
        for each in gates:
            origin, archs = each.gate.origin, each.gate.archs
            assert origin.location
            whole = cache(partial(self._run_gate, each, config, None))
            for span in archs.ranges if archs else [None]:
                name = f"gate{numbers[id(origin)]}" + (f"[{span}]" if span else "")
                yield name, origin.location.line, partial(self._share, each, config, span, whole)
        if not gates:
            yield "gates", 1, Report
        elif config.baseline:
            yield "baseline", 1, partial(self._regressions, gates, config)

    def _run_gate(self, gate: Narrowed, config: Config, share: ArchSet | None) -> Report:
        return self.run(plan_gates([gate], self.selection(), config, share=share))

    def _share(
        self, gate: Narrowed, config: Config, span: ArchRange | None, whole: _Part
    ) -> Report:
        """Gates use the baseline only to accept known failures; one item has the regressions."""
        requests = plan_gates([gate], self.selection(), config).duties_of
        # A source's GPU steps choose among all of its archs, so those cannot run apart.
        if span is None or any(request.file.kind is Kind.SOURCE for request in requests):
            report = whole()
        else:
            report = self._run_gate(gate, config, ArchSet((span,)))
        archs = gate.gate.archs
        results = [
            result
            for result in report.results
            if not _is_about_the_baseline(result)
            if not (span and archs and result.arch and result.arch in archs)
            or span.covers(result.arch)
        ]
        return _with_skips_as_warnings(results, report)

    def _regressions(self, gates: Sequence[Narrowed], config: Config) -> Report:
        report = self.run(
            replace(plan_gates(gates, self.selection(), config), follows=no_directive)
        )
        results = [r for r in report.results if _is_about_the_baseline(r) or r.claim is Topic.INPUT]
        return _with_skips_as_warnings(results, Report())


def _with_skips_as_warnings(results: Sequence[Result], report: Report) -> Report:
    skipped = (f"skipped {line}" for line in skips(Report(results)))
    return Report(results, [*report.warnings, *skipped])
