"""`cycles`: each loop of the selected functions, predicted and tied to its source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.path import WAVE, Path, whole_function
from sassprobe.analysis.cycles.prediction import LoopModel, Prediction
from sassprobe.analysis.limits import has_only_dynamic_shared, require_launchable, warps_that_fit
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.roles import Role
from sassprobe.analysis.summaries import named_loops
from sassprobe.analysis.trip_counts import trips_of
from sassprobe.binary.code import prefetch
from sassprobe.binary.scan import Demand
from sassprobe.errors import InputError
from sassprobe.gate.launches import as_launched
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.isa.timing import Mechanism, class_of
from sassprobe.lint.gains import Cure, cures_of
from sassprobe.loading.quoting import source_text
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.loading.survey import survey_batches
from sassprobe.results import Report
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import INSTRUCTION_BYTES, SourceLine
from sassprobe.sass.launch import Block, Launch
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

if TYPE_CHECKING:
    from sassprobe.timing.estimate import Estimate
    from sassprobe.timing.job import Outcome

_MOST_LINES = 5
_WORTH_TELLING = 0.95  # of the present cycles
_WHOLE = "whole function"
_BULK = (("mbarrier", Mechanism.SHARED), ("bulk", Mechanism.QUEUED))


class CostlyLine(NamedTuple):
    cycles: float
    source: SourceLine | None
    text: str  # the source's, or else the instruction's
    address: int  # of its costliest instruction


class Gain(NamedTuple):
    check: str
    change: str  # continues "with"
    cycles: float


class LaunchPrediction(NamedTuple):
    estimate: Estimate
    cured: dict[str, float]  # the microseconds with each change that makes a difference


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
    span: str  # what the cycles are for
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
    share: float | None = None  # of the first launch's time, with its inner loops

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
    launches: tuple[LaunchPrediction, ...] = ()  # one for each problem
    launch_error: str = ""


def _more_warps(model: LoopModel) -> dict[int, float]:
    """Only as many as are known to fit."""
    body, resident = model.body, model.residents.warps
    if not body.function.resources.registers or has_only_dynamic_shared(body.function):
        return {}
    most = warps_that_fit(body.function, body.block.threads)
    counts = {min(resident * factor, most) for factor in (2, 4)}
    return {warps: model.cycles(warps) for warps in sorted(counts) if warps > resident}


def _figures(body: Body, loop: Loop, cures: Sequence[Cure]) -> Figures:
    model = LoopModel(body, loop)
    trace, prediction = model.trace, model.predict()
    operations = [executed.operation for executed in trace.executed]
    gains = (Gain(cure.check, cure.change, model.cycles_with(cure.edits)) for cure in cures)
    return Figures(
        prediction,
        len(operations),
        trace.path,
        model.unknown_conflicts,
        model.with_worst_conflicts() if model.unknown_conflicts else prediction.cycles,
        trace.unknown_sectors,
        any(class_of(o.opcode, o.modifiers) in _BULK for o in operations),
        _more_warps(model),
        [gain for gain in gains if gain.cycles <= _WORTH_TELLING * prediction.cycles],
        dict(zip(trace.addresses, (str(o.mnemonic) for o in operations), strict=True)),
        "an iteration" if body.loops.main else WAVE,
    )


def _cures(function: Function) -> list[Cure]:
    try:
        return list(cures_of(Body(function)))
    except InputError:
        return []


def _share(estimate: Estimate, loop: Loop) -> float:
    costs = (cost for cost in estimate.costs if cost.symbol == estimate.symbol)
    inside = (cost.cost.microseconds for cost in costs if cost.instruction.address in loop.region)
    return sum(inside) / estimate.microseconds


def _predict(
    loaded: Loaded, cures: Sequence[Cure], estimate: Estimate | None = None
) -> FunctionPrediction:
    function, block = loaded.function, loaded.function.launched_block
    if block and function.block_conflict:
        refused = FunctionPrediction(loaded.request.label, function, block, False, [])
        return refused._replace(error=function.block_conflict)
    body = Body(function)
    predicted = FunctionPrediction(
        loaded.request.label, loaded.function, body.block, not body.given_block, []
    )
    try:
        require_launchable(body)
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
            entry = entry._replace(share=estimate and _share(estimate, loop))
        try:
            predicted.loops.append(entry._replace(figures=_figures(body, loop, cures)))
        except InputError as error:
            predicted.loops.append(entry._replace(error=str(error)))
    predicted.loops.sort(key=lambda loop: not loop.is_main)
    return predicted


def _predict_launched(
    loaded: Loaded, cures: Sequence[Cure], outcome: Outcome
) -> FunctionPrediction:
    """With the warps that the first launch makes resident, unless the user gave their number."""
    if not isinstance(outcome, list):
        predicted = _predict(loaded, cures)
        return predicted if predicted.error else predicted._replace(launch_error=outcome.cause)
    warps = loaded.function.launch.warps or outcome[0].occupancy.resident_warps
    predicted = _predict(loaded.launched(Launch(warps=warps)), cures, outcome[0])

    def launch_of(estimate: Estimate) -> LaunchPrediction:
        cured = zip((cure.change for cure in cures), estimate.edited, strict=True)
        changed = {change: time for change, time in cured if time != estimate.microseconds}
        return LaunchPrediction(estimate, changed)

    return predicted._replace(launches=tuple(map(launch_of, outcome)))


def _predict_all(
    batch: Sequence[Loaded], selection: Selection, toolkit: Toolkit, progress: Progress
) -> Iterator[FunctionPrediction]:
    kernels = []
    for loaded in as_launched(batch, selection, toolkit):
        if selection.described and loaded.function.is_kernel:
            kernels.append(loaded)
        else:
            yield _predict(loaded, _cures(loaded.function))
    if selection.described:
        from sassprobe.timing.hosts import estimates_anywhere  # which loads the back ends

        cures = [_cures(loaded.function) for loaded in kernels]
        edits = [[cure.edits for cure in of_kernel] for of_kernel in cures]
        asked = [(loaded, selection.described) for loaded in kernels]
        outcomes = estimates_anywhere(asked, selection.device, toolkit, progress, edits)
        yield from map(_predict_launched, kernels, cures, outcomes)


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
    look = partial(_predict_all, selection=selection, toolkit=toolkit, progress=progress)
    found, report = survey_batches(selection, Demand(EVERYTHING), look, toolkit, progress)
    found.sort(
        key=lambda predicted: (predicted.target, predicted.function.name, predicted.function.arch)
    )
    prefetch(f.function.code for f in found if f.loops and f.function.unit.has_lines)
    return [
        f._replace(loops=[_with_lines(loop, f.function) for loop in f.loops]) for f in found
    ], report
