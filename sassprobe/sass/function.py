"""A compiled function, and the seam behind which its instructions come."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sassprobe.isa.arch import Arch, Version
from sassprobe.isa.opcodes import LOCAL, PADDING, OpcodeSet
from sassprobe.sass import names
from sassprobe.sass.instruction import Instruction, Mnemonic, SourceLine


class Code(Protocol):
    """Where a function's instructions come from. Padding is never among them.

    A source may decode lazily, but every answer must equal the one that `listing` would give.
    """

    def __hash__(self) -> int:
        """By identity, so that what is derived from it can be cached."""

    def census(self, opcodes: OpcodeSet) -> Mapping[Mnemonic, int]:
        """How often each mnemonic of these opcodes occurs."""

    def select(self, opcodes: OpcodeSet, *, operands: bool = False) -> Sequence[Instruction]:
        """The instructions of these opcodes, in order.

        Source lines may be absent, and unless `operands` is set an address that the linker or
        the instruction's position decides may be unresolved.
        """

    def size(self) -> int:
        """The number of instructions."""

    def size_bound(self) -> int:
        """At least `size`, and known without decoding anything."""

    def listing(self) -> Sequence[Instruction]:
        """Every instruction, with source lines where they are known."""


class ListedCode:
    """Code that has been disassembled in full."""

    def __init__(self, instructions: Sequence[Instruction], *, padded: bool = True) -> None:
        self._instructions = without_padding(instructions) if padded else instructions

    def census(self, opcodes: OpcodeSet) -> Mapping[Mnemonic, int]:
        return Counter(instruction.mnemonic for instruction in self.select(opcodes))

    def select(self, opcodes: OpcodeSet, *, operands: bool = False) -> Sequence[Instruction]:
        return [i for i in self._instructions if i.mnemonic.opcode in opcodes]

    def size(self) -> int:
        return len(self._instructions)

    size_bound = size

    def listing(self) -> Sequence[Instruction]:
        return self._instructions


def without_padding(instructions: Sequence[Instruction]) -> Sequence[Instruction]:
    """Drop the NOPs at the end, and the branch to itself that closes a function."""
    end = len(instructions)
    while end and instructions[end - 1].opcode == "NOP":
        end -= 1
    return instructions[: end - 1 if end and is_closing_branch(instructions[end - 1]) else end]


def is_closing_branch(instruction: Instruction) -> bool:
    return (
        instruction.opcode == "BRA"
        and instruction.targets == (instruction.address,)
        and not instruction.is_predicated
    )


class Resources(NamedTuple):
    """None means that the input does not say."""

    registers: int | None = None
    stack: int | None = None
    shared: int | None = None
    max_threads: int | None = None
    spills: int | None = None  # set where it is known without reading the code
    marks_spills: bool = False  # whether spill instructions carry `is_spill`


@dataclass(eq=False, slots=True)
class Function:
    symbol: str
    arch: Arch
    code: Code
    resources: Resources
    is_kernel: bool = True
    cuda: Version | None = None
    part: str = ""  # which cubin of its file, since names repeat
    source: SourceLine | None = None
    notes: tuple[str, ...] = ()  # what ptxas said about its performance
    callees: tuple[str, ...] = ()  # those that were compiled apart from it
    digest: bytes = b""  # of its words, where that was asked for

    @property
    def name(self) -> str:
        return names.qualified_name(self.symbol)

    def metric(self, name: str) -> int | None:
        if name == "instructions":
            return self.code.size()
        if name == "spills":
            return self._spill_bytes()
        value: int | None = getattr(self.resources, name)
        return value

    def _spill_bytes(self) -> int | None:
        if self.resources.spills is not None:
            return self.resources.spills
        accesses = self.code.select(LOCAL)
        if accesses and not self.resources.marks_spills:
            return None
        return sum(access.mnemonic.access_bytes for access in accesses if access.is_spill)


METRICS: Mapping[str, OpcodeSet] = {  # each with the opcodes that measuring it may read
    "registers": OpcodeSet(),
    "stack": OpcodeSet(),
    "spills": OpcodeSet(),  # and LOCAL, but only in a function that has any
    "shared": OpcodeSet(),
    "instructions": PADDING,
}
