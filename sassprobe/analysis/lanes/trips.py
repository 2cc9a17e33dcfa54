"""Lanes on a loop's first or second trip, where what it carries is known exactly.

What happens on one trip does happen, so it proves a fault that the loop as a whole hides.
"""

from __future__ import annotations

from sassprobe.analysis.ssa import Definition
from sassprobe.analysis.lanes import merging
from sassprobe.analysis.lanes.merging import Held, Lost
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.threads import Spread
from sassprobe.analysis.loops import Loop
from sassprobe.sass.operands import is_predicate


class FirstTrip(Lanes):
    """Of every loop. What a loop leaves behind is not known."""

    def _at_header(self, key: Definition) -> Held:
        return self._merged(key[0], key[2])

    def seen_from(self, node: int, definition: Definition) -> Held:
        loop = self.forest.innermost.get(definition[0])
        if loop is None or node in loop.nodes:
            return self.held(definition)
        if is_predicate(max(definition[2], ~definition[2])):
            return self.threads.unknown(Spread.LANE, is_guess=True)
        return Lost(self._start(definition[0]), "comes out of the loop")


class SecondTrip(FirstTrip):
    """Of one loop, and the first of the others."""

    first: FirstTrip
    loop: Loop

    def _at_header(self, key: Definition) -> Held:
        node, _, register = key
        if node not in self.loop.headers:
            return super()._at_header(key)
        held = [self.first.leaving(latch, register) for latch in self.loop.latches]
        return merging.one_of(held, Spread.BLOCK, self._start(node), self.threads)
