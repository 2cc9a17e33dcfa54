"""Lanes as they are away from the edge of the data, with run-time strides kept apart.

A test such as `i < n` parts the lanes of one warp, where the data ends. In every other warp they
stay in step. Here all warps do, and `parts_only_at_edges` says whether the branches bear that out.
These values can show that an access is cheap. They are no ground for a figure or a finding.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.domain import AbstractValue, Strided
from sassprobe.analysis.lanes.queries import Taken
from sassprobe.analysis.lanes.solver import Lanes, SiteReader
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import Untraceable, Value
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Guard, Site
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.kinds import Arithmetic, Comparison, Operator
from sassprobe.sass.operands import Operand, is_predicate

_MOST_EDGES = 2  # in one warp, for one test
_SCATTERING = 0x9E3779B1  # its odd multiples stand for strides that have nothing in common


class InStep(Lanes):
    @cached_property
    def _edge_tests(self) -> dict[int, bool | None]:
        """The branches that were taken to go alike in a warp; None until that is checked."""
        return {}

    def parts_only_at_edges(self) -> bool:
        """Whether the answers so far hold, but for a few runs of neighbouring lanes."""
        tests = self._edge_tests
        while unchecked := [branch for branch, holds in tests.items() if holds is None]:
            for branch in unchecked:
                tests[branch] = self._is_edge_test(branch)
        return all(tests.values())

    def _widest(self, branches: list[int], register: int) -> Uniformity:
        widest = super()._widest(branches, register)
        if widest is not Uniformity.LANE:
            return widest
        masks = {branch: self._mask(Taken(branch)) for branch in branches}
        parting = [b for b in branches if self.threads.uniformity_of(masks[b]) is Uniformity.LANE]
        if any(masks[b].is_data for b in parting) or not any(masks[b].open for b in parting):
            return widest
        for branch in parting:
            self._edge_tests.setdefault(branch, None)
        return Uniformity.WARP

    def _result(self, site: Site, register: int, guard: Guard | None) -> AbstractValue:
        """A run-time stride gets its worst value, at which no two rows share a sector."""
        held, operation = super()._result(site, register, guard), self.ssa.operations[site.number]
        if not isinstance(held, Strided) or held.cause.number != site.number:
            return held
        kind = operation.kind
        is_product = isinstance(kind, Arithmetic) and kind.operator is Operator.MULTIPLY_ADD
        if not is_product or not set(operation.modifiers) <= {"WIDE", "U32"}:
            return held
        addend = SiteReader(self, site, guard).value(operation.sources[2], site.number)
        if not isinstance(addend, Value):
            return held
        stride = np.uint32(_SCATTERING * (2 * site.number + 1) & values.ONES)
        try:
            return values.add(values.of(held.multiples * stride, 0, Uniformity.WARP), addend)
        except Untraceable:
            return held

    def _is_edge_test(self, branch: int) -> bool:
        jump = Site(branch, self.ssa.graph.spans[branch][-1])
        loop = self.forest.innermost.get(branch)
        is_exit = loop and not all(n in loop.nodes for n in self.ssa.graph.successors[branch])
        return all(
            self._has_few_edges(test, register, loop if is_exit else None)
            for test, register in self._tested(jump)
        )

    def _tested(self, jump: Site) -> Iterator[tuple[Site, int]]:
        """The registers from which a jump's predicates are made, but for high words."""
        seen, pending = {jump}, [jump]
        while pending:
            site = pending.pop()
            operation = self.ssa.operation(site.number)
            reads = operation.reads or ()
            if not (isinstance(operation.kind, Comparison) and operation.kind.is_extended):
                yield from ((site, register) for register in reads if not is_predicate(register))
            earlier = set(self.ssa.producers(site, list(filter(is_predicate, reads)))) - seen
            seen |= earlier
            pending += earlier

    def _has_few_edges(self, test: Site, register: int, left: Loop | None) -> bool:
        """`left` is the loop that the test may end, so that it parts lanes anew on each trip."""
        held = self.value(test, register)
        if not isinstance(held, Value):
            return False
        if held.variation is not Uniformity.LANE:
            return True
        rises = np.diff(held.cases.reshape(-1, WARP), axis=1).view(np.int32)
        if np.count_nonzero(rises, axis=1).max() <= _MOST_EDGES:
            return True
        turns = np.minimum((rises > 0).sum(axis=1), (rises < 0).sum(axis=1)).max()
        if turns >= _MOST_EDGES or not isinstance(self.ssa.operation(test.number).kind, Comparison):
            return False
        span = int(np.abs(rises.astype(np.int64)).sum(axis=1).max())
        return left is None or span <= self._least_step(test, register, left)

    def _least_step(self, test: Site, register: int, loop: Loop) -> int:
        """What each trip adds to a counter, or 0 if the register is no plain counter."""
        updates = [s for s in self.ssa.producers(test, [register]) if s.node in loop.nodes]
        if len(updates) != 1:
            return 0
        update = updates[0]
        operation = self.ssa.operation(update.number)
        kind = operation.kind
        if not isinstance(kind, Arithmetic) or kind.shifts_first or operation.guard:
            return 0
        sources = [s for s in operation.sources if not s.is_zero and not s.text.endswith("PT")]
        others = [source for source in sources if source.register != register]
        is_sum = kind.operator is Operator.ADD and len(others) == 1
        is_product = kind.operator is Operator.MULTIPLY_ADD and len(others) == 2
        if len(others) != len(sources) - 1 or not (is_sum or is_product):
            return 0
        return math.prod(self._least_size(update, operand) for operand in others)

    def _least_size(self, site: Site, operand: Operand) -> int:
        held = self._solve(lambda: SiteReader(self, site, None).value(operand, site.number))
        if not isinstance(held, Value):
            return 0
        if held.constant is not None:
            return min(held.constant, (1 << values.BITS) - held.constant)
        return 1 << min(held.alignment, values.trailing_zeros(held.cases))
