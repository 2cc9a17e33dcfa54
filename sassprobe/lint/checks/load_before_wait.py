"""A global load that can run before the grid-dependency wait.

With programmatic dependent launch, the kernel before may still be writing. The compiler moves a
load through a const __restrict__ pointer above the wait. If nothing earlier writes what is loaded,
as with weights, waive it.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.lanes.threads import WHOLE_WARP
from sassprobe.analysis.ssa import Site
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.events import START, Events
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity

_LOADS = ("LDG", "LDGSTS", "UTMALDG", "UBLKCP")


def find(code: Inspection) -> Iterator[Finding]:
    if not code.has("ACQBULK"):
        return
    events, own = Events(code, "ACQBULK", *_LOADS), set(code.sites(*_LOADS))
    for load in events.until([START], lambda site: code[site].opcode == "ACQBULK"):
        operation = code[load]
        if load not in own or operation.modifiers[:2] == ("G", "S"):
            continue
        # A warp that never waits relies on one that does, through a barrier.
        later = events.until([load], lambda site: code[site].opcode == "ACQBULK")
        if waits := [site for site in later if code[site].opcode == "ACQBULK"]:
            summary = f"{operation.mnemonic} runs before the wait at {at(waits[0])}."
            if "CONSTANT" in operation.modifiers:
                summary += " It is a read-only load, which the compiler may have moved there."
            yield code.finding([load], summary, "load_after_wait")
    yield from _past_a_partial_wait(code, own)


def _past_a_partial_wait(code: Inspection, loads: set[Site]) -> Iterator[Finding]:
    """Where only some threads wait, and no barrier holds the others back."""
    waits, barriers = code.sites("ACQBULK"), ("BAR", "SYNCS", "WARPSYNC", "UCGABAR_WAIT")
    events = Events(code, "ACQBULK", *barriers, *_LOADS)
    reached = events.until(waits, lambda site: code[site].opcode in barriers)
    later = [site for site in reached if site in loads and code[site].opcode == "LDG"]
    if not later or not all(map(code.body.divergence.is_divergent, waits)):
        return
    lanes, waiting = code.body.lanes, 0
    for wait in waits:
        waiting |= lanes.running(wait)
    warps = range(0, lanes.threads.count, WARP)
    idle = sum(WHOLE_WARP << first for first in warps if not waiting >> first & WHOLE_WARP)
    for load in (site for site in later if lanes.running(site) & idle):
        summary = f"{code[load].mnemonic} is run by warps that skip the wait at {at(waits[0])}."
        yield code.finding([load], summary, "load_after_wait")


CHECK = Check("load-before-wait", Severity.WRONG, __doc__, find)
