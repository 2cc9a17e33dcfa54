"""Jumps, and how the lanes of a warp part and come together.

As on the GPU, the active lanes run until they wait, exit or yield. ptxas relies on that: the sides
of a branch share the uniform registers.
"""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    first_lane,
    lanes_of,
    store_lanes,
    u32,
    vector,
)
from sassprobe.emulator.runtime.observing import notify
from sassprobe.emulator.runtime.problems import Problem, fail
from sassprobe.emulator.state import (
    ALL_LANES,
    CODE_WINDOW,
    LANES,
    Event,
    Status,
    Warp,
    register_offset,
)
from sassprobe.emulator.steps import Row
from sassprobe.emulator.translation import Translation, translates
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.semantics.meaning import (
    Converge,
    Exit,
    Jump,
    LeaveConvergence,
    Trap,
    WarpSync,
    Yield,
)

TRAP = Problem("trap", "the kernel trapped")
NO_CODE = Problem("trap", "it jumps to {0:#x}, where there is no code")

# What a lane waits at. A convergence register is known by its offset, which is larger.
AT_WARPSYNC, AT_EXCLUSIVE, AT_COLLECTIVE = 0, 1, 2
# A lane's pc may have a tag above these bits, which keeps groups at one instruction apart.
PC_BITS = 24
PC_MASK = (1 << PC_BITS) - 1


def code_address(pc: int) -> int:
    return (CODE_WINDOW << 32) + pc * INSTRUCTION_BYTES


@translates(Jump)
def _translate_jump(to: Translation, effect: Jump) -> None:
    address = to.resolved(effect.address)
    pc, misalignment = divmod((address.value or 0) - code_address(0), INSTRUCTION_BYTES)
    if 0 <= pc <= PC_MASK and not misalignment:
        to.call(jump, effect.when, target=pc, following=to.pc + 1)
    else:
        to.call(jump_by_lane, effect.when, address=to.rows(address), following=to.pc + 1)


def go_to(warp: Warp, lanes: int, target: int) -> int:
    """It ends a run of steps, and has no guard."""
    warp.pc = target
    return Status.JUMPED


def leave_code(warp: Warp, lanes: int, address: int) -> int:
    return fail(warp, first_lane(lanes), NO_CODE, address)


def set_aside(warp: Warp, lanes: int, pc: int) -> None:
    store_lanes(warp.lane_pcs, pc, lanes)
    warp.ready |= lanes
    warp.active &= ~lanes


def jump(warp: Warp, lanes: int, target: int, following: int) -> int:
    """If the lanes part, those at the lower address go first."""
    if lanes != warp.active:
        if target >= following:
            set_aside(warp, lanes, target)
            return Status.NEXT
        set_aside(warp, warp.active & ~lanes, following)
    warp.pc = target
    return Status.JUMPED


def jump_by_lane(warp: Warp, lanes: int, address: Row, following: int) -> int:
    low = vector(address)
    pcs = low >> 4
    stray = (vector(address + LANES) != CODE_WINDOW) | (pcs >= warp.launch.code_size)
    stray = lanes & (stray | (low & INSTRUCTION_BYTES - 1 != 0))
    if stray:
        lane = first_lane(stray)
        return fail(warp, lane, NO_CODE, address[LANES + lane] << 32 | address[lane])
    set_aside(warp, warp.active & ~lanes, following)
    warp.pc = address[first_lane(lanes)] // INSTRUCTION_BYTES
    others = lanes & (pcs != warp.pc)
    store_lanes(warp.lane_pcs, pcs, others)
    warp.ready |= others
    warp.active &= ~others
    return Status.JUMPED


def suspend(warp: Warp, lanes: int, following: int) -> int:
    """These lanes stop for now. The other active ones are ready to go on."""
    store_lanes(warp.lane_pcs, following, warp.active)
    warp.ready |= warp.active & ~lanes
    warp.active = 0
    return Status.SUSPENDED


@translates(Exit)
def _translate_exit(to: Translation, effect: Exit) -> None:
    to.call(exit_lanes, effect.when, following=to.pc + 1)


def exit_lanes(warp: Warp, lanes: int, following: int) -> int:
    warp.live &= ~lanes
    if lanes == warp.active or warp.waiting:
        return suspend(warp, lanes, following)
    warp.active &= ~lanes
    return Status.NEXT


