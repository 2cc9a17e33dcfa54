"""A compiled function, and the seam behind which its instructions come."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

from sassprobe.isa.arch import Arch, Version
from sassprobe.isa.opcodes import DIRECT_JUMPS, OpcodeSet
from sassprobe.sass import names
from sassprobe.sass.attributes import Attributes
from sassprobe.sass.data import ModuleData
from sassprobe.sass.instruction import Instruction, Mnemonic, SourceLine
from sassprobe.sass.launch import Block, Launch
from sassprobe.sass.operation import Operation

if TYPE_CHECKING:
    from sassprobe.isa.timing import Timing

_ADDRESS = re.compile(r"0x[0-9a-f]+")
_BLOCK_SHAPE_BYTES = 12  # in constant bank 0, where the grid's shape follows
WHOLE = slice(None)


class Code(Protocol):
    """Where a function's instructions come from. Padding is never among them.

    A source may decode lazily, but every answer must equal the one that `listing` would give.
    """

    def __hash__(self) -> int:
        """By identity, so that what is derived from it can be cached."""

    def histogram(self, opcodes: OpcodeSet) -> Mapping[Mnemonic, int]:
        """How often each mnemonic of these opcodes occurs."""

    def select(self, opcodes: OpcodeSet, *, operands: bool = False) -> Sequence[Instruction]:
        """The instructions of these opcodes, in order.

        Source lines and reuse marks may be absent, and unless `operands` is set an address that
        the linker or the instruction's position decides may be unresolved.
        """

    def mnemonics(self) -> Mapping[int, Mnemonic]:
        """That of each instruction, by its address and in order. It parses no operand."""

    def operations(self) -> Sequence[Operation]:
        """What each instruction does, in order. Jumps' targets may be unresolved."""

    def controls(self, part: slice = WHOLE) -> Sequence[int] | None:
        """The control bits of these instructions, if the input has them."""

    def most_writes(self, register: int) -> int:
        """At least as many as write this register as their first result. It decodes nothing."""

    def size(self) -> int:
        """The number of instructions."""

    def size_bound(self) -> int:
        """At least `size`, and known without decoding anything."""

    def listing(self) -> Sequence[Instruction]:
        """Every instruction, with source lines where they are known."""


class ListedCode:
    """Code that has been disassembled in full."""

    def __init__(
        self, instructions: Sequence[Instruction], controls: Sequence[int] | None = None
    ) -> None:
        self._instructions, self._controls = instructions, controls

    def histogram(self, opcodes: OpcodeSet) -> Mapping[Mnemonic, int]:
        return Counter(instruction.mnemonic for instruction in self.select(opcodes))

    def select(self, opcodes: OpcodeSet, *, operands: bool = False) -> Sequence[Instruction]:
        return [i for i in self._instructions if i.mnemonic.opcode in opcodes]

    def mnemonics(self) -> Mapping[int, Mnemonic]:
        return {i.address: i.mnemonic for i in self._instructions}

    def operations(self) -> Sequence[Operation]:
        return self._operations

    @cached_property
    def _operations(self) -> list[Operation]:
        return list(map(Operation.of, self._instructions))

    def controls(self, part: slice = WHOLE) -> Sequence[int] | None:
        return self._controls and self._controls[part]

    def most_writes(self, register: int) -> int:
        return sum(i.operands[:1] == (f"R{register}",) for i in self._instructions)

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


def is_direct_jump(instruction: Instruction) -> bool:
    """Whether its last operand is an address in the function, to which it may go."""
    opcode, modifiers, _ = instruction.mnemonic
    jumps = opcode in DIRECT_JUMPS or (opcode == "CALL" and "ABS" not in modifiers)
    return jumps and bool(instruction.operands and _ADDRESS.fullmatch(instruction.operands[-1]))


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
    max_threads: int | None = None  # its launch bound
    spills: int | None = None  # set where it is known without reading the code
    marks_spills: bool = False  # whether spill instructions carry `is_spill`
    required_block: Block | None = None  # PTX's `.reqntid`
    has_frame: bool = False
    is_shared_static: bool = False  # whether it is known to name no dynamic shared memory


