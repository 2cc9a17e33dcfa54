"""A trace's instructions as the simulation needs them: pipes, registers, scoreboards and costs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sassprobe.analysis.cycles.trace import FETCH_LINE, Executed
from sassprobe.errors import InputError
from sassprobe.isa import banks
from sassprobe.isa.control import Control
from sassprobe.isa.timing import PIPES, Mechanism, Timing, class_of
from sassprobe.sass.kinds import Access, Barrier, Copy, Mma, Shape, Space, Wait
from sassprobe.sass.operands import FIRST_PREDICATE, Kind
from sassprobe.sass.operation import Operation

NO_PIPE, LSU = 0, len(PIPES)
WGMMA_SCOREBOARD = 6  # after the six of the control bits

FIXED = (Mechanism.MATH, Mechanism.MMA, Mechanism.FREE)
IN_LSU = (Mechanism.SHARED, Mechanism.GLOBAL, Mechanism.COPY, Mechanism.COMMIT)
# The slots A, B and C that an opcode's sources are in, where they do not simply fill them.
_SLOTS = dict.fromkeys(("FADD", "DADD", "DSETP"), (0, 2)) | dict.fromkeys(("MOV", "I2FP"), (1,))
_USUAL_MMA_BITS = 16 * 8 * 256  # M, N and the bits of K in the shape that an interval is for
_USUAL_WGMMA_COLUMNS, _WGMMA_ROWS, _WGMMA_ROW_BYTES = 256, 64, 32
_WGMMA_WARPS = 4
_FETCHED_AHEAD = 3  # instructions


@dataclass(slots=True)
class Step:
    name: str  # of its class
    mechanism: Mechanism
    stall: float
    waits: tuple[tuple[int, int], ...]  # each scoreboard, and how many may still be pending on it
    write_scoreboard: int | None
    read_scoreboard: int | None
    pipe: int = NO_PIPE
    second_pipe: int = NO_PIPE
    takes_either: bool = False  # else it takes both
    interval: float = 0
    latency: float = 0
    replay: float = 0  # cycles for which it stops the whole scheduler
    is_fixed: bool = False
    reads: tuple[int, int] = (0, 0)  # from the even and the odd bank
    reads_with_reuse: tuple[int, int] = (0, 0)
    read_delay: float = 0
    writes: int = 0  # two bits for each cycle ahead, one for each bank
    write_delay: int = 0
    bypass_distance: int = 0  # back to a result that it must await in the register file
    bypass_age: float = 0
    wavefronts: float = 0
    bytes: float = 0  # to or from L2
    awaits_barrier: bool = False
    joins_block: bool = False  # a barrier for which all of a block's warps wait


def steps_of(trace: Sequence[Executed], timing: Timing) -> list[Step]:
    steps = [step_of(executed, timing, len(trace)) for executed in trace]
    _follow_registers(trace, steps, timing)
    _place_barriers(trace, steps)
    return steps


def step_of(executed: Executed, timing: Timing, length: int) -> Step:
    operation, numbers = executed.operation, timing.numbers
    found = class_of(operation.opcode, operation.modifiers)
    if operation.calls_elsewhere:
        raise InputError(
            "the loop calls a function whose code is not in this file, so its cycles are not "
            "known; check the linked binary"
        )
    if found is None or operation.roles is None:
        raise InputError(f"the cycle model does not know {operation.mnemonic}")
    name, mechanism = found
    control = Control.of(executed.control, operation.opcode)
    step = Step(
        name,
        mechanism,
        _stall(executed, control, timing, length),
        _waits(operation, control),
        WGMMA_SCOREBOARD if operation.commits_wgmma else control.write_counter,
        control.read_counter,
        interval=timing.number(f"{name}_interval"),
        latency=timing.number(f"{name}_latency"),
        is_fixed=mechanism in FIXED,
    )
    if pipes := timing.pipe_of(name):
        first, *second = pipes.replace("|", "+").split("+")
        step.pipe, step.takes_either = PIPES.index(first), "|" in pipes
        step.second_pipe = PIPES.index(second[0]) if second else NO_PIPE
    if mechanism is Mechanism.MATH:
        step.latency = numbers["counted_math_latency"]
        if name == "imad_wide" and not operation.never_runs:
            step.replay = numbers["imad_wide_replay"]
        if PIPES[step.pipe] == "fp64":
            step.write_delay = int(numbers["fp64_write_delay"])
    elif mechanism is Mechanism.MMA:
        _time_mma(step, operation, timing)
    elif mechanism is Mechanism.WGMMA:
        _time_wgmma(step, operation, timing)
    elif mechanism in IN_LSU:
        _time_access(step, executed)
        if name == "global_fence":  # no scoreboard stands for it
            step.stall += step.latency
    return step


def _stall(executed: Executed, control: Control, timing: Timing, length: int) -> float:
    stall = max(control.stall, 2 if control.yields else 1)
    if not executed.jumps:
        return stall
    numbers = timing.numbers
    far = numbers["far_branch"] if length > numbers["near_code"] else 0
    # A target near the end of a cache line needs the next line too.
    split = max(0, executed.target + _FETCHED_AHEAD - FETCH_LINE)
    return max(stall, numbers["taken_branch"] + split + (far if executed.closes else 0))


def _waits(operation: Operation, control: Control) -> tuple[tuple[int, int], ...]:
    waits = [(scoreboard, 0) for scoreboard in control.waits]
    if isinstance(operation.kind, Wait) and len(operation.operands) > 1:
        named, others = operation.scoreboard, operation.operands[2:]
        waits.append((WGMMA_SCOREBOARD if named is None else named, operation.groups_left))
        waits += ((int(digit), 0) for other in others for digit in other.text if digit.isdigit())
    return tuple(waits)


def _shape(operation: Operation) -> Shape:
    shape = operation.kind.shape if isinstance(operation.kind, Mma) else None
    if shape is None:
        raise InputError(f"the cycle model does not know {operation.mnemonic}")
    return shape


def _time_mma(step: Step, operation: Operation, timing: Timing) -> None:
    numbers, columns = timing.numbers, _shape(operation).n
    assert operation.roles
    left_bits = operation.roles[1].width * 32 * 32  # of the whole fragment A, as it is stored
    least = timing.number(f"{step.name}_least")
    step.interval = max(least, step.interval * left_bits * columns / _USUAL_MMA_BITS)
    step.latency = numbers["counted_math_latency"]
    step.read_delay = numbers["mma_read_delay"]
    step.write_delay = int(numbers["mma_write_delay"])


def wgmma_wavefronts(operation: Operation) -> float:
    """A warp's quarter of what its group reads from shared memory; 0 for other instructions."""
    found = class_of(operation.opcode, operation.modifiers)
    if found is None or found[1] is not Mechanism.WGMMA:
        return 0
    assert isinstance(operation.kind, Mma)
    from_registers = operation.operands[1].kind is Kind.REGISTER
    rows = _shape(operation).n * (2 if operation.kind.is_sparse else 1)
    rows += 0 if from_registers else _WGMMA_ROWS
    return rows * _WGMMA_ROW_BYTES / banks.ROW_BYTES / _WGMMA_WARPS