@translates(Trap)
def _translate_trap(to: Translation, effect: Trap) -> None:
    to.call(trap)


def trap(warp: Warp, lanes: int) -> int:
    return fail(warp, first_lane(lanes), TRAP)


@translates(Yield)
def _translate_yield(to: Translation, effect: Yield) -> None:
    to.call(give_way, effect.when, following=to.pc + 1)


def give_way(warp: Warp, lanes: int, following: int) -> int:
    warp.pc = following
    set_aside(warp, warp.active, following)
    return Status.YIELDED


@translates(Converge)
def _translate_converge(to: Translation, effect: Converge) -> None:
    offset = register_offset(effect.register)
    to.call(wait_for_lanes, effect.when, masks=offset, at=offset, following=to.pc + 1)


@translates(WarpSync)
def _translate_warp_sync(to: Translation, effect: WarpSync) -> None:
    at = (
        AT_COLLECTIVE
        if effect.is_collective
        else AT_EXCLUSIVE
        if effect.is_exclusive
        else AT_WARPSYNC
    )
    to.call(wait_for_lanes, effect.when, masks=to.rows(effect.mask), at=at, following=to.pc + 1)


def _is_exclusive(at: int) -> bool:
    return at > AT_WARPSYNC and at <= AT_COLLECTIVE


def wait_for_lanes(warp: Warp, lanes: int, masks: Row, at: int, following: int) -> int:
    wanted = vector(masks) & warp.live
    must_wait = wanted & ~lanes != 0
    if _is_exclusive(at):
        must_wait = wanted != warp.active
    store_lanes(warp.wanted, wanted, lanes)
    if not lanes & must_wait:
        if at <= AT_COLLECTIVE:
            notify(warp, Event.MET, lanes)
        return Status.NEXT
    store_lanes(warp.waits_at, at, lanes)
    warp.waiting |= lanes
    return suspend(warp, lanes, following)


@translates(LeaveConvergence)
def _translate_leaving(to: Translation, effect: LeaveConvergence) -> None:
    to.call(leave_convergence, effect.when, at=register_offset(effect.register))


def leave_convergence(warp: Warp, lanes: int, at: int) -> int:
    masks = Pointer[u32](warp.address + at)
    store_lanes(masks, vector(masks) & ~lanes, ALL_LANES)
    store_lanes(warp.wanted, vector(warp.wanted) & ~lanes, vector(warp.waits_at) == at)
    return Status.NEXT


def release_lanes(warp: Warp) -> None:
    """Make ready each group of waiting lanes that is complete."""
    pending = warp.waiting
    while pending:
        lane = first_lane(pending)
        at, wanted = warp.waits_at[lane], warp.wanted[lane] & warp.live
        group = (
            pending & (vector(warp.waits_at) == at) & (vector(warp.wanted) & warp.live == wanted)
        )
        pending &= ~group
        if wanted & ~group:
            continue
        if at <= AT_COLLECTIVE:
            notify(warp, Event.MET, group)
        if at == AT_COLLECTIVE:
            store_lanes(warp.lane_pcs, warp.lane_pcs[lane], group)
        if _is_exclusive(at):
            store_lanes(warp.lane_pcs, vector(warp.lane_pcs) | lane + 1 << PC_BITS, group)
        warp.waiting &= ~group
        warp.ready |= group


def stop_converging(warp: Warp) -> None:
    """Convergence is only for speed. Lanes go on without those that cannot come."""
    group = _earliest(warp, warp.waiting & (vector(warp.waits_at) > AT_COLLECTIVE))
    warp.waiting &= ~group
    warp.ready |= group


def _earliest(warp: Warp, lanes: int) -> int:
    """Those of the lanes that are at the lowest pc."""
    if not lanes:
        return 0
    pcs = vector(warp.lane_pcs)
    lowest = warp.lane_pcs[first_lane(lanes)]
    for lane in lanes_of(lanes & (pcs < lowest)):
        lowest = min(lowest, warp.lane_pcs[lane])
    return lanes & int(pcs == lowest)


def activate(warp: Warp, after: int) -> None:
    """Choose the ready lanes at the first pc beyond `after`, or else at the lowest."""
    later = warp.ready & (vector(warp.lane_pcs) > after)
    warp.active = _earliest(warp, later if later else warp.ready)
    warp.ready &= ~warp.active
    warp.pc = warp.lane_pcs[first_lane(warp.active)] & PC_MASK
