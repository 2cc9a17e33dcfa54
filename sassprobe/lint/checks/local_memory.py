"""Spills, an array with a run-time index, or a parameter that is copied to the stack.

Local memory is global memory behind the L1 cache, and far slower than registers. The arguments of
printf, and the stack that the maths library's slow paths use, are not findings.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Site
from sassprobe.isa.opcodes import LOCAL
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.effects import access_bytes
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.operands import STACK_POINTER, Kind, Operand

_SMALLEST_COPY = 16  # bytes


def find(code: Inspection) -> Iterator[Finding | Skip]:
    if not code.has("LDL", "STL"):
        return
    function = code.function
    marked = {i.address // INSTRUCTION_BYTES for i in code.body.code.select(LOCAL) if i.is_spill}
    sites = code.sites("LDL", "STL")
    # A callee saves its caller's registers on entry, which is no shortage.
    spills = [s for s in sites if s.number in marked and (function.is_kernel or code.loop_of(s))]
    if spills:
        stored = sum(access_bytes(code[s].mnemonic) for s in spills if code[s].opcode == "STL")
        in_loops = sum(1 for site in spills if code.loop_of(site))
        summary = (
            f"With {function.resources.registers} registers it spills: {len(spills)} accesses "
            f"store {stored} bytes and reload them, {in_loops} of those in loops."
        )
        yield code.finding(spills, summary, "fewer_live_values", len(spills) + 10 * in_loops)

    others = [site for site in sites if site.number not in marked]
    indexed = [site for site in others if _is_indexed(code, site)]
    copies = [site for site in others if site not in indexed and _stores_parameter(code, site)]
    copied = sum(access_bytes(code[site].mnemonic) for site in copies)
    is_for_printf = not indexed and any(name == "vprintf" for _, name in code.calls())
    if copied >= _SMALLEST_COPY and not is_for_printf:
        summary = f"Every thread copies {copied} bytes of a parameter to its stack."
        yield code.finding([*indexed, *copies], summary, "grid_constant")
    elif indexed:
        summary = (
            f"An array is on the stack, since {len(indexed)} of its accesses have a run-time index."
        )
        yield code.finding(indexed, summary, "constant_index")
    elif not function.resources.marks_spills and any(code[s].opcode == "LDL" for s in others):
        yield Skip("only CUDA 12.9 and later mark which accesses are spills")


def _is_fixed(code: Inspection, site: Site, operand: Operand, depth: int = 0) -> bool:
    """Whether it is the stack pointer, a constant, or a sum of those."""
    if operand.kind is not Kind.REGISTER or operand.register in (None, STACK_POINTER):
        return not code.is_parameter(operand)
    origin, made = code.origin(site, operand), code.maker(site, operand)
    if origin and origin.register == STACK_POINTER:
        return True
    if made is None or depth > 4 or code[made].guard or code[made].addresses:
        return False
    sources = code[made].sources
    is_special = any(each.kind is Kind.OTHER for each in sources)
    return not is_special and all(_is_fixed(code, made, each, depth + 1) for each in sources)


def _is_indexed(code: Inspection, site: Site) -> bool:
    is_own = code.function.is_kernel and not code.body.graph.is_in_subroutine(site.node)
    terms = code[site].addresses[0].terms
    return is_own and not all(_is_fixed(code, site, term) for term in terms)


def _stores_parameter(code: Inspection, site: Site) -> bool:
    made = code.maker(site, code[site].sources[-1]) if code[site].opcode == "STL" else None
    if made is None or not (code[made].mnemonic.is_move or "LDC" in code[made].opcode):
        return False
    return code.is_parameter(code[made].sources[-1])


CHECK = Check("local-memory", Severity.SLOW, __doc__, find)
