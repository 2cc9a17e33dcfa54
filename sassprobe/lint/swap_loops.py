"""What a compare-and-swap loop does to its word, where that is one plain reduction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Definition, Site, Written
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    computes,
)
from sassprobe.lint.reductions import BITWISE, Update, step_of
from sassprobe.sass.datatypes import DataType
from sassprobe.sass.kinds import (
    Comparison,
    Operator,
    Reduction,
    Relation,
)
from sassprobe.sass.operands import is_predicate
from sassprobe.sass.operation import Operation

_LESS = Relation.LT, Relation.LE
_ORDERS = *_LESS, Relation.GT, Relation.GE
_Words = tuple[Definition | None, ...]  # of a value, from the lowest


class _Order(NamedTuple):
    sides: tuple[_Words, _Words]  # the lesser first
    type: DataType
    tests: list[Site]  # a comparison of 64 bits may be two


def update_of(code: Inspection, swap: Site, loop: Loop) -> Update | None:
    """The new value is fixed, or is one step from the expected one and from fixed values."""
    *_, expected, new = code[swap].sources
    (access,) = code.body.accesses.at(swap)
    if access.size not in (4, 8):
        return None
    words = range(access.size // 4)
    olds = tuple(code.origin(swap, expected, word) for word in words)
    news = tuple(code.origin(swap, new, word) for word in words)
    steps = list(dict.fromkeys(code.producer(swap, new, word) for word in words))

    if extreme := _extreme_by_a_test(code, swap, loop, olds, news):
        reduction, tests = extreme
        return reduction if _ends_on_success(code, swap, loop, olds, tests) else None
    halves = [step for step in steps if step]
    if len(halves) == 2 and (chosen := _extreme_by_a_choice(code, halves, loop, olds)):
        return chosen if _ends_on_success(code, swap, loop, olds) else None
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
    return update if update.reduction in BITWISE else None


def _extreme_by_a_test(
    code: Inspection, swap: Site, loop: Loop, old: _Words, value: _Words
) -> tuple[Update, list[Site]] | None:
    """The loop swaps in a fixed value, and leaves as soon as the old one is past that."""
    if not _is_fixed(code, value, loop):
        return None
    for node in loop.nodes:
        is_before = node != swap.node and code.body.dominators.dominates(node, swap.node)
        staying = _test_for_staying(code, node, loop) if is_before else None
        if (order := staying and _order_of(code, *staying)) and {*order.sides} == {old, value}:
            reduction = Reduction.MAX if order.sides[0] == old else Reduction.MIN
            return Update(reduction, order.type), order.tests
    return None


def _extreme_by_a_choice(
    code: Inspection, steps: Sequence[Site], loop: Loop, old: _Words
) -> Update | None:
    """Before sm_100, a 64-bit minimum or maximum is a comparison and a SEL for each word."""
    if not all(computes(code[s].kind, Operator.SELECT) and not code[s].guard for s in steps):
        return None
    condition, *others = {code.body.ssa.condition(s, code[s].predicates[0]) for s in steps}
    if others or condition is None or not isinstance(condition.predicate, Written):
        return None
    order = _order_of(code, condition.predicate.site, not condition.is_negated)
    sides = [tuple(code.origin(step, code[step].sources[n]) for step in steps) for n in (0, 1)]
    if order is None or {*order.sides} != {*sides} or sides.count(old) != 1:
        return None
    if not _is_fixed(code, sides[1 - sides.index(old)], loop):
        return None
    return Update(Reduction.MIN if sides[0] == order.sides[0] else Reduction.MAX, order.type)


def _order_of(code: Inspection, test: Site, holds: bool) -> _Order | None:
    """What it says of two integers, where it holds or where it does not."""
    kind = code[test].kind
    if not (isinstance(kind, Comparison) and kind.type.is_integer and kind.relation in _ORDERS):
        return None
    tests = [*code.body.ssa.producers(test, _predicates(code[test])), test]
    if len(tests) != 1 + kind.is_extended or _predicates(code[tests[0]]):
        return None
    words = range(kind.type.bits // 32)
    first, second = (
        tuple(code.origin(part, code[part].sources[n], word) for part in tests for word in words)
        for n in (0, 1)
    )
    sides = (first, second) if (kind.relation in _LESS) == holds else (second, first)
    return _Order(sides, kind.type._replace(bits=32 * len(first)), tests)


def _is_fixed(code: Inspection, value: _Words, loop: Loop) -> bool:
    return all(word is not None and not _changes(code, word, loop) for word in value)


def _test_for_staying(code: Inspection, node: int, loop: Loop) -> tuple[Site, bool] | None:
    """The one test that can end the loop at this node, and whether the loop goes on if it holds."""
    graph = code.body.graph
    jump = Site(node, graph.spans[node][-1])
    guard = code.body.ssa.guard(jump) if graph.jump(node) else None
    staying = [side for side in graph.successors[node] if side in loop.nodes]
    if guard is None or not isinstance(guard.predicate, Written) or len(staying) != 1:
        return None
    if len(_predicates(code[jump])) != 1:
        return None
    return guard.predicate.site, graph.is_jump(node, staying[0]) != guard.is_negated


def _predicates(operation: Operation) -> list[int]:
    return [register for register in operation.reads or () if is_predicate(register)]


def _step(code: Inspection, step: Site, old: Definition, loop: Loop) -> Update | None:
    operation = code[step]
    origins = [code.origin(step, source) for source in operation.sources]
    if operation.guard or origins.count(old) != 1:
        return None
    others = (origin for origin in origins if origin and origin != old)
    if any(_changes(code, origin, loop) for origin in others):
        return None
    return step_of(operation, origins.index(old))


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
    code: Inspection,
    swap: Site,
    loop: Loop,
    olds: Sequence[Definition | None],
    early_exit: Sequence[Site] = (),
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
            is_fixed = test in early_exit or not _result_changes(code, test, loop)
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
