"""A kernel that is only a trap or an exit on this arch.

An #if on the arch has usually removed its body, so it builds, launches and does nothing. A kernel
with no parameters that just returns is taken to be meant so.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.isa.opcodes import SYSTEM_CALLS
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.names import signature

_IDLE = {"BPT", "EXIT", "BRA", "NOP", "MOV", "UMOV", "LDC", "ULDC", "LDCU", "IMAD", "HFMA2", "CS2R"}
_FOR_A_MESSAGE = {"CALL", "LEPC", "STL", "IADD", "IADD3", "VIADD", "UIADD3", "LOP3", "S2UR"}
_FOR_BOUNDS = {"S2R", "S2UR", "ISETP", "LEA", "UIMAD", "SHF"}
_LONGEST = 80  # instructions


def find(code: Inspection) -> Iterator[Finding]:
    function, operations = code.function, code.body.operations
    if not function.is_kernel or len(operations) > _LONGEST:
        return
    opcodes = code.numbers.keys()
    if "BPT" in opcodes and opcodes <= _IDLE | _FOR_BOUNDS:
        summary = "On this arch every thread either exits or traps."
        if code.has("ISETP") and not code.body.forest.loops:
            yield code.finding(code.sites("BPT")[:1], summary, "matching_guard")
            return
    if opcodes - _IDLE - (_FOR_A_MESSAGE if code.has("CALL") else set()):
        return
    if any(each.guard or any(map(code.is_parameter, each.operands)) for each in operations):
        return
    callees = {name for _, name in code.calls()}
    if code.has("CALL") and not (callees and callees <= set(SYSTEM_CALLS)):
        return
    traps = code.has("BPT") or "__assertfail" in callees
    if traps or not signature(function.symbol).endswith("()"):
        does = "traps" if traps else "prints a message" if callees else "exits"
        yield code.finding(
            code.sites("BPT", "CALL", "EXIT")[:1],
            f"On this arch it only {does}.",
            "matching_guard",
        )


CHECK = Check("empty-kernel", Severity.WRONG, __doc__, find)
