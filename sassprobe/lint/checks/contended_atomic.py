"""The atomics of a whole warp, or of each half, on one address, which ptxas did not combine.

Atomics on one address take turns, so the warp pays for 32 where one would do. ptxas combines them
only for some integers, and only if it can see that the address is shared. An address that comes
from data, as in a histogram, is not a finding. Nor is a lock, or an atomic that data decides on.
One behind a bound is only a hint if the kernel also sends one atomic for each warp to that word.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes.domain import Strided, Unknown, Word, assumptions_of
from sassprobe.analysis.lanes.quotients import MOST_EDGES, slope_of
from sassprobe.analysis.lanes.threads import WHOLE_WARP, Uniformity
from sassprobe.analysis.lanes.values import Value, uniformity_of, variation
from sassprobe.analysis.ssa import Site, Written
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.c_types import ATOMICS, atomic_type
from sassprobe.lint.findings import AssumedBlock, Finding, Remark, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.kind_tests import computes
from sassprobe.lint.reductions import BITWISE, FIRST_WITH_REDUX, Update, step_of
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass import kinds
from sassprobe.sass.datatypes import F32, U32
from sassprobe.sass.kinds import Collective, InstructionKind, Operator, Reduction, SpecialRead
from sassprobe.sass.operands import Kind, is_predicate

_HALF_WARP = WARP // 2
# How two lanes' values are joined.
_STEPS = {
    Reduction.ADD: "v + other",
    Reduction.MIN: "min(v, other)",
    Reduction.MAX: "max(v, other)",
    Reduction.AND: "v & other",
    Reduction.OR: "v | other",
    Reduction.XOR: "v ^ other",
}
_GUESSES = (
    Assumption.LONG_ROWS | Assumption.DENSE | Assumption.UNIT_STRIDE | Assumption.WORST_STRIDES
)
_FOR_A_TAIL = (
    "the kernel combines its other atomics there, so this one seems to be for a short tail"
)
_PARTED = "If a warp can span two addresses, join only the lanes that share one."
_USES_OLD_VALUE = (
    "Each lane uses the old value. Send it from lane 0 with __shfl_sync, and join to it the values "
    "of the lanes below."
)


def _can_be_combined(kind: InstructionKind) -> bool:
    """The hardware counts a warp's increments of a shared word in one step."""
    left_alone = (None, Reduction.EXCHANGE, Reduction.COUNT)
    return isinstance(kind, kinds.Access) and kind.atomic not in left_alone


def find(code: Inspection) -> Iterator[Remark]:
    sites = code.select(_can_be_combined) if code.function.is_kernel else []
    generic = [site for site in sites if _access(code, site).space is kinds.Space.GENERIC]
    for site in sites:
        is_swap = _access(code, site).atomic is Reduction.COMPARE_AND_SWAP
        # A generic atomic brings loops of its own, for the spaces that lack it.
        if not is_swap or (_retries(code, site) and generic in ([], [site])):
            yield from _judged(code, site)


def _access(code: Inspection, site: Site) -> kinds.Access:
    kind = code[site].kind
    assert isinstance(kind, kinds.Access)
    return kind


def _retries(code: Inspection, swap: Site) -> bool:
    """Whether a loop tries again with what it found there. A lock expects a constant."""
    loop = code.body.forest.innermost.get(swap.node)
    expected = code.origin(swap, code[swap].sources[-2])
    if loop is None or expected is None or expected.node not in loop.nodes:
        return False
    return not (isinstance(expected, Written) and code[expected.site].mnemonic.is_move)


def _judged(code: Inspection, site: Site) -> Iterator[Remark]:
    lanes, (access,) = code.body.lanes, code.body.accesses.at(site)
    address = _address_of(code, access)
    if isinstance(address, Unknown):
        if address.is_data or isinstance(address, Strided):
            return
    elif not (_is_mostly_shared(address) or _is_shared_by_halves(address)):
        return
    if _is_for_partial_warps(code, site):
        return
    running = code.running(site)
    if running.quota.most < WARP or WHOLE_WARP not in lanes.threads.by_warp(running.may):
        return
    conditions = code.open_conditions(site)
    if any(condition.is_data for condition in conditions):
        return
    is_guess = any(c.is_guess and c.uniformity is Uniformity.LANE for c in conditions)
    if isinstance(address, Unknown):
        yield Skip(f"the address of {at(site)} {address}")
    elif is_guess or not running.quota.admits_all:
        yield Skip(f"the turns of {at(site)} depend on which lanes run it together")
    elif _depends_on_the_block(code, site):
        yield Skip(f"the turns of {at(site)} depend on the block's shape")
    else:
        if code.body.assumed_block:
            yield AssumedBlock(code.body.assumed_block)
        may_be_partial = any(c.uniformity is Uniformity.LANE for c in conditions)
        team = WARP if _is_mostly_shared(address) else _HALF_WARP
        finding = _finding(code, site, team, may_be_partial)
        is_for_a_tail = may_be_partial and _is_beside_a_combined_one(code, access)
        yield finding.as_hint(_FOR_A_TAIL if is_for_a_tail else "")


def _address_of(code: Inspection, access: Access) -> Word:
    """A quotient by a constant is known only for the warps in which it does not change."""
    address = access.address(code.body.lanes)
    if isinstance(address, Unknown) and not (address.is_data or isinstance(address, Strided)):
        in_step = access.address(code.body.in_step)
        is_shared = isinstance(in_step, Value) and uniformity_of(in_step) is not Uniformity.LANE
        if is_shared and not assumptions_of(in_step) & _GUESSES:
            return in_step
    return address


