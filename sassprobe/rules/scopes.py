"""From a rule's scopes to the parts of a function in which it must hold."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from sassprobe.analysis import regions
from sassprobe.analysis.body import Body
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.regions import Region
from sassprobe.errors import InputError
from sassprobe.rules.assertions import Scope, Where
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction

_BY_ANCHORS = {
    Where.BEFORE: regions.before,
    Where.AFTER: regions.after,
    Where.UNTIL: regions.until,
    Where.BETWEEN: regions.between,
}


class Absent(Exception):
    """What a scope names is not there. The text says what."""


class NamedLoop(NamedTuple):
    """Enough to tell a reader which loop is meant."""

    name: str
    address: int
    closing: int  # the address of its back edge, which has the line of the `for`

    @classmethod
    def of(cls, loop: Loop, name: str) -> NamedLoop:
        return cls(name, loop.address, loop.closing)


class _Outside:
    def __init__(self, region: Region) -> None:
        self._region = region

    def __contains__(self, address: object) -> bool:
        return address not in self._region


class _Lazy:
    """A region that is worked out only if something is looked up in it."""

    def __init__(self, scope: Scope, anchors: list[list[Instruction]], body: Body) -> None:
        self._arguments = scope, anchors, body
        self._region: Container[int] | None = None

    def __contains__(self, address: object) -> bool:
        if self._region is None:
            scope, anchors, body = self._arguments
            if anchors:
                graph = body.graph_with(mark for marks in anchors for mark in marks)
                self._region = _BY_ANCHORS[scope.where](graph, *anchors)  # type: ignore[operator]
            else:
                in_loops = body.in_loops
                self._region = in_loops if scope.where is Where.IN_LOOP else _Outside(in_loops)
        return address in self._region


class Part(Collection[int]):
    """The addresses within all of a rule's scopes."""

    def __init__(
        self,
        body: Body,
        within: Sequence[Container[int]],
        loop: NamedLoop | None,
        whole_loop: Loop | None = None,
    ) -> None:
        self._body, self._within, self.loop, self.whole_loop = body, within, loop, whole_loop

    def __contains__(self, address: object) -> bool:
        return all(address in region for region in self._within)

    def __iter__(self) -> Iterator[int]:
        end = self._body.code.size() * INSTRUCTION_BYTES
        return filter(self.__contains__, range(0, end, INSTRUCTION_BYTES))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _anchor(pattern: Pattern, body: Body) -> list[Instruction]:
    if not (found := pattern.find(body)):
        raise Absent(f"there is no {pattern}")
    return found


def _loops(scope: Scope, body: Body) -> list[tuple[Loop, NamedLoop]]:
    if scope.where is Where.IN_MAIN_LOOP:
        if body.loops.main is None:
            others = ", apart from waits and libraries' slow paths" if body.forest.loops else ""
            raise Absent(f"there is no loop{others}")
        return [(body.loops.main, NamedLoop.of(body.loops.main, "the main loop"))]
    (pattern,) = scope.anchors
    marks = pattern.find(body, body.in_loops) if body.code.histogram(pattern.opcodes) else []
    loops = body.loops.holding(mark.address for mark in marks) if marks else []
    if not loops:
        raise Absent(f"there is no loop with {pattern}")
    return [(loop, NamedLoop.of(loop, "the loop")) for loop in loops]


def parts(scopes: Sequence[Scope], body: Body) -> list[Part]:
    """One for each loop that the scopes choose, or else just one."""
    common: list[Container[int]] = []
    choices = []
    for scope in scopes:
        if scope.where in (Where.IN_MAIN_LOOP, Where.IN_LOOP_WITH):
            choices.append(_loops(scope, body))
        elif scope.where is Where.UNTIL:
            first, last = scope.anchors
            common.append(_Lazy(scope, [_anchor(first, body), last.find(body)], body))
        else:
            common.append(_Lazy(scope, [_anchor(pattern, body) for pattern in scope.anchors], body))
    if not choices:
        return [Part(body, common, None)]

    found = []
    for chosen in product(*choices):
        inner, name = min(chosen, key=lambda choice: len(choice[0].region))
        if all(inner.address in loop.region for loop, _ in chosen):
            found.append(Part(body, [inner.region, *common], name, inner))
    if not found:
        raise Absent("its scopes name different loops")
    return found


def whole_loops(scopes: Sequence[Scope], body: Body) -> list[Part]:
    """For a figure of a whole loop. Scopes that name none choose among the innermost ones."""
    candidates = parts(scopes or [Scope(Where.IN_MAIN_LOOP)], body)
    if candidates[0].whole_loop is None:
        candidates = [
            Part(body, [loop.region, candidates[0]], NamedLoop.of(loop, "the loop"), loop)
            for loop in body.loops.innermost
        ]
    sizes = [
        (len(part), len(part.whole_loop.region) if part.whole_loop else 0) for part in candidates
    ]
    if any(0 < inside < whole for inside, whole in sizes):
        raise InputError("cycles are of a whole loop, and its scopes take in only a part of one")
    if not (found := [part for part, (inside, _) in zip(candidates, sizes, strict=True) if inside]):
        raise Absent(" ".join(["there is no loop", *(str(s) for s in scopes if s.anchors)]))
    return found
