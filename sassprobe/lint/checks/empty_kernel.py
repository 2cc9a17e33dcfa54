"""A kernel that is only a trap or an exit on this arch.

An #if on the arch has usually removed its body, so it builds, launches and does nothing. A stub
that traps or prints a message was left there on purpose, and a dispatch instantiates a template for
types and archs that it never launches. These are only hints, unless a gate names that kernel. A
kernel with no parameters that just returns is not a finding.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Site
from sassprobe.isa.opcodes import SYSTEM_CALLS, group
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.kinds import (
    Access,
    Arithmetic,
    Branch,
    Comparison,
    Conversion,
    Flow,
    GridDependency,
    Move,
    Other,
    Space,
    SpecialRead,
)
from sassprobe.sass.names import signature, template_arguments
from sassprobe.sass.operation import Operation

_LONGEST = 80  # instructions
_IDLE = Branch, Arithmetic, Comparison, Conversion, Move, SpecialRead, GridDependency
_STUB = "it is likely to be a stub for another arch"
_INSTANCE = "it is one instance of a template, which may never be launched on this arch"


def find(code: Inspection) -> Iterator[Finding | Skip]:
    function, operations = code.function, code.body.operations
    if not function.is_kernel or len(operations) > _LONGEST or any(map(_has_effect, operations)):
        return
    traps, calls, exits = (_jumps(code, flow) for flow in (Flow.TRAP, Flow.CALL, Flow.EXIT))
    if traps and not calls and code.of_kind(Comparison) and not code.body.forest.loops:
        summary = "On this arch every thread either exits or traps."
        if code.of_kind(SpecialRead):  # as a stub that kept its test of the bounds does
            yield code.finding(traps[:1], summary, "matching_guard").as_hint(_STUB)
        else:
            yield Skip("it traps for some arguments, and may be meant only to test them")
        return
    if any(o.guard or any(map(code.is_parameter, o.operands)) for o in operations):
        return
    callees = {name for _, name in code.calls}
    if calls and not (callees and callees <= set(SYSTEM_CALLS)):
        return
    does = "prints a message" if callees else "exits"
    if traps or "__assertfail" in callees:
        does = "traps"
    elif signature(function.symbol).endswith("()") or code.body.forest.loops:
        return
    place = sorted(traps + calls + exits, key=lambda site: site.number)[:1]
    finding = code.finding(place, f"On this arch it only {does}.", "matching_guard")
    if does != "exits":
        yield finding.as_hint(_STUB)
    else:
        is_instance = template_arguments(function.symbol) and not code.is_triton
        yield finding.as_hint(_INSTANCE if is_instance else "")


def _has_effect(operation: Operation) -> bool:
    """Apart from jumps and calls, and the arguments of a message on the stack."""
    kind = operation.kind
    if isinstance(kind, Access):
        return kind.space not in (Space.CONSTANT, Space.LOCAL)
    if isinstance(kind, Other):  # such as a NOP, or a sleep
        return bool(operation.operands) and operation.opcode not in group("pure")
    return not isinstance(kind, _IDLE)


def _jumps(code: Inspection, flow: Flow) -> list[Site]:
    kinds = ((site, code[site].kind) for site in code.sites_of_kind(Branch))
    return [site for site, kind in kinds if isinstance(kind, Branch) and kind.flow is flow]


CHECK = Check("empty-kernel", Severity.WRONG, __doc__, find)
