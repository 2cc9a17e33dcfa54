"""Fatbins: the containers in which nvcc stores one source's code for several archs."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

import lz4.block
import zstandard

from sassprobe._limits import CUBIN_BYTES
from sassprobe.binary.region import Region
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch

MAGIC = struct.pack("<I", 0xBA55ED50)
_HEADER = struct.Struct("<4sHHQ")  # magic, version, header size, size
_ENTRY = struct.Struct("<H2xIQII4xI8xQ8xQ")
_TEXT = struct.Struct("<II")  # the offset and size of a text in an entry's header
_KINDS = {1: "PTX", 2: "cubin", 8: "LTO"}
_LZ4, _ZSTD, _SUFFIX_A, _SUFFIX_F = 0x2000, 0x8000, 0x100000, 0x200000


class Entry(NamedTuple):
    kind: str | None  # None for a kind that only cuobjdump can unpack
    arch: Arch
    size: int  # unpacked
    stored: Region
    compression: int
    options: str = ""  # for ptxas

    def unpack(self) -> bytes:
        CUBIN_BYTES.enforce(max(self.size, self.stored.size), f"its {self.arch} {self.kind}")
        data = self.stored.read()
        if self.compression:
            data = (_unzstd if self.compression & _ZSTD else _unlz4)(data, self.size)
            if len(data) != self.size:
                raise InputError(f"its {self.arch} code is damaged: it unpacks to the wrong size")
        return data


def _unzstd(data: bytes, size: int) -> bytes:
    try:
        if zstandard.frame_content_size(data) not in (-1, size):
            return b""
        return zstandard.ZstdDecompressor().decompress(data, max_output_size=size)
    except zstandard.ZstdError as error:
        raise InputError(f"its compressed code is damaged: {error}") from None


def _unlz4(data: bytes, size: int) -> bytes:
    try:
        return bytes(lz4.block.decompress(data, uncompressed_size=size))
    except (lz4.block.LZ4BlockError, ValueError) as error:
        raise InputError(f"its compressed code is damaged: {error}") from None


def fatbins(section: Region) -> Iterator[tuple[Region, list[Entry]]]:
    """Each fatbin of a section, in which they follow one another with zeros between."""
    at = 0
    while at < section.size:
        head = section.peek(at, 256)
        if zeros := len(head) - len(head.lstrip(b"\0")):
            at += zeros
            continue
        if not head.startswith(MAGIC) or len(head) < _HEADER.size:
            raise InputError(f"its device code is damaged: no fatbin starts at offset {at:#x}")
        _, _, header_size, size = _HEADER.unpack_from(head)
        if header_size < _HEADER.size:
            raise InputError("a fatbin's header is damaged")
        whole = section.part(at, header_size + size)
        yield whole, list(_entries(whole.part(header_size, size)))
        at += whole.size


def _entries(body: Region) -> Iterator[Entry]:
    at = 0
    while at < body.size:
        header = body.part(at, _ENTRY.size).read()
        kind, header_size, padded, packed, options_at, number, flags, raw = _ENTRY.unpack(header)
        compression = flags & (_LZ4 | _ZSTD)
        if header_size < _ENTRY.size or packed > padded or (packed and not compression):
            raise InputError("a fatbin's entry is damaged, or compressed in an unknown way")
        stored = body.part(at + header_size, padded).part(0, packed if compression else padded)
        suffix = "a" if flags & _SUFFIX_A else "f" if flags & _SUFFIX_F else ""
        size = raw if compression else padded
        options = ""
        if _KINDS.get(kind) == "PTX" and 0 < options_at <= header_size - _TEXT.size:
            whole = body.part(at, header_size).read()
            start, length = _TEXT.unpack_from(whole, options_at)
            options = whole[start : start + length].decode("ascii", "replace")
        yield Entry(_KINDS.get(kind), Arch(number, suffix), size, stored, compression, options)
        at += header_size + padded
