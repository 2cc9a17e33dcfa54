"""Memory whose contents are terms: what both models share, and a stretch of known size."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from sassprobe.emulator.launch import Launch
from sassprobe.emulator.native.language import U32, view
from sassprobe.emulator.runtime.addressing import IN_WINDOW
from sassprobe.emulator.state import BANK_BYTES
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import Expr, Op, Table, const, inputs_of, joined, select
from sassprobe.prover.code import Row
from sassprobe.prover.conditions import ALWAYS, Condition
from sassprobe.prover.run import Run
from sassprobe.prover.smt import chosen
from sassprobe.prover.work import TERM
from sassprobe.sass.kinds import Access, Scope, Space
from sassprobe.semantics.meaning import Special

_MOST_CHOICES = 4096  # words, among which the input may choose
IF_COPIES_ARE_AWAITED = "if each asynchronous copy is awaited"
_WINDOWS = {Special.SHARED_WINDOW: Space.SHARED, Special.LOCAL_WINDOW: Space.LOCAL}


class Apart(NamedTuple):
    """Where a lane stands while its warp has diverged."""

    divergence: int  # a number that changes once the warp has been whole again
    lane: int
    company: frozenset[int]  # the lanes that are surely on its path

    def is_unordered_with(self, other: Apart) -> bool:
        have_met = self.lane in other.company or other.lane in self.company
        return self.divergence == other.divergence and not have_met


class Request(NamedTuple):
    """One lane's access."""

    space: Space
    address: Expr
    bytes: int
    lane: int
    condition: Condition
    kind: Access | None = None
    bank: int = 0
    apart: Apart | None = None

    @property
    def is_atomic(self) -> bool:
        return bool(self.kind and self.kind.atomic)


@lru_cache(maxsize=64)
def _table(contents: bytes) -> Table:
    """Equal contents give one table, so that both sides' look-ups are one term."""
    words = np.frombuffer(contents, "<u4").tolist()
    return Table(f"table of {len(words)}", 32, lambda: words)


