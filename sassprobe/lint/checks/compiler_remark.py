"""ptxas's C75xx remarks, where sassprobe compiled the source.

ptxas says in an info line that it has serialised wgmma or dropped setmaxnreg. That is no warning,
so -Werror lets it through and a build's log buries it.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    sets_registers,
)
from sassprobe.lint.registry import Check, Severity

_UNDER_RDC = "Under -rdc no launch bound helps: compile this file without that flag."


def find(code: Inspection) -> Iterator[Finding]:
    for note in code.function.notes or ():
        if "setmaxnreg" not in note:
            yield code.finding([], f"ptxas {note}.", "untouched_accumulators", 1)
        elif code.function.is_kernel and not code.contains(sets_registers):
            advice = _UNDER_RDC if code.function.unit.is_relocatable else ""
            yield code.finding([], f"ptxas {note}.", "honoured_setmaxnreg", 1, advice)


def _lacks(code: Inspection) -> str:
    return "applies only to sources" if code.function.notes is None else ""


CHECK = Check("compiler-remark", Severity.SLOW, __doc__, find, lacks=_lacks)
