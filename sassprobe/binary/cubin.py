"""A cubin's arch, functions and resources, from its ELF tables alone.

Read with `struct`: pyelftools is thirty times slower here, and a library has hundreds of cubins.
"""

from __future__ import annotations

import re
import struct
import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, Version
from sassprobe.isa.opcodes import SYSTEM_CALLS
from sassprobe.sass.function import Resources, Unit
from sassprobe.sass.launch import Block

_EM_CUDA = 190
_HEADER = struct.Struct("<8xB7xHHI16xQI6xHHH")
_SECTION = struct.Struct("<IIQ8xQQII16x")
_SYMBOL = struct.Struct("<IBBHQQ")
_RECORD = struct.Struct("<BBH")
_PROGBITS, _SYMTAB, _RELA, _REL, _NV_INFO = 1, 2, 4, 9, 0x70000000
_EXECUTABLE, _FUNCTION, _ENTRY_POINT = 4, 2, 0x10
_MAX_THREADS, _EXTERNS, _FRAME, _STACK, _PARAMETER = 0x05, 0x0F, 0x11, 0x12, 0x17
_REGISTERS, _BRANCH_TARGETS, _LARGE_PARAMETER, _ANNOTATIONS = 0x2F, 0x34, 0x45, 0x55
_REQUIRED_THREADS, _ACCELERATED = 0x10, 0x09
_OF_A_FUNCTION = {_MAX_THREADS, _REQUIRED_THREADS, _EXTERNS, _BRANCH_TARGETS, _ANNOTATIONS}
_SIZED = 4  # the form of a record whose number is the size of the bytes after it
# The call graph is lists of pairs, each under a marker.
_DIRECT_CALLS, _ADDRESS_TAKEN, _CALLS_POINTERS = -1, -2, -3
_SPILL = 1  # a kind of annotation
_UNKNOWN_STACK = 0xFFFFFFFF
_RESERVED_SHARED = 1024  # the system's share of each block, which sm_90 and later count in
_NOTHING: Mapping[Any, Any] = MappingProxyType({})


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int


class Links(NamedTuple):
    """What the ELF says about single instructions, by their addresses."""

    spills: frozenset[int] = frozenset()
    branch_targets: Mapping[int, tuple[int, ...]] = _NOTHING
    subroutines: Mapping[int, str] = _NOTHING
    relocations: Mapping[int, str] = _NOTHING
    externs: tuple[str, ...] = ()  # what a call through a register may reach
    callees: tuple[str, ...] = ()  # the other functions whose addresses it holds
    calls_pointers: bool = False


class FunctionEntry(NamedTuple):
    symbol: str
    symbol_index: int
    offset: int
    size: int
    is_kernel: bool
    resources: Resources
    links: Links


_NO_LINKS = Links()


def is_cubin(head: bytes) -> bool:
    return head.startswith(b"\x7fELF") and head[18:20] == struct.pack("<H", _EM_CUDA)


def _damaged(what: str) -> InputError:
    return InputError(f"the cubin is damaged or cut short: {what}; build it again")


@contextmanager
def _readable_tables() -> Iterator[None]:
    try:
        yield
    except (struct.error, IndexError, ValueError, TypeError):
        raise _damaged("its tables cannot be read") from None


