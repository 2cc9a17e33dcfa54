"""Lanes on a loop's first trip, where what it carries is known exactly.

What happens on one trip does happen, so it proves a fault that the loop as a whole hides.
"""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.analysis.lanes.domain import AbstractValue, Cause, Unknown
from sassprobe.analysis.lanes.queries import Source
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.ssa import Phi
from sassprobe.sass.operands import is_predicate
from sassprobe.semantics.meaning import Special


class FirstTrip(Lanes):
    """Of every loop. What a loop leaves behind is not known."""

    def _at_header(self, phi: Phi) -> AbstractValue:
        return self._merged(phi)

    def seen_from(self, node: int, definition: Source) -> AbstractValue:
        loop = self.forest.innermost.get(definition.node)
        if loop is None or node in loop.nodes:
            return self._answer(definition)
        if is_predicate(definition.register):
            return self.threads.unknown(Uniformity.LANE, is_guess=True)
        return Unknown(Cause(self._start(definition.node), "comes out of the loop"))


class OneBlock(FirstTrip):
    """The first trips of one block of a given launch. With its index known, it can divide."""

    def at_index(self, index: Sequence[int]) -> OneBlock:
        axes = Special.BLOCK_X, Special.BLOCK_Y, Special.BLOCK_Z
        self.specials = {axis.value: number for axis, number in zip(axes, index, strict=True)}
        return self