def part_of(word: Expr, address: Expr, size: int) -> Expr:
    """The bytes that an access of under four takes from its word, extended with zeros."""
    return chosen(address.bits(size // 2, 2 - size // 2), word.split(8 * size)).zext(32)


def with_part(word: Expr, address: Expr, size: int, part: Expr) -> Expr:
    """The inverse of `part_of`."""
    index = address.bits(size // 2, 2 - size // 2)
    pieces = enumerate(word.split(8 * size))
    return joined([select(index.eq(at), part.bits(0, 8 * size), old) for at, old in pieces])


class Region:
    """A buffer, a stack, a constant bank, or a block's shared memory."""

    def __init__(self, run: Run, size: int, first_value: Callable[[int], Expr]) -> None:
        """`first_value` gives a word, by its number."""
        self._run, self.size, self._first_value = run, size, first_value
        self._words: dict[int, Expr] = {}
        self.written: dict[int, None] = {}  # the numbers of words

    def word(self, number: int) -> Expr:
        if (word := self._words.get(number)) is None:
            word = self._words[number] = self._first_value(number)
        return word

    def _fits(self, offset: Expr, request: Request) -> bool:
        """False if it never does. Where it does not, that is a fault."""
        size, run = request.bytes, self._run
        if offset.op is Op.CONST:
            if offset.detail + size <= self.size and not offset.detail % size:
                return True
        elif size <= self.size:
            is_stray = offset.gt(self.size - size) | (offset & size - 1).ne(0)
            run.faults |= run.conditions.truth(request.condition) & is_stray
            return True
        run.faults |= run.conditions.truth(request.condition)
        return False

    def _all_words(self) -> list[Expr]:
        count = -(-self.size // 4)
        self._run.work.spend(TERM * count)
        return list(map(self.word, range(count)))

    def load(self, offset: Expr, request: Request) -> Row:
        size, count = request.bytes, -(-request.bytes // 4)
        if not self._fits(offset, request):
            return [const(0)] * count
        if offset.op is Op.CONST:
            words = [self.word(offset.detail // 4 + number) for number in range(count)]
            if request.condition != ALWAYS:
                words = [self._run.conditions.under(request.condition, word) for word in words]
        else:
            index, held = offset.bits(0, 32) >> 2, self._all_words()
            if all(word.op is Op.CONST for word in held):
                table = _table(np.array([word.detail for word in held], "<u4").tobytes())
                words = [table[index + number] for number in range(count)]
            else:
                self._require_small(held)
                words = [chosen(index + number, held) for number in range(count)]
        return words if size >= 4 else [part_of(words[0], offset, size)]

    def _require_small(self, words: list[Expr]) -> None:
        if len(words) > _MOST_CHOICES:
            raise Unfinished(f"the data choose among over {_MOST_CHOICES:,} words of memory")

    def store(self, offset: Expr, request: Request, words: Row) -> None:
        if not self._fits(offset, request):
            return
        truth = self._run.conditions.truth(request.condition)
        if offset.op is Op.CONST:
            places = [(offset.detail // 4 + n, truth, word) for n, word in enumerate(words)]
        else:
            self._require_small(held := self._all_words())
            places = [
                (number, truth & (offset >> 2).eq(number - n), word)
                for n, word in enumerate(words)
                for number in range(n, len(held), len(words))
            ]
        for number, happens, word in places:
            if request.bytes < 4:
                word = with_part(self.word(number), offset, request.bytes, word)
            is_sure = happens.op is Op.CONST and happens.detail
            self._words[number] = word if is_sure else select(happens, word, self.word(number))
            self.written[number] = None


class Memory(ABC):
    """It has the stacks and the constants. A subclass has global and shared memory."""

    def __init__(self, run: Run, launch: Launch, window: Callable[[Special], Expr]) -> None:
        """`window` gives the high word of a generic address in shared or local memory."""
        self.run, self.launch = run, launch
        self._windows = {window(special): space for special, space in _WINDOWS.items()}
        self.stacks: dict[int, Region] = {}  # of the warp at hand, by lane
        self._banks: dict[int, Region] = {}

    def constant(self, bank: int, offset: int) -> Expr:
        address = self.launch.native.constants + bank * BANK_BYTES + offset
        return const(int(view(address, 1, U32)[0]))

    def load_constant(self, request: Request) -> Row:
        bank, launch = request.bank, self.launch
        if bank not in self._banks:
            parameters = launch.attributes.parameters
            end = max((offset + size for offset, size in parameters), default=0)
            size = (
                launch.native.bank_sizes[bank]
                if bank
                else launch.module.arch.parameters_offset + end
            )
            self._banks[bank] = Region(self.run, size, lambda word: self.constant(bank, 4 * word))
        return self._banks[bank].load(request.address, request)

    @abstractmethod
    def load_visible(self, request: Request) -> Row:
        """From global or shared memory, which other threads can see."""

    @abstractmethod
    def store_visible(self, request: Request, words: Row) -> None: ...

    def load(self, request: Request) -> Row:
        request = self._resolved(request)
        if request.space is Space.CONSTANT:
            return self.load_constant(request)
        if request.space is Space.LOCAL:
            return self._stack(request.lane).load(request.address & IN_WINDOW, request)
        return self.load_visible(request)

    def store(self, request: Request, words: Row) -> None:
        request = self._resolved(request)
        if request.space is Space.LOCAL:
            self._stack(request.lane).store(request.address & IN_WINDOW, request, words)
        else:
            self.store_visible(request, words)

    def store_together(self, stores: Sequence[tuple[Request, Row]]) -> None:
        """Those of one instruction."""
        for request, words in stores:
            self.store(request, words)

    def note_copy(self, destination: Request, source: Request | None) -> None:
        """Of a cp.async whose load and store were just made, though they may happen later."""
        self.run.limits[IF_COPIES_ARE_AWAITED] = None

    def fence(self, scope: Scope, lane: int, condition: Condition) -> None:  # noqa: B027
        """The lane orders its accesses, as the threads of this scope see them."""

    def commit_copies(self, lane: int, condition: Condition) -> None:  # noqa: B027
        """The lane closes a group of cp.async."""

    def await_copies(self, wait: Request, groups_left: int) -> None:  # noqa: B027
        """The lane waits for all but its newest groups."""

    def is_visible(self, request: Request) -> bool:
        return self._resolved(request).space is not Space.LOCAL

    def _stack(self, lane: int) -> Region:
        if lane not in self.stacks:
            size = self.launch.native.local_bytes
            self.stacks[lane] = Region(self.run, size, lambda _: self.run.undefined())
        return self.stacks[lane]

    def _resolved(self, request: Request) -> Request:
        """In the space that a generic address lies in, which must not depend on the input."""
        if request.space is not Space.GENERIC:
            return request
        low, high = request.address.split(32)
        is_possible, leaves = partial(self.run.is_possible, request.condition), inputs_of([high])
        for window, space in self._windows.items():
            # A window that is not a number is only in the addresses that were made from it.
            if (window.op is Op.CONST or window in leaves) and is_possible(high.eq(window)):
                if is_possible(high.ne(window)):
                    raise Unfinished("the input decides which memory a pointer points into")
                return request._replace(space=space, address=low)
        return request._replace(space=Space.GLOBAL)
