"""Loads that wait behind stores which might alias them.

Unless the compiler knows that two pointers differ, it keeps each load after the store before it.
Where that store needs an earlier load, every load pays memory's whole latency in turn. It is only a
hint where the loads are optional, or next to one before them, whose data is then in the L1 cache.
So it is where the compiler has unrolled a grid-stride loop, which a large grid leaves at once, and
where a load reads another place of the buffer that is stored to, as a recurrence does, or the
data chooses the elements to update, or the code only stands in for a vectorised path.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.pointers import Parameter
from sassprobe.analysis.ssa import Site, Written, walk
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.lint.fallbacks import BESIDE_A_WIDE_ONE, choices_of_width
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection, by_node
from sassprobe.lint.kind_tests import (
    is_global_load,
    is_global_store,
    starts_reciprocal,
    synchronises,
)
from sassprobe.lint.loop_exits import steps_by_the_grid
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass import kinds
from sassprobe.sass.classify import kind_of, opcodes_of
from sassprobe.sass.kinds import (
    GridDependency,
    InstructionKind,
    Space,
)

_FEWEST_WAITS = 2
_WAIT = 24  # cycles: the latency of a load, shared among the dozen warps of a scheduler
# Other warps hide some of the waits, and a short loop never gets to its unrolled copy.
_LEAST_SHARE_ONCE, _LEAST_SHARE_IN_A_LOOP = 0.1, 0.2
_ONE_POINTER = "Some loads and the stores go through one pointer, so __restrict__ cannot help."
_WRITTEN = "The kernel also writes the buffer that it loads here, so __restrict__ cannot help."
_DEPENDENT_LAUNCH = (
    "Do not use __restrict__ here. This kernel has a grid-dependency wait, and the compiler may "
    "move a read-only load above the wait, where it races with the kernel before."
)


def _is_load_or_store(kind: InstructionKind) -> bool:
    return is_global_load(kind) or is_global_store(kind)


def find(code: Inspection) -> Iterator[Finding]:
    if not (code.contains(is_global_load) and code.contains(is_global_store)):
        return
    for sites in by_node(code.select(_is_load_or_store)):
        order = "".join("L" if is_global_load(code[site].kind) else "S" for site in sites)
        pairs = _waiting(code, sites) if order.lstrip("S").count("SL") >= _FEWEST_WAITS else []
        if len(pairs) >= _FEWEST_WAITS:
            summary = (
                f"{len(pairs)} times, a load waits for a store that waits for an earlier "
                "load, though it needs neither unless they overlap."
            )
            accesses = [access for site in sites for access in code.body.accesses.at(site)]
            held = {store: _held_back(code, load, accesses) for store, load in pairs}
            cure, advice = _cure(code, held)
            finding = code.finding([load.site for _, load in pairs], summary, cure, advice=advice)
            slow = [
                store.site
                for store, loads in held.items()
                if any(_is_slow(store, load, accesses) for load in loads)
            ]
            least_share = _LEAST_SHARE_IN_A_LOOP if finding.heat else _LEAST_SHARE_ONCE
            finding = finding.wasting(_WAIT * code.workload.runs(slow), least_share)
            if _may_need_the_stores(code, held, accesses):
                finding = finding.as_hint("a load may read what an earlier step stored")
            if choices_of_width(code, pairs[0][1]) or choices_of_width(code, pairs[0][0]):
                finding = finding.as_hint(BESIDE_A_WIDE_ONE)
            yield finding.as_hint(_excuse(code, sites[0], len(slow)))


def _excuse(code: Inspection, site: Site, slow_waits: int) -> str:
    if slow_waits < _FEWEST_WAITS:
        return "its loads are optional, or find their data in L1 after the load before"
    loop = code.loop_of(site)
    # To unroll such a loop, the compiler counts its trips with a division.
    if loop and code.contains(starts_reciprocal) and steps_by_the_grid(code, loop):
        return "its loop steps by the grid, and a large grid makes one trip"
    return ""


def _may_need_the_stores(
    code: Inspection, held: Mapping[Access, Sequence[Access]], accesses: Sequence[Access]
) -> bool:
    """As in a recurrence, a load is from the buffer that is written, and is no update in place.

    Or the data says where to update, so that two updates may be of one element.
    """
    updated = {(access.base, access.offset) for access in accesses if access.writes}
    updates = (a for a in accesses if a.reads and (a.base, a.offset) in updated)
    if any(_is_scattered(code, update) for update in updates):
        return True
    return any(
        isinstance(root, Parameter)
        for store, loads in held.items()
        for load in loads
        if load.base != store.base and (load.base, load.offset) not in updated
        for root in code.pointers.roots(store) & code.pointers.roots(load)
    )


def _is_scattered(code: Inspection, access: Access) -> bool:
    """Whether its address rests on a load of the same basic block."""

    def earlier(sites: Iterable[Site]) -> list[Site]:
        return [site for site in sites if site.node == access.site.node and site < access.site]

    bases = earlier(base.site for base in access.base if isinstance(base, Written))
    behind = walk(bases, lambda site: earlier(code.producers(site)))
    return any(is_global_load(code[site].kind) for site in behind)


def _is_slow(store: Access, load: Access, accesses: Sequence[Access]) -> bool:
    """Not if it is optional beside its store, or if an earlier load has fetched its neighbour."""
    if load.guard and not store.guard:
        return False
    earlier = (other for other in accesses if other.reads and other.site < load.site)
    return not any(
        other.base == load.base and abs(other.offset - load.offset) < SECTOR_BYTES
        for other in earlier
    )


def _held_back(code: Inspection, first: Access, accesses: Sequence[Access]) -> list[Access]:
    """The loads from this one up to the next store. A cure must free them all."""
    later = takewhile(lambda access: access.reads, (a for a in accesses if a.site >= first.site))
    return [load for load in later if not _is_read_only(code[load.site].kind)]


def _is_read_only(kind: InstructionKind) -> bool:
    return isinstance(kind, kinds.Access) and kind.is_read_only


def _cure(code: Inspection, held: Mapping[Access, Sequence[Access]]) -> tuple[str, str]:
    """`held` has the loads that wait for each store."""
    if code.is_triton:
        return "load_first", ""
    dependencies = code.body.with_callees.code.histogram(opcodes_of(GridDependency))
    if GridDependency(waits=True) in map(kind_of, dependencies):
        return "load_first", _DEPENDENT_LAUNCH
    stored = {root for store in held for root in code.pointers.roots(store)}
    # The compiler can tell apart the constant offsets of one address.
    waiting = (load for store in held for load in held[store] if load.base != store.base)
    loaded = {root for load in waiting for root in code.pointers.roots(load)}
    if any(isinstance(root, Parameter) for root in stored & loaded):
        return "load_first", _ONE_POINTER
    stores = (access for access in code.accesses(Space.GLOBAL) if access.writes)
    written = {root for store in stores for root in code.pointers.roots(store)}
    if any(isinstance(root, Parameter) for root in written & loaded):
        return "load_first", _WRITTEN
    # The compiler heeds __restrict__ on a parameter, and seldom on a pointer that was loaded.
    are_parameters = all(isinstance(root, Parameter) for root in stored | loaded)
    return "restrict_pointers" if are_parameters else "load_first", ""


def _waiting(code: Inspection, sites: list[Site]) -> list[tuple[Access, Access]]:
    """Each store that needs an earlier load, with the load that it holds back."""
    loaded: set[int] = set()  # the registers that rest on a load of this block
    store: Access | None = None
    pairs = []
    for number in range(sites[0].number, sites[-1].number + 1):
        site = Site(sites[0].node, number)
        operation, kind = code[site], code[site].kind
        if operation.never_runs:
            continue
        rests_on_load = not loaded.isdisjoint(operation.reads or ())
        if synchronises(kind):
            store = None
        elif is_global_store(kind) and rests_on_load:
            (store,) = code.body.accesses.at(site)
        elif store and isinstance(kind, kinds.Access) and is_global_load(kind):
            (load,) = code.body.accesses.at(site)
            if not (kind.is_read_only or rests_on_load or load.base == store.base):
                pairs.append((store, load))
                store = None
        if rests_on_load or is_global_load(kind):
            loaded.update(operation.writes or ())
        elif not operation.guard:
            loaded.difference_update(operation.writes or ())
    return pairs


CHECK = Check("serial-loads", Severity.SLOW, __doc__, find, is_cheap_once=True)
