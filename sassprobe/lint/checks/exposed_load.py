"""A main loop that waits for each load at once.

Every trip then pays memory's whole latency. Other warps may well hide it, so this is only a hint.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity

_SHORT_LEAD = 8  # instructions
_MOST_LOADS = 2  # more are in flight together


def find(code: Inspection) -> Iterator[Finding]:
    loop = code.body.loops.main if code.has("LDG") else None
    loads = [site for site in code.sites("LDG") if site.node in loop.nodes] if loop else []
    if not 0 < len(loads) <= _MOST_LOADS or any("STRONG" in code[s].modifiers for s in loads):
        return
    ssa = code.body.ssa
    lead = max(min(ssa.uses(load).values(), default=_SHORT_LEAD) for load in loads)
    if lead >= _SHORT_LEAD:
        return
    assert loop
    for load in loads:  # a chase of pointers cannot load ahead
        behind = code.slice(load, lambda s: code[s].reads or () if s.node in loop.nodes else ())
        if any(producer in loads for _, producer in behind):
            return
    summary = (
        f"Each load is used within {lead + 1} instructions, and none is asked for a trip ahead."
    )
    yield code.finding(loads, summary, "prefetch_next")


CHECK = Check("exposed-load", Severity.HINT, __doc__, find)
