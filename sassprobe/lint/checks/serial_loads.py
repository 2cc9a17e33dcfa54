"""Loads that wait behind stores which might alias them.

Unless the compiler knows that two pointers differ, it keeps each load after the store before it.
Where that store needs an earlier load, every load pays memory's whole latency in turn.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.pointers import Parameter
from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection, by_node
from sassprobe.lint.kind_tests import (
    is_global_load,
    is_global_store,
    synchronises,
)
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
_ONE_POINTER = "The loads and stores go through one pointer, so __restrict__ cannot help."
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
                "load, though it needs neither."
            )
            cure, advice = _cure(code, pairs)
            loads = [load.site for _, load in pairs]
            finding = code.finding(loads, summary, cure, advice=advice)
            yield finding.wasting(_WAIT * code.workload.runs(loads))


def _cure(code: Inspection, pairs: Sequence[tuple[Access, Access]]) -> tuple[str, str]:
    if code.is_triton:
        return "load_first", ""
    dependencies = code.body.with_callees.code.histogram(opcodes_of(GridDependency))
    if GridDependency(waits=True) in map(kind_of, dependencies):
        return "load_first", _DEPENDENT_LAUNCH
    stored, loaded = (
        {root for pair in pairs for root in code.pointers.roots(pair[side])} for side in (0, 1)
    )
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
