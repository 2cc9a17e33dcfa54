"""A cubin's `.nv.info` sections: the attributes of its functions."""

from __future__ import annotations

import struct
from collections.abc import Container, Iterator
from typing import Any

from sassprobe.binary.elf import Elf, damaged
from sassprobe.isa.arch import Arch
from sassprobe.sass.attributes import Attributes, MemberMask, Parameter
from sassprobe.sass.launch import Block
from sassprobe.sass.operands import parse_operand

# Attributes, by the numbers that cuobjdump prints as EIATTR_*.
MAX_THREADS, REQUIRED_THREADS, EXTERNS = 0x05, 0x10, 0x0F
FRAME, STACK, REGISTERS = 0x11, 0x12, 0x2F
BRANCH_TARGETS, ANNOTATIONS, WARP_WIDE_ADDRESSES = 0x34, 0x55, 0x28
_PARAMETER_BANK, _PARAMETER, _LARGE_PARAMETER = 0x0A, 0x17, 0x45
_WARP_WIDE_MASKS = 0x29
_CLUSTER, _EXPLICIT_CLUSTER, _MAX_CLUSTER_RANK, _BLOCKS_ARE_CLUSTERS = 0x3D, 0x3E, 0x3F, 0x5B
_BARRIERS = 0x4C

_NV_INFO = 0x70000000  # a type of section
_RECORD = struct.Struct("<BBH")
_SIZED = 4  # the form of a record whose number is the size of the bytes after it
_SPILL = 1  # a kind of annotation
_ALL_LANES, _REGISTER_FILES, _ZERO_REGISTER = 0xFFFFFFFF, {5: "R", 6: "UR"}, 255
_EVERY_ATTRIBUTE = range(256)

Record = tuple[int, Any]  # an attribute, with a number or with bytes


def records(data: bytes, wanted: Container[int]) -> list[Record]:
    found: list[Record] = []
    at, size, unpack = 0, _RECORD.size, _RECORD.unpack_from
    last = len(data) - size
    while at <= last:
        form, attribute, value = unpack(data, at)
        if not 0 < form <= _SIZED:
            raise damaged("an attribute section cannot be read")
        at += size + value if form == _SIZED else size
        if attribute in wanted:
            found.append((attribute, data[at - value : at] if form == _SIZED else value))
    if at != len(data):
        raise damaged("an attribute section cannot be read")
    return found


def function_records(elf: Elf, code_section: int, wanted: Container[int]) -> list[Record]:
    found: list[Record] = []
    for index in elf.attached.get(code_section, ()):
        if elf.sections[index].type == _NV_INFO:
            found += records(elf.contents(index), wanted)
    return found


def figures(elf: Elf) -> dict[tuple[int, int], int]:
    """Registers, frames and stacks, by attribute and symbol index."""
    found = {}
    for attribute, value in records(elf.contents_of(b".nv.info"), {REGISTERS, FRAME, STACK}):
        symbol, figure = struct.unpack("<II", value)
        found[attribute, symbol] = figure
    return found


def launch_attributes(elf: Elf, code_section: int, arch: Arch) -> Attributes:
    """All but the sizes of shared and local memory, which other tables give."""
    parameters, addresses, masks = [], list[int](), list[int]()
    # Older toolkits keep the number of barriers in the section's flags.
    fields: dict[str, Any] = {"barriers": elf.sections[code_section].flags >> 20 & 0x7F}
    for attribute, value in function_records(elf, code_section, _EVERY_ATTRIBUTE):
        if attribute in (_PARAMETER, _LARGE_PARAMETER):
            offset, packed = struct.unpack("<6xHI", value)
            size = packed >> 18 if attribute == _PARAMETER else packed & 0xFFFF
            parameters.append(Parameter(offset, size))
        elif attribute == _PARAMETER_BANK:
            (fields["parameter_base"],) = struct.unpack("<4xH2x", value)
        elif attribute == WARP_WIDE_ADDRESSES:
            addresses += words(value)
        elif attribute == _WARP_WIDE_MASKS:
            masks += words(value)
        elif attribute == MAX_THREADS:
            fields["max_block"] = Block(*words(value))
        elif attribute == REQUIRED_THREADS:
            fields["required_block"] = Block(*words(value))
        elif attribute == _CLUSTER:
            fields["cluster"] = struct.unpack("<3I", value)
        elif attribute == _EXPLICIT_CLUSTER:
            fields["needs_cluster"] = True
        elif attribute == _MAX_CLUSTER_RANK:
            (fields["max_cluster_blocks"],) = words(value)
        elif attribute == _BLOCKS_ARE_CLUSTERS:
            fields["blocks_are_clusters"] = True
        elif attribute == _BARRIERS:
            fields["barriers"] = value
    # Before sm_90, ptxas writes "all lanes" whatever the mask is.
    if arch.number >= 90 and len(masks) == len(addresses):
        warp_wide = dict(zip(addresses, map(_member_mask, masks), strict=True))
    else:
        warp_wide = dict.fromkeys(addresses, MemberMask(is_known=False))
    return Attributes(tuple(sorted(parameters)), warp_wide=warp_wide, **fields)


def _member_mask(code: int) -> MemberMask:
    """The top byte says which file of registers, and the rest which register."""
    if code == _ALL_LANES:
        return MemberMask()
    prefix, number = _REGISTER_FILES.get(code >> 24), code & 0xFFFFFF
    if prefix is None:
        return MemberMask(is_known=False)
    return MemberMask(parse_operand(f"{prefix}{'Z' if number == _ZERO_REGISTER else number}"))


def words(value: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(value) // 4}I", value)


def branch_targets(value: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The address of each indirect branch, and where it may go."""
    table, at = words(value), 0
    while at < len(table):
        end = at + 3 + table[at + 2]
        yield table[at], tuple(sorted(set(table[at + 3 : end])))
        at = end


def spills(annotations: bytes) -> frozenset[int]:
    pairs = struct.iter_unpack("<II", annotations[: len(annotations) // 8 * 8])
    return frozenset(address for kind, address in pairs if kind == _SPILL)
