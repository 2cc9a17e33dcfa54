"""The device code within a host ELF file: an object, a shared library or an executable."""

from __future__ import annotations

import re
from typing import IO, Any, NamedTuple, cast

from elftools.elf.elffile import ELFFile

from sassprobe.binary.fatbin import MAGIC
from sassprobe.binary.region import Region, RegionFile
from sassprobe.errors import InputError, SassprobeError

_DATA_SECTIONS = (b".data", b".rodata", b".ldata", b".lrodata")
_FATBIN_START = re.compile(re.escape(MAGIC + b"\1\0\x10\0"))  # with its version and header size
_CUBIN_START = re.compile(rb"\x7fELF\x02\x01\x01.{11}\xbe\0", re.S)  # up to its machine, EM_CUDA
_CHUNK_BYTES, _OVERLAP_BYTES = 4 << 20, 32


class DeviceSections(NamedTuple):
    fatbins: list[Region]
    has_code_as_data: bool  # a cubin or a fatbin in an array, which the program loads by itself


def device_sections(region: Region) -> DeviceSections:
    try:
        return _device_sections(ELFFile(cast(IO[bytes], RegionFile(region))), region)
    except SassprobeError:
        raise
    except Exception as error:  # pyelftools raises many kinds on damaged input
        raise InputError(f"the ELF file is damaged or cut short: {error}") from None


def _device_sections(elf: Any, region: Region) -> DeviceSections:
    count, entry_size = elf.num_sections(), elf["e_shentsize"]
    if not count:
        raise InputError("its section table was stripped; check the file before stripping it")
    table = region.part(elf["e_shoff"], count * max(entry_size, 1)).read()
    # Headers only: pyelftools' section objects would also parse hash and version tables.
    headers = [
        elf.structs.Elf_Shdr.parse(table[n * entry_size : (n + 1) * entry_size])
        for n in range(count)
    ]

    def contents(header: Any) -> Region:
        return region.part(header["sh_offset"], header["sh_size"])

    name_table = headers[elf.get_shstrndx()]
    names = contents(name_table).read()
    if not names[name_table["sh_name"] :].partition(b"\0")[0].endswith(b"strtab"):
        raise InputError("the ELF file is damaged: the names of its sections cannot be read")

    def named(name: bytes) -> list[Region]:
        return [
            contents(header)
            for header in headers
            if names.startswith(name + b"\0", header["sh_name"])
            and header["sh_type"] != "SHT_NOBITS"
        ]

    final, relocatable = named(b".nv_fatbin"), named(b"__nv_relfatbin")
    if named(b".nvFatBinSegment") and not any(section.size for section in final + relocatable):
        raise InputError("it registers device code, but the section that holds it is missing")
    # After a device link the relocatable code is only a copy of what was linked.
    if elf["e_type"] != "ET_REL" and final and relocatable and not _awaits_device_link(elf):
        relocatable = []
    data = (
        contents(header)
        for header in reversed(headers)  # NVIDIA's libraries have it in .data, which comes late
        if names.startswith(_DATA_SECTIONS, header["sh_name"])
        and header["sh_type"] == "SHT_PROGBITS"
    )
    return DeviceSections(final + relocatable, any(map(_holds_device_code, data)))


def _holds_device_code(section: Region) -> bool:
    starts = range(0, section.size, _CHUNK_BYTES)
    chunks = (section.peek(start, _CHUNK_BYTES + _OVERLAP_BYTES) for start in starts)
    return any(_FATBIN_START.search(chunk) or _CUBIN_START.search(chunk) for chunk in chunks)


def _awaits_device_link(elf: Any) -> bool:
    return any(
        symbol["st_shndx"] == "SHN_UNDEF" and symbol.name.startswith("__cudaRegisterLinked")
        for table in elf.iter_sections("SHT_DYNSYM")
        for symbol in table.iter_symbols()
    )
