"""A few registers that cost many warps.

Registers are handed out in steps, and blocks are resident whole. More warps hide more latency, but
do not always make a kernel faster, so this is only a hint.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.limits import has_only_dynamic_shared
from sassprobe.isa.occupancy import resident_warps
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    sets_registers,
)
from sassprobe.lint.registry import Check, Severity

_FEW_REGISTERS = 4
_GAIN = 1.25


def find(code: Inspection) -> Iterator[Finding | Skip]:
    resources = code.function.resources
    if not code.function.is_kernel or not resources.registers or code.contains(sets_registers):
        return

    def warps(registers: int) -> int:
        return resident_warps(code.sm, registers, code.body.block.threads, resources.shared or 0)

    today = warps(resources.registers)
    for fewer in range(1, _FEW_REGISTERS + 1):
        then = warps(resources.registers - fewer)
        if then and then >= _GAIN * today:
            if has_only_dynamic_shared(code.function):
                yield Skip("its dynamic shared memory may be what limits its warps")
                return
            summary = (
                f"With {resources.registers - fewer} registers instead of {resources.registers}, "
                f"an SM would hold {then} warps instead of {today}, in blocks of "
                f"{code.body.block.threads}."
            )
            yield code.finding([], summary, "bound_registers", then / max(today, 1) / fewer)
            return


CHECK = Check("occupancy-cliff", Severity.HINT, __doc__, find)
