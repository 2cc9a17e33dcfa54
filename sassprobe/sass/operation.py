"""What an instruction does, apart from its place. A library repeats each one many times."""

from __future__ import annotations

from typing import NamedTuple

from sassprobe.sass.classify import kind_of
from sassprobe.sass.datatypes import F32, float_bits
from sassprobe.sass.effects import Role, masked, predicates_in, registers_of, roles
from sassprobe.sass.instruction import Instruction, Mnemonic
from sassprobe.sass.kinds import Arithmetic, Branch, Comparison, Conversion, Flow, Mma
from sassprobe.sass.operands import Kind, Operand, parse_operand

# By the calling convention, these pass arguments and results.
_ARGUMENTS = tuple(range(4, 16))


class NamedBarrier(NamedTuple):
    """If both are one register, the name is in its low bits and the count in its high half."""

    name: Operand
    threads: Operand | None  # None for the whole block


class Operation:
    """`writes` and `reads` are None if its effects are not known. The guard is among the reads."""

    __slots__ = (
        "_reads", "_sources", "guard", "kind", "mnemonic", "opcode", "operands", "roles", "writes",
    )  # fmt: skip

    def __init__(
        self,
        predicate: str | None,
        mnemonic: Mnemonic,
        texts: tuple[str, ...],
        immediate: int | None = None,
    ) -> None:
        """`immediate` is the word's field, which only a NaN needs."""
        self.mnemonic, self.opcode, self.kind = mnemonic, mnemonic.opcode, kind_of(mnemonic)
        self.guard = None if predicate in (None, "PT", "UPT") else parse_operand(predicate)
        self.operands = operands = tuple(map(parse_operand, texts))
        kinds = tuple([operand.kind for operand in operands])
        if Kind.REAL in kinds:
            self.operands = self._with_bits(kinds.index(Kind.REAL), immediate)
        self.roles: tuple[Role, ...] | None = roles(mnemonic, kinds)
        if self.roles and "256" in mnemonic.modifiers and operands[-1].kind is Kind.INTEGER:
            self.roles = masked(self.roles, int(operands[-1].value))
        self._reads: tuple[int, ...] | None = None
        self._sources: list[Operand] | None = None
        self.writes: tuple[int, ...] | None = None
        if self.roles is not None:
            self.writes = () if self.never_runs else self._writes(self.roles)

    @classmethod
    def of(cls, instruction: Instruction) -> Operation:
        texts = instruction.operands
        return cls(instruction.predicate, instruction.mnemonic, texts, instruction.immediate)

    def _with_bits(self, first: int, immediate: int | None) -> tuple[Operand, ...]:
        """The operands, with the bits of each real one. Of two halves, the upper comes first."""
        kind = self.kind
        if not isinstance(kind, Arithmetic | Comparison | Conversion):
            kind = kind_of(self.mnemonic._replace(is_move=False))
        of = kind.type if isinstance(kind, Arithmetic | Comparison) else F32
        of = kind.source if isinstance(kind, Conversion) else of
        operands = list(self.operands)
        is_pair = sum(operand.kind is Kind.REAL for operand in operands) == 2
        for position, operand in enumerate(operands):
            if operand.kind is Kind.REAL:
                bits = float_bits(operand.value, of)
                if bits is None and immediate is not None:
                    field = immediate >> 16 if is_pair and position == first else immediate
                    bits = field << 32 if of.bits == 64 else field & (1 << of.bits) - 1
                operands[position] = operand._replace(bits=bits)
        return tuple(operands)

    def __str__(self) -> str:
        guard = f"@{self.guard.text} " if self.guard else ""
        return f"{guard}{self.mnemonic} {', '.join(o.text for o in self.operands)}".rstrip()

    @property
    def modifiers(self) -> tuple[str, ...]:
        return self.mnemonic.modifiers

    @property
    def never_runs(self) -> bool:
        return self.guard is not None and self.guard.register is None

    @property
    def calls_elsewhere(self) -> bool:
        kind = self.kind
        return isinstance(kind, Branch) and kind.flow is Flow.CALL and kind.is_absolute

    def _writes(self, known: tuple[Role, ...]) -> tuple[int, ...]:
        if self.opcode in ("R2P", "UR2UP"):
            return tuple(predicates_in(self.operands[0], self.operands[-1]))
        written: tuple[int, ...] = ()
        for operand, (is_written, _, width) in zip(self.operands, known, strict=False):
            if not is_written:
                break
            if (first := operand.register) is not None:
                written += (first,) if width == 1 else tuple(range(first, first + width))
        return _ARGUMENTS if self.calls_elsewhere else written

    @property
    def reads(self) -> tuple[int, ...] | None:
        if self._reads is None and self.roles is not None:
            read = [] if not self.guard or self.guard.register is None else [self.guard.register]
            for position, operand in enumerate(self.operands):
                if operand.register is not None or operand.terms or operand.kind is Kind.OTHER:
                    read += self.reads_at(position)
            self._reads = (*read, *_ARGUMENTS) if self.calls_elsewhere else tuple(read)
        return self._reads

    def reads_at(self, position: int) -> list[int]:
        assert self.roles
        operand, role = self.operands[position], self.roles[position]
        if not role.is_read:
            return []
        if operand.kind is Kind.OTHER and operand.text in ("PR", "UPR"):
            return predicates_in(operand, self.operands[-1])
        return list(registers_of(operand, role.width, self.mnemonic))

    @property
    def sources(self) -> list[Operand]:
        """The operands that it does not write, apart from predicates."""
        if self._sources is None:
            pairs = zip(self.operands, self.roles or (), strict=False)
            read = (operand for operand, role in pairs if not role.is_written)
            self._sources = [operand for operand in read if operand.kind is not Kind.PREDICATE]
        return self._sources

    @property
    def addresses(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.kind is Kind.ADDRESS]

    @property
    def results(self) -> list[Operand]:
        """The operands that it writes, predicates too."""
        pairs = zip(self.operands, self.roles or (), strict=False)
        return [operand for operand, role in pairs if role.is_written]

    @property
    def predicates(self) -> list[Operand]:
        """The predicate operands that it reads, apart from its guard."""
        pairs = zip(self.operands, self.roles or (), strict=False)
        read = (operand for operand, role in pairs if not role.is_written)
        return [operand for operand in read if operand.kind is Kind.PREDICATE]

    @property
    def barrier(self) -> NamedBarrier:
        """Of a block's `Barrier`."""
        name, *threads = self.sources
        return NamedBarrier(name, threads[0] if threads else None)

    @property
    def groups_left(self) -> int:
        """How many of the newest groups a `Wait` leaves pending."""
        return next((int(o.value) for o in self.operands if o.kind is Kind.INTEGER), 0)

    @property
    def scoreboard(self) -> int | None:
        """The one that a `Wait` for copies names."""
        name = self.operands[0].text if self.operands else ""
        return int(name[2:]) if name.startswith("SB") and name[2:].isdigit() else None

    @property
    def commits_wgmma(self) -> bool:
        """Whether it is the wgmma that closes a group."""
        return isinstance(self.kind, Mma) and any(o.text.startswith("gsb") for o in self.operands)
