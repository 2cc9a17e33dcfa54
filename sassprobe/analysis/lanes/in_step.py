"""Lanes as they are away from the edge of the data.

A test such as `i < n` parts the lanes of one warp, where the data ends. In every other warp they
stay in step, and here all warps do. The same goes for the end of a row, where a flat index is
divided. A test that can part a warp in many places is left as it is.
"""

from __future__ import annotations

import math

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.bits import may_be_an_index
from sassprobe.analysis.lanes.domain import AbstractValue, Unknown
from sassprobe.analysis.lanes.quotients import (
    MOST_EDGES,
    Quotients,
    as_index,
    is_coordinate,
    slope_of,
)
from sassprobe.analysis.lanes.solver import Lanes, SiteReader
from sassprobe.analysis.lanes.threads import PredicateMask, Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Guard, Site, Written
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.kinds import Arithmetic, Comparison, Operator, Relation
from sassprobe.sass.operands import Operand

_WITH_CARRY = Operator.ADD, Operator.MULTIPLY_ADD
_OF_SIGN = Relation.GE, Relation.LT


class InStep(Lanes):
    evaluation = Quotients

    def _result(self, site: Site, register: int, guard: Guard | None) -> AbstractValue:
        held = super()._result(site, register, guard)
        if isinstance(held, PredicateMask):
            is_by_lane = held.open and held.uniformity is Uniformity.LANE and not held.is_data
            if is_by_lane and self._is_edge_test(site, SiteReader(self, site, guard)):
                return PredicateMask(held.may, held.must, Uniformity.WARP, is_guess=True)
        elif isinstance(held, Value):
            if len(held.cases) > 1 and held.variation is Uniformity.LANE:
                return _without_edges(held)
        elif held.cause.number == site.number and not held.is_data:
            return self._recovered(held, site, SiteReader(self, site, guard))
        return held

    def _recovered(self, lost: Unknown, site: Site, reader: SiteReader) -> AbstractValue:
        """The result of an instruction at which the trail would end."""
        return self._clamped(site, reader) or lost

    def _clamped(self, site: Site, reader: SiteReader) -> Value | None:
        """An index's magnitude, or its minimum or maximum with a bound, is alike in a warp."""
        operation = self.ssa.operations[site.number]
        kind = operation.kind
        if not isinstance(kind, Arithmetic) or not kind.type.is_integer or kind.type.bits != 32:
            return None
        if kind.operator is Operator.ABSOLUTE:
            return as_index(reader.value(operation.sources[0], site.number))
        if kind.operator is not Operator.EXTREME or len(operation.sources) != 2:
            return None
        a, b = (as_index(reader.value(source, site.number)) for source in operation.sources)
        return values.one_of(a, b, Uniformity.WARP) if a and b else None

    def _is_edge_test(self, site: Site, reader: SiteReader) -> bool:
        """High words are passed over, since their low words have been tested."""
        operation = self.ssa.operations[site.number]
        kind = operation.kind
        if not isinstance(kind, Comparison | Arithmetic) or not kind.type.is_integer:
            return False
        if isinstance(kind, Arithmetic) and kind.operator not in _WITH_CARRY:
            return False
        masks = map(reader.predicate, operation.predicates)
        if any(mask.open and mask.uniformity is Uniformity.LANE for mask in masks):
            return False
        if isinstance(kind, Comparison) and (kind.is_extended or self._tests_signs(site, kind)):
            return True
        registers = (source.register for source in operation.sources)
        held = {r: reader.register(r) for r in registers if r is not None}
        compared = {r: value for r, value in held.items() if isinstance(value, Value)}
        if len(compared) < len(held) or any(
            v.uniformity is Uniformity.LANE for v in compared.values()
        ):
            return False
        slopes = map(slope_of, compared.values())
        ends_a_row = any(map(is_coordinate, compared.values()))
        return all(
            slope.is_monotonic and (ends_a_row or self._is_outrun(site, compared, slope.span))
            for slope in slopes
            if slope.edges > MOST_EDGES
        )

    def _tests_signs(self, site: Site, kind: Comparison) -> bool:
        """As `(i ^ n) >= 0` does in a signed division."""
        tested, bound = self.ssa.operations[site.number].sources[:2]
        if not (kind.type.is_signed and kind.relation in _OF_SIGN and bound.is_zero):
            return False
        definition = None if tested.register is None else self.ssa.before(site, tested.register)
        if not isinstance(definition, Written):
            return False
        logic = self.ssa.operations[definition.site.number]
        if not isinstance(logic.kind, Arithmetic) or logic.kind.operator is not Operator.LOGIC:
            return False
        reader = SiteReader(self, definition.site, None)
        indices = [as_index(reader.value(source, site.number)) for source in logic.sources]
        return not logic.guard and all(index and may_be_an_index(index) for index in indices)

    def _is_outrun(self, test: Site, compared: dict[int, Value], span: int) -> bool:
        """In a loop a test parts the lanes anew on each trip, unless a trip outruns them all."""
        inner = self.forest.innermost.get(test.node)
        for loop in inner.outwards() if inner else ():
            steps = [
                max(self._least_step(test, register, loop), 1 << value.alignment)
                for register, value in compared.items()
                if self._changes_in(loop, test, register)
            ]
            if steps:
                return span <= max(steps)
        return True

    def _changes_in(self, loop: Loop, test: Site, register: int) -> bool:
        """A parameter that is loaded again does not."""
        sites = (site for site in self.ssa.producers(test, [register]) if site.node in loop.nodes)
        return any(self.ssa.operation(site.number).reads for site in sites)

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
        # A step that is worked out later in the trip may itself depend on the test.
        position = self.forest.position
        if (position[update.node], update.number) > (position[test.node], test.number):
            steps = (operand.register for operand in others if operand.register is not None)
            if any(self._changes_in(loop, update, step) for step in steps):
                return 0
        return math.prod(self._least_size(update, operand) for operand in others)

    def _least_size(self, site: Site, operand: Operand) -> int:
        held = SiteReader(self, site, None).value(operand, site.number)
        if not isinstance(held, Value):
            return 0
        if held.constant is not None:
            return min(held.constant, (1 << values.BITS) - held.constant)
        return 1 << min(held.alignment, values.trailing_zeros(held.cases))


def _without_edges(value: Value) -> Value:
    """A count of trips, such as `(n - i) / 256`, differs within a warp only where the data ends."""
    if value.uniformity is Uniformity.LANE or slope_of(value).edges > 1:
        return value
    warps = value.cases.reshape(len(value.cases), -1, WARP)
    is_level = (warps == warps[:, :, :1]).all(axis=2)
    if not is_level.any(axis=0).all():  # some warp always has that edge
        return value
    return values.unknown(Uniformity.WARP, min(value.alignment, values.trailing_zeros(value.cases)))
