"""`time`: a launch of each selected kernel, predicted and tied to its source."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sassprobe.binary.scan import Demand
from sassprobe.errors import InputError
from sassprobe.isa.arch import ArchSet
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.quoting import source_text
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.results import Report
from sassprobe.rules.launches import LaunchDescription
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import SourceLine
from sassprobe.targets.selection import Selection
from sassprobe.timing.devices import Target, find_target
from sassprobe.timing.estimate import Cost, Estimate, total
from sassprobe.timing.job import Untimed, estimates_of
from sassprobe.toolkit.discover import Toolkit

_NEARBY = 3  # lines without instructions that are quoted between two that have some


class Line(NamedTuple):
    """A line of the source, or an instruction if the binary has no line table."""

    source: SourceLine | None
    text: str
    address: int | None  # of its first instruction; None if it has none
    cost: Cost | None


class TimedKernel(NamedTuple):
    target: str
    function: Function
    device: str
    estimate: Estimate | None
    lines: tuple[Line, ...] = ()  # in the source's order
    error: str = ""


def time_kernels(
    selection: Selection,
    launch: LaunchDescription,
    toolkit: Toolkit,
    progress: Progress = no_progress,
) -> tuple[list[TimedKernel], Report]:
    if not selection.device:
        raise InputError(
            "name the GPU, as in --device H100; `sassprobe peak --theory` has the rest"
        )
    target = find_target(selection.device)
    are_sources = all(Path(t.label).suffix in (".cu", ".ptx") for t in selection.targets)
    if selection.archs is None and are_sources:
        selection = replace(selection, archs=ArchSet.parse(f"sm_{target.model.sm}"))
    found, report = survey(selection, Demand(EVERYTHING), as_it_is, toolkit, progress)
    kernels = _as_the_driver_would([one for one in found if one.function.is_kernel], target)
    if found and not kernels:
        raise InputError("only a kernel can be launched, and none is selected")
    outcomes = estimates_of([(one, launch) for one in kernels], target.name, toolkit, progress)
    timed = []
    for loaded, outcome in zip(kernels, outcomes, strict=True):
        unknown = TimedKernel(loaded.request.label, loaded.function, target.name, None)
        if isinstance(outcome, Untimed):
            timed.append(unknown._replace(error=outcome.cause))
        else:
            timed += (unknown._replace(estimate=one, lines=_lines(one)) for one in outcome)
    said = ((one.function.name, one.estimate.caution) for one in timed if one.estimate)
    cautions = (f"{name}: {caution}" for name, caution in said if caution)
    return timed, replace(report, warnings=[*report.warnings, *dict.fromkeys(cautions)])


def _as_the_driver_would(kernels: list[Loaded], target: Target) -> list[Loaded]:
    """Each kernel's newest arch that the device runs. If it runs none, one stays for the error."""

    def rank(loaded: Loaded) -> tuple[bool, int]:
        return target.runs(loaded.function.arch), loaded.function.arch.number

    by_name: dict[tuple[str, str], list[Loaded]] = {}
    for loaded in kernels:
        by_name.setdefault((loaded.request.label, loaded.function.name), []).append(loaded)
    groups = (by_name[name] for name in sorted(by_name))
    return [one for group in groups for one in group if rank(one) == max(map(rank, group))]


def _lines(estimate: Estimate) -> tuple[Line, ...]:
    costs: dict[SourceLine, list[Cost]] = {}
    addresses: dict[SourceLine, int] = {}
    bare = []
    for _, instruction, cost in estimate.costs:
        if source := instruction.source:
            costs.setdefault(source, []).append(cost)
            addresses.setdefault(source, instruction.address)
        else:
            bare.append(Line(None, str(instruction), instruction.address, cost))
    lines: list[Line] = []
    previous = None
    for source in sorted(costs):
        if previous and previous.file == source.file and source.line - previous.line <= _NEARBY + 1:
            between = (source._replace(line=n) for n in range(previous.line + 1, source.line))
            lines += (Line(line, source_text(line), None, None) for line in between)
        lines.append(Line(source, source_text(source), addresses[source], total(costs[source])))
        previous = source
    return (*lines, *bare)
