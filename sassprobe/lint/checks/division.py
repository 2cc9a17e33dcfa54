"""A 64-bit division subroutine, or an integer division by a run-time value in a loop.

There is no integer divider. A 32-bit quotient takes about twenty instructions, half of which stay
in a loop even if the divisor never changes, and a 64-bit one is a call of about eighty. Small
operands skip that call. So outside loops it is only a hint, unless a small kernel divides a 64-bit
product. In a loop it is a hint if the loop has inner loops, waits for memory on each trip, or can
branch around it. So is a division by a value from memory or by each of a tensor's sizes, and that
of a 64-bit hash or a 64-bit number from memory. The compiler itself divides to unroll a loop whose
step is a run-time value, and the finding says so.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site, is_copy, walk
from sassprobe.errors import InputError
from sassprobe.lint.findings import LEAST_SHARE, Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    computes,
    computes_integer,
    loads,
    starts_reciprocal,
)
from sassprobe.lint.loop_exits import is_a_search
from sassprobe.lint.reductions import step_of
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.kinds import (
    Access,
    Arithmetic,
    Branch,
    Comparison,
    Conversion,
    InstructionKind,
    Operator,
    Reduction,
    Space,
)
from sassprobe.sass.operands import Kind, Operand
from sassprobe.sass.operation import Operation

_SUBROUTINE = re.compile(r"__cuda_sm\d+_(div|rem)_([su])(16|64)")
_SMALL_KERNEL = 400  # instructions
# The cycles for which each part holds a scheduler.
_QUOTIENT, _RECIPROCAL, _CALL, _BYPASS = 10, 30, 100, 6
_LEAST_SHARE_ASIDE = 0.1  # in any loop but the main pass, since that loop may make few trips
_LOADED = "the divisor is loaded from memory, so the host may be unable to prepare it"
_DIMENSIONS = "its loop takes a tensor's sizes in turn, and most tensors need few trips"
_WIDE = "The cure is for operands that are not negative and fit in 32 bits. Check that on the host."
_REMAINDER_MASKS = {3, 7, 15, 31}
_NEAR = 100  # instructions from a quotient, within which its trips are counted
_LONGEST_DIVISOR = 12  # instructions from a reciprocal back to its divisor
_LONGEST_COUNT = 24  # instructions from a quotient's estimate to its uses
_SIGNED_CALL = "This one is signed: cast to int, not unsigned, if an operand can be negative."
_SIGNED = (
    "This division is signed. Cast to unsigned if no operand can be negative, since the cure is "
    "wrong for a negative operand."
)
_CHANGING = (
    "Its reciprocal is worked out on every trip too. The cure removes that as well, unless the "
    "divisor itself changes."
)


def _multiplies(kind: InstructionKind) -> bool:
    return computes_integer(kind, Operator.MULTIPLY_ADD)


def find(code: Inspection) -> Iterator[Finding]:
    with_calls = set()
    for site, name in code.calls():
        match = _SUBROUTINE.search(name)
        if match and (match[3] == "64" or code.loop_of(site)):
            with_calls.add(code.loop_of(site))
            yield _of_call(code, site, *match.groups())

    if not code.contains(starts_reciprocal):
        return
    for site in (
        site for number in _high_products(code) for site in code.body.ssa.sites(number)[:1]
    ):
        # A 64-bit division has a 32-bit one beside its call, for small operands.
        loop = code.loop_of(site)
        if loop and loop not in with_calls and not code.is_library(site.node):
            reciprocal = _reciprocal_of(code, site)
            if reciprocal and _counts_trips(code, site):
                yield _by_the_compiler(code, site)
            elif reciprocal and (divisor := _constant_behind(code, reciprocal)):
                summary = (
                    f"An integer is divided by {divisor} the slow way on every trip, since the "
                    "compiler learns that number too late, as it does with warpSize."
                )
                finding = code.finding([site], summary, "divide_by_literal")
                yield _in_loop(code, site, finding, _cost(reciprocal, loop))
            elif reciprocal:
                yield _by_a_run_time_value(code, site, reciprocal, loop)


def _by_a_run_time_value(code: Inspection, site: Site, reciprocal: Site, loop: Loop) -> Finding:
    summary = "An integer is divided by a run-time value on every trip."
    advice = _advice(code, reciprocal, loop)
    finding = code.finding([site], summary, "divide_by_multiplying", advice=advice)
    if excuse := _excuse_of_divisor(code, reciprocal):
        return finding.as_hint(excuse)
    if reciprocal.node in loop.nodes and _is_doubled_or_halved(code, reciprocal, loop):
        summary = "An integer is divided by a value that doubles or halves on every trip."
        finding = code.finding([site], summary, "power_of_two")
    return _in_loop(code, site, finding, _cost(reciprocal, loop))


def _is_doubled_or_halved(code: Inspection, reciprocal: Site, loop: Loop) -> bool:
    """Whether the loop makes the divisor from its last one by a shift, as a reduction does."""

    def in_the_loop(site: Site) -> list[Site]:
        return [step for step in code.body.ssa.producers(site) if step.node in loop.nodes]

    behind = walk([reciprocal], in_the_loop, _LONGEST_DIVISOR)
    return any(_shifts_by_one(code[step]) and _feeds_itself(code, step) for step in behind)


def _shifts_by_one(operation: Operation) -> bool:
    if _multiplies(operation.kind):
        return _constants_of(operation) == {2} and operation.sources[2].is_zero
    if computes_integer(operation.kind, Operator.ADD):
        terms = [source.register for source in operation.sources if not source.is_zero]
        return len(terms) == 2 and terms[0] == terms[1]
    return computes_integer(operation.kind, Operator.SHIFT) and _constants_of(operation) == {1}


def _feeds_itself(code: Inspection, step: Site) -> bool:
    return step in code.body.ssa.through_moves(step, forwards=False)


def _excuse_of_divisor(code: Inspection, reciprocal: Site) -> str:
    """The cure prepares a divisor on the host, which may not know what the GPU's memory holds."""
    with suppress(InputError):  # the finding stands without its divisor
        for _, producer in code.slice(reciprocal, code.numbers_read):
            if _reads_memory(code[producer].kind):
                return _LOADED
            if code.loop_of(producer) and any(map(_is_indexed_parameter, code[producer].sources)):
                return _DIMENSIONS
    return ""


