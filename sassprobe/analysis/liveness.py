"""Which general registers hold a value that is still needed, at each instruction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from sassprobe.analysis.body import Body
from sassprobe.sass.operands import FIRST_PREDICATE, STACK_POINTER
from sassprobe.sass.operation import Operation

Condition = tuple[int, bool]  # a predicate, and whether it is negated


def _mask(registers: Iterable[int] | None) -> int:
    return sum({1 << register for register in registers or () if register < FIRST_PREDICATE})


class _Needed:
    """The live registers, as masks, on the way backwards through a block.

    One that is read only under a guard is dead above a write under the same guard.
    """

    def __init__(self, always: int) -> None:
        self._always = always
        self._under: defaultdict[Condition, int] = defaultdict(int)

    @property
    def mask(self) -> int:
        mask = self._always
        for guarded in self._under.values():
            mask |= guarded
        return mask

    def step_back(self, operation: Operation) -> None:
        if operation.never_runs:
            return
        for condition in [c for c in self._under if c[0] in (operation.writes or ())]:
            self._always |= self._under.pop(condition)
        written, read, guard = _mask(operation.writes), _mask(operation.reads), operation.guard
        if guard is None or guard.register is None:
            self._always = self._always & ~written | read
            for condition in self._under:
                self._under[condition] &= ~written
            return
        holds, fails = (guard.register, bool(guard.sign)), (guard.register, not guard.sign)
        self._under[fails] |= self._always & written
        self._always &= ~written
        self._under[holds] = self._under[holds] & ~written | read


def live_registers(body: Body) -> dict[int, int]:
    """How many each reachable instruction reads, writes or leaves for later, by its number.

    Raises InputError where an instruction's effects are not known.
    """
    ssa, graph = body.ssa, body.graph
    entering = [0] * len(graph)
    live: dict[tuple[int, int], int] = {}  # by node and number
    pending = dict.fromkeys(range(len(graph)))  # the last one first
    while pending:
        node, _ = pending.popitem()
        leaving = 0
        for successor in graph.successors[node]:
            leaving |= entering[successor]
        needed = _Needed(leaving)
        for number in reversed(graph.spans[node]):
            operation = ssa.operation(number)
            needed.step_back(operation)
            live[node, number] = needed.mask | _mask(operation.writes)
        if needed.mask != entering[node]:
            entering[node] = needed.mask
            pending.update(dict.fromkeys(graph.predecessors[node]))

    counts: dict[int, int] = {}
    has_a_value = _set_before(body)
    for node, spans in enumerate(graph.spans):
        defined = has_a_value[node]
        for number in spans:
            defined |= _mask(ssa.operations[number].writes)
            mask = live[node, number] & defined | defined & 1 << STACK_POINTER
            counts[number] = max(counts.get(number, 0), mask.bit_count())
    return counts


def _set_before(body: Body) -> list[int]:
    """For each node, the registers that may hold a value as it starts."""
    graph, operations = body.graph, body.operations
    written = [_mask(r for n in span for r in operations[n].writes or ()) for span in graph.spans]
    before = [0 if body.function.is_kernel else -1] * len(graph)  # a caller may have set any
    pending = dict.fromkeys(reversed(range(len(graph))))
    while pending:
        node, _ = pending.popitem()
        for successor in graph.successors[node]:
            if (joined := before[successor] | before[node] | written[node]) != before[successor]:
                before[successor], pending[successor] = joined, None
    return before
