"""The ELF tables of a cubin: sections, symbols and relocations.

Read with `struct`: pyelftools is thirty times slower here, and a library has hundreds of cubins.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from sassprobe.errors import InputError

PROGBITS, SYMTAB, RELA, REL = 1, 2, 4, 9  # types of section
_EM_CUDA = 190
_HEADER = struct.Struct("<8xB7xHHI16xQI6xHHH")
_SECTION = struct.Struct("<IIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<IBBHQQ")
_REL, _RELA = struct.Struct("<QII"), struct.Struct("<QIIq")
_EXECUTABLE, _ENTRY_POINT = 4, 0x10
_OBJECT, _FUNCTION, _UNLINKED_OBJECT = 1, 2, 13  # types of symbol
_RESERVED_INDICES, _EXTENDED_INDEX = 0xFF00, 0xFFFF
_SPACE_BITS, _IN_SHARED = 0xE0, 0x40  # of a symbol's `other`


class SectionHeader(NamedTuple):
    name: int
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class SymbolEntry(NamedTuple):
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int

    @property
    def is_function(self) -> bool:
        return self.info & 0xF == _FUNCTION

    @property
    def is_variable(self) -> bool:
        return self.info & 0xF in (_OBJECT, _UNLINKED_OBJECT)

    @property
    def is_shared(self) -> bool:
        return self.other & _SPACE_BITS == _IN_SHARED

    @property
    def is_kernel(self) -> bool:
        return bool(self.other & _ENTRY_POINT)


class RelocationEntry(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int | None = None  # None where the relocated bytes hold it


def is_cubin(head: bytes) -> bool:
    return head.startswith(b"\x7fELF") and head[18:20] == struct.pack("<H", _EM_CUDA)


def damaged(what: str) -> InputError:
    return InputError(f"the cubin is damaged or cut short: {what}; build it again")


@contextmanager
def readable_tables() -> Iterator[None]:
    try:
        yield
    except (struct.error, IndexError, ValueError, TypeError):
        raise damaged("its tables cannot be read") from None


class Elf:
    """Only the header and the section table are read at once."""

    def __init__(self, data: bytes) -> None:
        if not is_cubin(data) or len(data) < _HEADER.size or data[4:6] != b"\x02\x01":
            raise damaged("it does not start as a 64-bit CUDA ELF file")
        self.data = data
        abi, kind, _, version, table, flags, entry_size, count, names = _HEADER.unpack_from(data)
        self.abi: int = abi
        self.version: int = version
        self.flags: int = flags
        self.is_relocatable: bool = kind == 1
        self.sections = self._read_sections(table, entry_size, count)
        self._names = self.contents(self.sections[0].link if names == _EXTENDED_INDEX else names)

    def _read_sections(self, table: int, entry_size: int, count: int) -> list[SectionHeader]:
        if entry_size != _SECTION.size or not 0 < table <= len(self.data) - entry_size:
            raise damaged("its section table is missing")
        count = count or _SECTION.unpack_from(self.data, table)[4]
        if not count or table + count * entry_size > len(self.data):
            raise damaged("its section table lies past its end")
        programs, program_size, program_count = struct.unpack_from("<Q14xHH", self.data, 32)
        if programs + program_size * program_count > len(self.data):
            raise damaged("its program table lies past its end")
        rows = _SECTION.iter_unpack(self.data[table : table + count * entry_size])
        return list(map(SectionHeader._make, rows))

    def contents(self, index: int) -> bytes:
        if index >= len(self.sections):
            raise damaged("a section is missing")
        section = self.sections[index]
        if section.offset + section.size > len(self.data):
            raise damaged("a section lies past its end")
        return self.data[section.offset : section.offset + section.size]

    def section_name(self, index: int) -> str:
        return _string_at(self._names, self.sections[index].name)

    def name_starts_with(self, index: int, prefix: bytes | tuple[bytes, ...]) -> bool:
        return self._names.startswith(prefix, self.sections[index].name)

    def has_section(self, name: bytes) -> bool:
        return name + b"\0" in self._names

    def contents_of(self, name: bytes) -> bytes:
        """Empty if there is no such section."""
        name += b"\0"
        if name in self._names:
            for index, section in enumerate(self.sections):
                if self._names.startswith(name, section.name):
                    return self.contents(index)
        return b""

    @cached_property
    def _symbol_table(self) -> int:
        index = next((i for i, s in enumerate(self.sections) if s.type == SYMTAB), None)
        if index is None or not self.sections[index].size:
            raise damaged("it has no symbol table")
        return index

    @cached_property
    def symbols(self) -> list[SymbolEntry]:
        return list(map(SymbolEntry._make, _SYMBOL.iter_unpack(self.contents(self._symbol_table))))

    @cached_property
    def _symbol_names(self) -> bytes:
        return self.contents(self.sections[self._symbol_table].link)

    def symbol_name(self, index: int) -> str:
        return _string_at(self._symbol_names, self.symbols[index].name)

    @cached_property
    def function_symbols(self) -> list[int]:
        """Their indices. Subroutines and undefined functions are among them."""
        return [index for index, entry in enumerate(self.symbols) if entry.info & 0xF == _FUNCTION]

    @cached_property
    def code_sections(self) -> dict[int, int]:
        """Each code section's index, and that of its function's symbol."""
        symbols = self.symbols
        code = {
            index: section.info & 0xFFFFFF
            for index, section in enumerate(self.sections)
            if section.type == PROGBITS and section.flags & _EXECUTABLE
        }
        # The two tables must agree, or damage to one would hide a function.
        homes = {symbols[index].section for index in self.function_symbols}
        is_hidden = any(0 < home < _RESERVED_INDICES for home in homes - code.keys())
        is_misplaced = any(symbols[s].section not in (i, _EXTENDED_INDEX) for i, s in code.items())
        if is_hidden or is_misplaced:
            raise damaged("its symbols and its code sections disagree")
        return code

    @cached_property
    def attached(self) -> dict[int, list[int]]:
        """The sections that describe each section: its relocations, attributes and shared size."""
        attached: dict[int, list[int]] = {}
        for index, section in enumerate(self.sections):
            if section.info and section.type not in (PROGBITS, SYMTAB):
                attached.setdefault(section.info, []).append(index)
        return attached

    def relocations(self, index: int) -> list[RelocationEntry]:
        """Those that apply to this section."""
        found: list[RelocationEntry] = []
        for table in self.attached.get(index, ()):
            section = self.sections[table]
            if section.size and section.type in (REL, RELA):
                layout = _REL if section.type == REL else _RELA
                found += (RelocationEntry(*row) for row in layout.iter_unpack(self.contents(table)))
        return found


def _string_at(strings: bytes, start: int) -> str:
    return sys.intern(strings[start : strings.index(0, start)].decode("utf-8", "replace"))
