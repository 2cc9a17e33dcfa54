"""What `cycles` predicted, for people and for programs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from sassprobe._files import display_path
from sassprobe.analysis.cycles.path import Choice, Path
from sassprobe.commands.cycles import (
    CostlyLine,
    Figures,
    FunctionPrediction,
    LaunchPrediction,
    LoopPrediction,
)
from sassprobe.isa.timing import Timing
from sassprobe.lint.prices import WORTH_CURING
from sassprobe.report.common import identity_of, plural, printable, table
from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.names import shorten

_BAR = 24
_MOST_CHOICES = 4
_LEAST_SHOWN = 0.02  # of the cycles, for a unit to get a bar


def place_of(source: SourceLine | None) -> str:
    return f"{display_path(source.file)}:{source.line}" if source else ""


def short_place(line: CostlyLine) -> str:
    if line.source is None:
        return f"{line.address:#06x}"
    return f"{os.path.basename(line.source.file)}:{line.source.line}"


def function_title(predicted: FunctionPrediction, label: str = "") -> str:
    function = predicted.function
    label = label or shorten(function.name, 90)
    assumed = " (assumed)" if predicted.block_is_assumed else ""
    return f"{label}  {function.arch}  blocks of {predicted.block}{assumed}"


def loop_title(loop: LoopPrediction) -> str:
    where = ", ".join(filter(None, (f"{loop.address:#06x}", place_of(loop.source))))
    title = f"loop {loop.name}{' (main loop)' if loop.is_main else ''} at {where}"
    if loop.is_whole_function:
        title = loop.name
    if loop.figures is None:
        return f"{title}: not predicted: {loop.error}"
    found = loop.figures.prediction
    caveat = f" ({found.caveat})" if found.caveat else ""
    trips = f", {plural(loop.trips, 'trip')}" if loop.trips else ""
    share = "" if loop.share is None else f"; {loop.share:.0%} of the launch's time"
    return f"{title}: {found.cycles:,.0f} cycles {loop.figures.span}{caveat}{trips}{share}"


def launch_lines(predicted: FunctionPrediction) -> Iterator[str]:
    if predicted.launch_error:
        yield f"launch: the time is not known: {predicted.launch_error}"
    for estimate, cured in predicted.launches:
        caveat = "" if estimate.is_calibrated else " (uncalibrated)"
        yield (
            f"{estimate.problem or 'launch'}: {estimate.microseconds:,.1f} microseconds on the "
            f"{estimate.target.name}{caveat}; bound by {estimate.bound_text}"
        )
        for change, microseconds in cured.items():
            gain = 1 - microseconds / estimate.microseconds
            verdict = f"{gain:.0%} less" if gain >= WORTH_CURING else "so the launch gains nothing"
            yield f"  with {change}: {microseconds:,.1f} microseconds, {verdict}"


def _direction(choice: Choice) -> str:
    if choice.runs_both:
        return "goes both ways"
    return "jumps" if choice.is_taken else "falls through"


def _some(texts: Sequence[str]) -> str:
    more = len(texts) - _MOST_CHOICES
    return ", ".join(texts[:_MOST_CHOICES]) + (f", and {more} more" if more > 0 else "")


def _path_lines(path: Path) -> Iterator[str]:
    chosen = [choice for choice in path.choices if not choice.avoids_rare_code]
    ways = [f"{choice.address:#06x} {_direction(choice)}" for choice in chosen]
    texts = [f"the costliest, where {_some(ways)}"] if ways else []
    if path.inner_loops:
        texts.append(f"{plural(path.inner_loops, 'inner loop')} taken once")
    if texts:
        yield f"path: {'; '.join(texts)}"
    places: dict[str, list[str]] = {}
    for choice in path.choices:
        if choice.left_out:
            places.setdefault(choice.left_out, []).append(f"{choice.address:#06x}")
    yield from (f"left out: {what}, at {_some(where)}" for what, where in places.items())


def summary_of(figures: Figures) -> str:
    found = figures.prediction
    resident, basis = found.residents
    running = "" if found.warps == resident else f", {found.warps} of them in this loop"
    warps = f"{plural(resident, 'warp')} ({basis.value}){running}"
    return f"{plural(figures.instructions, 'instruction')}; {warps}"


def outlook(figures: Figures) -> Iterator[str]:
    found, resident = figures.prediction, figures.prediction.residents.warps
    for gain in figures.gains:
        yield (
            f"with {gain.change}: about {gain.cycles:,.0f} cycles, "
            f"{found.cycles / gain.cycles:.1f} times as fast (lint --explain {gain.check})"
        )
    speeds = {warps: warps / resident * found.cycles / c for warps, c in figures.more_warps.items()}
    if speeds and max(speeds.values()) < 1.05:
        yield "with more warps: no faster"
    elif speeds:
        told = ", ".join(f"{speed:.2f} times with {warps}" for warps, speed in speeds.items())
        yield f"with more warps, the work in a cycle is {told}"


def assumptions(figures: Figures, timing: Timing) -> Iterator[str]:
    found, numbers = figures.prediction, timing.numbers
    yield from _path_lines(figures.path)
    if found.bytes:
        unknown = figures.unknown_sectors
        coalesced = f"; the lanes of {unknown} not known, and taken as coalesced" if unknown else ""
        yield (
            f"global memory: {found.bytes:,.0f} bytes {figures.span}, assumed to be in L2, at "
            f"{numbers['global_load_latency']:g} cycles and {numbers['l2_rate']:g} bytes a cycle"
            f"{coalesced}"
        )
    if figures.awaits_copies:
        yield "bulk copies and mbarriers are taken to be done in time; their bytes are not counted"
    if unknown_at := figures.unknown_conflicts:
        more = f" and {len(unknown_at) - 1} more" if unknown_at[1:] else ""
        yield (
            f"the bank conflicts of {unknown_at[0]:#06x}{more} are not known, and taken as none; "
            f"at worst it takes {figures.worst_cycles:,.0f} cycles"
        )


def shown_loads(figures: Figures) -> dict[str, float]:
    """As shares of the cycles."""
    cycles, loads = figures.prediction.cycles, figures.prediction.loads
    return {unit: load / cycles for unit, load in loads.items() if load >= _LEAST_SHOWN * cycles}


def _loop_lines(figures: Figures, timing: Timing) -> Iterator[str]:
    yield summary_of(figures)
    yield f"bound by {figures.prediction.cause.text}"
    bars = [
        (unit, ("#" * round(_BAR * share)).ljust(_BAR, "."), f"{share:.0%}")
        for unit, share in shown_loads(figures).items()
    ]
    yield from (f"  {row}" for row in table(bars, right=[2]))
    yield "the cycles go to"
    rows = [(f"{line.cycles:,.0f}", short_place(line), line.text[:80]) for line in figures.lines]
    yield from (f"  {row}" for row in table(rows, right=[0]))
    yield from outlook(figures)
    yield from assumptions(figures, timing)


def render(predictions: Sequence[FunctionPrediction]) -> Iterator[str]:
    for predicted in predictions:
        if predicted.loops or predicted.error:
            yield printable(function_title(predicted))
        if predicted.error:
            yield printable(f"  not predicted: {predicted.error}")
        yield from (printable(f"  {line}") for line in launch_lines(predicted))
        for loop in predicted.loops:
            yield printable(f"  {loop_title(loop)}")
            lines = _loop_lines(loop.figures, predicted.function.timing) if loop.figures else ()
            yield from (printable(f"    {line}") for line in lines)
            yield ""
    yield from closing_notes(predictions)


def closing_notes(predictions: Sequence[FunctionPrediction]) -> Iterator[str]:
    archs = {f.function.arch for f in predictions if f.loops and not f.function.timing.measured_on}
    if rough := list(map(str, sorted(archs))):
        yield (
            f"Uncalibrated: {', '.join(rough)}. The rates are from NVIDIA's tables and ptxas, and "
            "the rest is Hopper's. `sassprobe calibrate` measures them on your own GPU."
        )


def _figures_object(figures: Figures, timing: Timing) -> dict[str, Any]:
    found = figures.prediction
    return {
        "cycles": round(found.cycles, 1),
        "calibrated": found.is_calibrated,
        "instructions": figures.instructions,
        "warps": found.residents.warps,
        "warps_from": found.residents.basis.name.lower(),
        "warps_in_loop": found.warps,
        "bound": found.cause._asdict(),
        "loads": {unit: round(load, 1) for unit, load in found.loads.items()},
        "lines": [
            {
                "cycles": round(line.cycles, 1),
                "source": place_of(line.source) or None,
                "text": line.text,
                "address": line.address,
            }
            for line in figures.lines
        ],
        "more_warps": [{"warps": w, "cycles": round(c, 1)} for w, c in figures.more_warps.items()],
        "gains": [gain._replace(cycles=round(gain.cycles, 1))._asdict() for gain in figures.gains],
        "global_bytes": round(found.bytes),
        "branches": [choice._asdict() for choice in figures.path.choices],
        "unknown_conflicts": figures.unknown_conflicts,
        "worst_cycles": round(figures.worst_cycles, 1),
        "assumptions": list(assumptions(figures, timing)),
    }


def _launch_object(launch: LaunchPrediction) -> dict[str, Any]:
    estimate = launch.estimate
    return {
        "problem": estimate.problem or None,
        "device": estimate.target.name,
        "microseconds": round(estimate.microseconds, 2),
        "bound": estimate.bound,
        "calibrated": estimate.is_calibrated,
        "gains": [{"change": c, "microseconds": round(t, 2)} for c, t in launch.cured.items()],
    }


def function_object(predicted: FunctionPrediction) -> dict[str, Any]:
    function = predicted.function
    loops = [
        {
            "name": loop.name,
            "main": loop.is_main,
            "address": loop.address,
            "trips": loop.trips,
            "share": loop.share and round(loop.share, 3),
            "source": place_of(loop.source) or None,
            **(
                _figures_object(loop.figures, function.timing)
                if loop.figures
                else {"cycles": None, "error": loop.error}
            ),
        }
        for loop in predicted.loops
    ]
    return {
        "target": predicted.target,
        **identity_of(function),
        "arch": str(function.arch),
        "block": predicted.block,
        "block_is_assumed": predicted.block_is_assumed,
        "loops": loops,
        "launches": list(map(_launch_object, predicted.launches)),
        **({"error": error} if (error := predicted.error or predicted.launch_error) else {}),
    }