def _time_wgmma(step: Step, operation: Operation, timing: Timing) -> None:
    step.wavefronts = wgmma_wavefronts(operation)
    computing = step.interval * _shape(operation).n / _USUAL_WGMMA_COLUMNS
    step.interval = max(timing.numbers["wgmma_least"], _WGMMA_WARPS * step.wavefronts, computing)


def _time_access(step: Step, executed: Executed) -> None:
    kind, step.pipe = executed.operation.kind, LSU
    if executed.operation.never_runs:
        return
    size = kind.bytes if isinstance(kind, Access | Copy) else None
    words = math.ceil(size / banks.BANK_BYTES) if size else 1
    space = kind.space if isinstance(kind, Access) else None
    step.bytes = executed.sectors * banks.SECTOR_BYTES
    if space is Space.SHARED or step.mechanism is Mechanism.COPY:
        step.wavefronts = executed.wavefronts
    elif executed.sectors:
        step.wavefronts = max(1, executed.wavefronts, step.bytes / banks.ROW_BYTES)
    else:
        step.wavefronts = words
    if isinstance(kind, Access) and space is Space.SHARED and kind.is_load and not kind.matrices:
        step.latency += max(0, executed.ideal - 1)  # a wide load's registers come a cycle apart
    if space is Space.GENERIC:
        step.bytes = words * banks.ROW_BYTES


