"""How a global access moves from one trip to the next, and from one block to the next.

Its address is evaluated for a made-up launch, in which every argument is the same large number. The
figures are good for comparing two builds of a kernel, and are not those of any real launch.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.body import Body
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.slices import Slices, launch_words
from sassprobe.analysis.ssa import Phi
from sassprobe.ir.evaluate import signed
from sassprobe.ir.expr import Expr, const, inputs_of, substitute
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.kinds import SpecialRead
from sassprobe.semantics.meaning import Constant, Special, register

_ARGUMENT, _FAR_BLOCK = 4096, 1001
_MOST_PHIS = 8  # in a row, that are followed back
_BLOCK_INDICES = Special.BLOCK_X, Special.BLOCK_Y, Special.BLOCK_Z


class Strides:
    def __init__(self, body: Body) -> None:
        self._body, self._slices, self._words = body, Slices(body), launch_words(body)

    def by_trip(self, access: Access, loop: Loop) -> int:
        """In bytes. 0 if it stays, or if that is not known."""
        address, following = self._address(access), {}
        for carried in inputs_of([address]):
            phi = carried.detail
            if isinstance(phi, Phi) and phi.node in loop.headers:
                value = self._slices.leaving(loop.latches[:1], phi.register)
                following[carried] = carried if value is None else value
        (later,) = substitute([address], following)
        return abs(self._value(self._at_first(later) - self._at_first(address), {}))

    def by_block(self, access: Access) -> int:
        """In bytes, along the grid's first axis that it uses. 0 if blocks share its addresses."""
        address = self._at_first(self._address(access))
        origin, steps = self._value(address, {}), []
        for index in self._block_indices:
            near, far = (self._value(address - origin, {index: at}) for at in (1, _FAR_BLOCK))
            steps.append(abs(near) if (far - near * _FAR_BLOCK) % 2**32 == 0 else 0)
        return steps[0] if steps and all(steps) else 0

    def differs_by_lane(self, access: Access) -> bool:
        address = self._at_first(self._address(access))
        next_lane = {Special.THREAD_X: 1, Special.LANE: 1}
        return self._value(address, next_lane) != self._value(address, {})

    def is_streamed(self, access: Access, loops: list[Loop]) -> bool:
        """Whether each lane, each block and each trip of these loops has new bytes."""
        if not (self.by_block(access) and self.differs_by_lane(access)):
            return False
        return all(self.by_trip(access, loop) >= WARP * access.size for loop in loops)

    @cached_property
    def _block_indices(self) -> list[Special]:
        reads = (o for o in self._body.operations if isinstance(o.kind, SpecialRead))
        names = {operation.operands[-1].text for operation in reads}
        return [index for index in _BLOCK_INDICES if index.value in names]

    def _address(self, access: Access) -> Expr:
        """Its low word."""
        numbers = (term.register for term in access.operand.terms)
        return self._slices.at(
            access.site, sum((register(n) for n in numbers if n is not None), const(0))
        )

    def _at_first(self, expr: Expr) -> Expr:
        """On the first trip of each loop, and on one of the ways that lead here."""
        graph, forest = self._body.graph, self._body.forest
        for _ in range(_MOST_PHIS):
            values = {}
            for unknown in inputs_of([expr]):
                if isinstance(phi := unknown.detail, Phi):
                    ways = graph.predecessors[phi.node]
                    entering = [way for way in ways if not forest.is_back_edge(way, phi.node)]
                    if (value := self._slices.leaving(entering[:1], phi.register)) is not None:
                        values[unknown] = value
            if not values:
                break
            (expr,) = substitute([expr], values)
        return expr

    def _value(self, expr: Expr, place: Mapping[Special, int]) -> int:
        """What is loaded counts as zero."""
        values = {}
        for unknown in inputs_of([expr]):
            number = _ARGUMENT if isinstance(unknown.detail, Constant) else 0
            values[unknown] = const(place.get(unknown.detail, number), unknown.width)
        return signed(substitute([expr], values | self._words)[0].value or 0, expr.width)
