"""What an instruction does, apart from its place. A library repeats each one many times."""

from __future__ import annotations

from sassprobe.sass.effects import Role, masked, predicates_in, registers_of, roles
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.operands import Kind, Operand, parse_operand

# By the calling convention, these pass arguments and results.
_ARGUMENTS = tuple(range(4, 16))


class Operation:
    """`writes` and `reads` are None if its effects are not known. The guard is among the reads."""

    __slots__ = ("_reads", "_sources", "guard", "mnemonic", "opcode", "operands", "roles", "writes")

    def __init__(self, predicate: str | None, mnemonic: Mnemonic, texts: tuple[str, ...]) -> None:
        self.mnemonic, self.opcode = mnemonic, mnemonic.opcode
        self.guard = None if predicate in (None, "PT", "UPT") else parse_operand(predicate)
        self.operands = operands = tuple(map(parse_operand, texts))
        self.roles: tuple[Role, ...] | None = roles(mnemonic, tuple([o[0] for o in operands]))
        if self.roles and "256" in mnemonic.modifiers and operands[-1].kind is Kind.INTEGER:
            self.roles = masked(self.roles, int(operands[-1].value))
        self._reads: tuple[int, ...] | None = None
        self._sources: list[Operand] | None = None
        self.writes: tuple[int, ...] | None = None
        if self.roles is not None:
            self.writes = () if self.never_runs else self._writes(self.roles)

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
        return self.opcode == "CALL" and "ABS" in self.mnemonic.modifiers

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
            for position in range(len(self.operands)):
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