class Cubin:
    def __init__(self, data: bytes, suffix: str = "") -> None:
        """`suffix` is the arch's, where the fatbin gave one."""
        if not is_cubin(data) or len(data) < _HEADER.size or data[4:6] != b"\x02\x01":
            raise _damaged("it does not start as a 64-bit CUDA ELF file")
        self.data = data
        abi, kind, _, version, table, flags, entry_size, count, names = _HEADER.unpack_from(data)
        self._relocatable = kind == 1
        self._sections = self._read_sections(table, entry_size, count)
        self._names = self._contents(self._sections[0].link if names == 0xFFFF else names)
        tools = self._named(b".note.nv.tkinfo")
        number = flags & 0xFF if abi < 8 else flags >> 8 & 0xFF
        compatibility = _records(self._named(b".nv.compat"), {_ACCELERATED})
        if flags & (0x800 if abi < 8 else 0x8) or (_ACCELERATED, 1) in compatibility:
            suffix = "a"
        elif b"-arch sm_%df" % number in tools:
            suffix = "f"
        self.arch = Arch(number, suffix)
        self._is_debug = b".nv_debug_info_reg_sass\0" in self._names or b" -g " in tools
        release = re.search(rb"release (\d{1,3})\.(\d{1,3})", tools)
        self.cuda = (
            Version(int(release[1]), int(release[2])) if release
            else Version(*divmod(version, 10)) if 50 < version < 130 else None
        )  # fmt: skip

    def _read_sections(self, table: int, entry_size: int, count: int) -> list[_Section]:
        if entry_size != _SECTION.size or not 0 < table <= len(self.data) - entry_size:
            raise _damaged("its section table is missing")
        count = count or _SECTION.unpack_from(self.data, table)[4]
        if not count or table + count * entry_size > len(self.data):
            raise _damaged("its section table lies past its end")
        programs, program_size, program_count = struct.unpack_from("<Q14xHH", self.data, 32)
        if programs + program_size * program_count > len(self.data):
            raise _damaged("its program table lies past its end")
        rows = _SECTION.iter_unpack(self.data[table : table + count * entry_size])
        return list(map(_Section._make, rows))

    def _contents(self, index: int) -> bytes:
        if index >= len(self._sections):
            raise _damaged("a section is missing")
        section = self._sections[index]
        if section.offset + section.size > len(self.data):
            raise _damaged("a section lies past its end")
        return self.data[section.offset : section.offset + section.size]

    def _named(self, name: bytes) -> bytes:
        name += b"\0"
        if name in self._names:
            for index, section in enumerate(self._sections):
                if self._names.startswith(name, section.name):
                    return self._contents(index)
        return b""

    @cached_property
    def _symbol_table(self) -> tuple[list[tuple[int, ...]], bytes]:
        index = next((i for i, s in enumerate(self._sections) if s.type == _SYMTAB), None)
        if index is None or not self._sections[index].size:
            raise _damaged("it has no symbol table")
        symbols = list(_SYMBOL.iter_unpack(self._contents(index)))
        return symbols, self._contents(self._sections[index].link)

    def _symbol_name(self, index: int) -> str:
        symbols, strings = self._symbol_table
        start = symbols[index][0]
        return sys.intern(strings[start : strings.index(0, start)].decode("utf-8", "replace"))

    @cached_property
    def _code_sections(self) -> dict[int, int]:
        """Each code section's index, and that of its function's symbol."""
        symbols = self._symbol_table[0]
        code = {
            index: section.info & 0xFFFFFF
            for index, section in enumerate(self._sections)
            if section.type == _PROGBITS and section.flags & _EXECUTABLE
        }
        # The two tables must agree, or damage to one would hide a function.
        defined = {home for _, info, _, home, _, _ in symbols if info & 0xF == _FUNCTION}
        hidden = (home for home in defined - code.keys() if 0 < home < 0xFF00)
        if any(hidden) or any(symbols[s][3] not in (i, 0xFFFF) for i, s in code.items()):
            raise _damaged("its symbols and its code sections disagree")
        return code

    @cached_property
    def _attached(self) -> dict[int, list[int]]:
        """The sections that describe each code section."""
        attached: dict[int, list[int]] = {index: [] for index in self._code_sections}
        for index, section in enumerate(self._sections):
            if section.info in attached and section.type not in (_PROGBITS, _SYMTAB):
                attached[section.info].append(index)
        return attached

    @cached_property
    def _figures(self) -> dict[tuple[int, int], int]:
        """Registers, frames and stacks, by attribute and symbol index."""
        figures = {}
        for attribute, value in _records(self._named(b".nv.info"), {_REGISTERS, _FRAME, _STACK}):
            symbol, figure = struct.unpack("<II", value)
            figures[attribute, symbol] = figure
        return figures

    @cached_property
    def _subroutines(self) -> dict[int, dict[int, str]]:
        found: dict[int, dict[int, str]] = {}
        for index, (_, info, _, home, address, _) in enumerate(self._symbol_table[0]):
            if info & 0xF == _FUNCTION and address:
                found.setdefault(home, {})[address] = self._symbol_name(index)
        return found

    def functions(self, wanted: Callable[[str], bool] = lambda _: True) -> list[FunctionEntry]:
        with _readable_tables():
            return [
                self._function(section, symbol)
                for section, symbol in self._code_sections.items()
                if wanted(self._symbol_name(symbol))
            ]

    def unit(self) -> Unit:
        """Without its functions."""
        with _readable_tables():
            taken = (symbol for symbol, _ in self._call_graph.get(_ADDRESS_TAKEN, ()))
            pointees = tuple(dict.fromkeys(map(self._symbol_name, taken)))
        has_lines = b".debug_line\0" in self._names
        return Unit({}, pointees, self._relocatable, self._is_debug, has_lines)

    def symbols(self) -> list[str]:
        """Of all its functions."""
        with _readable_tables():
            return list(map(self._symbol_name, self._code_sections.values()))

    def kernels(self) -> set[str]:
        """Their symbols."""
        with _readable_tables():
            own = filter(self._is_kernel, self._code_sections.values())
            return set(map(self._symbol_name, own))

    def _is_kernel(self, symbol: int) -> bool:
        return bool(self._symbol_table[0][symbol][2] & _ENTRY_POINT)

    def literal_banks(self) -> dict[str, bytes]:
        """Each function's constant bank 2, where ptxas puts the numbers that fit no word."""
        with _readable_tables():
            return {
                self._symbol_name(self._code_sections[section.info]): self._contents(index)
                for index, section in enumerate(self._sections)
                if section.info in self._code_sections
                and self._names.startswith(b".nv.constant2.", section.name)
            }

    def addresses_in_bank_4(self) -> dict[int, str]:
        """The variables and functions whose addresses the driver puts there, by offset."""
        with _readable_tables():
            tables = ((b".rel.nv.constant4", "<Q4xI"), (b".rela.nv.constant4", "<Q4xI8x"))
            entries = (
                e for name, form in tables for e in struct.iter_unpack(form, self._named(name))
            )
            return {offset: self._symbol_name(symbol) for offset, symbol in sorted(entries)}

    def callees_of(self, callers: Sequence[FunctionEntry]) -> list[FunctionEntry]:
        """The other functions of this cubin that they can reach."""
        makes_calls = any(entry.links.callees or entry.links.calls_pointers for entry in callers)
        if not makes_calls or len(callers) == len(self._code_sections):
            return []
        others = {entry.symbol: entry for entry in self.functions()}
        pointees, reached = self.unit().pointees, list(callers)
        for entry in callers:
            others.pop(entry.symbol, None)
        for entry in reached:
            names = (*entry.links.callees, *(pointees if entry.links.calls_pointers else ()))
            reached += [others.pop(name) for name in names if name in others]
        return reached[len(callers) :]

    def _function(self, index: int, symbol: int) -> FunctionEntry:
        section = self._sections[index]
        word = 16 if self.arch.number >= 70 else 8
        if (
            not section.size
            or section.size % word
            or section.offset + section.size > len(self.data)
        ):
            raise _damaged("a function's code is not whole")
        shared = 0
        bounds: dict[int, Block] = {}
        links: dict[str, Any] = {}
        for attached in self._attached[index]:
            if self._names.startswith(b".nv.shared.", self._sections[attached].name):
                shared = self._sections[attached].size
            elif self._sections[attached].type == _NV_INFO:
                bounds = self._read_attributes(attached, links)
        if symbol in self._pointer_callers:
            links["calls_pointers"] = True
        if index in self._subroutines:
            links["subroutines"] = self._subroutines[index]
        if relocations := {at: self._symbol_name(s) for at, s in self._relocations(index)}:
            links["relocations"] = relocations
            links["callees"] = tuple(sorted(map(self._symbol_name, self._callees(index))))
            shared += self._unplaced_shared(index) if self._relocatable else 0
        if self.arch.number >= 90 and not self._relocatable and shared >= _RESERVED_SHARED:
            shared -= _RESERVED_SHARED
        marks_spills = "spills" in links or (self.cuda is not None and self.cuda >= (12, 9))
        stack = self._stack(index, {})
        resources = Resources(
            self._figures.get((_REGISTERS, symbol), section.info >> 24 or None),
            stack,
            shared,
            min((block.threads for block in bounds.values()), default=None),
            0 if "spills" not in links and (marks_spills or stack == 0) else None,
            marks_spills,
            bounds.get(_REQUIRED_THREADS),
            bool(self._figures.get((_FRAME, symbol))),
        )
        return FunctionEntry(
            self._symbol_name(symbol),
            symbol,
            section.offset,
            section.size,
            self._is_kernel(symbol),
            resources,
            Links(**links) if links else _NO_LINKS,
        )

    def _read_attributes(self, index: int, links: dict[str, Any]) -> dict[int, Block]:
        """Fills `links`, and returns the bounds on its block."""
        bounds = {}
        for attribute, value in _records(self._contents(index), _OF_A_FUNCTION):
            if attribute in (_MAX_THREADS, _REQUIRED_THREADS):
                bounds[attribute] = Block(*_words(value))
            elif attribute == _EXTERNS:
                links["externs"] = tuple(map(self._symbol_name, _words(value)))
            elif attribute == _BRANCH_TARGETS:
                links.setdefault("branch_targets", {}).update(_branch_targets(_words(value)))
            elif attribute == _ANNOTATIONS and (spills := _spills(value)):
                links["spills"] = links.get("spills", frozenset()) | spills
        return bounds

    def _relocations(self, index: int) -> Iterator[tuple[int, int]]:
        """The address of each relocated instruction, and the index of its symbol."""
        for attached in self._attached[index]:
            section = self._sections[attached]
            if section.size and section.type in (_REL, _RELA):
                layout = "<Q4xI" if section.type == _REL else "<Q4xI8x"
                for offset, symbol in struct.iter_unpack(layout, self._contents(attached)):
                    yield offset & ~0xF, symbol

    def _callees(self, index: int) -> set[int]:
        """Their symbols, apart from the system's calls."""
        symbols = self._symbol_table[0]
        used = {symbol for _, symbol in self._relocations(index) if symbols[symbol][3] != index}
        functions = (symbol for symbol in used if symbols[symbol][1] & 0xF == _FUNCTION)
        return {symbol for symbol in functions if self._symbol_name(symbol) not in SYSTEM_CALLS}

    def _unplaced_shared(self, index: int) -> int:
        """The shared variables that it and its callees use, which the linker has yet to place."""
        symbols, reached, used = self._symbol_table[0], [index], set()
        for section in reached:
            for _, symbol in self._relocations(section):
                used.add(symbol)
                if (home := symbols[symbol][3]) in self._code_sections and home not in reached:
                    reached.append(home)
        homes = {symbol: symbols[symbol][3] for symbol in used}
        return sum(
            symbols[symbol][5]
            for symbol, home in homes.items()
            if home < len(self._sections)
            and self._names.startswith(b".nv_debug.shared\0", self._sections[home].name)
        )

    def _stack(self, index: int, known: dict[int, int | None]) -> int | None:
        """The linker's figure. Before linking, the frame and the deepest callee's stack."""
        symbol = self._code_sections[index]
        if not self._relocatable and (_STACK, symbol) in self._figures:
            stack = self._figures[_STACK, symbol]
            return None if stack == _UNKNOWN_STACK else stack
        if index in known or len(known) > 500:
            return known.get(index)
        known[index] = None  # stays so for a recursive function
        depths = [self._figures.get((_FRAME, symbol)), 0]
        for callee in self._callees(index):
            home = self._symbol_table[0][callee][3]
            if home not in self._code_sections:
                return None
            depths.append(self._stack(home, known))
        frame, *callees = [depth for depth in depths if depth is not None]
        is_open = symbol in self._recursive or symbol in self._pointer_callers
        known[index] = None if None in depths or is_open else frame + max(callees)
        return known[index]

    @cached_property
    def _call_graph(self) -> dict[int, list[tuple[int, int]]]:
        lists: dict[int, list[tuple[int, int]]] = {}
        marker = _DIRECT_CALLS
        for first, second in struct.iter_unpack("<ii", self._named(b".nv.callgraph")):
            if first == 0 and second < 0:
                marker = second
            else:
                lists.setdefault(marker, []).append((first, second))
        return lists

    @cached_property
    def _recursive(self) -> set[int]:
        return {a for a, b in self._call_graph.get(_DIRECT_CALLS, ()) if a == b}

    @cached_property
    def _pointer_callers(self) -> set[int]:
        return {caller for caller, _ in self._call_graph.get(_CALLS_POINTERS, ())}

    def parameters(self) -> dict[str, list[tuple[int, int]]]:
        """The offset and size of each parameter of each kernel."""
        kernels = {}
        for index, symbol in self._code_sections.items():
            found = []
            for attached in self._attached[index]:
                if self._sections[attached].type == _NV_INFO:
                    records = _records(self._contents(attached), {_PARAMETER, _LARGE_PARAMETER})
                    for attribute, value in records:
                        offset, packed = struct.unpack("<6xHI", value)
                        size = packed >> 18 if attribute == _PARAMETER else packed & 0xFFFF
                        found.append((offset, size))
            if self._is_kernel(symbol):
                kernels[self._symbol_name(symbol)] = sorted(found)
        return kernels


def _records(data: bytes, wanted: Container[int]) -> list[tuple[int, Any]]:
    """These attributes of an info section, each with a number or with bytes."""
    records: list[tuple[int, Any]] = []
    at, size, unpack = 0, _RECORD.size, _RECORD.unpack_from
    last = len(data) - size
    while at <= last:
        form, attribute, value = unpack(data, at)
        if not 0 < form <= _SIZED:
            raise _damaged("an attribute section cannot be read")
        at += size + value if form == _SIZED else size
        if attribute in wanted:
            records.append((attribute, data[at - value : at] if form == _SIZED else value))
    if at != len(data):
        raise _damaged("an attribute section cannot be read")
    return records


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 4}I", data)


def _branch_targets(words: tuple[int, ...]) -> Iterator[tuple[int, tuple[int, ...]]]:
    at = 0
    while at < len(words):
        end = at + 3 + words[at + 2]
        yield words[at], tuple(sorted(set(words[at + 3 : end])))
        at = end


def _spills(annotations: bytes) -> frozenset[int]:
    pairs = struct.iter_unpack("<II", annotations[: len(annotations) // 8 * 8])
    return frozenset(address for kind, address in pairs if kind == _SPILL)
