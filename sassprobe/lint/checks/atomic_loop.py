"""A compare-and-swap loop where this arch has a native atomic.

The loop makes a round trip to memory, and another whenever a second thread got there first. A loop
is a finding only if the atomic would do the same. None takes a float maximum, adds floats in shared
memory, rounds another way, saturates, works on packed integers or stops at a limit. A generic
atomic that only keeps such a loop in reserve is a hint if its old value is used. So is one that
runs once, either in one lane of a warp or beside a main loop.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.pointers import space_of
from sassprobe.analysis.ssa import Site
from sassprobe.lint.c_types import ATOMICS, atomic_type
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.reductions import Update
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.swap_loops import update_of
from sassprobe.sass import kinds
from sassprobe.sass.datatypes import BF16, F16, DataType
from sassprobe.sass.kinds import (
    CacheControl,
    Fence,
    InstructionKind,
    Reduction,
    Scope,
    Space,
)
from sassprobe.sass.operands import is_predicate

_FIRST_WITH_BF16_ADD = 90
# How the cure for a generic atomic is fitted to each type.
_PAIRS: dict[DataType | None, dict[str, str]] = {
    F16._replace(elements=2): {},
    BF16._replace(elements=2): {"__half2": "__nv_bfloat162", "f16x2": "bf16x2"},
}


def _is_swap(kind: InstructionKind) -> bool:
    return isinstance(kind, kinds.Access) and kind.atomic is Reduction.COMPARE_AND_SWAP


def _is_generic_reduction(kind: InstructionKind) -> bool:
    is_atomic = isinstance(kind, kinds.Access) and kind.atomic and kind.space is Space.GENERIC
    return bool(is_atomic) and not _is_swap(kind)


def find(code: Inspection) -> Iterator[Finding]:
    if not code.contains(_is_swap):
        return
    for site in code.select(_is_swap):
        loop = code.body.forest.innermost.get(site.node)
        update = loop and update_of(code, site, loop)
        if loop and update and _is_native(code, site, update):
            name = ATOMICS[update.reduction]
            summary = f"This compare-and-swap loop does what {name} does in one instruction."
            cure = "native_add" if update.reduction is Reduction.ADD else "native_max"
            advice, fitting = _advice(code, site, loop, update), _fitting(code, site, update)
            yield code.finding([site], summary, cure, advice=advice, fitting=fitting)
    yield from _fallbacks(code)


def _is_native(code: Inspection, swap: Site, update: Update) -> bool:
    kind = code[swap].kind
    assert isinstance(kind, kinds.Access)
    if update.reduction is not Reduction.ADD and not update.type.is_integer:
        return False
    if kind.space is Space.SHARED:
        return update.type.is_integer and kind.bytes == 4
    return update.type.element != BF16 or code.sm >= _FIRST_WITH_BF16_ADD


def _advice(code: Inspection, swap: Site, loop: Loop, update: Update) -> str:
    """What the native call must keep of this loop."""
    kind, advice = code[swap].kind, []
    if update.reduction in (Reduction.MIN, Reduction.MAX) and not update.type.is_signed:
        advice.append("The comparison is unsigned, so keep the pointer's type unsigned.")
    if isinstance(kind, kinds.Access) and kind.scope is Scope.SYSTEM:
        name = ATOMICS[update.reduction]
        advice.append(f"Call {name}_system: plain {name} would race with the host and other GPUs.")
    if any(site.node in loop.nodes for site in code.select(_orders_memory)):
        advice.append("The loop also orders memory. Keep that ordering, or other accesses race.")
    return " ".join(advice)


def _fitting(code: Inspection, swap: Site, update: Update) -> dict[str, str]:
    (access,) = code.body.accesses.at(swap)
    halves = {F16: "__half2", BF16: "__nv_bfloat162"}.get(update.type.element)
    name = halves or atomic_type(update, access.size) or "int"
    kind, atomic = code[swap].kind, ATOMICS[update.reduction]
    if isinstance(kind, kinds.Access) and kind.scope is Scope.SYSTEM and not halves:
        atomic += "_system"
    if update.reduction is Reduction.ADD:
        return {"float": name, "atomicAdd": atomic}
    triton = f"atomic_{update.reduction.value.lower()}"
    return {"int": name, "atomicMax": atomic, "atomic_max": triton}


def _orders_memory(kind: InstructionKind) -> bool:
    return isinstance(kind, Fence) or (isinstance(kind, CacheControl) and kind.invalidates_l1)


def _fallbacks(code: Inspection) -> Iterator[Finding]:
    """A generic atomic that shared memory lacks reports whether it ran, and a loop follows it."""
    for site in code.select(_is_generic_reduction) if code.function.is_kernel else ():
        has_fallback = any(map(is_predicate, code[site].writes or ()))
        (access,) = code.body.accesses.at(site)
        if has_fallback and space_of(code.pointers.roots(access)) is Space.GLOBAL:
            summary = (
                "This atomic's address is generic, though always global. So each thread waits for "
                "its answer, in case the compare-and-swap loop for shared memory must run."
            )
            kind = code[site].kind
            assert isinstance(kind, kinds.Access)
            fitting = _PAIRS.get(kind.type)
            advice = f"The example is for a pair of FP16, and this is {code[site].mnemonic}."
            advice = advice if fitting is None else ""
            finding = code.finding([site], summary, "global_atomic", advice=advice, fitting=fitting)
            yield finding.as_hint(_excuse_for_waiting(code, site))


def _excuse_for_waiting(code: Inspection, atomic: Site) -> str:
    """All that the cure saves is the wait for the atomic's answer."""
    if not all(map(is_predicate, code[atomic].writes or ())):
        return "its old value is used, so the thread would wait for it anyway"
    if code.loop_of(atomic):
        return ""
    if code.body.lanes.most_lanes(atomic) == 1:
        return "one lane of a warp runs it, once"
    return "it runs once, and the work is in loops" if code.works_in_loops else ""


CHECK = Check("atomic-loop", Severity.SLOW, __doc__, find)
