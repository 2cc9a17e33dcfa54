"""The instructions that touch shared memory, or that order such accesses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.roles import Role
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.isa.banks import MATRIX_ROW_BYTES
from sassprobe.isa.occupancy import WARP
from sassprobe.isa.opcodes import SYSTEM_CALLS
from sassprobe.lint.inspection import Inspection
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import (
    GROUP_SCOREBOARD,
    Access,
    Barrier,
    Branch,
    Collective,
    Commit,
    Completion,
    Copy,
    Exchange,
    Fence,
    Flow,
    InstructionKind,
    MBarrier,
    MBarrierAction,
    Mma,
    Other,
    Proxy,
    Reduction,
    Scope,
    Space,
    SpaceTest,
    SpecialRead,
    Wait,
    WarpTest,
)
from sassprobe.sass.operands import Kind, Operand, parse_operand, register_name
from sassprobe.sass.operation import Operation
from sassprobe.semantics.meaning import Special

WINDOW_CONSTANT = 0x18  # before sm_90, bank 0 has the generic pointer to shared memory here
FIRST_WITH_WINDOW_REGISTER = 90
UNSEEN_CALL = "it calls code that was compiled separately, or that the driver supplies"
_ROWS_IN_MATRIX = 8


class Effect(NamedTuple):
    """What an access does to shared memory."""

    writes: bool
    is_atomic: bool = False
    proxy: Proxy = Proxy.GENERIC
    completion: Completion | None = None  # None if it is done when the instruction is


@dataclass(frozen=True)
class ThreadAccess:
    """Each thread has an address of its own."""

    effect: Effect
    address: Operand
    size: int
    lanes: int = WARP  # how many of a warp's lanes give an address
    space: Space = Space.SHARED


@dataclass(frozen=True)
class BulkAccess:
    """A bulk copy or an asynchronous MMA, which a warp issues once."""

    effect: Effect
    starts: tuple[Operand, ...]  # a copy's address, or each factor's matrix descriptor
    units: Operand | None = None  # its size in 16 bytes, where the instruction has it
    mbarrier: Operand | None = None
    is_described: bool = False
    is_remote: bool = False  # it reaches other blocks of the cluster
    commits: bool = False


@dataclass(frozen=True)
class WarpSync:
    members: Operand | None  # None for all lanes


@dataclass(frozen=True)
class Poll:
    """A loop that spins on memory. It is a handmade lock or barrier, which is not modelled."""

    is_of_shared: bool


@dataclass(frozen=True)
class UnseenCall:
    """The callee may do anything."""


Event = (
    ThreadAccess | BulkAccess | WarpSync | Poll | UnseenCall
    | Barrier | MBarrier | Commit | Wait | Fence
)  # fmt: skip


def register_operand(register: int) -> Operand:
    return parse_operand(register_name(register))


def is_barrier(event: Event) -> bool:
    return isinstance(event, Barrier)


def is_mbarrier_test(event: object) -> bool:
    return isinstance(event, MBarrier) and event.action is MBarrierAction.TEST


def writes_shared(event: Event) -> bool:
    if isinstance(event, MBarrier):
        return event.action is MBarrierAction.INITIALISE
    return isinstance(event, ThreadAccess | BulkAccess) and event.effect.writes


def stores_plainly(event: Event) -> bool:
    return isinstance(event, ThreadAccess) and event.effect.writes


def reads_by_proxy(event: Event) -> bool:
    return isinstance(event, BulkAccess) and not event.effect.writes


def operands_of(event: Event, operation: Operation) -> list[Operand]:
    """Those whose values the model needs."""
    match event:
        case ThreadAccess():
            return [event.address]
        case BulkAccess():
            return [*event.starts, *filter(None, (event.units, event.mbarrier))]
        case WarpSync(members=Operand() as members):
            return [members]
        case Barrier() | MBarrier():
            return operation.sources
    return []


def find_events(code: Inspection) -> dict[int, Event]:
    """By the instruction's number. It is empty if the function has nothing to order."""
    calls = {site.number: UnseenCall() for site in unseen_calls(code)}
    lends_shared = bool(calls and code.function.resources.shared)
    if not (lends_shared or code.contains(_may_use_shared)):
        return {}
    operations, has_generic_pointers = code.body.operations, makes_generic_pointers(code)
    found = (
        (n, _event_of(operations[n], has_generic_pointers)) for n in code.numbers_of(_may_matter)
    )
    events = {number: event for number, event in found if event}
    of_shared = ThreadAccess, BulkAccess, Barrier, MBarrier
    if not (lends_shared or any(isinstance(event, of_shared) for event in events.values())):
        return {}
    if not (lends_shared or has_generic_pointers) and _are_in_dead_arms(code, events):
        return {}
    events.update(_warp_syncs(code))
    events.update(calls)
    events.update(_loads_before_swaps(code, events))
    events.update(_polls(code, events))
    return events


