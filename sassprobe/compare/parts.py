"""A function's cycles and work, part by part: the code outside loops, and each loop's own code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.path import whole_function
from sassprobe.analysis.cycles.prediction import LoopModel
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.roles import Role
from sassprobe.analysis.trip_counts import trips_of
from sassprobe.compare.work import MEASURES, counter_step, without_lookups, work_in
from sassprobe.errors import InputError

# As a baseline stores it: "depth" among loops, "trips" if they are known, "cycles" for the resident
# "warps" if those can be predicted, and its work. What is zero is left out.
Part = dict[str, float]
_KEPT = (*MEASURES, "loaded")


class Parts(NamedTuple):
    parts: list[Part]  # the code outside loops first, and each loop before its inner ones
    why_unpredicted: str


def parts_of(body: Body) -> Parts:
    causes: list[str] = []
    try:
        body = body.with_callees
        return Parts(_within(body, whole_function(body), 0, causes), next(iter(causes), ""))
    except InputError as error:
        return Parts([{}], str(error))


def _working(body: Body, loops: Sequence[Loop]) -> Iterator[Loop]:
    """The outermost that do work. Waits and slow paths belong to the code around them."""
    for loop in sorted(loops, key=lambda loop: body.forest.position[loop.headers[0]]):
        if body.loops.of(loop) is Role.WORK:
            yield loop
        elif body.loops.of(loop) is Role.WAIT:
            yield from _working(body, loop.children)


def _within(body: Body, loop: Loop, depth: int, causes: list[str]) -> list[Part]:
    inner = list(_working(body, loop.children))
    part: Part = {"depth": depth, "step": counter_step(body, loop) if depth else 0}
    try:
        model = LoopModel(body, loop, without=inner)
        warps = model.residents.warps
        work = without_lookups(work_in(body, model.trace.sites))
        part |= {"cycles": max(1, round(model.cycles())), "warps": warps}
        part |= {m: round(work[m] * model.warps / warps, 2) for m in _KEPT if m in work}
    except InputError as error:
        causes.append(str(error))

    parts = [{name: figure for name, figure in part.items() if figure}]
    counts = [trips_of(body, child) for child in inner]
    last_open: Part = {}
    for child, trips in zip(inner, counts, strict=True):
        # What an unrolled loop leaves over is the same work, and too little of it to matter.
        if trips and trips.is_remainder and None in counts:
            continue
        first, *rest = _within(body, child, depth + 1, causes)
        if trips and not trips.is_remainder:
            first["trips"] = trips.times
        elif not rest and _is_less_unrolled(first, last_open):
            continue
        else:
            last_open = first
        parts += [first, *rest]
    return parts


def _is_less_unrolled(loop: Part, other: Part) -> bool:
    """ptxas follows a loop that it unrolls further with the loop as it was, for the rest."""
    if "step" not in loop or any((m in loop) != (m in other) for m in MEASURES):
        return False
    copies = {other[measure] / loop[measure] for measure in MEASURES if measure in loop}
    return len(copies) == 1 and copies.pop() >= 2