def _is_indexed_parameter(operand: Operand) -> bool:
    return operand.bank == 0 and any(term.register is not None for term in operand.terms)


def _reads_memory(kind: InstructionKind) -> bool:
    return loads(kind, Space.GLOBAL, Space.GENERIC, Space.SHARED)


def _cost(reciprocal: Site, loop: Loop) -> int:
    return _QUOTIENT + (_RECIPROCAL if reciprocal.node in loop.nodes else 0)


def _of_call(code: Inspection, call: Site, operation: str, sign: str, bits: str) -> Finding:
    bypass = _beside(code, call)
    if bypass and code.body.loops.innermost and _counts_trips(code, bypass):
        return _by_the_compiler(code, call)
    what = f"A {bits}-bit {'division' if operation == 'div' else 'remainder'}"
    if bypass and code.loop_of(call):
        summary = f"{what} runs on every trip, and calls a subroutine if an operand is large."
        finding = code.finding([call], summary, "divide_by_multiplying", 4, _WIDE)
        reciprocal = _reciprocal_of(code, bypass)
        if reciprocal and (excuse := _excuse_of_divisor(code, reciprocal)):
            return finding.as_hint(excuse)
        if any(_reads_memory(step.kind) for step in _high_words(code, call)):
            return finding.as_hint("its operand comes from memory, and may not fit in 32 bits")
        return _in_loop(code, call, finding, _QUOTIENT + _RECIPROCAL)
    summary = f"{what} calls a subroutine{' if an operand is large' if bypass else ''}."
    advice = _SIGNED_CALL if sign == "s" and not code.is_triton else ""
    fitting = {"unsigned": "int", "size_t": "long long"} if sign == "s" else {}
    fitting |= {"/": "%", "//": "%"} if operation == "rem" else {}
    finding = code.finding([call], summary, "divide_32", 4, advice, fitting)
    cycles = _BYPASS if bypass else _CALL if bits == "64" else _RECIPROCAL
    finding = finding.wasting(cycles * code.workload.runs([call]))
    if not bypass and _follows_a_hash(code, call):
        return finding.as_hint("its operand looks like a hash, which does not fit in 32 bits")
    if not bypass:
        return finding
    # Operands that the cure suits skip the call already. It then saves a few instructions once.
    has_other_work = code.body.loops.main or len(code.body.operations) > _SMALL_KERNEL
    splits_an_index = sum(bool(_SUBROUTINE.search(name)) for _, name in code.calls()) > 1
    is_product = not splits_an_index and any(map(_is_wide_product, _high_words(code, call)))
    is_slight = has_other_work or not is_product
    return finding.as_hint("small operands skip the call" if is_slight else "")


