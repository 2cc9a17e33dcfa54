"""Floats or small integers that are widened, computed on and narrowed again.

A literal without its f does this. FP64 runs at half the rate on the largest GPUs and at a 64th on
the others, and each conversion is slow too. FP64 is taken to be meant where a double is loaded,
passed to a CUDA C++ kernel, summed over a loop or over many values, or used with no literal. It is
only a hint where a float is made from integers of 32 bits or more, which floats may not hold.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import is_helper
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    computes,
)
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass import kinds
from sassprobe.sass.datatypes import F32, F64
from sassprobe.sass.kinds import (
    Arithmetic,
    Collective,
    Comparison,
    Conversion,
    InstructionKind,
    Operator,
    Relation,
    Space,
)
from sassprobe.sass.operands import Kind, parse_operand, register_name

_ADDRESSES = 4  # the constant bank that holds those of global variables
_LEAST_SHARE = 0.1  # FP64 has a pipe of its own, so other work hides a little of it
_MOST_WIDENED = 8  # values in one result; more make a sum
_MOST_LITERALS = 8  # or their halves, in an expression; more are a function's polynomial
_WIDE_INTEGERS = "the values are integers, which may need more bits than a float has"


def _widens(kind: InstructionKind) -> bool:
    return isinstance(kind, Conversion) and (kind.source, kind.result) == (F32, F64)


def _makes_a_double(kind: InstructionKind) -> bool:
    return isinstance(kind, Conversion) and kind.result == F64 and kind.source != F64


def _fits_a_float(code: Inspection, site: Site) -> bool:
    """Whether it makes a double of a float, or of an integer of 8 or 16 bits, such as a pixel."""
    kind = code[site].kind
    if not (isinstance(kind, Conversion) and _makes_a_double(kind)):
        return False
    loaded = (code[producer].kind for producer in code.producers(site))
    is_narrow_load = any(isinstance(load, kinds.Access) and load.bytes <= 2 for load in loaded)
    return _widens(kind) or (kind.source.is_integer and (kind.source.bits <= 16 or is_narrow_load))


def _is_fp64_arithmetic(kind: InstructionKind) -> bool:
    is_fp64 = isinstance(kind, Arithmetic) and kind.type == F64
    return is_fp64 and not computes(kind, Operator.SPECIAL)


def _compares_fp64(kind: InstructionKind) -> bool:
    return isinstance(kind, Comparison) and kind.type == F64


def _narrows(kind: InstructionKind) -> bool:
    return isinstance(kind, Conversion) and kind.source == F64 and kind.result.bits < 64


def _narrows_to_a_float(kind: InstructionKind) -> bool:
    return isinstance(kind, Conversion) and (kind.source, kind.result) == (F64, F32)


def _ends_a_double(kind: InstructionKind) -> bool:
    return _narrows(kind) or _compares_fp64(kind)


def _brings_data(kind: InstructionKind) -> bool:
    """From memory or from another lane."""
    if isinstance(kind, kinds.Access):
        return kind.returns and kind.space is not Space.CONSTANT
    return isinstance(kind, Collective) and kind.exchange is kinds.Exchange.SHUFFLE


def find(code: Inspection) -> Iterator[Finding | Skip]:
    if not code.contains(_makes_a_double):
        return
    comparisons = (s for s in code.select(_compares_fp64) if _compares_with_literal(code, s))
    compared = {producer for test in comparisons for producer in code.producers(test)}
    for site in sorted(site for site in compared if _widens(code[site].kind)):
        if users := code.only_users(site, lambda user: _compares_with_literal(code, user)):
            summary = "A float is widened only to be compared with a double literal."
            finding = code.finding([users[0], site], summary, "float_literal")
            yield finding.wasting(code.workload.cycles([site, *users]), _LEAST_SHARE)
    if not code.contains(_is_fp64_arithmetic):
        return
    starts_narrow = any(_fits_a_float(code, site) for site in code.select(_makes_a_double))
    for site in code.select(_ends_a_double if starts_narrow else _narrows_to_a_float):
        if _narrows(code[site].kind) or _is_only_use(code, site):
            try:
                yield from _narrowed(code, site)
            except InputError as error:
                yield Skip(str(error))


def _is_only_use(code: Inspection, comparison: Site) -> bool:
    """Whether it tests a product or a sum of a widened float, which serves nothing else."""
    steps = [site for site in code.producers(comparison) if _is_fp64_arithmetic(code[site].kind)]
    is_near = any(_widens(code[site].kind) for step in steps for site in code.producers(step))
    return is_near and all(code.only_users(step, comparison.__eq__) for step in steps)


def _is_literal(code: Inspection, site: Site) -> bool:
    operation = code[site]
    is_sum = _is_fp64_arithmetic(operation.kind) and computes(operation.kind, Operator.ADD)
    if is_sum and len({o.text.removesuffix(".reuse") for o in operation.sources}) == 1:
        return True  # 2.0 * x is compiled as x + x
    if _is_fp64_arithmetic(operation.kind) or _compares_fp64(operation.kind):
        numbers = (o for o in operation.sources if o.kind in (Kind.REAL, Kind.CONSTANT))
        return any(not code.is_parameter(operand) for operand in numbers)
    return operation.mnemonic.is_move and operation.sources[-1].kind in (Kind.INTEGER, Kind.REAL)


def _compares_with_literal(code: Inspection, site: Site) -> bool:
    kind = code[site].kind
    if not isinstance(kind, Comparison) or kind.type != F64:
        return False
    is_extreme = kind.relation in (Relation.MIN, Relation.MAX)
    moves = (producer for producer in code.producers(site) if code[producer].mnemonic.is_move)
    return not is_extreme and any(_is_literal(code, step) for step in (site, *moves))


def _narrowed(code: Inspection, sink: Site) -> Iterator[Finding]:
    helper_calls = {site for site, callee in code.calls if is_helper(callee)}

    def followed(site: Site) -> list[int]:
        kind = code[site].kind
        is_from_integer = isinstance(kind, Conversion) and kind.source.is_integer
        if _widens(kind) or _brings_data(kind) or is_from_integer:
            return []
        registers = code.numbers_read(site)
        if site in helper_calls:  # which seem to read every register that can hold an argument
            return [r for r in registers if _holds_a_result(code, site, r)]
        return registers

    position, is_in_helper = code.body.forest.position, code.body.graph.is_in_helper
    behind: dict[Site, None] = {}
    for user, site in code.slice(sink, followed):
        operation = code[site]
        behind[site] = None
        if is_in_helper(site.node):
            continue
        is_carried = (position[site.node], site.number) >= (position[user.node], user.number)
        has_parameter = any(map(code.is_parameter, operation.operands))
        is_given = has_parameter and not _makes_a_double(operation.kind)
        if _brings_data(operation.kind) and not _is_table(code, site):
            is_scalar = code.is_triton and operation.addresses
            if not (is_scalar and code.body.lanes.is_same_in_warp(site)):
                return
        if is_carried or (is_given and not code.is_triton):
            return
    fitting = [site for site in behind if _fits_a_float(code, site)]
    widened = fitting
    if not fitting and _narrows_to_a_float(code[sink].kind):
        widened = [s for s in behind if _makes_a_double(code[s].kind) and not is_in_helper(s.node)]
    work = [s for s in behind if _is_fp64_arithmetic(code[s].kind) and not is_in_helper(s.node)]
    of_divisions = _literals_of_divisions(code, work)
    literals = [site for site in behind if _is_literal(code, site) and site not in of_divisions]
    has_literal = code.is_triton or any(not is_in_helper(site.node) for site in literals)
    if work and has_literal and 0 < len(widened) <= _MOST_WIDENED:
        noun = "float" if all(_widens(code[site].kind) for site in widened) else "value"
        summary = (
            f"{len(widened)} {noun}{'s are' if len(widened) > 1 else ' is'} widened for "
            f"{len(work)} FP64 operation{'s' if len(work) > 1 else ''}, and no double is kept."
        )
        cure = "float_function" if _has_a_polynomial(code, literals) else "float_literal"
        finding = code.finding([*sorted(work), sink], summary, cure)
        finding = finding.wasting(code.workload.cycles([*widened, *work, sink]), _LEAST_SHARE)
        yield finding.as_hint("" if fitting else _WIDE_INTEGERS)


def _has_a_polynomial(code: Inspection, literals: Sequence[Site]) -> bool:
    """The routines for a division or a root have many literals too, and are no such function."""
    if all("__cuda_sm" in callee for _, callee in code.calls):
        literals = [site for site in literals if not code.body.graph.is_in_helper(site.node)]
    return len({code[site].sources[-1].text for site in literals}) > _MOST_LITERALS


def _literals_of_divisions(code: Inspection, work: Sequence[Site]) -> set[Site]:
    """The steps `1 - b * r` that refine the reciprocal r, and the move that completes its seed.

    The source `1.0 / b` has such steps too, but no such move.
    """
    steps = [
        site
        for site in work
        if computes(code[site].kind, Operator.MULTIPLY_ADD) and code[site].sources[-1].text == "1"
    ]
    divisors = {step: code.origin(step, code[step].sources[0]) for step in steps}
    found = set()
    for step in steps:
        low, high = (code.producer(step, code[step].sources[1], word) for word in range(2))
        is_seed = high is not None and computes(code[high].kind, Operator.SPECIAL)
        if is_seed and low and code[low].mnemonic.is_move:
            found |= {low, *(other for other in steps if divisors[other] == divisors[step])}
    return found


def _holds_a_result(code: Inspection, site: Site, register: int) -> bool:
    """Of a widening, or of FP64 arithmetic."""
    made = code.producer(site, parse_operand(register_name(register)))
    return made is not None and (_widens(code[made].kind) or _is_fp64_arithmetic(code[made].kind))


def _is_table(code: Inspection, load: Site) -> bool:
    """Whether it reads the maths library's coefficients, or a helper's result."""
    kind = code[load].kind
    if not isinstance(kind, kinds.Access):
        return False
    if kind.space is Space.LOCAL:
        return kind.bytes != 8
    producers = code.body.ssa.producers(load) if kind.is_read_only else []
    near = [site for producer in producers for site in (producer, *code.producers(producer))]
    return any(operand.bank == _ADDRESSES for site in near for operand in code[site].operands)


CHECK = Check("stray-fp64", Severity.SLOW, __doc__, find)
