"""Showing a fault that the simulation of all launches at once could only suspect.

A trial is the first block of one launch, in which every parameter is the same number. A fault in
one trial may only mean that the kernel is not meant for that number: a bound may have to be small,
and a stride large. So it counts only if it shows with a small number, a large one, and the block's
own size. The parameters that `sizes` finds are always large.
"""

from __future__ import annotations

from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync.conflicts import UNKNOWN_PATH
from sassprobe.lint.sync.hazards import Fault, Hazard
from sassprobe.lint.sync.inputs import Shape, Trial
from sassprobe.lint.sync.program import Program
from sassprobe.lint.sync.simulation import Outcome, simulate
from sassprobe.sass.launch import Block

_SMALL, _LARGE = 4, 4096
_TRIPS = 2, 1  # whole ones, before the trip that only a few threads make
_LONGEST_PROGRAM = 2000  # steps


def shown_by_trials(program: Program, block: Block, proof: Outcome) -> list[Hazard]:
    """Of the kinds of fault that the proof suspects, and has not shown."""
    suspected = set(Fault) if proof.unfinished else set(map(_kind, proof.hazards))
    suspected -= set(map(_kind, proof.sure))
    # An address that the parameters decide may leave the array only because they are made up.
    strays = {h.site for h in proof.hazards if _is_overrun(h) and h.doubt == UNKNOWN_PATH}
    if not strays:
        suspected.discard(Fault.OUT_OF_BOUNDS)
    if not suspected or program.size > _LONGEST_PROGRAM:
        return []

    def run(parameter: int) -> list[Hazard]:
        found = simulate(program, Shape(block, trial=Trial(parameter, _LARGE, proof.sizes))).sure
        overruns = list(filter(_is_overrun, found))
        outside = {hazard.site for hazard in overruns}
        inside = [hazard for hazard in found if outside.isdisjoint(_sites(hazard))]
        return inside + [hazard for hazard in overruns if hazard.site in strays]

    shown = [hazard for hazard in run(_SMALL) if _kind(hazard) in suspected]
    for parameter in (_LARGE, block.threads):
        found = run(parameter) if shown else []
        shown = [hazard for hazard in found if any(_are_alike(hazard, known) for known in shown)]
    return shown


def shown_by_tails(program: Program, block: Block, proof: Outcome) -> list[Hazard]:
    """A barrier in a loop that some threads leave sooner. Unrolling hides that from the proof."""
    skipped = [hazard for hazard in proof.hazards if hazard.fault is Fault.SKIPPED_BARRIER]
    is_suspected = skipped and all(hazard.doubt for hazard in skipped)
    if not (is_suspected and program.loops_with_barriers) or program.size > _LONGEST_PROGRAM:
        return []
    shown: list[Hazard] = []
    for trips in _TRIPS:
        size = trips * block.threads + _SMALL
        found = simulate(program, Shape(block, trial=Trial(size, size, proof.sizes))).sure
        if not (shown := [hazard for hazard in found if hazard.fault is Fault.SKIPPED_BARRIER]):
            break
    return shown


def _is_overrun(hazard: Hazard) -> bool:
    return hazard.fault is Fault.OUT_OF_BOUNDS


def _sites(hazard: Hazard) -> set[Site]:
    return {hazard.site, hazard.earlier or hazard.site}


def _kind(hazard: Hazard) -> Fault:
    """With few threads at work, a race between warps is one between lanes."""
    return Fault.RACE if hazard.fault is Fault.RACE_IN_WARP else hazard.fault


def _are_alike(a: Hazard, b: Hazard) -> bool:
    """One instruction in common is enough, since a loop has other code for a few trips."""
    return _kind(a) is _kind(b) and not _sites(a).isdisjoint(_sites(b))
