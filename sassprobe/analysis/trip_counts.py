"""How often a loop runs, where its code says so.

The test that ends the loop is written as an expression of the registers that the loop carries, and
those are stepped from their first values.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.slices import Slices, launch_words
from sassprobe.analysis.ssa import Phi, Site
from sassprobe.errors import SassprobeError
from sassprobe.ir.evaluate import signed
from sassprobe.ir.expr import Expr, Op, const, inputs_of, substitute, walk
from sassprobe.isa.occupancy import WARP
from sassprobe.semantics import lift
from sassprobe.semantics.meaning import Exit, Jump, Special

_MOST_CARRIED, _MOST_STEPPED = 4, 40  # registers; trips that are tried one by one
_REMAINDER_MASKS = (1, 3, 7, 15, 31)


class Trips(NamedTuple):
    times: int
    is_remainder: bool  # it runs at most that often, for the rest of a division by a power of two


class _Counter(NamedTuple):
    leaves: Expr  # whether this trip is the last
    first: dict[Expr, Expr]  # by the variable of each register that the loop carries
    following: dict[Expr, Expr]


def trips_of(body: Body, loop: Loop) -> Trips | None:
    """For a block's first warp. None if it depends on the data, the lane or unknown arguments."""
    try:
        counter = _counter(body, loop)
    except SassprobeError:
        return None
    if counter is None:
        return None
    first, last = (_trips(_given(counter, _place(lane))) for lane in (0, WARP - 1))
    if first and last and abs(first - last) <= 1:
        return Trips(max(first, last), is_remainder=False)
    for expr in walk([counter.leaves, *counter.first.values()]):
        is_remainder = expr.op is Op.AND and expr.args[1].value in _REMAINDER_MASKS
        if is_remainder and (most := _trips(_given(counter, {expr: expr.args[1]}))):
            return Trips(most, is_remainder=True)
    return None


def _place(lane: int) -> dict[Expr, Expr]:
    numbers = {Special.THREAD_X: lane, Special.LANE: lane, Special.THREAD_Y: 0, Special.THREAD_Z: 0}
    return {special.word: const(number) for special, number in numbers.items()}


def _with(table: Mapping[Expr, Expr], known: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
    return dict(zip(table, substitute(list(table.values()), known), strict=True))


def _given(counter: _Counter, known: Mapping[Expr, Expr]) -> _Counter:
    (leaves,) = substitute([counter.leaves], known)
    return _Counter(leaves, _with(counter.first, known), _with(counter.following, known))


def _trips(counter: _Counter) -> int | None:
    state = counter.first
    for trip in range(1, _MOST_STEPPED):
        leaves = substitute([counter.leaves], state)[0].value
        if leaves != 0:
            return trip if leaves else None
        state = _with(counter.following, state)
    return _trips_by_addition(counter)


def _trips_by_addition(counter: _Counter) -> int | None:
    """If each register only gains a constant, the loop ends as one nears a number in its test."""
    steps = {}
    for carried, following in counter.following.items():
        is_sum = following.op is Op.ADD and following.args[0] is carried
        step, first = following.args[1].value if is_sum else None, counter.first[carried].value
        if not step or first is None:
            return None
        steps[carried] = signed(first, carried.width), signed(step, carried.width)

    def leaves_after(trips: int) -> bool:
        state = {c: const(first + trips * step, c.width) for c, (first, step) in steps.items()}
        return bool(substitute([counter.leaves], state)[0].value)

    numbers = {signed(e.detail, e.width) for e in walk([counter.leaves]) if e.op is Op.CONST}
    near = {
        (sign * number - first) // step + shift
        for first, step in steps.values()
        for number in {0, *numbers}
        for sign in (1, -1)
        for shift in range(-2, 3)
    }
    ends = (n for n in sorted(near) if n > 0 and leaves_after(n) and not leaves_after(n - 1))
    return next((earlier + 1 for earlier in ends), None)


def _counter(body: Body, loop: Loop) -> _Counter | None:
    slices, (header, *other_headers) = Slices(body), loop.headers
    tests = list(_tests(body, loop, slices))
    if other_headers or len(tests) != 1:
        return None
    ((node, leaves),) = tests
    if not all(body.dominators.dominates(node, latch) for latch in loop.latches):
        return None
    entering = [p for p in body.graph.predecessors[header] if p not in loop.nodes]
    counter, pending = _Counter(leaves, {}, {}), inputs_of([leaves])
    while pending:
        carried = pending.pop()
        phi = carried.detail
        if not isinstance(phi, Phi) or phi.node != header or carried in counter.first:
            continue
        first, following = (slices.leaving(at, phi.register) for at in (entering, loop.latches))
        if first is None or following is None or len(counter.first) == _MOST_CARRIED:
            return None
        counter.first[carried], counter.following[carried] = first, following
        pending += inputs_of([following])
    return _given(counter, launch_words(body))


def _tests(body: Body, loop: Loop, slices: Slices) -> Iterator[tuple[int, Expr]]:
    """Each node at which a thread may leave the loop, and when it does."""
    graph, exits = body.graph, dict(loop.exits)
    for node in loop.nodes:
        jump = graph.jump(node)
        if jump is None or (node not in exits and jump.targets):
            continue
        site = Site(node, graph.spans[node][-1])
        meaning = lift(body.operations[site.number], body.function.arch)
        for effect in meaning.effects:
            if isinstance(effect, Exit) or (isinstance(effect, Jump) and node in exits):
                jumps = slices.at(site, meaning.guard & effect.when)
                is_by_jump = isinstance(effect, Exit) or graph.is_jump(node, exits[node])
                yield node, jumps if is_by_jump else ~jumps