def _is_mostly_shared(address: Value) -> bool:
    """A signed quotient such as `i / 32` would part a warp in two if `i` were negative."""
    if address.variation is not Uniformity.LANE or address.uniformity is Uniformity.LANE:
        return address.uniformity is not Uniformity.LANE
    is_level = (variation(case[None]) is not Uniformity.LANE for case in address.cases)
    return slope_of(address).edges <= 1 and any(is_level)


def _is_shared_by_halves(address: Value) -> bool:
    """As where a block is 16 threads wide, and each of its rows has a sum."""
    if address.uniformity is Uniformity.LANE or slope_of(address).edges > MOST_EDGES:
        return False
    halves = address.cases.reshape(len(address.cases), -1, _HALF_WARP)
    return bool((halves == halves[:, :, :1]).all(axis=(1, 2)).any())


def _is_beside_a_combined_one(code: Inspection, access: Access) -> bool:
    others = (a for site in code.select(_can_be_combined) for a in code.body.accesses.at(site))
    return any(
        (code.pointers.roots(other), other.offset) == (code.pointers.roots(access), access.offset)
        and code.body.lanes.most_lanes(other.site) == 1
        for other in others
    )


def _is_for_partial_warps(code: Inspection, site: Site) -> bool:
    """ptxas sums a whole warp's atomics itself, and leaves this one for when `activemask != ~0`."""
    guard = code[site].guard
    if guard is None or guard.register is None:
        return False
    return any(
        any(source.kind is Kind.INTEGER and source.value == -1 for source in code[test].sources)
        and any(isinstance(code[mask].kind, Collective) for mask in code.producers(test))
        for test in code.body.ssa.producers(site, [guard.register])
    )


def _depends_on_the_block(code: Inspection, site: Site) -> bool:
    """A kernel that never asks for its thread's index may well be launched with one thread."""
    if not code.body.assumed_block:
        return False
    if not any("SR_TID" in read.operands[-1].text for read in code.of_kind(SpecialRead)):
        return True
    return not all(other.is_same_in_warp(site) for other in code.body.other_lanes)


def _finding(code: Inspection, site: Site, team: int, may_be_partial: bool) -> Finding:
    """`team` is the number of lanes that share an address."""
    kind, opcode = _access(code, site), code[site].opcode
    who = "All 32 lanes of a warp" if team == WARP else "The 16 lanes of each half of a warp"
    summary = f"{who} send their {opcode} to one address, and take turns there."
    if kind.atomic in (Reduction.INC, Reduction.DEC) and team == WARP:
        fitting = {"atomicAdd": "atomicSub"} if kind.atomic is Reduction.DEC else {}
        return code.finding([site], summary, "count_by_adding", fitting=fitting)
    assert kind.atomic
    advice, update = [], Update(kind.atomic, kind.type or U32)
    if kind.atomic is Reduction.COMPARE_AND_SWAP:
        summary = f"{who} retry a compare-and-swap on one address, and one wins."
        update = _retried_update(code, site) or update
    elif not all(map(is_predicate, code[site].writes or ())) and any(code.users(site)):
        advice.append(_USES_OLD_VALUE)
    cure, fitting = _cure(code, update, kind.bytes, team)
    if not fitting:
        advice.append("Join two lanes' values as this atomic does, which differs from the example.")
    if may_be_partial:
        advice.append("Some lanes may not get here. Keep them in, with a value that does nothing.")
    if team < WARP:
        fitting |= {str(WARP): str(team), str(WARP // 2): str(team // 2)}
    elif not code.body.lanes.is_same_in_warp(site):
        advice.append(_PARTED)
    if kind.scope is kinds.Scope.SYSTEM:
        advice.append("Keep the atomic's _system scope.")
    said = "" if code.is_triton else " ".join(advice)
    return code.finding([site], summary, cure, advice=said, fitting=fitting)


def _retried_update(code: Inspection, swap: Site) -> Update | None:
    """CUDA's atomicAdd of one half adds a pair, and puts one of the sums into the old word."""
    step = code.producer(swap, code[swap].sources[-1])
    if step and computes(code[step].kind, Operator.PERMUTE):
        step = code.producer(step, code[step].sources[-1])
        update = step and step_of(code[step], 0)
        return update._replace(type=update.type.element) if update else None
    return step and step_of(code[step], 0)


def _cure(code: Inspection, update: Update, size: int, team: int) -> tuple[str, dict[str, str]]:
    """Its name, and the words that fit it to this update. There are none if it cannot be fitted."""
    reduction, of = update
    is_extreme = reduction in (Reduction.MIN, Reduction.MAX)
    if reduction not in _STEPS or (is_extreme and not of.is_integer):
        fits = is_extreme and of == F32
        return "swap_once", {"fmaxf": f"f{reduction.value.lower()}f"} if fits else {}
    name = atomic_type(update, size)
    if name is None:
        return "reduce_first", {}
    in_cuda = {"float": name, "v + other": _STEPS[reduction], "atomicAdd": ATOMICS[reduction]}
    word = reduction.value.lower()
    has_redux = of.is_integer and size == 4 and code.sm >= FIRST_WITH_REDUX
    if has_redux and team == WARP and not code.is_triton:
        calls = {"__reduce_max_sync": f"__reduce_{word}_sync", "atomicMax": ATOMICS[reduction]}
        return "redux_first", {"int": "unsigned" if reduction in BITWISE else name, **calls}
    in_triton = {"atomic_add": f"atomic_{word}", "tl.sum": f"tl.{word}"} if is_extreme else {}
    return "reduce_first", in_cuda | in_triton


CHECK = Check("contended-atomic", Severity.SLOW, __doc__, find)
