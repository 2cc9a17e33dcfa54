"""Reads a cubin's constant banks, global variables and relocations."""

from __future__ import annotations

from sassprobe.binary.elf import Elf, damaged
from sassprobe.sass.data import (
    ADDRESS_64,
    GENERIC_ADDRESS_64,
    GLOBAL_ZEROED,
    ModuleData,
    Relocation,
    Section,
    Symbol,
)

_DATA_SECTIONS = (b".nv.constant", b".nv.global")
_PARAMETER_BANKS = b".nv.constant0."  # all zeros until the launch


def read_data(elf: Elf) -> ModuleData:
    variables: dict[int, list[Symbol]] = {
        index: []
        for index in range(len(elf.sections))
        if elf.name_starts_with(index, _DATA_SECTIONS)
    }
    for index, entry in enumerate(elf.symbols):
        if entry.section in variables and entry.is_variable:
            if entry.value + entry.size > elf.sections[entry.section].size:
                raise damaged("a variable lies past the end of its section")
            variables[entry.section].append(_symbol(elf, index))
    sections = (_section(elf, index, symbols) for index, symbols in variables.items())
    code_relocations = {
        elf.symbol_name(symbol): relocations
        for index, symbol in elf.code_sections.items()
        if (relocations := _relocations(elf, index, b""))
    }
    return ModuleData({section.name: section for section in sections}, code_relocations)


def _section(elf: Elf, index: int, variables: list[Symbol]) -> Section:
    name = elf.section_name(index)
    is_zeroed = name == GLOBAL_ZEROED or elf.name_starts_with(index, _PARAMETER_BANKS)
    contents = b"" if is_zeroed else elf.contents(index)
    in_order = tuple(sorted(variables, key=lambda variable: variable.offset))
    relocations = _relocations(elf, index, contents)
    return Section(name, elf.sections[index].size, contents, in_order, relocations)


def _relocations(elf: Elf, index: int, contents: bytes) -> tuple[Relocation, ...]:
    found = []
    for offset, kind, symbol, addend in elf.relocations(index):
        if addend is None:
            in_place = contents[offset : offset + 8]
            is_pointer = kind in (ADDRESS_64, GENERIC_ADDRESS_64)
            addend = int.from_bytes(in_place, "little", signed=True) if is_pointer else 0
        found.append(Relocation(offset, kind, _symbol(elf, symbol), addend))
    return tuple(sorted(found, key=lambda relocation: relocation.offset))


def _symbol(elf: Elf, index: int) -> Symbol:
    entry = elf.symbols[index]
    is_defined = 0 < entry.section < len(elf.sections)
    section = elf.section_name(entry.section) if is_defined else None
    return Symbol(elf.symbol_name(index), section, entry.value, entry.size, entry.is_function)
