"""Spills, an array with a run-time index, or a parameter that is copied to the stack.

Local memory is global memory behind the L1 cache, and far slower than registers. The arguments of
printf, and the stack that the maths library's slow paths use, are not findings. Spills are only a
hint if they are a few words outside the innermost loops, or if they are under a tenth of the work
and not in a main loop of tensor instructions. So is an array that the spare registers cannot hold.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.spills import spills_of
from sassprobe.analysis.ssa import Site
from sassprobe.isa.occupancy import WARP
from sassprobe.isa.opcodes import LOCAL
from sassprobe.lint.findings import LEAST_SHARE, Finding, Heat, Mention, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    loads,
)
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.kinds import (
    Mma,
    Space,
)
from sassprobe.sass.operands import STACK_POINTER, Kind, Operand

_MOST_REGISTERS = 248  # any more is as good as the limit of a thread
_SMALLEST_COPY, _SMALL_SPILL, _SMALL_ARRAY = 16, 32, 256  # bytes
_REGISTER_BYTES = 4
_LEAST_SHARE_OF_SPILLS = 0.1  # fewer may be the price of more resident warps
_WARPS_THAT_FILL_AN_SM = 8  # with 256 registers for each thread
_KEEP_APART = "The kernel changes a member of the copy, so first give that a variable of its own."


def find(code: Inspection) -> Iterator[Finding | Skip]:
    accesses, function = code.accesses(Space.LOCAL), code.function
    if not accesses:
        return
    marked = {i.address for i in code.body.code.select(LOCAL) if i.is_spill}
    # A callee saves its caller's registers on entry, which is no shortage.
    spills = [a for a in accesses if a.site.address in marked]
    spills = [access for access in spills if function.is_kernel or code.loop_of(access.site)]
    if spills:
        yield _spilled(code, spills)

    others = code.without_space_arms([a for a in accesses if a.site.address not in marked])
    indexed = [access.site for access in others if _is_indexed(code, access)]
    copies = [a for a in others if a.site not in indexed and _stores_parameter(code, a)]
    copied = len({access.offset + byte for access in copies for byte in range(access.size)})
    is_for_printf = not indexed and any(name == "vprintf" for _, name in code.calls)
    stores = [access for access in others if access.writes and access not in copies]
    is_written = any(store.site in indexed for store in stores)
    if copied >= _SMALLEST_COPY and not (is_for_printf or is_written):
        summary = f"Every thread copies {copied} bytes of a parameter to its stack."
        advice = _KEEP_APART if any(_alters(store, copies) for store in stores) else ""
        sites = [*indexed, *(copy.site for copy in copies)]
        finding = code.finding(sites, summary, "grid_constant", advice=advice)
        yield finding.wasting(_cycles(code, others))
    elif indexed:
        summary = (
            f"An array is on the stack, since {len(indexed)} of its accesses have a run-time index."
        )
        finding = code.finding(indexed, summary, "constant_index").wasting(_cycles(code, others))
        spare_registers = _MOST_REGISTERS - (function.resources.registers or 0)
        is_large = (function.resources.stack or 0) > max(
            _SMALL_ARRAY, _REGISTER_BYTES * spare_registers
        )
        yield finding.as_hint("its stack is too large for the registers" if is_large else "")
    elif not function.resources.marks_spills and any(access.reads for access in others):
        yield Skip("only CUDA 12.9 and later mark which accesses are spills")


def _alters(store: Access, copies: Sequence[Access]) -> bool:
    """The compiler may leave out the copy of a member that is overwritten, even the outermost."""
    beside = [copy for copy in copies if copy.base == store.base]
    starts_within = any(store.offset <= copy.offset + copy.size for copy in beside)
    return starts_within and any(copy.offset <= store.offset + store.size for copy in beside)


def _cycles(code: Inspection, accesses: Sequence[Access]) -> float:
    return code.workload.cycles(access.site for access in accesses)


def _spilled(code: Inspection, spills: Sequence[Access]) -> Finding:
    sites = [access.site for access in spills]
    stored = sum(access.size for access in spills if access.writes)
    in_loops = sum(1 for site in sites if code.loop_of(site))
    summary = (
        f"With {code.function.resources.registers} registers it spills: {len(sites)} accesses "
        f"store {stored} bytes and reload them, {in_loops} of those in loops."
    )
    advice = _for_triton(code.body.block.threads // WARP) if code.is_triton else _for_cuda(code)
    finding = code.finding(sites, summary, "fewer_live_values", len(sites) + 10 * in_loops, advice)
    is_among_mmas = finding.heat is Heat.MAIN_LOOP and code.of_kind(Mma)
    least_share = LEAST_SHARE if is_among_mmas else _LEAST_SHARE_OF_SPILLS
    finding = finding.wasting(_cycles(code, spills), least_share)
    finding = finding.as_hint(_excuse(code, sites, stored))
    if not code.function.unit.has_lines:
        return finding
    made = tuple(spill.definition for spill in spills_of(code.body))
    return finding._replace(mentions=(Mention("The spilled values are made at", made),))


def _excuse(code: Inspection, sites: Sequence[Site], stored: int) -> str:
    """A few spills are often the price of more resident warps, which their author chose to pay."""
    loops = code.body.loops
    is_in_inner_loop = any(code.loop_of(site) in loops.innermost for site in sites)
    if stored < _SMALL_SPILL and not is_in_inner_loop:
        return "it spills only a few words, and not in an innermost loop"
    return ""


def _for_cuda(code: Inspection) -> str:
    resources = code.function.resources
    if not resources.max_threads or (resources.registers or 0) >= _MOST_REGISTERS:
        return ""
    return (
        f"Its launch bound of {resources.max_threads} threads, with any number of blocks that it "
        "asks for, may be what caps the registers."
    )


def _for_triton(warps: int) -> str:
    if warps < _WARPS_THAT_FILL_AN_SM:
        return f"It has {warps} warps, and num_warps={2 * warps} would give it twice the registers."
    return f"Its {warps} warps can use all of an SM's registers already, so more would not help."


def _is_fixed(code: Inspection, site: Site, operand: Operand, depth: int = 0) -> bool:
    """Whether it is the stack pointer, a constant, or a sum of those."""
    if operand.kind is not Kind.REGISTER or operand.register in (None, STACK_POINTER):
        return not code.is_parameter(operand)
    origin, made = code.origin(site, operand), code.producer(site, operand)
    if origin and origin.register == STACK_POINTER:
        return True
    if made is None or depth > 4 or code[made].guard or code[made].addresses:
        return False
    sources = code[made].sources
    is_special = any(source.kind is Kind.OTHER for source in sources)
    return not is_special and all(_is_fixed(code, made, source, depth + 1) for source in sources)


def _is_indexed(code: Inspection, access: Access) -> bool:
    site = access.site
    has_the_frame = code.function.is_kernel and not code.body.graph.is_in_subroutine(site.node)
    return has_the_frame and not all(_is_fixed(code, site, term) for term in access.operand.terms)


def _stores_parameter(code: Inspection, access: Access) -> bool:
    made = code.producer(access.site, code[access.site].sources[-1]) if access.writes else None
    if made is None or not (code[made].mnemonic.is_move or loads(code[made].kind, Space.CONSTANT)):
        return False
    return code.is_parameter(code[made].sources[-1])


CHECK = Check("local-memory", Severity.SLOW, __doc__, find, is_cheap_once=True)
