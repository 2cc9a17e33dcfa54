"""The prover runs a launch in one order. That stands for every order only if nothing races."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from sassprobe.errors import Unfinished
from sassprobe.ir.expr import Expr, Op
from sassprobe.prover.buffers import Buffers
from sassprobe.prover.code import Row
from sassprobe.prover.memory import Region, Request
from sassprobe.prover.work import TERM
from sassprobe.sass.kinds import Reduction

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


class Accessor(NamedTuple):
    block: int
    barriers: int  # that the block has passed
    warp: int

    def is_unordered_with(self, other: Accessor) -> bool:
        is_same_stretch = self.barriers == other.barriers
        return self.block != other.block or (is_same_stretch and self.warp != other.warp)


class Touch(NamedTuple):
    offset: int
    bytes: int
    effect: Hashable  # two with the same effect and place may come in either order


class WatchedBuffers(Buffers):
    """It notes who touches what. A warp's lanes are taken to run in step."""

    accessor = Accessor(0, 0, 0)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._touches: dict[Region, dict[Accessor, set[Touch]]] = {}

    def _note(self, region: Region, offset: Expr, request: Request, effect: Hashable) -> None:
        accessor, kind = self.accessor, request.kind
        if kind and kind.atomic:
            is_integer = kind.type is None or kind.type.is_integer
            if is_integer and kind.atomic in (*_COMMUTING, Reduction.COUNT) and not kind.returns:
                effect = kind.atomic, kind.type
            else:  # even the lanes of one warp take turns in no known order
                accessor = accessor._replace(warp=~(32 * accessor.warp + request.lane))
        touches = self._touches.setdefault(region, defaultdict(set))[accessor]
        if offset.op is Op.CONST:
            touches.add(Touch(offset.detail, request.bytes, effect))
        else:
            is_alike_anywhere = effect is _READ or request.is_atomic
            touches.add(Touch(0, region.size, effect if is_alike_anywhere else object()))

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
        visible = [(request, words) for request, words in stores if self.is_visible(request)]
        first: dict[Expr, Row] = {}
        for request, words in visible:
            is_known = request.address.op is Op.CONST or len(visible) == 1
            if not is_known or tuple(first.setdefault(request.address, words)) != tuple(words):
                self.run.refuse(request.condition, _RACE)
        super().store_together(stores)

    def require_no_race(self, regions: Sequence[Region]) -> None:
        """It then forgets these regions."""
        for region in regions:
            touches = self._touches.pop(region, {})
            writers: dict[int, list[tuple[Accessor, Touch]]] = defaultdict(list)  # by word
            for accessor, touch in _each(touches):
                if touch.effect is not _READ:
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


def _conflict(a: Touch, b: Touch) -> bool:
    return a != b and a.offset < b.offset + b.bytes and b.offset < a.offset + a.bytes
