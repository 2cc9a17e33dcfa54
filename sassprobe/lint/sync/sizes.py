"""Which of a kernel's parameters give the size of its problem.

Such a parameter is compared with an index that has the block's in it, or it ends a loop that takes
a tile at a time. No kernel needs it to be small.
"""

from __future__ import annotations

from collections.abc import Hashable

from sassprobe.analysis.lanes.values import Value
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.evaluation import Evaluator, View
from sassprobe.lint.sync.inputs import BLOCK_INDICES
from sassprobe.lint.sync.program import Compute, Program
from sassprobe.lint.sync.state import Group
from sassprobe.lint.sync.symbols import INPUTS, Symbol
from sassprobe.sass.operands import Kind, Operand

_TILES = range(16, 1 << 16)  # the elements that one trip may take


class Sizes:
    def __init__(self, program: Program, evaluator: Evaluator) -> None:
        self._program, self._evaluator = program, evaluator
        self._inputs = evaluator.inputs
        self._origins = 0

    @property
    def found(self) -> frozenset[Hashable]:
        return self._inputs.named_by(self._origins)

    def note(self, comparison: Compute, group: Group, view: View) -> None:
        sides = [self._side(view, operand) for operand in comparison.operation.sources[:2]]
        blocks = masks.union(self._inputs.origin_of(index.value) for index in BLOCK_INDICES)
        for bound, other in zip(sides, reversed(sides), strict=True):
            origins = bound.origins & INPUTS
            if masks.is_single(origins) and (other.origins & blocks or self._is_tile(other, group)):
                self._origins |= origins

    def _side(self, view: View, operand: Operand) -> Symbol:
        symbol = self._evaluator.operand(view, operand)
        if operand.kind is Kind.CONSTANT:
            return Symbol(symbol.value, self._inputs.origin_of((operand.bank, int(operand.value))))
        return symbol

    def _is_tile(self, counter: Symbol, group: Group) -> bool:
        """Whether it is where the second tile starts, in a loop with a barrier."""
        if not group.frames or not isinstance(counter.value, Value):
            return False
        frame = group.frames[-1]
        is_first_step = not frame.trip and (counter.value.constant or 0) in _TILES
        return is_first_step and frame.loop in self._program.loops_with_barriers
