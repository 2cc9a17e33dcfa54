"""A cubin's variables, by names and contents that another build of it would share."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache

from sassprobe.sass.data import ModuleData, Relocation, Section, Symbol
from sassprobe.sass.function import Unit
from sassprobe.sass.names import signature

_POINTER_BYTES = 8
# The compiler numbers these in the order in which it meets them.
_UNNAMED = re.compile(r"\$str|__unnamed_\d|__T\d|__const_?\W|.*\.const_opt\.")
_SHARED_VARIABLE = re.compile(r"\$__(.+)__\d+")  # before linking
_STATIC = re.compile(r"__nv_static_(\d+)_")  # then that many letters, which name the source file
_SOURCE_PATH = re.compile(rb"[^\0\n%]+\.(?:cuh?|[ch]|cc|[chi]pp|[ch]xx|inl)\0")
_LONGEST_QUOTE = 60


class Variables:
    def __init__(self, data: ModuleData) -> None:
        self.data = data
        self._digests: dict[tuple[Symbol, int, int], bytes] = {}
        tables = [*data.code_relocations.values(), *(s.relocations for s in data.sections.values())]
        self._has_asserts = any(r.symbol.name == "__assertfail" for table in tables for r in table)

    def _section(self, symbol: Symbol) -> Section | None:
        """None for what has no initial bytes here: a function, shared memory, another file's."""
        return self.data.sections.get(symbol.section or "")

    def target(self, relocation: Relocation) -> tuple[Symbol, int]:
        """What it points into, and how far. A linker may give only the section."""
        symbol, addend = relocation.symbol, relocation.addend
        section = self._section(symbol)
        if section and symbol.name == section.name:
            inside = next(overlapping(section, addend, 1), None)
            return (inside, addend - inside.offset) if inside else (whole(section), addend)
        return symbol, addend

    def name(self, symbol: Symbol) -> str:
        """A string or a table that has no name in the source is known by its contents."""
        section, name = self._section(symbol), symbol.name
        if section and _UNNAMED.match(name):
            contents = section.read(symbol.offset, symbol.size)
            if self._has_asserts and _SOURCE_PATH.fullmatch(contents):
                return "the path of an assertion's source file"  # which moves with the build
            return _quoted(contents)
        if shared := _SHARED_VARIABLE.fullmatch(name):
            name = shared[1]
        if static := _STATIC.match(name):
            name = name[static.end() + int(static[1]) + 1 :]
        return signature(name)

    def pointer(self, relocation: Relocation) -> str:
        symbol, offset = self.target(relocation)
        return f"&{self.name(symbol)}{offset:+#x}"

    def pointers_in(self, symbol: Symbol, start: int, size: int) -> list[Relocation]:
        section, first = self._section(symbol), symbol.offset + start
        relocations = section.relocations if section else ()
        return [r for r in relocations if first - _POINTER_BYTES < r.offset < first + size]

    def digest(self, symbol: Symbol, start: int, size: int) -> bytes:
        """Of these initial bytes of a variable, and of the names that they point to."""
        key = symbol, start, size
        if key not in self._digests:
            section, pointers = self._section(symbol), self.pointers_in(symbol, start, size)
            first = symbol.offset + start
            is_named_by_contents = _UNNAMED.match(symbol.name)
            # Zeros at the end are left out, since a variable without an initialiser may be huge.
            stored = b"" if is_named_by_contents or not section else section.contents
            digest = hashlib.sha256(stored[first : first + size].rstrip(b"\0"))
            targets = [(r.offset - first, self.pointer(r)) for r in pointers]
            digest.update(ascii((0 if is_named_by_contents else size, targets)).encode())
            self._digests[key] = digest.digest()
        return self._digests[key]


@lru_cache(maxsize=2)
def variables_of(unit: Unit) -> Variables | None:
    return Variables(unit.read_tables().module_data) if unit.read_tables else None


def whole(section: Section) -> Symbol:
    return Symbol(section.name, section.name, 0, section.size)


def overlapping(section: Section, offset: int, size: int) -> Iterator[Symbol]:
    return (v for v in section.variables if offset - v.size < v.offset < offset + size)


def _quoted(contents: bytes) -> str:
    contents = contents.removesuffix(b"\0")
    if len(contents) <= _LONGEST_QUOTE:
        return repr(contents)[1:]
    return f"{repr(contents[:_LONGEST_QUOTE])[1:]}...{hashlib.sha256(contents).hexdigest()[:16]}"
