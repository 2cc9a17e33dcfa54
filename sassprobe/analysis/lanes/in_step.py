"""Lanes as they are away from the edge of the data, with run-time strides kept apart.

A test such as `i < n` parts the lanes of one warp, where the data ends. In every other warp they
stay in step, and here all warps do. A test that can part a warp in many places is left as it is.
The same goes for the end of a row, where a flat index is divided into coordinates.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import merging, values
from sassprobe.analysis.lanes.bits import may_be_an_index
from sassprobe.analysis.lanes.domain import AbstractValue, Strided, resting_on
from sassprobe.analysis.lanes.queries import Query
from sassprobe.analysis.lanes.quotients import MOST_EDGES, Quotients, as_index, slope_of
from sassprobe.analysis.lanes.solver import Lanes, SiteReader
from sassprobe.analysis.lanes.threads import PredicateMask, Uniformity
from sassprobe.analysis.lanes.values import Untraceable, Value
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Guard, Phi, Site, Written
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.kinds import Arithmetic, Comparison, Operator, Relation
from sassprobe.sass.operands import Operand

_MANY_ROWS = 16  # in one warp
_MANY_DIMENSIONS, _SAMPLED = 8, 2
_OF_COORDINATES = int(Assumption.LONG_ROWS | Assumption.DENSE)
_WITH_CARRY = Operator.ADD, Operator.MULTIPLY_ADD
_OF_SIGN = Relation.GE, Relation.LT
_SCATTERING = 0x9E3779B1  # its odd multiples stand for strides that have nothing in common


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
            reader = SiteReader(self, site, guard)
            if isinstance(held, Strided):
                return self._with_stride(held, site, reader)
            return self._clamped(site, reader) or held
        return held

    def _work_out(self, query: Query) -> AbstractValue:
        return self._by_its_lanes(super()._work_out(query))

    def _around_loop(self, phi: Phi, trial: AbstractValue) -> AbstractValue:
        return self._by_its_lanes(super()._around_loop(phi, trial))

    def _by_its_lanes(self, held: AbstractValue) -> AbstractValue:
        """A coordinate or an offset may also be a constant, as for a size of 0. That costs less."""
        if not (isinstance(held, Value) and held.family and self._grounds & _OF_COORDINATES):
            return held
        if held.uniformity is Uniformity.LANE:
            return held
        return _without_level_cases(held.cases.tobytes(), len(held.cases)) or held

    def ways_into(self, phi: Phi) -> list[int]:
        """The predecessors whose values count."""
        return self._solve(lambda: self._sampled_ways(phi)) or self.ssa.graph.predecessors[phi.node]

    def _sampled_ways(self, phi: Phi) -> list[int]:
        """A few of the ways into a phi, if they stand for the rest. Otherwise none."""
        ways = sorted(self.paths.arriving(phi.node))
        if len(ways) == 2 and self.ssa.graph.in_helpers:
            # The division of small operands gives what the call for large ones would.
            for small, large in (ways, ways[::-1]):
                if self._follows_helper(large) and self._divides(small):
                    return [small]
        elif len(ways) >= _MANY_DIMENSIONS:
            # These are the exits of an unrolled loop over a tensor's dimensions.
            offsets = self._arriving(phi, ways[:_SAMPLED])
            is_known = all(isinstance(offset, Value) for offset in offsets)
            if is_known and _varies_under(Assumption.DENSE, offsets[-1]):
                return ways[:_SAMPLED]
        return []

    def _follows_helper(self, node: int) -> bool:
        graph = self.ssa.graph
        return node not in graph.in_helpers and graph.in_helpers.issuperset(
            graph.predecessors[node]
        )

    def _divides(self, node: int) -> bool:
        kinds = (self.ssa.operations[number].kind for number in self.ssa.graph.spans[node])
        return any(isinstance(kind, Arithmetic) and kind.function == "RCP" for kind in kinds)

    def _arriving(self, phi: Phi, ways: list[int]) -> list[AbstractValue]:
        return [self.seen_from(phi.node, self.ssa.leaving(way, phi.register)) for way in ways]

    def _merged(self, phi: Phi) -> AbstractValue:
        ways = self._sampled_ways(phi)
        if not ways:
            return super()._merged(phi)
        return merging.one_of(
            self._arriving(phi, ways), Uniformity.WARP, self._start(phi.node), self.threads
        )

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

    def _with_stride(self, product: Strided, site: Site, reader: SiteReader) -> AbstractValue:
        """A run-time stride gets a value, and the result says which."""
        operation = self.ssa.operations[site.number]
        kind = operation.kind
        is_product = isinstance(kind, Arithmetic) and kind.operator is Operator.MULTIPLY_ADD
        if not is_product or not set(operation.modifiers) <= {"WIDE", "U32"}:
            return product
        *factors, addend = (reader.value(source, site.number) for source in operation.sources)
        if not isinstance(addend, Value):
            return product
        if coordinate := next(
            (f for f in factors if isinstance(f, Value) and _is_coordinate(f)), None
        ):
            is_longer = slope_of(coordinate).span > slope_of(addend).span
            if _varies_under(Assumption.DENSE, addend) and not is_longer:
                return addend  # only one coordinate runs along the lanes
            stride, assumption = 1, Assumption.DENSE
        elif len(set(product.multiples[0, :WARP].tolist())) < _MANY_ROWS:
            stride, assumption = _SCATTERING * (2 * site.number + 1), Assumption.WORST_STRIDES
        else:
            stride, assumption = 1, Assumption.UNIT_STRIDE
        rows = values.of(product.multiples * np.uint32(stride & values.ONES), 0, Uniformity.WARP)
        try:
            return resting_on(values.add(rows, addend), assumption)
        except Untraceable:
            return product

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
        ends_a_row = any(map(_is_coordinate, compared.values()))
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
        return math.prod(self._least_size(update, operand) for operand in others)

    def _least_size(self, site: Site, operand: Operand) -> int:
        held = SiteReader(self, site, None).value(operand, site.number)
        if not isinstance(held, Value):
            return 0
        if held.constant is not None:
            return min(held.constant, (1 << values.BITS) - held.constant)
        return 1 << min(held.alignment, values.trailing_zeros(held.cases))


def _varies_under(assumption: Assumption, word: AbstractValue) -> bool:
    if not isinstance(word, Value):
        return False
    return word.variation is Uniformity.LANE and bool(assumption & word.assumptions)


def _is_coordinate(word: AbstractValue) -> bool:
    """Whether it is what a division by a run-time size has left of a flat index."""
    return _varies_under(Assumption.LONG_ROWS, word)


def has_stride(word: AbstractValue) -> bool:
    """Whether a run-time stride lies between its lanes, which was taken to be one."""
    return _varies_under(Assumption.DENSE | Assumption.UNIT_STRIDE, word)


@lru_cache(maxsize=1024)
def _without_level_cases(numbers: bytes, count: int) -> Value | None:
    """None unless that leaves just one case."""
    cases = np.frombuffer(numbers, np.uint32).reshape(count, -1)
    rising = [case[None] for case in cases if values.variation(case[None]) is Uniformity.LANE]
    return values.of(rising[0], 0, Uniformity.WARP) if len(rising) == 1 else None


def _without_edges(value: Value) -> Value:
    """A count of trips, such as `(n - i) / 256`, differs within a warp only where the data ends."""
    if value.uniformity is Uniformity.LANE or slope_of(value).edges > 1:
        return value
    warps = value.cases.reshape(len(value.cases), -1, WARP)
    is_level = (warps == warps[:, :, :1]).all(axis=2)
    if not is_level.any(axis=0).all():  # some warp always has that edge
        return value
    return values.unknown(Uniformity.WARP, min(value.alignment, values.trailing_zeros(value.cases)))
