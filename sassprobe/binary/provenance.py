"""What a cubin records of how ptxas made it."""

from __future__ import annotations

import re
from typing import NamedTuple

from sassprobe._files import decode
from sassprobe.binary.elf import Elf

_OPTIONS = re.compile(rb"\0(-[ -~]*arch sm_[ -~]*)\0")
_VIRTUAL_ARCH_AT = 26  # in its note: after the header, the owner's name and the note's version


class Provenance(NamedTuple):
    ptx: str  # which -lineinfo embeds, without comments and line numbers; or nothing
    options: str | None  # older releases record none
    virtual_arch: int  # of the PTX, as in 90


def provenance_of(cubin: bytes) -> Provenance:
    elf = Elf(cubin)
    ptx = decode(elf.contents_of(b".nv_debug_ptx_txt").replace(b"\0", b"\n"))
    options = _OPTIONS.search(elf.contents_of(b".note.nv.tkinfo"))
    if elf.abi < 8:
        virtual_arch = elf.flags >> 16 & 0xFF
    else:
        note = elf.contents_of(b".note.nv.cuinfo") or elf.contents_of(b".note.nv.cuver")
        virtual_arch = int.from_bytes(note[_VIRTUAL_ARCH_AT:][:2], "little")
    return Provenance(ptx, decode(options[1]) if options else None, virtual_arch)
