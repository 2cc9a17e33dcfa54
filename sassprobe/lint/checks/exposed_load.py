"""A main loop that waits for each load at once.

Every trip then pays memory's whole latency. Other warps may well hide it, so this is only a hint.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    is_global_load,
    is_strong,
    synchronises,
)
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass import kinds
from sassprobe.sass.kinds import (
    InstructionKind,
    Space,
)

_SHORT_LEAD = 8  # instructions
_MOST_LOADS = 2  # more are in flight together


def _may_change_memory(kind: InstructionKind) -> bool:
    """Whether global memory can differ after it, by this thread's doing or another's."""
    if isinstance(kind, kinds.Access) and kind.writes:
        return kind.space in (Space.GLOBAL, Space.GENERIC)
    return synchronises(kind)


def find(code: Inspection) -> Iterator[Finding]:
    loop = code.body.loops.main if code.contains(is_global_load) else None
    if loop is None:
        return
    sites = [site for site in code.select(is_global_load) if site.node in loop.nodes]
    if not 0 < len(sites) <= _MOST_LOADS or any(is_strong(code[site].kind) for site in sites):
        return
    lead = max(min(code.body.ssa.uses(load).values(), default=_SHORT_LEAD) for load in sites)
    if lead >= _SHORT_LEAD:
        return
    for load in sites:  # a chase of pointers cannot load ahead
        behind = code.slice(load, lambda s: code[s].reads or () if s.node in loop.nodes else ())
        if any(producer in sites for _, producer in behind):
            return
    summary = (
        f"Each load is used within {lead + 1} instructions, and none is asked for a trip ahead."
    )
    advice = ""
    if any(site.node in loop.nodes for site in code.select(_may_change_memory)):
        advice = (
            "This loop also stores or synchronises. Load ahead only what no thread writes during "
            "a trip, or the value will be stale."
        )
    yield code.finding(sites, summary, "prefetch_next", advice=advice)


CHECK = Check("exposed-load", Severity.HINT, __doc__, find)
