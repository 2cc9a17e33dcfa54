"""What a compare-and-swap loop does to its word, where that is one plain reduction."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Definition, Site, Written
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    computes,
)
from sassprobe.sass.datatypes import BF16, F16, DataType, Rounding
from sassprobe.sass.kinds import (
    Arithmetic,
    Comparison,
    Operator,
    Reduction,
    Relation,
)
from sassprobe.sass.operands import Kind, Operand, is_predicate
from sassprobe.sass.operation import Operation

# A logical table's results for an old bit of 0 and of 1, other than that bit itself.
_EFFECTS = {(0, 0): Reduction.AND, (1, 1): Reduction.OR, (1, 0): Reduction.XOR}


class Update(NamedTuple):
    reduction: Reduction
    type: DataType


def update_of(code: Inspection, swap: Site, loop: Loop) -> Update | None:
    """The new value must be one step from the expected one, and from nothing else that changes."""
    *_, expected, new = code[swap].sources
    (access,) = code.body.accesses.at(swap)
    if access.size not in (4, 8):
        return None
    words = range(access.size // 4)
    olds = [code.origin(swap, expected, word) for word in words]
    steps = list(dict.fromkeys(code.producer(swap, new, word) for word in words))

    updates = set()
    for step, old in zip(steps, olds, strict=False):
        if step is None or old is None:
            return None
        updates.add(_step(code, step, old, loop))
    update = updates.pop()
    if update is None or updates or not _ends_on_success(code, swap, loop, olds):
        return None
    if len(steps) == 1:
        return update if update.type.bits * update.type.elements == 8 * access.size else None
    low, high = filter(None, steps)
    if update.reduction is Reduction.ADD:
        carries = code.body.ssa.producers(high, _predicates(code[high]))
        return update if update.type.is_integer and carries == [low] else None
    return update if update.reduction in _EFFECTS.values() else None


def _predicates(operation: Operation) -> list[int]:
    return [register for register in operation.reads or () if is_predicate(register)]


def _step(code: Inspection, step: Site, old: Definition, loop: Loop) -> Update | None:
    operation, kind = code[step], code[step].kind
    origins = [code.origin(step, source) for source in operation.sources]
    if not isinstance(kind, Arithmetic) or operation.guard or origins.count(old) != 1:
        return None
    others = (origin for origin in origins if origin and origin != old)
    if any(_changes(code, origin, loop) for origin in others):
        return None
    position = origins.index(old)
    operand = operation.sources[position]
    is_altered = operand.sign or operand.is_absolute or set(operand.suffixes) - {"reuse", "64"}
    if is_altered or kind.clamps or kind.rounding is not Rounding.NEAREST:
        return None
    if kind.type.elements > 1 and kind.type.element not in (F16, BF16):
        return None
    reduction = _reduction(operation, kind, position)
    return Update(reduction, kind.type) if reduction else None


def _reduction(operation: Operation, kind: Arithmetic, position: int) -> Reduction | None:
    """`position` is that of the old value among the sources."""
    sources = operation.sources
    match kind.operator:
        case Operator.ADD if not kind.shifts_first or position == 1:
            return Reduction.ADD
        case Operator.MULTIPLY_ADD:
            # A fused product of floats rounds once, where an atomic sum of it would round twice.
            is_sum = position in (0, len(sources) - 1) and all(
                factor.kind in (Kind.INTEGER, Kind.REAL) and factor.value == 1
                for factor in sources[1:-1]
            )
            is_addend = kind.type.is_integer and position == 2
            return Reduction.ADD if is_sum or is_addend else None
        case Operator.EXTREME if kind.type.is_integer and len(sources) == 2:
            choice = operation.predicates[0]
            if choice.register is None:
                return Reduction.MAX if choice.sign else Reduction.MIN
        case Operator.LOGIC if sources[-1].kind is Kind.INTEGER:
            return _of_table(int(sources[-1].value), sources[:3], position)
    return None


def _of_table(table: int, inputs: Sequence[Operand], position: int) -> Reduction | None:
    """Each old bit must be kept or else cleared, kept or else set, or kept or else flipped."""
    weight, effects = 4 >> position, set()
    for bits in product(*((0,) if operand.is_zero else (0, 1) for operand in inputs)):
        row = (4 * bits[0] + 2 * bits[1] + bits[2]) & ~weight
        effects.add((table >> row & 1, table >> (row | weight) & 1))
    effects.discard((0, 1))
    return _EFFECTS[effects.pop()] if len(effects) == 1 else None


def _changes(code: Inspection, value: Definition, loop: Loop) -> bool:
    """Whether it can differ from one try to the next."""
    if isinstance(value, Written):
        return _result_changes(code, value.site, loop)
    return value.node in loop.nodes


def _result_changes(code: Inspection, site: Site, loop: Loop) -> bool:
    """Whether it rests on an access within the loop, or on a value of an earlier try."""
    position = code.body.forest.position

    def followed(user: Site) -> Sequence[int]:
        return code[user].reads or () if user.node in loop.nodes else ()

    def reads_memory(producer: Site) -> bool:
        return producer.node in loop.nodes and bool(code.body.accesses.at(producer))

    return reads_memory(site) or any(
        reads_memory(producer)
        or (position[producer.node], producer.number) >= (position[user.node], user.number)
        for user, producer in code.slice(site, followed)
    )


def _ends_on_success(
    code: Inspection, swap: Site, loop: Loop, olds: Sequence[Definition | None]
) -> bool:
    """Whether all that the loop decides on is whether the swap found what it expected."""
    body = code.body
    for register in _predicates(code[swap]):
        if _changes(code, body.ssa.before(swap, register), loop):
            return False

    def followed(site: Site) -> list[int]:
        return _predicates(code[site]) if site.node in loop.nodes else []

    for node in filter(body.graph.jump, loop.nodes):
        for _, test in code.slice(Site(node, body.graph.spans[node][-1]), followed):
            is_logic = computes(code[test].kind, Operator.PREDICATES)
            is_fixed = not _result_changes(code, test, loop)
            if not (is_logic or is_fixed or _tests_success(code, test, loop, olds)):
                return False
    return True


def _tests_success(
    code: Inspection, test: Site, loop: Loop, olds: Sequence[Definition | None]
) -> bool:
    kind = code[test].kind
    if not isinstance(kind, Comparison) or kind.relation not in (Relation.EQ, Relation.NE):
        return False
    origins = [code.origin(test, source) for source in code[test].sources]
    answers = [o for o in origins if o and o not in olds and _changes(code, o, loop)]
    return len(answers) == 1 and any(origin in olds for origin in origins)
