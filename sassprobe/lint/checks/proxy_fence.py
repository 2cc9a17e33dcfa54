"""A path from a shared store to a bulk copy or wgmma of it, with no proxy fence.

Those read shared memory through the async proxy, which a barrier does not order with ordinary
stores. They can read what was there before. A fence for global memory or for tensor memory does not
count, nor does one that only other threads run before the barrier.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.lint.findings import Finding, Remark
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.events import reads_by_proxy, stores_plainly
from sassprobe.lint.sync.hazards import Fault, Hazard
from sassprobe.lint.sync.survey import has_event, judge


def find(code: Inspection) -> Iterator[Remark]:
    if has_event(code, stores_plainly):
        yield from judge(code, reads_by_proxy, [Fault.UNFENCED], _finding)


def _finding(code: Inspection, hazard: Hazard) -> Finding:
    reader, store = hazard.site, hazard.earlier
    assert store
    summary = (
        f"{code[reader].opcode} can read what the {code[store].opcode} at {at(store)} "
        "stored, on a path with no fence.proxy.async."
    )
    return code.finding([reader, store], summary, "fence_before_copy")


CHECK = Check("proxy-fence", Severity.WRONG, __doc__, find)
