"""Probes and gates as pytest items.

An item runs a part of the plan that `sassprobe check` would, and takes its own results.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pytest

from sassprobe import api
from sassprobe._files import display_path
from sassprobe.build.compile_commands import CompileCommands
from sassprobe.errors import SassprobeError, SassprobeWarning
from sassprobe.gate.check import conclude, run, warnings_about
from sassprobe.gate.config import Config, find_config, read_config
from sassprobe.gate.narrowing import Narrowed
from sassprobe.gate.plan import Plan, all_but_gpu_steps, choose_gates, no_directive, plan_gates
from sassprobe.isa.arch import Arch, ArchRange, ArchSet
from sassprobe.loading.compile_configs import CompileConfig, compile_configs
from sassprobe.measure.mode import Modes
from sassprobe.probe.directives import Directive, read_source
from sassprobe.probe.sources import header_has_directives, is_header, mentions_directives
from sassprobe.report.common import statement
from sassprobe.report.skips import all_skips, rule_skips
from sassprobe.results import PASS, SKIPPED, Asker, Report, Result, Topic, Worse
from sassprobe.targets.files import Files, Kind, cuda_sources_in, for_headers
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.compile import own_headers
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import Job

_Part = Callable[[], Report]  # an item's share of the results


class _Failure(Exception):
    pass


@cache
def _sources_of(config: pytest.Config) -> Files:
    """All that this session's paths hold. Any of them may include a header with directives."""
    paths = (path for root in _roots(config) for path in cuda_sources_in(root))
    return Files("", tuple(map(for_headers, dict.fromkeys(paths))))


def _roots(config: pytest.Config) -> list[Path]:
    named = (config.invocation_params.dir / argument.partition("::")[0] for argument in config.args)
    return [path.resolve() for path in named]


@cache
def _build(config: pytest.Config) -> CompileCommands | None:
    folder = config.getoption("sass_build")
    return CompileCommands(config.invocation_params.dir / folder) if folder else None


@cache
def _toolkit(config: pytest.Config) -> Toolkit:
    return Toolkit(config.getoption("sass_cuda"))


def collector_for(path: Path, parent: pytest.Collector, is_source: bool) -> pytest.File | None:
    if is_source and path.suffix != ".cu" and not mentions_directives(path):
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
        processors = sorted({result.ran_on for result in report.results if result.ran_on})
        self.user_properties += [("sass_ran_on", processor) for processor in processors]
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
            if result.status is PASS and result.message and (result.ran_on or not result.rule):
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

    def selection(self, *targets: Path | Files) -> Selection:
        parsed = Selection.parse(targets, self.config.getoption("sass_arch"))
        return replace(parsed, build=_build(self.config))

    def run(self, plan: Plan) -> Report:
        modes = Modes.parse(*map(self.config.getoption, ("sass_gpu", "sass_emulate")))
        return conclude(run(plan, _toolkit(self.config), modes).report, plan)

    def run_the_build(self, config: Config) -> Report:
        """Those of its sources that no gate takes in."""
        selection = self.selection()
        gates = choose_gates(selection, config, takes_all=bool(config.baseline))
        rest = [narrowed for narrowed in gates if narrowed.gate.origin.asker is not Asker.GATE]
        report = self.run(plan_gates(rest, selection, config))
        return _with_skips_as_warnings(report.results, report)


def _is_about_the_baseline(result: Result) -> bool:
    return isinstance(result.assertion, Worse) or result.assertion is Topic.BASELINE


