"""A cubin as the driver would load it: its code in one address space, and its data in buffers."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.binary.code import CubinCode, OpenCubin
from sassprobe.binary.containers import Image
from sassprobe.binary.cubin import Cubin
from sassprobe.binary.debug_info import lines_before_definition
from sassprobe.emulator.memory import Allocation, Memory
from sassprobe.emulator.runtime.divergence import PC_MASK, code_address
from sassprobe.emulator.state import BANK_BYTES
from sassprobe.emulator.survey import Survey, survey
from sassprobe.emulator.unset import host_constants
from sassprobe.errors import InputError, Unfinished
from sassprobe.isa.opcodes import SYSTEM_CALLS
from sassprobe.sass import data
from sassprobe.sass.data import Relocation, Section, Symbol
from sassprobe.sass.function import Function, Unit
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction
from sassprobe.sass.names import qualified_name
from sassprobe.toolkit.disassemble import ptx_lines_by_address
from sassprobe.toolkit.discover import Toolkit

# Code starts after a gap, so that a null pointer is none. Each system call has a pc, and one more
# for its return.
SYSTEM_PCS = {name: 2 + 2 * number for number, name in enumerate(SYSTEM_CALLS)}
_FIRST_PC = 16
_SMALL_CODE = 20_000  # instructions; disassembling so few costs about as much as starting nvdisasm


class Located(NamedTuple):
    symbol: str  # of its function
    start: int  # that function's first pc
    instruction: Instruction | None  # None in the padding


@lru_cache(maxsize=4)  # each proof loads its two cubins anew, and nvdisasm is slow to start
def _opened(contents: bytes, toolkit: Toolkit) -> tuple[Cubin, OpenCubin]:
    cubin = Cubin(contents)
    return cubin, OpenCubin(Image.of_cubin(contents), cubin.arch, cubin.functions(), toolkit)


class Module:
    def __init__(self, cubin: bytes, memory: Memory, toolkit: Toolkit) -> None:
        self.memory, self.toolkit = memory, toolkit
        self.cubin, self._code = _opened(cubin, toolkit)
        self.arch, self.data = self.cubin.arch, self.cubin.module_data
        self._entries = self._code.wanted
        sizes = (entry.size // INSTRUCTION_BYTES for entry in self._entries)
        self._starts = list(accumulate(sizes, initial=_FIRST_PC))
        self.code_size = self._starts[-1]
        if self.code_size > PC_MASK:
            raise Unfinished(f"the CPU runs cubins of up to {PC_MASK:,} instructions")
        self.starts = {e.symbol: pc for e, pc in zip(self._entries, self._starts, strict=False)}
        self._variables: dict[tuple[str, int], Allocation] = {}  # by section and offset
        self.missing: dict[
            str, int
        ] = {}  # functions with no code here, and their made-up addresses
        self._surveys: dict[str, Survey] = {}
        self._ptx_lines: dict[str, dict[int, int]] = {}
        self._user_bank: Allocation | None = None
        self._host_constants: dict[str, list[Symbol]] = {}  # by kernel
        self._given: set[str] = set()  # the variables that the host has set

    def free(self) -> None:
        for allocation in filter(None, (*self._variables.values(), self._user_bank)):
            self.memory.free(allocation)

    def locate(self, pc: int) -> Located:
        number = bisect_right(self._starts, pc) - 1
        if not 0 <= number < len(self._entries):
            return Located("", 0, None)
        entry, start = self._entries[number], self._starts[number]
        listing = self._code.listing_of(entry).listing()
        return Located(
            entry.symbol, start, listing[pc - start] if pc - start < len(listing) else None
        )

    def code_from(self, pc: int, count: int) -> Sequence[Instruction]:
        """As far as its function goes."""
        number = bisect_right(self._starts, pc) - 1
        first = pc - self._starts[number]
        return self._code.listing_of(self._entries[number]).listing()[first : first + count]

    def function(self, symbol: str) -> Function:
        """For the analyses."""
        (entry,) = (entry for entry in self._entries if entry.symbol == symbol)
        return Function(symbol, self.arch, self._code.listing_of(entry), entry.resources, Unit())

    def controls(self, symbol: str) -> Sequence[int]:
        """The control bits of each of a function's instructions."""
        (entry,) = (entry for entry in self._entries if entry.symbol == symbol)
        return CubinCode(self._code, entry, 0, slice(0, 0)).controls() or ()

    def ptx_lines(self, symbol: str) -> dict[int, int]:
        """By an instruction's address, its line in `cubin.ptx`."""
        if symbol not in self._ptx_lines:
            is_small = self.code_size <= _SMALL_CODE
            wanted = [e.symbol_index for e in self._entries if is_small or e.symbol == symbol]
            found = ptx_lines_by_address(self.toolkit, self.cubin.data, self.arch, wanted)
            for name, lines in found.items():
                before = lines_before_definition(name, self.cubin.ptx_texts)
                self._ptx_lines[name] = {address: before + n for address, n in lines.items()}
        return self._ptx_lines[symbol]

    def survey(self, kernel: str) -> Survey:
        if kernel not in self._surveys:
            entries = [entry for entry in self._entries if entry.symbol == kernel]
            entries += self.cubin.callees_of(entries)
            if self.code_size <= _SMALL_CODE:
                self._code.disassemble(self._entries)
            elif len(entries) > 1:  # a lone kernel brings those that may be asked for next
                self._code.disassemble(entries)
            code = [i for entry in entries for i in self._code.listing_of(entry).listing()]
            externs = {name for entry in entries for name in entry.links.externs}
            self._surveys[kernel] = survey(code, externs)
        return self._surveys[kernel]

    def relocation(self, located: Located) -> Relocation | None:
        assert located.instruction
        word = range(located.instruction.address, located.instruction.address + INSTRUCTION_BYTES)
        relocations = self.data.code_relocations.get(located.symbol, ())
        return next((r for r in relocations if r.offset in word), None)

    def address_of(self, symbol: Symbol, is_generic: bool = False) -> int:
        section = symbol.section or ""
        if section.startswith(".text.") and section.removeprefix(".text.") in self.starts:
            return code_address(self.starts[section.removeprefix(".text.")]) + symbol.offset
        if section in (data.GLOBAL_INITIALISED, data.GLOBAL_ZEROED):
            return self.variable(symbol).address
        if section == data.USER_SECTION:
            return symbol.offset + (self.user_bank.address if is_generic else 0)
        if symbol.name in SYSTEM_PCS:
            return code_address(SYSTEM_PCS[symbol.name])
        if symbol.section is None and symbol.is_function:  # a kernel that never calls it can run
            return self.missing.setdefault(
                symbol.name, code_address(PC_MASK + 1 + len(self.missing))
            )
        if symbol.section is None or self.cubin.unit().is_relocatable:
            raise Unfinished(f"it needs {qualified_name(symbol.name)} from another file")
        raise Unfinished(f"the CPU cannot give {qualified_name(symbol.name)} an address")

    def variable(self, symbol: Symbol) -> Allocation:
        """Each global variable is a buffer, so that an overrun does not reach the next."""
        key = symbol.section or "", symbol.offset
        if key not in self._variables:
            section = self.data.sections[key[0]]
            size = symbol.size or section.size - symbol.offset
            allocation = self._variables[key] = self.memory.allocate(
                size, qualified_name(symbol.name)
            )
            self._fill(allocation.contents, section, symbol.offset)
        return self._variables[key]

    def variables(self) -> Iterator[tuple[str, Allocation]]:
        """Those that have buffers, by their symbols."""
        for name, symbol in self.data.variables.items():
            if held := self._variables.get((symbol.section or "", symbol.offset)):
                yield name, held

    def contents_of(self, symbol: Symbol) -> NDArray[np.uint8]:
        """Of a global or a constant variable."""
        if symbol.section == data.USER_SECTION:
            return self.user_bank.contents[symbol.offset : symbol.offset + symbol.size]
        return self.variable(symbol).contents

    def set_variable(self, name: str, raw: bytes) -> None:
        """As cudaMemcpyToSymbol does."""
        self.contents_of(self.data.variables[name])[: len(raw)] = np.frombuffer(raw, np.uint8)
        self._given.add(name)

    def unset_constants(self, kernel: str) -> list[Symbol]:
        """The `__constant__` variables that it may read, and that the host has yet to set."""
        if kernel not in self._host_constants:
            self._host_constants[kernel] = host_constants(self.cubin, kernel, self.survey(kernel))
        return [v for v in self._host_constants[kernel] if v.name not in self._given]

    def allocate_variables(self) -> None:
        """Those that the code names, which otherwise get their buffers on first use."""
        for relocation in chain.from_iterable(self.data.code_relocations.values()):
            if relocation.symbol.section in (data.GLOBAL_INITIALISED, data.GLOBAL_ZEROED):
                self.variable(relocation.symbol)

    @property
    def user_bank(self) -> Allocation:
        if self._user_bank is None:
            section = self.data.sections.get(data.USER_SECTION)
            size = _bank_size(section) if section else 0
            self._user_bank = self.memory.allocate(size, "constant memory", is_writable=False)
            if section:
                self._fill(self._user_bank.contents, section, 0)
        return self._user_bank

    def bank(self, number: int, kernel: str) -> NDArray[np.uint8]:
        if number == data.USER_BANK:
            return self.user_bank.contents
        section = self.data.bank(number, kernel)
        contents = np.zeros(_bank_size(section) if section else 0, np.uint8)
        if section:
            self._fill(contents, section, 0)
        return contents

    def _fill(self, contents: NDArray[np.uint8], section: Section, start: int) -> None:
        stored = section.contents[start : start + len(contents)]
        contents[: len(stored)] = np.frombuffer(stored, np.uint8)
        for offset, kind, symbol, addend in section.relocations:
            if not start <= offset <= start + len(contents) - 8:
                continue
            if kind not in (data.ADDRESS_64, data.GENERIC_ADDRESS_64):
                raise Unfinished(
                    f"the CPU cannot load relocations of type {kind}, in {section.name}"
                )
            address = self.address_of(symbol, kind == data.GENERIC_ADDRESS_64) + addend
            contents[offset - start :][:8] = np.array([address % (1 << 64)], "<u8").view(np.uint8)


def _bank_size(section: Section) -> int:
    if section.size > BANK_BYTES:
        raise InputError(f"the cubin is damaged: {section.name} is over 64 KiB; build it again")
    return section.size