def _high_words(code: Inspection, call: Site) -> list[Operation]:
    """What makes the high words of its operands, which the branch around the call tests."""

    def inputs(site: Site) -> list[Site]:
        operation, kind = code[site], code[site].kind
        is_test = isinstance(kind, Branch | Comparison) or computes(kind, Operator.PREDICATES)
        if is_test:
            return code.body.ssa.producers(site)
        if is_copy(operation) or computes_integer(kind, Operator.ADD, Operator.LOGIC):
            return code.body.ssa.producers(site, code.numbers_read(site))
        return []

    above = code.body.dominators.parent[call.node]
    branch = Site(above, code.body.graph.spans[above][-1])
    return [code[site] for site in walk([branch], inputs, _LONGEST_DIVISOR)]


def _is_wide_product(operation: Operation) -> bool:
    """Whether a high word is a factor. A thread's index is a product of low words alone."""
    is_run_time = _multiplies(operation.kind) and not (
        is_copy(operation) or _constants_of(operation)
    )
    return is_run_time and "WIDE" not in operation.modifiers


def _follows_a_hash(code: Inspection, call: Site) -> bool:
    """The compiler leaves out the path for small operands if one comes from an XOR."""
    before = (code.body.operations[number] for number in code.body.graph.spans[call.node])
    steps = (step_of(operation, 0) for operation in before)
    return any(step and step.reduction is Reduction.XOR for step in steps)


def _in_loop(code: Inspection, site: Site, finding: Finding, cycles: int) -> Finding:
    """It is a hint in an outer loop, such as a GEMM's over its tiles: inner ones do the work."""
    loop, workload = code.loop_of(site), code.workload
    least_share = LEAST_SHARE if loop and workload.is_the_main_pass(loop) else _LEAST_SHARE_ASIDE
    finding = finding.wasting(cycles * workload.runs([site]), least_share)
    if loop is None or loop not in code.body.loops.innermost:
        return finding.as_hint("its loop's work is in inner loops")
    if _is_optional(code, site, loop):
        return finding.as_hint("a branch leaves it out of some trips, or of all")
    waits = is_a_search(code, loop) or _waits_for_an_atomic(code, loop)
    return finding.as_hint("each trip waits far longer for memory" if waits else "")


def _is_optional(code: Inspection, site: Site, loop: Loop) -> bool:
    """Whether trips can go round it and still do the loop's accesses."""
    dominators = code.body.dominators
    is_call = isinstance(code[site].kind, Branch) and _beside(code, site)
    node = dominators.parent[site.node] if is_call else site.node
    accesses = (access.node for access in code.sites_of_kind(Access) if access.node in loop.nodes)
    return not any(dominators.dominates(node, later) for later in (*loop.latches, *accesses))


def _waits_for_an_atomic(code: Inspection, loop: Loop) -> bool:
    atomics = (site for site in code.select(_is_global_atomic) if site.node in loop.nodes)
    return any(code[site].writes for site in atomics)


def _is_global_atomic(kind: InstructionKind) -> bool:
    return isinstance(kind, Access) and bool(kind.atomic) and kind.space is not Space.SHARED


def _constant_behind(code: Inspection, reciprocal: Site) -> int | None:
    """The divisor, if it is an immediate that was only moved, made positive and converted."""
    site = reciprocal
    while len(producers := code.producers(site)) == 1 and not code[producers[0]].guard:
        site, kind = producers[0], code[producers[0]].kind
        if not (
            starts_reciprocal(kind) or computes(kind, Operator.ABSOLUTE) or is_copy(code[site])
        ):
            return None
    source = code[site].sources[-1]
    return abs(int(source.value)) if source.kind is Kind.INTEGER else None


