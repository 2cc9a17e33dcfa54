"""A compare-and-swap loop where this arch has a native atomic.

The loop makes a round trip to memory, and another whenever a second thread got there first. There
is no native float maximum or shared float add, so those loops are not findings.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Site, Written
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.operands import Kind
from sassprobe.sass.operation import Operation

_TABLES = {0xC0: "atomicAnd", 0xFC: "atomicOr", 0x3C: "atomicXor"}
_FIRST_WITH_BF16_ADD = 90


def find(code: Inspection) -> Iterator[Finding]:
    if not any("CAS" in each.modifiers for each in code.operations("ATOMG", "ATOMS", "ATOM")):
        return
    for site in code.sites("ATOMG", "ATOMS", "ATOM"):
        is_retried = "CAS" in code[site].modifiers and site.node in code.body.forest.innermost
        if is_retried and (native := _native(code, site)):
            summary = f"This compare-and-swap loop does what {native} does in one instruction."
            cure = "native_add" if native == "atomicAdd" else "native_max"
            yield code.finding([site], summary, cure)


def _native(code: Inspection, swap: Site) -> str | None:
    """The new value must be one step from the expected one, and from nothing else that changes."""
    *_, expected, new = code[swap].sources
    step, old = code.maker(swap, new), code.origin(swap, expected)
    if step is None or old is None:
        return None
    operation, loop = code[step], code.body.forest.innermost[swap.node]
    origins = [code.origin(step, operand) for operand in operation.sources]
    others = (origin for origin in origins if origin and origin != old)
    if origins.count(old) != 1 or any(
        o.node in loop.nodes and (not isinstance(o, Written) or _rests_on(code, o.site, swap))
        for o in others
    ):
        return None
    is_global = code[swap].opcode != "ATOMS"
    if operation.opcode in ("FADD", "DADD", "HADD2"):
        is_too_new = "BF16_V2" in operation.modifiers and code.sm < _FIRST_WITH_BF16_ADD
        return "atomicAdd" if is_global and not is_too_new else None
    return _on_integers(operation) if is_global or "64" not in code[swap].modifiers else None


def _rests_on(code: Inspection, site: Site, swap: Site) -> bool:
    nodes = code.body.forest.innermost[swap.node].nodes
    behind = code.slice(site, lambda each: code[each].reads or () if each.node in nodes else ())
    return any(producer == swap for _, producer in behind)


def _on_integers(operation: Operation) -> str | None:
    if operation.opcode in ("IADD", "IADD3", "VIADD") or "IADD" in operation.modifiers:
        return "atomicAdd"
    if operation.opcode in ("IMNMX", "VIMNMX"):
        return "atomicMax" if operation.operands[-1].sign else "atomicMin"
    if operation.opcode == "LOP3" and operation.sources[-1].kind is Kind.INTEGER:
        return _TABLES.get(int(operation.sources[-1].value))
    return None


CHECK = Check("atomic-loop", Severity.SLOW, __doc__, find)