def _are_in_dead_arms(code: Inspection, events: dict[int, Event]) -> bool:
    """A generic atomic has an arm for shared memory, which runs only if a pointer leads there."""
    if code.function.resources.shared or not code.of_kind(SpaceTest):
        return False
    accesses = [event for event in events.values() if not isinstance(event, WarpSync)]
    if not all(isinstance(event, ThreadAccess) and _is_load_or_atomic(event) for event in accesses):
        return False
    sites = (site for number in events for site in code.body.ssa.sites(number))
    return not code.without_space_arms([a for site in sites for a in code.body.accesses.at(site)])


def _may_use_shared(kind: InstructionKind) -> bool:
    if isinstance(kind, Access):
        return kind.space in (Space.SHARED, Space.GENERIC)
    if isinstance(kind, Barrier):
        return kind.scope is not Scope.WARP
    return isinstance(kind, Copy | MBarrier) or (isinstance(kind, Mma) and kind.is_asynchronous)


def _is_load_or_atomic(access: ThreadAccess) -> bool:
    return access.effect.is_atomic or not access.effect.writes


def _may_matter(kind: InstructionKind) -> bool:
    return _may_use_shared(kind) or isinstance(kind, Barrier | Commit | Wait | Fence)


def is_generic(kind: InstructionKind) -> bool:
    return isinstance(kind, Access) and kind.space is Space.GENERIC


def makes_generic_pointers(code: Inspection) -> bool:
    """Whether its generic accesses can reach shared memory."""
    if not code.contains(is_generic):
        return False
    if not code.function.is_kernel:
        return True
    if code.sm >= FIRST_WITH_WINDOW_REGISTER:
        return any(
            o.operands[-1].text == Special.SHARED_WINDOW.value for o in code.of_kind(SpecialRead)
        )
    return any(
        operand.bank == 0 and operand.value in (WINDOW_CONSTANT, WINDOW_CONSTANT + 4)
        for operation in code.body.operations
        for operand in operation.operands
    )


