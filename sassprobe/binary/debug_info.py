"""What a cubin says of its source beside its code: its PTX, and the places of linked arrays."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sassprobe._files import decode
from sassprobe.binary.elf import Elf, readable_tables

_PTX_SECTIONS = b".nv_debug_ptx_txt"  # relocatable code adds a number, so that a link keeps each
_SHARED_SECTIONS = (b".nv.shared.", b".nv_debug.shared")
_WITHIN_FUNCTION = re.compile(r"\$__(.+)__\d+")


def embedded_ptx(cubin: bytes) -> list[str]:
    """One text for each file that was compiled with -lineinfo and linked into it."""
    elf = Elf(cubin)
    sections = (i for i in range(len(elf.sections)) if elf.name_starts_with(i, _PTX_SECTIONS))
    return [decode(elf.contents(index).replace(b"\0", b"\n")) for index in sections]


def lines_before_definition(symbol: str, texts: Sequence[str]) -> int:
    """Those of the texts that come before the one which defines a function."""
    definition = re.compile(rf"\.(?:entry|func)\s+(?:\([^)]*\)\s*)?{re.escape(symbol)}\b[^;{{]*{{")
    before = 0
    for text in texts[:-1]:
        if definition.search(text):
            break
        before += text.count("\n") + 1
    return before


def shared_places(cubin: bytes) -> dict[str, int]:
    """By their names in the PTX. A link keeps them only if it preserves relocations."""
    elf, places = Elf(cubin), {}
    with readable_tables():
        for index, symbol in enumerate(elf.symbols):
            is_variable = symbol.is_variable and 0 < symbol.section < len(elf.sections)
            if is_variable and elf.name_starts_with(symbol.section, _SHARED_SECTIONS):
                name = elf.symbol_name(index)
                within = _WITHIN_FUNCTION.fullmatch(name)
                places[within[1] if within else name] = symbol.value
    return places
