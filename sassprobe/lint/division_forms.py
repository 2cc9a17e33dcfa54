"""The instructions that an integer division is compiled to, and what its operands are made of."""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site, is_copy, walk
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    computes,
    computes_integer,
    starts_reciprocal,
)
from sassprobe.lint.reductions import step_of
from sassprobe.sass.kinds import (
    Arithmetic,
    Branch,
    Comparison,
    Conversion,
    InstructionKind,
    Operator,
    Reduction,
)
from sassprobe.sass.operands import Kind
from sassprobe.sass.operation import Operation

_REMAINDER_MASKS = {3, 7, 15, 31}
_NEAR = 100  # instructions from a quotient, within which its trips are counted
_LONGEST_DIVISOR = 12  # instructions from a reciprocal back to its divisor
_LONGEST_COUNT = 24  # instructions from a quotient's estimate to its uses


def _multiplies(kind: InstructionKind) -> bool:
    return computes_integer(kind, Operator.MULTIPLY_ADD)


def _constants_of(operation: Operation) -> set[int]:
    return {int(source.value) for source in operation.sources[:2] if source.kind is Kind.INTEGER}


def high_products(code: Inspection) -> list[int]:
    return [n for n in code.numbers_of(_multiplies) if "HI" in code.body.operations[n].modifiers]


def reciprocal_of(code: Inspection, product: Site) -> Site | None:
    """The float reciprocal behind it, if this high product is the estimate of a quotient."""
    found = (_reciprocal_behind(code, factor) for factor in _factors(code, product))
    return next(filter(None, found), None)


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


def small_quotient(code: Inspection, call: Site) -> Site | None:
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


def high_words(code: Inspection, call: Site) -> list[Operation]:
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


def is_wide_product(operation: Operation) -> bool:
    """Whether a high word is a factor. A thread's index is a product of low words alone."""
    is_run_time = _multiplies(operation.kind) and not (
        is_copy(operation) or _constants_of(operation)
    )
    return is_run_time and "WIDE" not in operation.modifiers


def follows_a_hash(code: Inspection, call: Site) -> bool:
    """The compiler leaves out the path for small operands if one comes from an XOR."""
    before = (code.body.operations[number] for number in code.body.graph.spans[call.node])
    steps = (step_of(operation, 0) for operation in before)
    return any(step and step.reduction is Reduction.XOR for step in steps)


def constant_behind(code: Inspection, reciprocal: Site) -> int | None:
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


def is_doubled_or_halved(code: Inspection, reciprocal: Site, loop: Loop) -> bool:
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


def counts_trips(code: Inspection, quotient: Site) -> bool:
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
