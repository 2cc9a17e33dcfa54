"""How much a function's main loop keeps in flight.

A plain baseline asks this of a whole library, so it builds no graph: a loop is taken to be the
instructions from a backward branch's target to that branch.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from sassprobe.analysis.roles import tensor_work
from sassprobe.binary.shortcuts import backward_branches, places_of
from sassprobe.isa.control import Control, waits_for
from sassprobe.isa.opcodes import PADDING, TENSOR, OpcodeSet, union
from sassprobe.sass.function import Code, Function
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction, Mnemonic

_Places = list[tuple[int, Mnemonic]]
_LOADS, _ALL_LOADS = OpcodeSet(["LDG"]), OpcodeSet(["LDG", "LDGSTS"])
_GROUPING = OpcodeSet(["DEPBAR", "LDGDEPBAR", "WARPGROUP"])
OPCODES = union([_ALL_LOADS, TENSOR, _GROUPING, PADDING])


class Pipelining(NamedTuple):
    waits: dict[str, float]  # for "copies" and "wgmma", the batches that its waits leave pending
    flight: int | None  # the most bytes that a thread's plain loads have pending


def of(function: Function) -> Pipelining:
    if function.arch.number < 70:
        return Pipelining({}, None)
    loop = _main_loop(function.code)
    if loop is None:
        return Pipelining({}, 0)
    return Pipelining(_waits(function.code, loop), _flight(function.code, loop))


def _main_loop(code: Code) -> range | None:
    """The one with the most tensor work, or else the largest of the innermost that load."""
    loops = backward_branches(code)
    if not loops:
        return None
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
        if own := places[inside]:
            held[loop] = own
            del places[inside]
    inner, last_start = {}, -1
    for loop in sorted(held, key=lambda loop: (loop.stop, -loop.start)):
        if loop.start > last_start:  # else one that ends no later lies within it
            inner[loop], last_start = held[loop], loop.start
    return inner


def _work(mmas: _Places) -> int:
    return sum(map(tensor_work, map(itemgetter(1), mmas)))


def _within(code: Code, loop: range, opcodes: OpcodeSet) -> list[Instruction]:
    return [found for found in code.select(opcodes) if found.address // INSTRUCTION_BYTES in loop]


def _waits(code: Code, loop: range) -> dict[str, float]:
    """In units of what is started from one wait to the next, so that unrolling does not count."""
    grouping, depths = _within(code, loop, _GROUPING), {}
    waits = [wait for wait in grouping if "LE" in wait.modifiers]
    if not waits:
        return {}
    has_wgmma = any(wait.opcode == "WARPGROUP" for wait in waits)
    batches = _within(code, loop, TENSOR) if has_wgmma else []
    started = {
        "copies": sum(commit.opcode == "LDGDEPBAR" for commit in grouping),
        "wgmma": sum(mma.operands[-1].startswith("gsb") for mma in batches),
    }
    for name, counter in (("copies", "SB0"), ("wgmma", "gsb0")):  # ptxas keeps SB0 for cp.async
        allowed = [int(wait.operands[1], 16) for wait in waits if wait.operands[0] == counter]
        if allowed and started[name]:
            depths[name] = round(fmean(allowed) * min(1, len(allowed) / started[name]), 2)
    return depths


def _flight(code: Code, loop: range) -> int | None:
    loads = {n: mnemonic.access_bytes for n, mnemonic in places_of(code, _LOADS, loop)}
    if not loads:
        return 0
    controls = code.controls(slice(loop.start, loop.stop))
    if not controls:
        return None
    counters = {n: Control.of(controls[n - loop.start], "").write_counter for n in loads}
    awaits_a_load = waits_for(set(counters.values()))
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
            awaited = [place for place, load in enumerate(pending, 1) if counters[load] in waits]
            del pending[: max(awaited, default=0)]
        if number in loads:
            pending = [*pending, number][-len(loads) :]
            most = max(most, sum(map(loads.__getitem__, pending)))
    return most
