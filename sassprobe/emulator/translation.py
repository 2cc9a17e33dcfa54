"""From the meaning of one instruction to its steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from sassprobe.emulator import state, steps
from sassprobe.emulator.computing import Assignment, Place, Storage, compute
from sassprobe.emulator.native.compiler import Native
from sassprobe.emulator.native.language import offset_of
from sassprobe.emulator.state import ALL_LANES, BANK_BYTES, ROW_BYTES, Warp
from sassprobe.ir.expr import FALSE, TRUE, Expr, Op, substitute
from sassprobe.sass.operands import FIRST_PREDICATE, FIRST_UNIFORM_PREDICATE
from sassprobe.sass.operation import Operation
from sassprobe.semantics.meaning import (
    Constant,
    Control,
    Effect,
    Meaning,
    Register,
    Result,
    Special,
    register,
)
from sassprobe.toolkit.cache import Cache

_E = TypeVar("_E", bound=Effect)
_TRANSLATORS: dict[type[Effect], Callable[[Translation, Any], None]] = {}


def translates(
    effect: type[_E],
) -> Callable[[Callable[[Translation, _E], None]], Callable[[Translation, _E], None]]:
    def add(translator: Callable[[Translation, _E], None]) -> Callable[[Translation, _E], None]:
        _TRANSLATORS[effect] = translator
        return translator

    return add


class Guard(NamedTuple):
    offset: int
    inversion: int = 0


class Call(NamedTuple):
    """A step, before it has a place in memory. An operand may be another one, to call in turn."""

    function: int
    operands: list[int | Call]
    guard: Guard


def unguarded() -> Guard:
    return Guard(offset_of(Warp, "always"))


def register_place(number: int) -> Place:
    offset = state.register_offset(number)
    if FIRST_PREDICATE <= number < FIRST_UNIFORM_PREDICATE:
        return Place(Storage.MASK, offset)
    return Place(Storage.ROW if state.is_row(offset) else Storage.SCALAR, offset)


class Translation:
    """An effect's translator asks for `rows` and `results`, and then adds a `call`."""

    def __init__(
        self,
        operation: Operation,
        meaning: Meaning,
        pc: int,
        known: Mapping[Expr, Expr],
        store: Cache,
    ) -> None:
        """`known` has the inputs that follow from where the instruction was loaded."""
        self.operation, self.meaning, self.pc = operation, meaning, pc
        self.calls: list[Call] = []
        self._known, self._store = known, store
        self._writes = dict(meaning.writes)
        self._pending: list[Assignment] = []  # arguments, which the next step computes
        self._results: dict[int, int] = {}  # the first row of each effect's
        self._free_row, self._free_scalar = state.FIRST_TEMPORARY_ROW, state.FIRST_TEMPORARY_SCALAR
        self._effect = 0
        self._guard = self._guard_for(meaning.guard)

    def translate(self) -> list[Call]:
        for self._effect, effect in enumerate(self.meaning.effects):  # noqa: B020
            self._translate_effect(effect)
        self._make_writes()
        return self.calls

    def _translate_effect(self, effect: Effect) -> None:
        kind = next(kind for kind in type(effect).__mro__ if kind in _TRANSLATORS)
        _TRANSLATORS[kind](self, effect)

    def resolved(self, value: Expr) -> Expr:
        return substitute([value], self._known)[0] if self._known else value

    def rows(self, *values: Expr) -> int:
        """The offset of consecutive rows with the words of these values. It may only read them."""
        words = [
            word for value in values for word in value.zext(-(-value.width // 32) * 32).split(32)
        ]
        if words[0].op is Op.INPUT and (first := self._locate(words[0])).storage is Storage.ROW:
            places = [self._locate(word) if word.op is Op.INPUT else None for word in words]
            if places == _consecutive(first.operand, len(words)):
                return first.operand
        offset = self.temporary_rows(len(words))
        self._pending += zip(_consecutive(offset, len(words)), words, strict=True)
        return offset

    def temporary_rows(self, count: int) -> int:
        self._free_row += count
        assert self._free_row <= state.ROWS
        return state.row_offset(self._free_row - count)

    def results(self, count: int, may_be_registers: bool = True) -> int:
        """Where the effect's step is to put its words, for the lanes that run it.

        If they only go to registers, it is those, and so may be the rows of its arguments.
        """
        if self._effect in self._results:
            return self._results[self._effect]
        first = min(self._writes, default=FIRST_PREDICATE)
        wanted = {first + word: Result(self._effect, word) for word in range(count)}
        written = {n: value.detail for n, value in self._writes.items() if value.op is Op.INPUT}
        is_all_it_does = written == wanted and len(self._writes) == count
        is_last = self._effect == len(self.meaning.effects) - 1
        if may_be_registers and is_last and is_all_it_does and first + count <= FIRST_PREDICATE:
            self._results[self._effect], self._writes = state.register_offset(first), {}
        else:
            self._results[self._effect] = self.temporary_rows(count)
        return self._results[self._effect]

    def computation(self, offset: int, words: tuple[Expr, ...]) -> Call:
        """A step that puts these words into rows, for another step to call."""
        return self._computing(
            list(zip(_consecutive(offset, len(words)), words, strict=True)), unguarded()
        )

    def call(self, function: Native, when: Expr = TRUE, **operands: Any) -> None:
        """Add a step, for the lanes for which both the instruction's guard and `when` hold."""
        if when is FALSE:
            return
        self._flush()
        guard = self._guard if when is TRUE else self._guard_for(self.meaning.guard & when)
        effects = self.meaning.effects
        if effects and isinstance(effects[self._effect], Control):
            self._make_writes()
        self._add(function, guard, operands)

    def _add(self, function: Native, guard: Guard, operands: Mapping[str, Any]) -> None:
        address, listed = steps.bound(function, operands, self._store)
        self.calls.append(Call(address, list(listed), guard))

    def _flush(self) -> None:
        if self._pending:
            self.calls.append(self._computing(self._pending, self._guard))
            self._pending = []

    def _make_writes(self) -> None:
        changes = ((n, value) for n, value in self._writes.items() if value is not register(n))
        self._pending += ((register_place(number), value) for number, value in changes)
        self._writes = {}
        self._flush()

    def _computing(self, assignments: list[Assignment], guard: Guard) -> Call:
        resolved = [(place, self.resolved(value)) for place, value in assignments]
        address, operands = compute(resolved, self._locate, self._store)
        return Call(address, list(operands), guard)

    def _guard_for(self, condition: Expr) -> Guard:
        is_negated = condition.op is Op.NOT or condition is FALSE
        plain, inversion = (~condition, ALL_LANES) if is_negated else (condition, 0)
        if plain is TRUE:
            return Guard(unguarded().offset, inversion)
        if plain.op is Op.INPUT:
            return Guard(self._locate(plain).operand, inversion)
        offset = state.scalar_offset(self._free_scalar)
        self._free_scalar += 1
        assert self._free_scalar <= state.SCALARS
        self.calls.append(self._computing([(Place(Storage.MASK, offset), plain)], unguarded()))
        return Guard(offset, inversion)

    def _locate(self, leaf: Expr) -> Place:
        match leaf.detail:
            case Register(number):
                return register_place(number)
            case Constant(bank, offset):
                return Place(Storage.BANK, bank * BANK_BYTES + offset)
            case Result(effect, word):
                return Place(Storage.ROW, self._results[effect] + word * ROW_BYTES)
            case Special() as special:
                offset = state.special_offset(special)
                return Place(Storage.ROW if state.is_row(offset) else Storage.SCALAR, offset)
        return Place(Storage.IMMEDIATE, self._known[leaf].detail)


def _consecutive(offset: int, count: int) -> list[Place]:
    return [Place(Storage.ROW, offset + ROW_BYTES * row) for row in range(count)]
