"""Which bits of the source's structs are padding, from the DWARF of a cubin built with -G."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from elftools.common.exceptions import DWARFError, ELFError
from elftools.common.utils import struct_parse
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from sassprobe.binary.elf import Elf

Padding = NDArray[np.uint8]  # for each byte of a type, the bits that no member has
Entry = Any  # a debugging information entry of pyelftools
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_ARRAY, _POINTER_BYTES = "DW_TAG_array_type", 8


class SourceTypes:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries, self._padding = entries, cache(self._padding_of)
        self._named = {_value(entry, "MIPS_linkage_name", b"").decode(): entry for entry in entries}

    @classmethod
    def of(cls, cubin: bytes) -> SourceTypes | None:
        """None if it has no types."""
        if not cubin or not Elf(cubin).contents_of(b".debug_info"):
            return None
        try:
            dwarf = ELFFile(io.BytesIO(cubin)).get_dwarf_info(relocate_dwarf_sections=False)
            entries = [e for unit in dwarf.iter_CUs() for e in unit.iter_DIEs() if e.tag]
        except (ELFError, DWARFError):
            return None
        has_types = any(entry.tag == "DW_TAG_base_type" for entry in entries)
        return cls(entries) if has_types else None

    def pointees(self, kernel: str) -> Iterator[tuple[int, int, Padding]]:
        """For each pointer to a struct among its parameters: the parameter, and where in it."""
        children = self._named[kernel].iter_children() if kernel in self._named else ()
        parameters = (child for child in children if child.tag == "DW_TAG_formal_parameter")
        for number, parameter in enumerate(parameters):
            for offset, pointer in _pointers_in(_type_of(parameter), 0):
                if (pointee := _type_of(pointer)) and pointee.tag in _RECORDS:
                    yield number, offset, self._padding(pointee)

    def padded_in(self, variable: str) -> list[Padding]:
        """The structs with padding of which a variable consists."""
        entry = self._named.get(variable)
        return self._padded(_records_in(_type_of(entry))) if entry else []

    def is_raw(self, variable: str) -> bool:
        """Whether it may be only room for values of other types, as an array of bytes is."""
        declared = _type_of(self._named[variable]) if variable in self._named else None
        if declared is None or declared.tag != _ARRAY:
            return declared is None
        return not _size(declared) or _size(_type_of(declared)) == 1

    def all_padded(self) -> list[Padding]:
        """Without the empty classes, which headers are full of and which would fit anything."""
        padded = self._padded(entry for entry in self._entries if entry.tag in _RECORDS)
        return [padding for padding in padded if padding.min() < 0xFF]

    def _padded(self, records: Iterator[Entry]) -> list[Padding]:
        return [padding for padding in map(self._padding, records) if padding.any()]

    def _padding_of(self, entry: Entry) -> Padding:
        size = _size(entry)
        if entry.tag == _ARRAY:
            return np.resize(self._padding(_type_of(entry)), size)
        if entry.tag not in _RECORDS:
            return np.zeros(size, np.uint8)
        spare = [self._spare_beside(member, size) for member in _members(entry)]
        if not spare:  # an empty class has one byte, and an opaque one tells nothing
            return np.full(size, 0xFF if size == 1 else 0, np.uint8)
        # A union may hold any of its members, even the smallest.
        combine = np.bitwise_or if entry.tag == "DW_TAG_union_type" else np.bitwise_and
        return np.array(combine.reduce(spare), np.uint8)

    def _spare_beside(self, member: Entry, size: int) -> Padding:
        """The bits of a record that one member leaves without a value."""
        own = self._padding(_type_of(member))
        if width := _value(member, "bit_size", 0):  # its offset counts from the top bit
            lowest = 8 * len(own) - _value(member, "bit_offset", 0) - width
            bits = np.arange(8 * len(own)) - lowest
            own = np.packbits((bits < 0) | (bits >= width), bitorder="little")
        spare = np.full(size, 0xFF, np.uint8)
        room = spare[_offset(member) :][: len(own)]
        room[:] = own[: len(room)]
        return spare


def _value(entry: Entry, name: str, default: Any) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else default


def _type_of(entry: Entry) -> Entry:
    """Without its typedefs and qualifiers. None is for void."""
    while "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag not in _ALIASES:
            return entry
    return None


def _size(entry: Entry) -> int:
    if entry is None:
        return 0
    if entry.tag == _ARRAY:
        sides = (_value(side, "count", 0) for side in entry.iter_children())
        return int(math.prod(sides)) * _size(_type_of(entry))
    return int(_value(entry, "byte_size", _POINTER_BYTES if entry.tag in _POINTERS else 0))


def _members(record: Entry) -> list[Entry]:
    """Static members have no place in it."""
    children = record.iter_children()
    return [c for c in children if "DW_AT_data_member_location" in c.attributes and _type_of(c)]


def _offset(member: Entry) -> int:
    location = _value(member, "data_member_location", 0)
    if isinstance(location, int):
        return location
    number = member.cu.structs.Dwarf_uleb128("")  # after the operation that adds it
    return int(struct_parse(number, io.BytesIO(bytes(location[1:]))))


def _records_in(entry: Entry) -> Iterator[Entry]:
    if entry and entry.tag == _ARRAY:
        yield from _records_in(_type_of(entry))
    elif entry and entry.tag in _RECORDS:
        yield entry
        for member in _members(entry):
            yield from _records_in(_type_of(member))


def _pointers_in(entry: Entry, start: int) -> Iterator[tuple[int, Entry]]:
    if entry and entry.tag in _POINTERS:
        yield start, entry
    elif entry and entry.tag in _RECORDS:
        for member in _members(entry):
            yield from _pointers_in(_type_of(member), start + _offset(member))
