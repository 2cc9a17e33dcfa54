"""A function's cycles and work, part by part: the code outside loops, and each loop's own code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.path import whole_function
from sassprobe.analysis.cycles.prediction import Basis, LoopModel
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.roles import Role
from sassprobe.analysis.ssa import Site
from sassprobe.analysis.strides import Strides
from sassprobe.analysis.trip_counts import trips_of
from sassprobe.compare.work import AMOUNTS, Buffer, Work, counter_step, work_in
from sassprobe.errors import InputError
from sassprobe.sass import kinds
from sassprobe.sass.kinds import Space

# As a baseline stores it. What is zero or not known is left out.
#   depth            how many loops are around its code
#   trips            of its loop
#   cycles, warps    for one pass of that many resident warps
#   alone            1 if those are one block's, since it is not known how many fit
#   step, advance    how far a pass moves its counter, and its loads for each thread of the block
#   buffers          how many it reads, plus how many it writes
#   outputs          those in which each lane has a result of its own
#   contended        its atomics on global memory, for the mean thread
#   dram             a thread's bytes that no cache can have
# The other keys are `work.AMOUNTS`.
Part = dict[str, float]
_DIGITS = 3
_LONGEST_COUNTER = 60  # instructions behind a loop's test


class Parts(NamedTuple):
    parts: list[Part]  # the code outside loops first, and each loop before its inner ones
    why_unpredicted: str


class _Measured(NamedTuple):
    part: Part
    streams: dict[Buffer, float]  # a thread's bytes


def parts_of(body: Body) -> Parts:
    try:
        meter = _Meter(body.with_callees)
        measured = meter.within(whole_function(body.with_callees), [])
    except InputError as error:
        return Parts([{}], str(error))
    return Parts(_with_dram(measured), next(iter(meter.causes), ""))


def _with_dram(measured: Sequence[_Measured]) -> list[Part]:
    """Loops that pass over one buffer share its cost, since the later ones find it in a cache."""
    passes = Counter(buffer for loop in measured[1:] for buffer in loop.streams)
    parts = []
    for part, streams in measured:
        own = {b: 1 / max(1, passes[b]) for b in streams if part["depth"] or not passes[b]}
        dram = sum(share * streams[buffer] for buffer, share in own.items())
        rounded = {name: round(figure, _DIGITS) for name, figure in (part | {"dram": dram}).items()}
        parts.append({name: figure for name, figure in rounded.items() if figure})
    return parts


class _Meter:
    def __init__(self, body: Body) -> None:
        self._body, self._strides = body, Strides(body)
        self.causes: list[str] = []  # why some cycles cannot be predicted

    def _working(self, loops: Sequence[Loop]) -> Iterator[Loop]:
        """The outermost that do work. Waits and slow paths belong to the code around them."""
        body = self._body
        for loop in sorted(loops, key=lambda loop: body.forest.position[loop.headers[0]]):
            if body.loops.of(loop) is Role.WORK:
                yield loop
            elif body.loops.of(loop) is Role.WAIT:
                yield from self._working(loop.children)

    def within(self, loop: Loop, nest: list[Loop]) -> list[_Measured]:
        """`nest` has the loops around its code, the innermost last."""
        inner = list(self._working(loop.children))
        measured = [self._own(loop, nest, inner)]
        counts = [trips_of(self._body, child) for child in inner]
        last_open: tuple[Loop, Part] | None = None
        for child, trips in zip(inner, counts, strict=True):
            # What an unrolled loop leaves over is the same work, and too little of it to matter.
            if trips and trips.is_remainder and None in counts:
                continue
            first, *rest = self.within(child, [*nest, child])
            if trips and not trips.is_remainder:
                first.part["trips"] = trips.times
            elif last_open and not rest and self._finishes(child, first.part, *last_open):
                continue
            else:
                last_open = child, first.part
            measured += [first, *rest]
        return measured

    def _finishes(self, loop: Loop, part: Part, earlier: Loop, unrolled: Part) -> bool:
        """ptxas follows a loop that it unrolls further with the loop as it was, for the rest."""
        if not _is_less_unrolled(part, unrolled):
            return False
        behind = self._body.sites_at(loop.closing)[:1]  # its counter must go on from the other's
        for site in behind:
            if site.node in earlier.nodes or len(behind) > _LONGEST_COUNTER:
                return site.node in earlier.nodes
            behind += (found for found in self._body.ssa.producers(site) if found not in behind)
        return False

    def _own(self, loop: Loop, nest: list[Loop], inner: Sequence[Loop]) -> _Measured:
        body = self._body
        part: Part = {"depth": len(nest), "step": counter_step(body, loop) if nest else 0}
        try:
            model = LoopModel(body, loop, without=inner)
            work = work_in(body, model.trace.sites)
            advance, streams = self._advance(work, nest), self._streams(work, nest)
            stores = (same[0] for buffer, same in work.accesses.items() if not buffer.is_read)
            outputs = sum(map(self._strides.differs_by_lane, stores))
            contended = sum(map(self._contended, model.trace.sites))
        except InputError as error:
            self.causes.append(str(error))
            return _Measured(part, {})
        warps = model.residents.warps
        running = model.warps / warps
        part |= {"cycles": max(1, round(model.cycles())), "warps": warps, "advance": advance}
        part |= {"buffers": len(work.accesses), "outputs": outputs, "contended": contended}
        part["alone"] = int(model.residents.basis is Basis.ONE_BLOCK)
        part |= {name: work.direct[name] * running for name in AMOUNTS}
        return _Measured(part, {buffer: size * running for buffer, size in streams.items()})

    def _contended(self, site: Site) -> float:
        """The share of the block's threads that may run it, if it is an atomic on global memory."""
        body = self._body
        kind = body.operations[site.number].kind
        if not (isinstance(kind, kinds.Access) and kind.atomic and kind.space is Space.GLOBAL):
            return 0
        return body.lanes.activity.at(site, body.lanes).may.bit_count() / body.block.threads

    def _advance(self, work: Work, nest: list[Loop]) -> float:
        """From trip to trip, or outside loops from block to block."""
        loads = (accesses[0] for buffer, accesses in work.accesses.items() if buffer.is_read)
        strides = self._strides
        steps = (strides.by_trip(a, nest[-1]) if nest else strides.by_block(a) for a in loads)
        return min(filter(None, steps), default=0) / self._body.block.threads

    def _streams(self, work: Work, nest: list[Loop]) -> dict[Buffer, float]:
        return {
            buffer: self._new_bytes(accesses, work, nest)
            for buffer, accesses in work.accesses.items()
            if self._strides.is_streamed(accesses[0], nest)
        }

    def _new_bytes(self, accesses: Sequence[Access], work: Work, nest: list[Loop]) -> float:
        """The loads for one result may overlap its neighbours', as a stencil's do."""
        sizes, stores = [access.size for access in accesses], work.direct["stores"]
        if accesses[0].writes or not stores:
            return sum(sizes)
        by_block = 0 if nest else self._strides.by_block(accesses[0]) / self._body.block.threads
        return min(sum(sizes), max(max(sizes) * stores, by_block))


def _is_less_unrolled(loop: Part, other: Part) -> bool:
    measures = "step", *AMOUNTS
    if not loop["step"] or any(bool(loop.get(m)) != bool(other.get(m)) for m in measures):
        return False
    copies = {other[measure] / loop[measure] for measure in measures if loop.get(measure)}
    return len(copies) == 1 and copies.pop() >= 2
