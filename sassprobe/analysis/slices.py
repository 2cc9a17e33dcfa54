"""A register's value as an expression of what it was computed from."""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.analysis.body import Body
from sassprobe.analysis.ssa import Definition, Site, Written
from sassprobe.errors import SassprobeError
from sassprobe.ir.expr import Expr, const, inputs_of, select, substitute, variable
from sassprobe.sass.operands import is_predicate
from sassprobe.semantics import lift
from sassprobe.semantics.meaning import Constant, Register, Result

_DEEPEST = 40  # instructions; anything further back is unknown
_WORD_BYTES = 4


def launch_words(body: Body) -> dict[Expr, Expr]:
    """The block's shape, and what a LAUNCH says of the grid and the arguments."""
    first = body.function.arch.block_shape_offset
    words = {first + _WORD_BYTES * axis: side for axis, side in enumerate(body.block)}
    words |= body.function.given_constants()
    return {variable(Constant(0, offset)): const(word) for offset, word in words.items()}


class Slices:
    """What a phi or a load gives is a variable."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._known: dict[Definition, Expr] = {}

    def at(self, site: Site, expr: Expr, depth: int = 0) -> Expr:
        """`expr` reads registers as they are just before that instruction."""
        inputs = {}
        for unknown in inputs_of([expr]):
            if isinstance(unknown.detail, Register):
                definition = self._body.ssa.before(site, unknown.detail.number)
                inputs[unknown] = self._value(definition, depth + 1)
            elif isinstance(unknown.detail, Result):
                inputs[unknown] = variable((site, unknown.detail), unknown.width)
        return substitute([expr], inputs)[0]

    def leaving(self, nodes: Sequence[int], register: int) -> Expr | None:
        """None unless all those nodes agree."""
        values = {self._value(self._body.ssa.leaving(node, register), 0) for node in nodes}
        return values.pop() if len(values) == 1 else None

    def _value(self, definition: Definition, depth: int) -> Expr:
        if definition not in self._known:
            value = variable(definition, 1 if is_predicate(definition.register) else 32)
            if isinstance(definition, Written) and depth < _DEEPEST:
                value = self._written(definition, value, depth)
            self._known[definition] = value
        return self._known[definition]

    def _written(self, definition: Written, unknown: Expr, depth: int) -> Expr:
        site, body = definition.site, self._body
        try:
            meaning = lift(body.ssa.operation(site.number), body.function.arch)
        except SassprobeError:
            return unknown
        written = meaning.writes.get(definition.register)
        if written is None:
            return unknown
        kept = variable(Register(definition.register), unknown.width)
        return self.at(site, select(meaning.guard, written, kept), depth)
