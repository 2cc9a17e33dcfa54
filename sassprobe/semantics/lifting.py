"""What a definition works with: one instruction's modifiers and operands, as expressions.

Whatever a definition does not ask about is refused, so nothing is passed over in silence.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NoReturn, TypeVar

from sassprobe.errors import Unfinished
from sassprobe.ir.expr import TRUE, Expr, const, joined, variable
from sassprobe.isa.arch import Arch
from sassprobe.sass.datatypes import DataType, data_type
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.operands import FIRST_PREDICATE, Kind, Operand
from sassprobe.sass.operation import Operation
from sassprobe.semantics.meaning import (
    FIRST_CONVERGENCE,
    Constant,
    Effect,
    Meaning,
    Relocated,
    Result,
    register,
)

_Kind = TypeVar("_Kind")
Definition = Callable[["Lifting"], None]
_DEFINITIONS: dict[str, Definition] = {}


class Undefined(Unfinished):
    def __init__(self, operation: Operation, what: str) -> None:
        super().__init__(f"sassprobe has no definition of {what}, in `{operation}`")
        self.what = what


def defines(opcodes: str) -> Callable[[Definition], Definition]:
    """An opcode may have one modifier, as in SYNCS.ARRIVE. That comes before the plain opcode."""

    def add(definition: Definition) -> Definition:
        _DEFINITIONS.update(dict.fromkeys(opcodes.split(), definition))
        return definition

    return add


@cache
def definition_of(mnemonic: Mnemonic) -> Definition | None:
    names = [f"{mnemonic.opcode}.{modifier}" for modifier in mnemonic.modifiers]
    return next(filter(None, map(_DEFINITIONS.get, [*names, mnemonic.opcode])), None)


def constant_bits(bank: int, offset: int, width: int) -> Expr:
    first = offset & ~3
    words = [variable(Constant(bank, at)) for at in range(first, offset + width // 8, 4)]
    return joined(words).bits(8 * (offset - first), width)


class Lifting:
    def __init__(self, operation: Operation, arch: Arch) -> None:
        self.operation, self.arch = operation, arch
        self.guard = self.predicate(operation.guard) if operation.guard else TRUE
        self._unasked = set(operation.modifiers)
        self._effects: list[Effect] = []
        self._writes: dict[int, Expr] = {}

    def refuse(self, what: str) -> NoReturn:
        raise Undefined(self.operation, what)

    def kind(self, expected: type[_Kind]) -> _Kind:
        """The operation's typed record. Modifiers must still be asked for or accepted."""
        kind = self.operation.kind
        if not isinstance(kind, expected):
            self.refuse(str(self.operation.mnemonic))
        return kind

    # Modifiers

    def has(self, modifier: str) -> bool:
        self._unasked.discard(modifier)
        return modifier in self.operation.modifiers

    def which(self, modifiers: str) -> str | None:
        """The first of these that it has. Only that one counts as asked for."""
        return next(filter(self.has, modifiers.split()), None)

    def accept(self, modifiers: str) -> None:
        """These change no result, or the typed record accounts for them."""
        self._unasked.difference_update(modifiers.split())

    def type_among(self, modifiers: str, default: DataType) -> DataType:
        return data_type(self.which(modifiers) or "") or default

    def require_all_modifiers(self) -> None:
        if self._unasked:
            self.refuse(f"{self.operation.opcode}.{min(self._unasked)}")

    # Operands

    @property
    def sources(self) -> list[Operand]:
        return self.operation.sources

    @property
    def destination(self) -> Operand:
        """The first operand that it writes, predicates aside."""
        return [o for o in self.operation.results if o.kind is not Kind.PREDICATE][0]  # noqa: RUF015

    @property
    def predicate_results(self) -> list[Operand]:
        return [o for o in self.operation.results if o.kind is Kind.PREDICATE]

    @property
    def predicates(self) -> list[Expr]:
        """The predicates that it reads, apart from its guard."""
        return list(map(self.predicate, self.operation.predicates))

    def predicate(self, operand: Operand) -> Expr:
        truth = TRUE if operand.register is None else register(operand.register)
        return ~truth if operand.sign else truth

    def value(self, operand: Operand, width: int = 32) -> Expr:
        """Of an operand that has no sign, no bars and no selector."""
        if operand.sign or operand.is_absolute or operand.suffixes:
            self.refuse(f"the operand {operand.text}")
        return self.raw(operand, width)

    def signed_value(self, operand: Operand, width: int = 32) -> Expr:
        """Of an integer operand, which `-` negates and `~` inverts."""
        plain = self.value(operand._replace(sign=""), width)
        return -plain if operand.sign == "-" else ~plain if operand.sign == "~" else plain

    def raw(self, operand: Operand, width: int = 32) -> Expr:
        """The bits as they are stored. The caller must apply the sign, the bars and the selector.

        A width over 32 takes the following registers too. A real immediate is in its own type.
        """
        if operand.kind is Kind.INTEGER:
            return const(int(operand.value), width)
        if operand.kind is Kind.REAL and operand.bits is not None:
            return const(operand.bits, width)
        if operand.kind is Kind.REGISTER:
            if operand.register is None:
                return const(0, width)
            words = self._registers(operand, -(-width // 32))
            return joined(list(map(register, words))).bits(0, width)
        if operand.kind is Kind.CONSTANT and operand.bank is not None and not operand.terms:
            return constant_bits(operand.bank, int(operand.value), width)
        if operand.kind is Kind.OTHER and "(" in operand.text:
            return variable(Relocated(operand.text), max(width, 32)).bits(0, width)
        self.refuse(f"the operand {operand.text}")

    def _registers(self, operand: Operand, count: int) -> range:
        assert operand.register is not None
        end = FIRST_PREDICATE if operand.register < FIRST_PREDICATE else FIRST_CONVERGENCE
        if operand.register + count > end:
            self.refuse(f"the registers after {operand.text}")
        return range(operand.register, operand.register + count)

    def words(self, operand: Operand, count: int) -> tuple[Expr, ...]:
        return tuple(self.value(operand, 32 * count).split(32))

    # Results

    def write(self, operand: Operand, value: Expr) -> None:
        """To a predicate, or to as many registers as the value has words."""
        is_predicate = operand.kind is Kind.PREDICATE
        if operand.kind > Kind.PREDICATE or operand.suffixes:
            self.refuse(f"the result {operand.text}")
        if operand.register is not None:
            self._registers(operand, -(-value.width // 32))
            self.write_register(operand.register, TRUE.like(value) if is_predicate else value)

    def write_register(self, first: int, value: Expr) -> None:
        words = [value] if value.width == 1 else value.split(32)
        self._writes.update(enumerate(words, first))

    def result(self, value: Expr) -> None:
        self.write(self.destination, value)

    def write_predicates(self, *values: Expr) -> None:
        """To its predicate results in order. Any further one must be PT."""
        operands = self.predicate_results
        for operand, value in zip(operands, values, strict=False):
            self.write(operand, value)
        for operand in operands[len(values) :]:
            if operand.register is not None:
                self.refuse(f"the result {operand.text}")

    def next_results(self, words: int) -> list[Expr]:
        """What the next effect will give."""
        return [variable(Result(len(self._effects), word)) for word in range(words)]

    def effect(self, effect: Effect, words: int = 0) -> list[Expr]:
        results = self.next_results(words)
        self._effects.append(effect)
        return results

    def meaning(self) -> Meaning:
        return Meaning(self.guard, tuple(self._effects), self._writes)