def _by_bank(registers: set[int]) -> tuple[int, int]:
    odd = sum(register & 1 for register in registers)
    return len(registers) - odd, odd


def _sources(operation: Operation) -> list[tuple[int, list[int]]]:
    """Each slot, with the ordinary registers that are read through it."""
    assert operation.roles is not None
    if operation.never_runs:
        return []
    read = [
        [register for register in operation.reads_at(place) if register < FIRST_PREDICATE]
        for place, (operand, role) in enumerate(
            zip(operation.operands, operation.roles, strict=False)
        )
        if role.is_read and operand.kind is not Kind.PREDICATE
    ]
    return list(zip(_SLOTS.get(operation.opcode, range(len(read))), read, strict=False))


def _follow_registers(trace: Sequence[Executed], steps: Sequence[Step], timing: Timing) -> None:
    """Bank reads, reuse and the bypass. Twice around, since the end leads into the start."""
    window = timing.numbers["bypass_window"]
    kept: dict[tuple[int, int], Sequence[int]] = {}  # by slot and bank
    fresh: dict[int, tuple[float, int, float]] = {}  # until when, from where, for how long
    now, warming = 0.0, min(len(steps), int(window) + 8)
    for place in range(-warming, len(steps)):
        step, operation = steps[place], trace[place].operation
        sources = [] if step.mechanism is Mechanism.WGMMA else _sources(operation)
        every = {register for _, registers in sources for register in registers}
        missed = every
        if step.is_fixed:
            reuse = Control.of(trace[place].control, operation.opcode).reuse
            missed = {
                r for slot, some in sources for r in some if r not in kept.get((slot, r & 1), ())
            }
            for slot, registers in sources:
                for register in registers:
                    kept[slot, register & 1] = registers if reuse >> slot & 1 else ()
        step.reads, step.reads_with_reuse = _by_bank(every), _by_bank(missed)

        # Each bank has one bypass, so the older of two fresh results must reach the bank first.
        for bank in (0, 1) if step.mechanism is Mechanism.MATH and len(missed) > 1 else ():
            young = sorted({fresh[r] for r in missed if r & 1 == bank and r in fresh})
            if len(young) > 1 and young[-2][0] > now:
                step.bypass_distance, step.bypass_age = place - young[-2][1], young[-2][2]

        written = [register for register in operation.writes or () if register < FIRST_PREDICATE]
        for count, register in enumerate(written):
            fresh.pop(register, None)
            if step.is_fixed:
                step.writes |= 1 << 2 * (step.write_delay + count // 2) + (register & 1)
            if step.mechanism is Mechanism.MATH:
                age = window + step.write_delay + step.replay
                fresh[register] = now + age, place, age
        now += step.stall + step.replay
    if not any(step.write_delay for step in steps):  # then no two writes can meet
        for step in steps:
            step.writes = 0


def _place_barriers(trace: Sequence[Executed], steps: Sequence[Step]) -> None:
    """A warp runs on past a barrier for as long as it only computes."""
    barriers = [place for place, step in enumerate(steps) if step.mechanism is Mechanism.BARRIER]
    kinds = {place: trace[place].operation.kind for place in barriers}
    waiting = [place for place, kind in kinds.items() if isinstance(kind, Barrier) and kind.waits]
    takes_turns = len(waiting) < len(barriers)
    for place in waiting:
        operation = trace[place].operation
        steps[place].joins_block = not takes_turns or operation.barrier.threads is None
        defers = "DEFER_BLOCKING" in operation.modifiers
        following = (steps[(place + ahead) % len(steps)] for ahead in range(1, len(steps) + 1))
        next(s for s in following if not (defers and s.is_fixed)).awaits_barrier = True
