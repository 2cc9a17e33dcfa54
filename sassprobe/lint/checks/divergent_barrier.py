"""A barrier that some running threads skip.

The result is undefined: it can hang, or pair up with another barrier. This takes in a named barrier
that gets fewer threads than it counts. A barrier does not wait for threads that have returned, so
those are a skip if they would have stored to shared memory, or leave a loop with a barrier.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.lint.findings import Finding, Remark
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.events import is_barrier
from sassprobe.lint.sync.hazards import Fault, Hazard
from sassprobe.lint.sync.survey import judge


def find(code: Inspection) -> Iterator[Remark]:
    return judge(code, is_barrier, [Fault.SKIPPED_BARRIER], _finding)


def _finding(code: Inspection, hazard: Hazard) -> Finding:
    summary = "Some of the threads that this barrier waits for do not come to it."
    return code.finding([hazard.site], summary, "barrier_for_all")


CHECK = Check("divergent-barrier", Severity.WRONG, __doc__, find)
