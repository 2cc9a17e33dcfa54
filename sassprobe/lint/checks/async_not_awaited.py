"""Shared memory that is used while a copy to it, or from it, may be in flight.

A barrier does not wait for a copy. Each thread waits only for its own cp.async and bulk stores, and
wait_group N leaves the newest N groups running. A bulk load needs a wait on its mbarrier, for the
right phase. The same holds for a wgmma's factors.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.lint.findings import Finding, Remark
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.events import BulkAccess, Event, ThreadAccess
from sassprobe.lint.sync.hazards import Fault, Hazard
from sassprobe.lint.sync.survey import judge
from sassprobe.sass.kinds import Completion, Copy

_ADVICE = {
    Completion.COPY_GROUP: "",
    Completion.MBARRIER: "Every thread that reads it must first wait for that mbarrier's phase.",
    Completion.BULK_GROUP: "The thread that sends it needs cp.async.bulk.wait_group.read first.",
    Completion.WGMMA_GROUP: "Each warpgroup needs wgmma.wait_group before it releases the tile.",
}


def find(code: Inspection) -> Iterator[Remark]:
    return judge(code, _is_asynchronous, [Fault.IN_FLIGHT, Fault.EXIT_IN_FLIGHT], _finding)


def _is_asynchronous(event: Event) -> bool:
    return isinstance(event, ThreadAccess | BulkAccess) and event.effect.completion is not None


def _finding(code: Inspection, hazard: Hazard) -> Finding:
    site, work = hazard.site, hazard.earlier or hazard.site
    if hazard.earlier:
        summary = (
            f"{code[site].mnemonic} uses shared memory that the {code[work].opcode} at {at(work)} "
            "may still be using: no wait between them covers it."
        )
    else:
        summary = f"The block can exit while {code[work].opcode} still reads its shared memory."
    kind = code[work].kind
    advice = _ADVICE[kind.completion if isinstance(kind, Copy) else Completion.WGMMA_GROUP]
    return code.finding([site], summary, "wait_for_copy", advice=advice)


CHECK = Check("async-not-awaited", Severity.WRONG, __doc__, find)
