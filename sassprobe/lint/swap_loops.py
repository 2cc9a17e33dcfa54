"""What a compare-and-swap loop does to its word, where that is one plain reduction."""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Definition, Site, Written
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    computes,
)
from sassprobe.lint.reductions import BITWISE, Update, step_of
from sassprobe.sass.kinds import (
    Comparison,
    Operator,
    Reduction,
    Relation,
)
from sassprobe.sass.operands import is_predicate
from sassprobe.sass.operation import Operation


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
    return update if update.reduction in BITWISE else None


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
