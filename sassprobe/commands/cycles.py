"""`cycles`: each loop of the selected functions, predicted and tied to its source."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.path import Path, whole_function
from sassprobe.analysis.cycles.prediction import LoopModel, Prediction
from sassprobe.analysis.limits import has_only_dynamic_shared, require_launchable, warps_that_fit
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.roles import Role
from sassprobe.analysis.summaries import named_loops
from sassprobe.analysis.trip_counts import trips_of
from sassprobe.binary.code import prefetch
from sassprobe.binary.scan import Demand
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.isa.timing import Mechanism, class_of
from sassprobe.lint.gains import Gain, gains_of
from sassprobe.loading.quoting import source_text
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.loading.survey import survey
from sassprobe.results import Report
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import INSTRUCTION_BYTES, SourceLine
from sassprobe.sass.launch import Block
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

_MOST_LINES = 5
_WHOLE = "whole function"
_BULK = (("mbarrier", Mechanism.SHARED), ("bulk", Mechanism.QUEUED))


class CostlyLine(NamedTuple):
    cycles: float
    source: SourceLine | None
    text: str  # the source's, or else the instruction's
    address: int  # of its costliest instruction


class Figures(NamedTuple):
    prediction: Prediction
    instructions: int  # on the path
    path: Path
    unknown_conflicts: list[int]  # addresses
    worst_cycles: float  # if those were as bad as can be
    unknown_sectors: int
    awaits_copies: bool  # by an mbarrier
    more_warps: dict[int, float]  # the cycles with that many resident
    gains: list[Gain]
    opcodes: dict[int, str]  # by address
    lines: tuple[CostlyLine, ...] = ()


class LoopPrediction(NamedTuple):
    name: str
    is_main: bool
    address: int
    closing: int
    figures: Figures | None
    error: str = ""
    source: SourceLine | None = None
    trips: int | None = None  # where the code says

    @property
    def is_whole_function(self) -> bool:
        return self.name == _WHOLE


class FunctionPrediction(NamedTuple):
    target: str
    function: Function
    block: Block
    block_is_assumed: bool
    loops: list[LoopPrediction]  # those that do work, the main one first; or the whole function
    error: str = ""


def _more_warps(model: LoopModel) -> dict[int, float]:
    """Only as many as are known to fit."""
    body, resident = model.body, model.residents.warps
    if not body.function.resources.registers or has_only_dynamic_shared(body.function):
        return {}
    most = warps_that_fit(body.function, body.block.threads)
    counts = {min(resident * factor, most) for factor in (2, 4)}
    return {warps: model.cycles(warps) for warps in sorted(counts) if warps > resident}


def _figures(body: Body, loop: Loop) -> Figures:
    model = LoopModel(body, loop)
    trace, prediction = model.trace, model.predict()
    operations = [executed.operation for executed in trace.executed]
    return Figures(
        prediction,
        len(operations),
        trace.path,
        model.unknown_conflicts,
        model.with_worst_conflicts() if model.unknown_conflicts else prediction.cycles,
        trace.unknown_sectors,
        any(class_of(o.opcode, o.modifiers) in _BULK for o in operations),
        _more_warps(model),
        list(gains_of(model, prediction.cycles)),
        dict(zip(trace.addresses, (str(o.mnemonic) for o in operations), strict=True)),
    )


def _predict(loaded: Loaded) -> FunctionPrediction:
    function, block = loaded.function, loaded.function.launch.block
    if block and function.block_conflict:
        refused = FunctionPrediction(loaded.request.label, function, block, False, [])
        return refused._replace(error=function.block_conflict)
    body = Body(function)
    predicted = FunctionPrediction(
        loaded.request.label, loaded.function, body.block, not body.given_block, []
    )
    try:
        require_launchable(function)
        working = [(n, loop) for n, loop in named_loops(body) if body.loops.of(loop) is Role.WORK]
        main = body.loops.main
    except InputError as error:
        return predicted._replace(error=str(error))
    for name, loop in working or [(_WHOLE, whole_function(body))]:
        entry = LoopPrediction(name, False, 0, 0, None)
        if main:
            is_main = (loop.address, loop.closing) == (main.address, main.closing)
            trips = trips_of(body, loop)
            times = trips.times if trips and not trips.is_remainder else None
            entry = LoopPrediction(name, is_main, loop.address, loop.closing, None, trips=times)
        try:
            predicted.loops.append(entry._replace(figures=_figures(body, loop)))
        except InputError as error:
            predicted.loops.append(entry._replace(error=str(error)))
    predicted.loops.sort(key=lambda loop: not loop.is_main)
    return predicted


def _with_lines(loop: LoopPrediction, function: Function) -> LoopPrediction:
    """Without a line table, instructions of one kind stand in for a line."""
    listing = function.code.listing() if function.unit.has_lines else None

    def source_at(address: int) -> SourceLine | None:
        return listing[address // INSTRUCTION_BYTES].source if listing else None

    loop = loop._replace(source=source_at(loop.closing))
    if loop.figures is None:
        return loop
    costs: Counter[SourceLine | str] = Counter()
    first: dict[SourceLine | str, int] = {}
    for address, cycles in loop.figures.prediction.costs.items():
        place = source_at(address) or loop.figures.opcodes[address]
        costs[place] += cycles  # type: ignore[assignment]
        first.setdefault(place, address)
    lines = tuple(
        CostlyLine(cycles, None, place, first[place])
        if isinstance(place, str)
        else CostlyLine(cycles, place, source_text(place), first[place])
        for place, cycles in costs.most_common(_MOST_LINES)
        if cycles >= 0.5
    )
    return loop._replace(figures=loop.figures._replace(lines=lines))


def predict_cycles(
    selection: Selection, toolkit: Toolkit, progress: Progress = no_progress
) -> tuple[list[FunctionPrediction], Report]:
    found, report = survey(selection, Demand(EVERYTHING), _predict, toolkit, progress)
    found.sort(
        key=lambda predicted: (predicted.target, predicted.function.name, predicted.function.arch)
    )
    prefetch(f.function.code for f in found if f.loops and f.function.unit.has_lines)
    return [
        f._replace(loops=[_with_lines(loop, f.function) for loop in f.loops]) for f in found
    ], report
