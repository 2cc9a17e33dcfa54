"""How much a function's main loop keeps in flight.

A plain baseline asks this of a whole library, so it builds no graph: a loop is taken to be the
instructions from a backward branch's target to that branch.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from sassprobe.analysis.roles import tensor_work
from sassprobe.binary.code import backward_branches, places_of
from sassprobe.isa.control import WAITS, Control
from sassprobe.isa.opcodes import PADDING, TENSOR, OpcodeSet, union
from sassprobe.sass.function import Code, Function
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction

_LOADS, _ALL_LOADS = OpcodeSet(["LDG"]), OpcodeSet(["LDG", "LDGSTS"])
_GROUPING = OpcodeSet(["DEPBAR", "LDGDEPBAR", "WARPGROUP"])
_WORK = _ALL_LOADS | TENSOR
OPCODES = union([_WORK, _GROUPING, PADDING])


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
    if not code.census(_WORK):
        return None
    loops = sorted(backward_branches(code), key=len)
    for opcodes in (TENSOR, _ALL_LOADS) if loops else ():
        places = places_of(code, opcodes)
        work: dict[range, int] = {}
        for loop in loops:  # the shortest loop around an instruction takes it
            inside = slice(bisect_left(places, (loop.start,)), bisect_left(places, (loop.stop,)))
            if own := places[inside]:
                work[loop] = sum(tensor_work(m) for _, m in own) if opcodes is TENSOR else 0
                del places[inside]
        inner = [a for a in work if not any(b != a and b[0] in a and b[-1] in a for b in work)]
        if inner:
            return max(inner, key=lambda loop: (work[loop], len(loop), -loop.start))
    return None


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
    loads = {n: mnemonic.access_bytes for n, mnemonic in places_of(code, _LOADS) if n in loop}
    controls: Sequence[int] | None = code.controls() if loads else ()
    if not controls:
        return None if loads else 0
    events = [
        (Control.of(controls[number], ""), loads.get(number))
        for number in loop
        if number in loads or controls[number] & WAITS
    ]
    pending: list[tuple[int | None, int]] = []  # each load's counter and bytes
    most = 0
    for control, size in (*events, *events):
        # Loads come back in order, so a wait for one is a wait for those before it.
        last = [place for place, (counter, _) in enumerate(pending) if counter in control.waits]
        del pending[: last[-1] + 1 if last else 0]
        if size:
            pending = [*pending, (control.write_counter, size)][-len(loads) :]
            most = max(most, sum(size for _, size in pending))
    return most
