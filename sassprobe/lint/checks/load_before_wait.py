"""A global load that can run before the grid-dependency wait.

With programmatic dependent launch, the kernel before may still be writing. The compiler moves a
load through a const __restrict__ pointer above the wait. If nothing earlier writes what is loaded,
as with weights, waive it.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.lint.events import START, Events
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection, at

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