def _event_of(operation: Operation, has_generic_pointers: bool) -> Event | None:
    if operation.never_runs:
        return None
    match kind := operation.kind:
        case Access(space=Space.SHARED) if kind.matrices:
            lanes = min(WARP, kind.bytes // 4 * _ROWS_IN_MATRIX)
            effect = Effect(kind.writes)
            return ThreadAccess(effect, operation.addresses[0], MATRIX_ROW_BYTES, lanes)
        case Access() if kind.space is Space.SHARED or (
            kind.space is Space.GENERIC and has_generic_pointers
        ):
            effect = Effect(kind.writes, is_atomic=kind.atomic is not None)
            return ThreadAccess(effect, operation.addresses[0], kind.bytes, space=kind.space)
        case Copy(bytes=int(size)):
            effect = Effect(True, kind.reduction is not None, kind.proxy, kind.completion)
            return ThreadAccess(effect, operation.addresses[0], size, space=kind.destination)
        case Copy(destination=Space.TENSOR):
            return _described(operation, Completion.MBARRIER)
        case Copy():
            return _bulk_copy(operation, kind)
        case Mma(is_asynchronous=True):
            is_wgmma = kind.scope is Scope.WARPGROUP
            return _described(
                operation, Completion.WGMMA_GROUP if is_wgmma else Completion.MBARRIER
            )
        case Barrier(scope=Scope.WARP):
            return WarpSync(next(iter(operation.sources), None))
        case Wait() if operation.scoreboard in (None, GROUP_SCOREBOARD):
            return kind
        case Fence(proxy=Proxy.ASYNC, space=Space.SHARED | None) | Barrier() | Commit():
            return kind
        case MBarrier() if kind.action is not MBarrierAction.OTHER:
            return kind
    return None


def _bulk_copy(operation: Operation, copy: Copy) -> BulkAccess:
    """The register after a shared destination has the address of its mbarrier."""
    writes = copy.destination is Space.SHARED
    effect = Effect(writes, copy.reduction is not None, Proxy.ASYNC, copy.completion)
    start = next(iter(operation.addresses[0 if writes or copy.dimensions else 1].terms), None)
    if start is None or start.register is None:
        raise InputError(f"the operands of {operation.mnemonic} are of a form that is not known")
    return BulkAccess(
        effect,
        (start,),
        units=None if copy.dimensions else operation.operands[2],
        mbarrier=register_operand(start.register + 1) if writes else None,
        is_remote=copy.is_multicast or copy.source is copy.destination,
    )


def _described(operation: Operation, completion: Completion) -> BulkAccess:
    # A wgmma that only commits its group has gdesc[URZ], and reads nothing.
    descriptors = [o for o in operation.operands if o.kind is Kind.DESCRIPTOR and o.terms]
    registers = [o.terms[0].register or 0 for o in descriptors if o.text.startswith("gdesc")]
    if registers and completion is Completion.WGMMA_GROUP:  # A's descriptor, and then B's
        is_a_in_shared = operation.operands[1].kind is Kind.DESCRIPTOR
        registers = [registers[0], registers[0] + 2] if is_a_in_shared else [registers[0] + 2]
    effect = Effect(False, False, Proxy.ASYNC, completion)
    starts = tuple(map(register_operand, registers))
    return BulkAccess(effect, starts, is_described=True, commits=operation.commits_wgmma)


def _warp_syncs(code: Inspection) -> Iterator[tuple[int, WarpSync]]:
    """Where the warp is converged, `__syncwarp` is a NOP. The cubin says which NOPs are."""
    others = code.numbers_of(lambda kind: isinstance(kind, Other))
    numbers = [number for number in others if not code.body.operations[number].operands]
    attributes = code.function.attributes if numbers else None
    for number in numbers:
        if attributes and (mask := attributes.warp_wide.get(number * INSTRUCTION_BYTES)):
            matched = None if mask.is_known else _matched_sync(code, number)
            yield matched or (number, WarpSync(mask.operand))


def _matched_sync(code: Inspection, nop: int) -> tuple[int, WarpSync] | None:
    """Before sm_90, lanes' own masks show only in the MATCH behind the test for divergence.

    The event is put on that test, since the masks need not last until the NOP.
    """
    ssa, spans = code.body.ssa, code.body.graph.spans
    for site in ssa.sites(nop)[:1]:
        above = code.body.dominators.parent[site.node]
        test = Site(above, spans[above][-1]) if spans[above] else site
        if code[test].kind != Branch(Flow.JUMP, test=WarpTest.CONVERGED) or not code[test].guard:
            return None
        marks = code.function.attributes.warp_wide if code.function.attributes else {}
        if any(n * INSTRUCTION_BYTES in marks for n in range(spans[site.node].start, nop)):
            return None  # the test is that one's
        for match in (behind for step in ssa.producers(test) for behind in ssa.producers(step)):
            if code[match].opcode == "MATCH":
                masks = code[match].sources[0]
                if code.origin(match, masks) == code.origin(test, masks):
                    return test.number, WarpSync(masks)
    return None


def ignores_guard(event: Event | None, operation: Operation) -> bool:
    """Whether it was only put on a jump, and happens whichever way that goes."""
    return isinstance(event, Poll | WarpSync) and isinstance(operation.kind, Branch)


def unseen_calls(code: Inspection) -> list[Site]:
    """Of code that was compiled separately, apart from printf and its like."""
    if not code.contains(lambda kind: kind == Branch(Flow.CALL, is_absolute=True)):
        return []
    harmless = {site for site, callee in code.calls if callee in SYSTEM_CALLS}
    return [s for s in code.sites_of_kind(Branch) if code[s].calls_elsewhere and s not in harmless]


def _loads_before_swaps(
    code: Inspection, events: dict[int, Event]
) -> Iterator[tuple[int, ThreadAccess]]:
    """A load that gives a compare-and-swap its first guess is a part of that atomic."""
    for number, event in list(events.items()):
        operation = code.body.operations[number]
        kind = operation.kind
        if not (isinstance(kind, Access) and kind.atomic is Reduction.COMPARE_AND_SWAP):
            continue
        assert isinstance(event, ThreadAccess)
        guess = operation.sources[1].register
        if guess is None:
            continue
        for swap in code.body.ssa.sites(number):
            for load in _loads_behind(code, swap, guess):
                if isinstance(loaded := events.get(load.number), ThreadAccess):
                    effect = loaded.effect._replace(is_atomic=True)
                    yield (
                        load.number,
                        ThreadAccess(effect, loaded.address, loaded.size, space=loaded.space),
                    )


def _loads_behind(code: Inspection, site: Site, register: int) -> Iterator[Site]:
    for producer in code.body.ssa.producers(site, [register]):
        yield producer
        if not isinstance(code[producer].kind, Access):
            yield from code.body.ssa.through_moves(producer, forwards=False)


def is_aggregated(body: Body, site: Site) -> bool:
    """Whether it is an atomic that one lane makes for all that are active, as ptxas arranges."""
    operation, ssa = body.operations[site.number], body.ssa
    guard = operation.guard
    if not (guard and guard.register is not None and not guard.sign):
        return False
    if not (isinstance(operation.kind, Access) and operation.kind.atomic):
        return False
    sides = [side for test in ssa.producers(site, [guard.register]) for side in ssa.producers(test)]
    texts = {body.operations[side.number].operands[-1].text for side in sides}
    behind = (body.operations[s.number].kind for side in sides for s in ssa.producers(side))
    return Special.LANE.value in texts and any(
        isinstance(kind, Collective) and kind.exchange is Exchange.VOTE for kind in behind
    )


def _polls(code: Inspection, events: dict[int, Event]) -> Iterator[tuple[int, Poll]]:
    """Each is put on the jump that closes its loop, which no other event can be."""
    body = code.body
    for loop in body.forest.loops:
        if body.loops.of(loop) is not Role.WAIT:
            continue
        numbers = [number for node in loop.nodes for number in body.graph.spans[node]]
        if not any(is_mbarrier_test(events.get(number)) for number in numbers):
            poll = Poll(any(isinstance(events.get(number), ThreadAccess) for number in numbers))
            for latch in filter(body.graph.jump, loop.latches):
                yield body.graph.spans[latch][-1], poll