class ProbeFile(_File):
    """An item for each probe and arch. Its gates decide how the file is compiled."""

    def parts(self) -> Iterator[tuple[str, int, _Part]]:
        config, selection = find_config(self.path.parent), self.selection(self.path)
        source, project = read_source(self.path, config.opcodes), config.with_defaults(selection)
        build, toolkit = project.build, _toolkit(self.config)
        # Such a file is checked through the sources that include it, all at once.
        is_included = not build.of(self.path) if build else is_header(self.path)
        is_included = is_included and not (source.stands_alone or source.is_ptx)
        if is_included and not build and _sources_of(self.config).files:
            selection = self.selection(self.path, _sources_of(self.config))
        gates = choose_gates(selection, config)
        configs_of: dict[Narrowed, list[CompileConfig]] = {}
        with suppress(SassprobeError):  # then its items have no archs, and fail with the reason
            configs_of = {
                narrowed: compile_configs(
                    source, narrowed.gate.archs, narrowed.gate.flags, project, toolkit
                )
                for narrowed in gates
            }
        archs_of = {gate: {c.arch for c in configs} for gate, configs in configs_of.items()}
        archs = sorted({arch for chosen in archs_of.values() for arch in chosen})

        @cache
        def rules_on(arch: Arch | None) -> Report:
            chosen = [
                narrowed._replace(gate=replace(narrowed.gate, archs=ArchSet.of([arch])))
                if arch
                else narrowed
                for narrowed in gates
                if arch is None or arch in archs_of[narrowed]
            ]
            return self.run(
                replace(plan_gates(chosen, selection, config), follows=all_but_gpu_steps)
            )

        def follow(directives: Sequence[Directive], arch: Arch | None) -> Report:
            places = {directive.location for directive in directives}
            if arch and is_included:
                return _part_for(_on_arch(rules_on(None), arch, archs), places)
            if arch:
                return _part_for(rules_on(arch), places)
            plan = plan_gates(gates, selection, config)
            report = self.run(replace(plan, follows=lambda directive: directive.location in places))
            return _part_for(report, places)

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
            # An item of their own, since they run code and may be skipped.
            if archs and steps:
                yield f"{name}[gpu]", steps[0].location.line, partial(follow, steps, None)
        jobs = (compiled.job for configs in configs_of.values() for compiled in configs)
        for header in self._uncollected_headers(jobs):
            probes = read_source(header, config.opcodes).probes
            directives = [directive for probe in probes for directive in probe.directives]
            yield display_path(header), 1, partial(follow, directives, None)

    def _uncollected_headers(self, jobs: Iterable[Job]) -> list[Path]:
        """Those with directives that lie outside the session's paths, and so have no items."""
        headers: set[Path] = set()
        for job in jobs:
            with suppress(SassprobeError):  # its other items will say why it does not compile
                headers.update(map(Path, own_headers(job, _toolkit(self.config).cache)))
        roots = _roots(self.config)
        outside = (h for h in headers if not any(map(h.resolve().is_relative_to, roots)))
        return sorted({Path(os.path.abspath(h)) for h in outside if header_has_directives(h)})


def _on_arch(report: Report, arch: Arch, listed: Sequence[Arch]) -> Report:
    """The first item also takes any arch that has none of its own."""

    def home(result: Result) -> Arch:
        if result.arch is None:
            return arch
        alike = (other for other in listed if result.arch and other.number == result.arch.number)
        return result.arch if result.arch in listed else next(alike, listed[0])

    return Report([result for result in report.results if home(result) == arch])


def _part_for(report: Report, places: set[Any]) -> Report:
    """The results of these directives, and what is wrong with their file as a whole."""
    results = [
        result
        for result in report.results
        if result.origin.location in places
        or (result.origin.asker is Asker.COMMAND and not _is_about_the_baseline(result))
    ]
    of_results = set(warnings_about(report.results))
    files = tuple({f"{result.target}: " for result in results})
    of_file = (w for w in report.warnings if w.startswith(files) and w not in of_results)
    is_partial = any(result.ran_on for result in results)
    skipped = all_skips(Report(results)) if is_partial else rule_skips(Report(results))
    return Report(results, [*warnings_about(results), *of_file, *skipped])


class BuildFile(_File):
    def parts(self) -> Iterator[tuple[str, int, _Part]]:
        config = find_config(self.config.invocation_params.dir)
        if not config.build:  # which has an item of its own
            yield "build", 1, partial(self.run_the_build, config)


def items_of_the_build(session: pytest.Session) -> list[pytest.Item]:
    build = _build(session.config)
    assert build
    return list(BuildFile.from_parent(session, path=build.path).collect())


class GateFile(_File):
    """An item for each gate and named arch: the pieces that pytest-xdist can spread."""

    def parts(self) -> Iterator[tuple[str, int, _Part]]:
        config, selection = read_config(self.path), self.selection()
        if config.build:
            yield "build", 1, partial(self.run_the_build, config)
        if not config.gates:
            return
        gates = choose_gates(replace(selection, build=None), replace(config, build=None))
        numbers = {id(gate.origin): number for number, gate in enumerate(config.gates, 1)}
        for narrowed in gates:
            origin, archs = narrowed.gate.origin, narrowed.gate.archs
            assert origin.location
            whole = cache(partial(self._run_gate, narrowed, config, None))
            for span in archs.ranges if archs else [None]:
                name = f"gate{numbers[id(origin)]}" + (f"[{span}]" if span else "")
                yield (
                    name,
                    origin.location.line,
                    partial(self._share, narrowed, config, span, whole),
                )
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
        requests = plan_gates([gate], self.selection(), config).gate_runs_of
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
        results = [
            r for r in report.results if _is_about_the_baseline(r) or r.assertion is Topic.INPUT
        ]
        return _with_skips_as_warnings(results, Report())


def _with_skips_as_warnings(results: Sequence[Result], report: Report) -> Report:
    return Report(results, [*report.warnings, *all_skips(Report(results))])
