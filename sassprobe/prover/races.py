"""The prover runs a launch in one order. That stands for every order only if nothing races."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sassprobe.errors import Unfinished
from sassprobe.ir.expr import Expr, Op
from sassprobe.prover.buffers import Buffers
from sassprobe.prover.code import Row
from sassprobe.prover.conditions import Condition
from sassprobe.prover.memory import Apart, Region, Request
from sassprobe.prover.work import TERM
from sassprobe.sass.kinds import Reduction, Scope, Space

_COMMUTING = (
    Reduction.ADD,
    Reduction.MIN,
    Reduction.MAX,
    Reduction.AND,
    Reduction.OR,
    Reduction.XOR,
)
_READ = "read"
_RACE = (
    "its results may depend on the order of its threads, through a race or an atomic; "
    "`sassprobe sanitize` finds races"
)
_EARLY = (
    "it may use an asynchronous copy's memory before awaiting it; `sassprobe sanitize` finds that"
)


class Accessor(NamedTuple):
    block: int
    barriers: int  # that the block has passed
    warp: int
    apart: Apart | None = None

    def is_unordered_with(self, other: Accessor) -> bool:
        if self.block != other.block:
            return True
        if self.barriers != other.barriers:
            return False
        if self.warp != other.warp:
            return True
        return bool(self.apart and other.apart and self.apart.is_unordered_with(other.apart))


class Touch(NamedTuple):
    offset: int
    bytes: int
    effect: Hashable  # two with the same effect and place may come in either order

    @property
    def writes(self) -> bool:
        return self.effect is not _READ


@dataclass
class _Copy:
    """A cp.async that may not have happened yet."""

    condition: Condition
    touches: list[tuple[Region, Touch]]
    commits: int = 0  # that its lane has surely made since


class WatchedBuffers(Buffers):
    """It notes who touches what. The lanes that are on one path run in step."""

    accessor = Accessor(0, 0, 0)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.fences: Counter[Scope] = Counter()  # that its lanes may have made
        self._touches: dict[Region, dict[Accessor, set[Touch]]] = {}
        self._latest: dict[bool, tuple[Region, Touch]] = {}  # the last read, and the last write
        self._copies: dict[tuple[int, int], list[_Copy]] = defaultdict(list)  # by warp and lane
        # How many of those copies touch a region's word, and whether they write it.
        self._in_flight: Counter[tuple[Region, int, bool]] = Counter()

    def _note(self, region: Region, offset: Expr, request: Request, effect: Hashable) -> None:
        accessor, kind = self._accessor_of(request), request.kind
        if kind and kind.atomic:
            is_integer = kind.type is None or kind.type.is_integer
            if is_integer and kind.atomic in (*_COMMUTING, Reduction.COUNT) and not kind.returns:
                # To other blocks, an atomic of a block's scope is a plain access.
                is_for_one_block = kind.scope is Scope.BLOCK and request.space is Space.GLOBAL
                effect = kind.atomic, kind.type, accessor.block if is_for_one_block else None
            else:  # even the lanes of one warp take turns in no known order
                accessor = accessor._replace(warp=~(32 * accessor.warp + request.lane))
        if offset.op is Op.CONST:
            touch = Touch(offset.detail, request.bytes, effect)
        else:
            is_alike_anywhere = effect is _READ or request.is_atomic
            touch = Touch(0, region.size, effect if is_alike_anywhere else object())
        self._record(region, accessor, touch)
        self._latest[touch.writes] = region, touch
        if self._in_flight:
            self._require_no_copy(region, touch)

    def _accessor_of(self, request: Request) -> Accessor:
        return self.accessor._replace(apart=request.apart) if request.apart else self.accessor

    def _record(self, region: Region, accessor: Accessor, touch: Touch) -> None:
        self._touches.setdefault(region, defaultdict(set))[accessor].add(touch)

    def _require_no_copy(self, region: Region, touch: Touch) -> None:
        for word in _words(touch):
            is_read = self._in_flight[region, word, False]
            if self._in_flight[region, word, True] or (is_read and touch.writes):
                raise Unfinished(_EARLY)

    def note_copy(self, destination: Request, source: Request | None) -> None:
        touches = [self._latest[True], *([self._latest[False]] if source else [])]
        copy = _Copy(destination.condition, touches)
        self._copies[self.accessor.warp, destination.lane].append(copy)
        self._in_flight.update(_places(copy))

    def commit_copies(self, lane: int, condition: Condition) -> None:
        for copy in self._copies.get((self.accessor.warp, lane), ()):
            copy.commits += self._is_covered(copy, condition)

    def await_copies(self, wait: Request, groups_left: int) -> None:
        """A copy also counts as made here, so that other warps need a barrier after the wait."""
        key, pending = (self.accessor.warp, wait.lane), []
        for copy in self._copies.pop(key, ()):
            if copy.commits <= groups_left or not self._is_covered(copy, wait.condition):
                pending.append(copy)
                continue
            self._in_flight.subtract(_places(copy))
            for region, touch in copy.touches:
                self._record(region, self._accessor_of(wait), touch)
        self._copies[key] = pending

    def _is_covered(self, copy: _Copy, condition: Condition) -> bool:
        """Whether the condition holds whenever the copy was started."""
        return self.run.conditions.both(copy.condition, condition) == copy.condition

    def fence(self, scope: Scope, lane: int, condition: Condition) -> None:
        self.fences[scope] += 1

    def has_read(self, region: Region) -> bool:
        touches = _each(self._touches.get(region, {}))
        return any(not touch.writes for _, touch in touches)

    def end_block(self) -> None:
        self.require_no_race([self.shared])
        self._copies.clear()
        self._in_flight.clear()

    def load_visible(self, request: Request) -> Row:
        region, offset = self.locate(request, writes=False)
        if not request.is_atomic:
            self._note(region, offset, request, _READ)
        return region.load(offset, request)

    def store_visible(self, request: Request, words: Row) -> None:
        region, offset = self.locate(request, writes=True)
        self._note(region, offset, request, object() if request.is_atomic else tuple(words))
        region.store(offset, request, words)

    def store_together(self, stores: Sequence[tuple[Request, Row]]) -> None:
        """If lanes write one place, any of them may win."""
        visible = [(request, words) for request, words in stores if self.is_visible(request)]
        first: dict[tuple[Region, Expr], Row] = {}
        for request, words in visible if len(visible) > 1 else ():
            region, offset = self.locate(self._resolved(request), writes=True)
            others = first.setdefault((region, offset), words)
            if offset.op is not Op.CONST or tuple(others) != tuple(words):
                self.run.refuse(request.condition, _RACE)
        super().store_together(stores)

    def require_no_race(self, regions: Sequence[Region]) -> None:
        """It then forgets these regions."""
        for region in regions:
            touches = self._touches.pop(region, {})
            writers: dict[int, list[tuple[Accessor, Touch]]] = defaultdict(list)  # by word
            for accessor, touch in _each(touches):
                if touch.writes:
                    self.run.work.spend(TERM * len(_words(touch)))
                    for word in _words(touch):
                        writers[word].append((accessor, touch))
            for accessor, touch in _each(touches if writers else {}):
                for word in _words(touch):
                    for writer, write in writers.get(word, ()):
                        if accessor.is_unordered_with(writer) and _conflict(touch, write):
                            raise Unfinished(_RACE)


def _each(touches: dict[Accessor, set[Touch]]) -> Iterator[tuple[Accessor, Touch]]:
    return ((accessor, touch) for accessor, made in touches.items() for touch in made)


def _words(touch: Touch) -> range:
    return range(touch.offset // 4, -(-(touch.offset + touch.bytes) // 4))


def _places(copy: _Copy) -> Iterator[tuple[Region, int, bool]]:
    return ((region, w, touch.writes) for region, touch in copy.touches for w in _words(touch))


def _conflict(a: Touch, b: Touch) -> bool:
    return a != b and a.offset < b.offset + b.bytes and b.offset < a.offset + a.bytes