class Tables(Protocol):
    """What a cubin holds besides its code. A function's fingerprint must cover all of it."""

    @property
    def module_data(self) -> ModuleData: ...

    def attributes(self, symbol: str) -> Attributes: ...

    def declared_shared(self, symbol: str) -> int | None: ...


@dataclass(frozen=True, eq=False)
class Unit:
    """What the functions of one cubin have in common."""

    functions: dict[str, Function] = field(default_factory=dict)  # those read, and their callees
    pointees: tuple[str, ...] = ()  # the functions whose addresses are taken
    is_relocatable: bool = False
    is_debug: bool = False
    has_lines: bool = False
    read_tables: Callable[[], Tables] | None = None  # a listing has none
    names_digest: str = ""  # of all its functions' names, where digests were asked for


@dataclass(frozen=True, eq=False, slots=True)
class Function:
    symbol: str
    arch: Arch
    code: Code
    resources: Resources
    unit: Unit
    is_kernel: bool = True
    cuda: Version | None = None
    part: str = ""  # which cubin of its file, since names repeat
    source: SourceLine | None = None
    notes: tuple[str, ...] | None = None  # what ptxas said of its speed, if we compiled it
    cubin_symbol: str = ""  # probes and Triton's variants are given another `symbol`
    callees: tuple[str, ...] = ()  # those that were compiled apart from it
    calls_pointers: bool = False  # to functions that were compiled apart
    digest: bytes = b""  # of its words and the names that they refer to, where that was asked for
    fingerprint: bytes = b""  # of all that its cubin says of it, if its decoding was put off
    launch: Launch = Launch()  # noqa: RUF009 (immutable); as far as the user gave it
    block_in_source: Block | None = None  # that of its `<<<...>>>`, where that is constant
    calibration: Timing | None = None  # the user's own, for its arch
    show_options: tuple[str, ...] = ()  # what `sassprobe show` needs to get the same code
    assembled: str = ""  # by which ptxas and from which PTX, if its binary has no such SASS

    @property
    def timing(self) -> Timing:
        from sassprobe.isa.timing import shipped

        return self.calibration or shipped(self.arch.number)

    @property
    def attributes(self) -> Attributes | None:
        """None for a function that came from a listing, as is `module_data`."""
        read = self.unit.read_tables
        return read().attributes(self.cubin_symbol) if read else None

    @property
    def module_data(self) -> ModuleData | None:
        read = self.unit.read_tables
        return read().module_data if read else None

    @property
    def all_shared(self) -> int | None:
        """Its bytes of shared memory, if it is known to name no dynamic array."""
        resources, read = self.resources, self.unit.read_tables
        if resources.is_shared_static:
            return resources.shared
        return read().declared_shared(self.cubin_symbol) if read and self.unit.has_lines else None

    @property
    def launched_block(self) -> Block | None:
        """The user's, or else the one that its source launches it with."""
        return self.launch.block or self.block_in_source

    @property
    def block_conflict(self) -> str:
        """Why no GPU would launch it with its `launched_block`, or an empty text."""
        block, resources = self.launched_block, self.resources
        if block and resources.required_block not in (None, block):
            limit = f"it requires a block of {resources.required_block}"
        elif block and resources.max_threads and block.threads > resources.max_threads:
            limit = f"its launch bound is {resources.max_threads} threads"
        else:
            return ""
        return f"it cannot be launched with a block of {block}: {limit}"

    def given_constants(self) -> dict[int, int]:
        """The words of constant bank 0 that the user's launch decides, by their offsets."""
        if (arguments := self.launch.arguments) is None:
            return {}
        attributes, grid_at = self.attributes, self.arch.block_shape_offset + _BLOCK_SHAPE_BYTES
        base = (attributes and attributes.parameter_base) or self.arch.parameters_offset
        grid = {grid_at + 4 * axis: side for axis, side in enumerate(arguments.grid)}
        return grid | {base + offset: word for offset, word in arguments.words}

    @property
    def name(self) -> str:
        return names.qualified_name(self.symbol)
