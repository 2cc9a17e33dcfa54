"""Loads that wait behind stores which might alias them.

Unless the compiler knows that two pointers differ, it keeps each load after the store before it.
Where that store needs an earlier load, every load pays memory's whole latency in turn.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection, by_node
from sassprobe.lint.registry import Check, Severity

_FEWEST_WAITS = 2
_ORDERING = ("BAR", "MEMBAR", "ATOMG", "ATOM", "WARPSYNC")


def find(code: Inspection) -> Iterator[Finding]:
    if not (code.has("LDG") and code.has("STG")):
        return
    for sites in by_node(code.sites("LDG", "STG")):
        kinds = "".join(code[site].opcode[0] for site in sites)
        if kinds.lstrip("S").count("SL") >= _FEWEST_WAITS:
            waiting = _waiting(code, sites)
            if len(waiting) >= _FEWEST_WAITS:
                summary = (
                    f"{len(waiting)} times, a load waits for a store that waits for an earlier "
                    "load, though it needs neither."
                )
                yield code.finding(waiting, summary, "restrict_pointers")


def _waiting(code: Inspection, sites: list[Site]) -> list[Site]:
    node = sites[0].node
    loaded: set[int] = set()  # the registers that rest on a load of this block
    store: Site | None = None
    waiting = []
    for number in range(sites[0].number, sites[-1].number + 1):
        operation, site = code.body.operations[number], Site(node, number)
        rests_on_load = not loaded.isdisjoint(operation.reads or ())
        if operation.opcode in _ORDERING or "STRONG" in operation.modifiers:
            store = None
        elif operation.opcode == "STG" and rests_on_load:
            store = site
        elif operation.opcode == "LDG" and store and "CONSTANT" not in operation.modifiers:
            needs_the_store = rests_on_load or code.base(site) == code.base(store)
            if not needs_the_store:
                waiting.append(site)
                store = None
        if rests_on_load or operation.opcode == "LDG":
            loaded.update(operation.writes or ())
        elif not operation.guard:
            loaded.difference_update(operation.writes or ())
    return waiting


CHECK = Check("serial-loads", Severity.SLOW, __doc__, find)
