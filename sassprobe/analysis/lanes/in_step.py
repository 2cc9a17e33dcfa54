"""Lanes as they are away from the edge of the data, with run-time strides kept apart.

A test such as `i < n` parts the lanes of one warp, where the data ends. In every other warp they
stay in step, and here all warps do. A test that can part a warp in many places is left as it is.
These values can show that an access is cheap. They are no ground for a figure or a finding.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.bits import may_be_an_index
from sassprobe.analysis.lanes.domain import AbstractValue, Strided
from sassprobe.analysis.lanes.solver import Lanes, SiteReader
from sassprobe.analysis.lanes.threads import PredicateMask, Uniformity
from sassprobe.analysis.lanes.values import Untraceable, Value
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Guard, Site
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.kinds import Arithmetic, Comparison, Operator
from sassprobe.sass.operands import Operand

_MOST_EDGES = 2  # in one warp, for one test
_SCATTERING = 0x9E3779B1  # its odd multiples stand for strides that have nothing in common


class _Slope(NamedTuple):
    """How a value changes from lane to lane, in its worst warp."""

    edges: int  # how many lanes differ from the one before
    is_monotonic: bool  # but for one step back
    span: int


@lru_cache(maxsize=1024)
def _slope_of(value: Value) -> _Slope:
    rises = np.diff(value.cases.reshape(-1, WARP), axis=1).view(np.int32)
    ups, downs = (rises > 0).sum(axis=1), (rises < 0).sum(axis=1)
    span = np.abs(rises.astype(np.int64)).sum(axis=1).max()
    turns = np.minimum(ups, downs).max()
    return _Slope(int((ups + downs).max()), bool(turns < _MOST_EDGES), int(span))


def _is_index(value: Value) -> bool:
    """Whether it is the same in a warp's lanes, or rises or falls along them."""
    is_by_lane = value.variation is Uniformity.LANE
    return value.uniformity is not Uniformity.LANE and (
        not is_by_lane or _slope_of(value).is_monotonic
    )


class InStep(Lanes):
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
                return self._scattered(held, site, reader)
            return self._clamped(site, reader) or self._high_word(site, register, guard) or held
        return held

    def _clamped(self, site: Site, reader: SiteReader) -> Value | None:
        """The minimum or maximum of an index and a bound is one of them in a whole warp."""
        operation = self.ssa.operations[site.number]
        kind = operation.kind
        if not isinstance(kind, Arithmetic) or kind.operator is not Operator.EXTREME:
            return None
        sides = [reader.value(source, site.number) for source in operation.sources]
        known = [side for side in sides if isinstance(side, Value) and _is_index(side)]
        if len(known) != 2 or len(sides) != 2 or not kind.type.is_integer or kind.type.bits != 32:
            return None
        return values.one_of(known[0], known[1], Uniformity.WARP)

    def _high_word(self, site: Site, register: int, guard: Guard | None) -> Value | None:
        """That of a 64-bit index changes only where its low word wraps around."""
        operation = self.ssa.operations[site.number]
        is_wide = not {"WIDE", "64"}.isdisjoint(operation.modifiers)
        if not is_wide or (operation.writes or ())[1:2] != (register,):
            return None
        low = self._result(site, register - 1, guard)
        is_index = isinstance(low, Value) and _is_index(low) and may_be_an_index(low)
        return values.unknown(Uniformity.WARP) if is_index else None

    def _scattered(self, product: Strided, site: Site, reader: SiteReader) -> AbstractValue:
        """A run-time stride gets its worst value, at which no two rows share a sector."""
        operation = self.ssa.operations[site.number]
        kind = operation.kind
        is_product = isinstance(kind, Arithmetic) and kind.operator is Operator.MULTIPLY_ADD
        if not is_product or not set(operation.modifiers) <= {"WIDE", "U32"}:
            return product
        addend = reader.value(operation.sources[2], site.number)
        if not isinstance(addend, Value):
            return product
        stride = np.uint32(_SCATTERING * (2 * site.number + 1) & values.ONES)
        try:
            return values.add(values.of(product.multiples * stride, 0, Uniformity.WARP), addend)
        except Untraceable:
            return product

    def _is_edge_test(self, site: Site, reader: SiteReader) -> bool:
        """High words are passed over, since their low words have been tested."""
        operation = self.ssa.operations[site.number]
        kind = operation.kind
        if not isinstance(kind, Comparison | Arithmetic) or not kind.type.is_integer:
            return False
        if isinstance(kind, Arithmetic) and kind.operator is not Operator.ADD:  # which has a carry
            return False
        masks = map(reader.predicate, operation.predicates)
        if any(mask.open and mask.uniformity is Uniformity.LANE for mask in masks):
            return False
        if isinstance(kind, Comparison) and kind.is_extended:
            return True
        registers = (source.register for source in operation.sources)
        held = {r: reader.register(r) for r in registers if r is not None}
        compared = {r: value for r, value in held.items() if isinstance(value, Value)}
        if len(compared) < len(held) or any(
            v.uniformity is Uniformity.LANE for v in compared.values()
        ):
            return False
        slopes = (_slope_of(v) for v in compared.values() if v.variation is Uniformity.LANE)
        return all(
            slope.is_monotonic and self._is_outrun(site, compared, slope.span)
            for slope in slopes
            if slope.edges > _MOST_EDGES
        )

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


def _without_edges(value: Value) -> Value:
    """A count of trips, such as `(n - i) / 256`, differs within a warp only where the data ends."""
    if value.uniformity is Uniformity.LANE or _slope_of(value).edges > 1:
        return value
    warps = value.cases.reshape(len(value.cases), -1, WARP)
    is_level = (warps == warps[:, :, :1]).all(axis=2)
    if not is_level.any(axis=0).all():  # some warp always has that edge
        return value
    return values.unknown(Uniformity.WARP, min(value.alignment, values.trailing_zeros(value.cases)))
