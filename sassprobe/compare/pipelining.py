"""How much a function keeps in flight, in the loop that streams its data.

A plain baseline asks this of a whole library, so it builds no graph: a loop is taken to be the
instructions from a backward branch's target to that branch. Stored baselines hold figures for the
loop that is chosen here, so that choice must not change.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from sassprobe.analysis.roles import tensor_work
from sassprobe.binary.shortcuts import places_of
from sassprobe.isa.control import Control, waits_for
from sassprobe.isa.opcodes import PADDING, TENSOR, OpcodeSet, union
from sassprobe.sass.classify import access_bytes
from sassprobe.sass.function import Code
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Mnemonic
from sassprobe.sass.kinds import Commit, Completion, Wait
from sassprobe.sass.operation import Operation

_Places = list[tuple[int, Mnemonic]]
_LOADS, _ALL_LOADS, _STORES = OpcodeSet(["LDG"]), OpcodeSet(["LDG", "LDGSTS"]), OpcodeSet(["STG"])
_GROUPING = OpcodeSet(["DEPBAR", "LDGDEPBAR", "WARPGROUP"])
_COPY_SCOREBOARD = 0  # ptxas keeps it for cp.async
OPCODES = union([_ALL_LOADS, _STORES, TENSOR, _GROUPING, PADDING])


class Pipelining(NamedTuple):
    waits: dict[str, float]  # for "copies" and "wgmma", the batches that its waits leave pending
    flight: int | None  # the most bytes that a thread's plain loads have pending
    stream: dict[str, int]  # an iteration's bytes "loaded" and "stored", and "other" instructions


def of(code: Code, loops: Sequence[range]) -> Pipelining:
    loop = _streaming_loop(code, loops) if loops else None
    if loop is None:
        return Pipelining({}, 0, {})
    loads = {n: access_bytes(mnemonic) for n, mnemonic in places_of(code, _LOADS, loop)}
    if not loads:
        return Pipelining(_waits(code, loop), 0, {})
    stored = sum(access_bytes(mnemonic) for _, mnemonic in places_of(code, _STORES, loop))
    stream = {"loaded": sum(loads.values()), "other": len(loop) - len(loads), "stored": stored}
    return Pipelining(_waits(code, loop), _flight(code, loop, loads), stream)


def _streaming_loop(code: Code, loops: Sequence[range]) -> range | None:
    """The one with the most tensor work, or else the largest of the innermost that load."""
    reach = range(min(loop.start for loop in loops), max(loop.stop for loop in loops))
    if inner := _innermost(loops, places_of(code, TENSOR, reach)):
        return max(inner, key=lambda loop: (_work(inner[loop]), len(loop), -loop.start))
    inner = _innermost(loops, places_of(code, _ALL_LOADS, reach))
    return max(inner, key=lambda loop: (len(loop), -loop.start), default=None)


def _innermost(loops: Sequence[range], places: _Places) -> dict[range, _Places]:
    """The loops that hold some of the places, and no other such loop."""
    held = {}
    for loop in sorted(loops, key=len) if places else ():  # the shortest around a place takes it
        inside = slice(bisect_left(places, (loop.start,)), bisect_left(places, (loop.stop,)))
        if places[inside]:
            held[loop] = places[inside]
            del places[inside]
    inner, last_start = {}, -1
    for loop in sorted(held, key=lambda loop: (loop.stop, -loop.start)):
        if loop.start > last_start:  # else one that ends no later lies within it
            inner[loop], last_start = held[loop], loop.start
    return inner


def _work(mmas: _Places) -> int:
    return sum(map(tensor_work, map(itemgetter(1), mmas)))


def _within(code: Code, loop: range, opcodes: OpcodeSet) -> list[Operation]:
    return [Operation.of(i) for i in code.select(opcodes) if i.address // INSTRUCTION_BYTES in loop]


def _waits(code: Code, loop: range) -> dict[str, float]:
    """In units of what is started from one wait to the next, so that unrolling does not count."""
    grouping = _within(code, loop, _GROUPING)
    waits = [wait for wait in grouping if isinstance(wait.kind, Wait) and "LE" in wait.modifiers]
    for_copies = [wait for wait in waits if wait.scoreboard == _COPY_SCOREBOARD]
    for_wgmma = [wait for wait in waits if wait.kind == Wait((Completion.WGMMA_GROUP,))]
    commits = sum(operation.kind == Commit(Completion.COPY_GROUP) for operation in grouping)
    batches = sum(mma.commits_wgmma for mma in _within(code, loop, TENSOR)) if for_wgmma else 0
    depths = {}
    for name, awaiting, started in (("copies", for_copies, commits), ("wgmma", for_wgmma, batches)):
        if awaiting and started:
            left = fmean(wait.groups_left for wait in awaiting)
            depths[name] = round(left * min(1, len(awaiting) / started), 2)
    return depths


def _flight(code: Code, loop: range, loads: Mapping[int, int]) -> int | None:
    controls = code.controls(slice(loop.start, loop.stop))
    if not controls:
        return None
    scoreboards = {n: Control.of(controls[n - loop.start], "").write_counter for n in loads}
    awaits_a_load = waits_for(set(scoreboards.values()))
    events = [
        (number, Control.of(bits & awaits_a_load, "").waits)
        for number, bits in enumerate(controls, loop.start)
        if bits & awaits_a_load or number in loads
    ]
    pending: list[int] = []  # the loads, by their numbers
    most = 0
    for number, waits in (*events, *events):
        if waits and pending:
            # Loads come back in order, so a wait for one is a wait for those before it.
            awaited = [place for place, load in enumerate(pending, 1) if scoreboards[load] in waits]
            del pending[: max(awaited, default=0)]
        if number in loads:
            pending = [*pending, number][-len(loads) :]
            most = max(most, sum(map(loads.__getitem__, pending)))
    return most
