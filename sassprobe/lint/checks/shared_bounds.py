"""A shared access that is misaligned, or that is outside the kernel's shared memory.

A misaligned access ends the launch with an error. One past the end does too, or silently lands in
the dynamic shared memory. An overrun from one array into the next is not seen.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.lint.findings import Finding, Remark
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.bounds import known_bytes
from sassprobe.lint.sync.events import BulkAccess, Event, ThreadAccess
from sassprobe.lint.sync.hazards import Fault, Hazard
from sassprobe.lint.sync.survey import judge


def find(code: Inspection) -> Iterator[Remark]:
    return judge(code, _is_access, [Fault.OUT_OF_BOUNDS, Fault.MISALIGNED], _finding)


def _is_access(event: Event) -> bool:
    return isinstance(event, ThreadAccess | BulkAccess)


def _finding(code: Inspection, hazard: Hazard) -> Finding:
    name, size = code[hazard.site].mnemonic, known_bytes(code.function)
    if hazard.fault is Fault.MISALIGNED:
        summary = f"In some threads, the address of {name} is not a multiple of its width."
        return code.finding([hazard.site], summary, "aligned_rows")
    threads = f"threads of a block of {block}" if (block := code.body.exact_block) else "threads"
    if hazard.is_underrun:
        summary = f"In some {threads}, {name} is before the start of the kernel's shared memory."
        return code.finding([hazard.site], summary, "guard_the_edge")
    summary = f"In some {threads}, {name} is outside the kernel's {size:,} bytes of shared memory."
    return code.finding([hazard.site], summary, "tile_for_the_block")


CHECK = Check("shared-bounds", Severity.WRONG, __doc__, find)