def _high_products(code: Inspection) -> list[int]:
    return [n for n in code.numbers_of(_multiplies) if "HI" in code.body.operations[n].modifiers]


def _reciprocal_of(code: Inspection, product: Site) -> Site | None:
    """The float reciprocal behind it, if this high product is the estimate of a quotient."""
    found = (_reciprocal_behind(code, factor) for factor in _factors(code, product))
    return next(filter(None, found), None)


def _beside(code: Inspection, call: Site) -> Site | None:
    """The quotient of the 32-bit division that small operands take in place of a call."""
    graph = code.body.graph
    sides = graph.successors[code.body.dominators.parent[call.node]]
    for node in (side for side in sides if side != call.node):
        sites = [Site(node, number) for number in reversed(graph.spans[node])]
        if any(computes(code[site].kind, Operator.SPECIAL) for site in sites):
            return next((site for site in sites if _takes_high_word(code[site])), None)
    return None


def _takes_high_word(operation: Operation) -> bool:
    """The uniform unit has no product of only the high word."""
    form = "WIDE" if operation.opcode == "UIMAD" else "HI"
    return _multiplies(operation.kind) and form in operation.modifiers


def _constants_of(operation: Operation) -> set[int]:
    return {int(source.value) for source in operation.sources[:2] if source.kind is Kind.INTEGER}


def _counts_trips(code: Inspection, quotient: Site) -> bool:
    """Whether it only tells how many trips are left over from unrolling, and if there are more."""
    near = code.body.operations[max(0, quotient.number - _NEAR) : quotient.number + _NEAR]
    logic = (operation for operation in near if computes(operation.kind, Operator.LOGIC))
    if not any(_constants_of(operation) & _REMAINDER_MASKS for operation in logic):
        return False  # which is far quicker to see than its users are
    masks, bounds, seen, pending = set(), set(), {quotient}, [quotient]
    while pending:
        for user in code.body.ssa.users(pending.pop()):
            operation, kind = code[user], code[user].kind
            constants = _constants_of(operation)
            if isinstance(kind, Comparison):
                bounds |= constants
            elif computes(kind, Operator.LOGIC) and constants & _REMAINDER_MASKS:
                masks |= constants
            elif len(seen) > _LONGEST_COUNT or not (
                isinstance(kind, Arithmetic) or is_copy(operation)
            ):
                return False
            elif user not in seen:
                seen.add(user)
                pending.append(user)
    return any(mask in bounds or mask + 1 in bounds for mask in masks)


def _by_the_compiler(code: Inspection, site: Site) -> Finding:
    summary = (
        "The compiler made this division, not the source: it counts a loop's trips, in order to "
        "unroll it, and the loop's step is a run-time value."
    )
    finding = code.finding([site], summary, "keep_rolled")
    if code.loop_of(site) is None:
        return finding.as_hint("it runs once")
    return _in_loop(code, site, finding, _QUOTIENT)


def _advice(code: Inspection, reciprocal: Site, loop: Loop) -> str:
    behind = (code[site].kind for site in code.producers(reciprocal))
    is_signed = any(isinstance(kind, Conversion) and kind.source.is_signed for kind in behind)
    advice = [_SIGNED] if is_signed and not code.is_triton else []
    return " ".join([*advice, _CHANGING] if reciprocal.node in loop.nodes else advice)


def _factors(code: Inspection, site: Site) -> Iterator[Site]:
    registers = [o.register for o in code[site].sources[:2] if o.register is not None]
    for producer in code.body.ssa.producers(site, registers):
        yield from code.producers(producer) if is_copy(code[producer]) else [producer]


def _reciprocal_behind(code: Inspection, site: Site) -> Site | None:
    """The float reciprocal, if this is the high product that refines its bits."""
    operation = code[site]
    if not _multiplies(operation.kind) or {"HI", "WIDE"}.isdisjoint(operation.modifiers):
        return None
    estimates = (s for s in _factors(code, site) if isinstance(code[s].kind, Conversion))
    steps = (step for estimate in estimates for step in code.producers(estimate))
    behind = (producer for step in steps for producer in code.producers(step))
    return next((s for s in behind if computes(code[s].kind, Operator.SPECIAL)), None)


CHECK = Check("division", Severity.SLOW, __doc__, find)
