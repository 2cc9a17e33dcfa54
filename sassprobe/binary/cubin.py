"""A cubin's arch, functions and resources, from its ELF tables alone."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from sassprobe.binary import info
from sassprobe.binary.data import read_data
from sassprobe.binary.debug_info import embedded_ptx
from sassprobe.binary.elf import Elf, SectionHeader, damaged, readable_tables
from sassprobe.isa.arch import Arch, Version
from sassprobe.isa.occupancy import rounded_up
from sassprobe.isa.opcodes import SYSTEM_CALLS
from sassprobe.sass.attributes import Attributes, Parameter
from sassprobe.sass.data import ModuleData
from sassprobe.sass.function import Resources, Unit
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.launch import DYNAMIC_ALIGNMENT, Block
from sassprobe.sass.ptx import Ptx

_ACCELERATED = 0x09  # an attribute of `.nv.compat`
_BLOCK_BOUNDS = (info.MAX_THREADS, info.REQUIRED_THREADS)
_SCANNED_ATTRIBUTES = {
    *_BLOCK_BOUNDS,
    info.EXTERNS,
    info.BRANCH_TARGETS,
    info.ANNOTATIONS,
    info.WARP_WIDE_ADDRESSES,
}
# The call graph is lists of pairs, each under a marker.
_DIRECT_CALLS, _ADDRESS_TAKEN, _CALLS_POINTERS = -1, -2, -3
_UNKNOWN_STACK = 0xFFFFFFFF
_RESERVED_SHARED = 1024  # the system's share of each block, which sm_90 and later count in
_NOTHING: Mapping[Any, Any] = MappingProxyType({})


class Links(NamedTuple):
    """What the ELF says about single instructions, by their addresses."""

    spills: frozenset[int] = frozenset()
    branch_targets: Mapping[int, tuple[int, ...]] = _NOTHING
    subroutines: Mapping[int, str] = _NOTHING
    relocations: Mapping[int, str] = _NOTHING
    externs: tuple[str, ...] = ()  # what a call through a register may reach
    callees: tuple[str, ...] = ()  # the other functions whose addresses it holds
    calls_pointers: bool = False
    warp_wide: tuple[int, ...] = ()  # the shuffles, votes and `__syncwarp`s
    shared_offsets: Mapping[str, int] = _NOTHING  # of the variables that are yet to be placed


class FunctionEntry(NamedTuple):
    symbol: str
    symbol_index: int
    offset: int
    size: int
    is_kernel: bool
    resources: Resources
    links: Links


_NO_LINKS = Links()


class Cubin:
    def __init__(self, data: bytes, suffix: str = "") -> None:
        """`suffix` is the arch's, where the fatbin gave one."""
        self.data = data
        self._elf = elf = Elf(data)
        tools = elf.contents_of(b".note.nv.tkinfo")
        number = elf.flags & 0xFF if elf.abi < 8 else elf.flags >> 8 & 0xFF
        compatibility = info.records(elf.contents_of(b".nv.compat"), {_ACCELERATED})
        if elf.flags & (0x800 if elf.abi < 8 else 0x8) or (_ACCELERATED, 1) in compatibility:
            suffix = "a"
        elif b"-arch sm_%df" % number in tools:
            suffix = "f"
        self.arch = Arch(number, suffix)
        self._is_debug = elf.has_section(b".nv_debug_info_reg_sass") or b" -g " in tools
        self.is_linked = b"nvlink" in tools
        release = re.search(rb"release (\d{1,3})\.(\d{1,3})", tools)
        self.cuda = (
            Version(int(release[1]), int(release[2])) if release
            else Version(*divmod(elf.version, 10)) if 50 < elf.version < 130 else None
        )  # fmt: skip

    def functions(self, wanted: Callable[[str], bool] = lambda _: True) -> list[FunctionEntry]:
        with readable_tables():
            return [
                self._function(section, symbol)
                for section, symbol in self._elf.code_sections.items()
                if wanted(self._elf.symbol_name(symbol))
            ]

    def unit(self) -> Unit:
        """Without its functions."""
        with readable_tables():
            taken = (symbol for symbol, _ in self._call_graph.get(_ADDRESS_TAKEN, ()))
            pointees = tuple(dict.fromkeys(map(self._elf.symbol_name, taken)))
        has_lines = self._elf.has_section(b".debug_line")
        return Unit({}, pointees, self._elf.is_relocatable, self._is_debug, has_lines)

    def symbols(self) -> list[str]:
        """The symbols of all its functions."""
        with readable_tables():
            return list(map(self._elf.symbol_name, self._elf.code_sections.values()))

    def kernels(self) -> set[str]:
        """The symbols of its kernels."""
        elf = self._elf
        with readable_tables():
            symbols = elf.code_sections.values()
            return {elf.symbol_name(symbol) for symbol in symbols if elf.symbols[symbol].is_kernel}

    @cached_property
    def module_data(self) -> ModuleData:
        with readable_tables():
            return read_data(self._elf)

    def attributes(self, symbol: str) -> Attributes:
        elf, section = self._elf, self._sections_by_symbol[symbol]
        with readable_tables():
            static, reserved = self._shared_bytes(section)
            return info.launch_attributes(elf, section, self.arch)._replace(
                static_shared=static,
                reserved_shared=reserved,
                frame=self._figures.get((info.FRAME, elf.code_sections[section]), 0),
                stack=self._stack(section, {}),
            )

    @cached_property
    def ptx_texts(self) -> list[str]:
        return embedded_ptx(self.data)

    @cached_property
    def ptx(self) -> Ptx:
        """It has no functions unless they were built with -lineinfo."""
        return Ptx("\n".join(self.ptx_texts))

    def declared_shared(self, symbol: str) -> int | None:
        """The bytes of its static arrays, if the PTX shows that it has no dynamic one.

        One dynamic array, in any kernel of a file, makes ptxas round up every kernel's size.
        """
        if self.is_linked or self._elf.is_relocatable or symbol not in self.ptx.functions:
            return None
        if self.ptx.dynamic_shared_of(symbol):
            return None
        end = 0
        for array in self.ptx.static_shared_of(symbol):
            end = rounded_up(end, array.alignment) + (array.size or 0)
        recorded = self.attributes(symbol).static_shared
        return end if 0 <= recorded - end < DYNAMIC_ALIGNMENT else None

    def parameters(self) -> dict[str, list[Parameter]]:
        """The parameters of each kernel."""
        kernels = self.kernels()
        return {s: list(self.attributes(s).parameters) for s in self.symbols() if s in kernels}

    def callees_of(self, callers: Sequence[FunctionEntry]) -> list[FunctionEntry]:
        """The other functions of this cubin that they can reach."""
        makes_calls = any(entry.links.callees or entry.links.calls_pointers for entry in callers)
        if not makes_calls or len(callers) == len(self._elf.code_sections):
            return []
        others = dict(self._entries)
        pointees, reached = self.unit().pointees, list(callers)
        for entry in callers:
            others.pop(entry.symbol, None)
        for entry in reached:
            names = (*entry.links.callees, *(pointees if entry.links.calls_pointers else ()))
            reached += [others.pop(name) for name in names if name in others]
        return reached[len(callers) :]

    @cached_property
    def _entries(self) -> dict[str, FunctionEntry]:
        return {entry.symbol: entry for entry in self.functions()}

    @cached_property
    def _sections_by_symbol(self) -> dict[str, int]:
        with readable_tables():
            return {self._elf.symbol_name(s): i for i, s in self._elf.code_sections.items()}

    @cached_property
    def _figures(self) -> dict[tuple[int, int], int]:
        return info.figures(self._elf)

    @cached_property
    def _subroutines(self) -> dict[int, dict[int, str]]:
        """Their names, by code section and address."""
        found: dict[int, dict[int, str]] = {}
        for index in self._elf.function_symbols:
            entry = self._elf.symbols[index]
            if entry.value:
                found.setdefault(entry.section, {})[entry.value] = self._elf.symbol_name(index)
        return found

    def _function(self, index: int, symbol: int) -> FunctionEntry:
        elf = self._elf
        section = elf.sections[index]
        if (
            not section.size
            or section.size % INSTRUCTION_BYTES
            or section.offset + section.size > len(elf.data)
        ):
            raise damaged("a function's code is not whole")
        records = info.function_records(elf, index, _SCANNED_ATTRIBUTES)
        links = self._links(index, symbol, records)
        bounds = {key: Block(*info.words(value)) for key, value in records if key in _BLOCK_BOUNDS}
        marks_spills = bool(links.spills) or (self.cuda is not None and self.cuda >= (12, 9))
        stack = self._stack(index, {})
        resources = Resources(
            self._figures.get((info.REGISTERS, symbol), section.info >> 24 or None),
            stack,
            self._shared_bytes(index)[0],
            min((block.threads for block in bounds.values()), default=None),
            0 if not links.spills and (marks_spills or stack == 0) else None,
            marks_spills,
            bounds.get(info.REQUIRED_THREADS),
            bool(self._figures.get((info.FRAME, symbol))),
            self._is_shared_static(index),
        )
        name, is_kernel = elf.symbol_name(symbol), elf.symbols[symbol].is_kernel
        return FunctionEntry(
            name, symbol, section.offset, section.size, is_kernel, resources, links
        )

    def _links(self, index: int, symbol: int, records: list[info.Record]) -> Links:
        name_of = self._elf.symbol_name
        links: dict[str, Any] = {}
        for attribute, value in records:
            if attribute == info.EXTERNS:
                links["externs"] = tuple(map(name_of, info.words(value)))
            elif attribute == info.BRANCH_TARGETS:
                links.setdefault("branch_targets", {}).update(info.branch_targets(value))
            elif attribute == info.WARP_WIDE_ADDRESSES:
                links["warp_wide"] = links.get("warp_wide", ()) + info.words(value)
            elif attribute == info.ANNOTATIONS and (spills := info.spills(value)):
                links["spills"] = links.get("spills", frozenset()) | spills
        if symbol in self._pointer_callers:
            links["calls_pointers"] = True
        if index in self._subroutines:
            links["subroutines"] = self._subroutines[index]
        if relocations := self._elf.relocations(index):
            links["relocations"] = {r.offset & ~0xF: name_of(r.symbol) for r in relocations}
            links["callees"] = tuple(sorted(map(name_of, self._callees(index))))
            if self._elf.is_relocatable:
                links["shared_offsets"] = self._shared_offsets(index)
        return Links(**links) if links else _NO_LINKS

    def _callees(self, index: int) -> set[int]:
        """Their symbols, apart from the system's calls."""
        elf = self._elf
        return {
            symbol
            for symbol in {relocation.symbol for relocation in elf.relocations(index)}
            if elf.symbols[symbol].is_function
            and elf.symbols[symbol].section != index
            and elf.symbol_name(symbol) not in SYSTEM_CALLS
        }

    def _shared_section(self, index: int) -> SectionHeader | None:
        elf = self._elf
        found = (n for n in elf.attached.get(index, ()) if elf.name_starts_with(n, b".nv.shared."))
        return next(map(elf.sections.__getitem__, found), None)

    def _is_shared_static(self, index: int) -> bool:
        """ptxas and nvlink align the section for the dynamic memory that may follow it."""
        section = None if self._elf.is_relocatable else self._shared_section(index)
        return section is not None and section.alignment < DYNAMIC_ALIGNMENT

    def _shared_bytes(self, index: int) -> tuple[int, int]:
        """The function's static shared memory, and the reserved part that comes before it."""
        elf, section = self._elf, self._shared_section(index)
        size = section.size if section else 0
        reserved = _RESERVED_SHARED if self.arch.number >= 90 else 0
        if elf.is_relocatable:
            return size + self._unplaced_shared(index), reserved
        return size - reserved if size >= reserved else size, reserved

    def _shared_offsets(self, index: int) -> dict[str, int]:
        """In nvlink's order: the most aligned first, then the smallest, and dynamic memory last."""
        elf, offsets, end = self._elf, {}, 0
        used = {relocation.symbol for relocation in elf.relocations(index)}
        variables = {elf.symbol_name(s): elf.symbols[s] for s in used if elf.symbols[s].is_shared}
        dynamic = rounded_up(self._shared_bytes(index)[0], DYNAMIC_ALIGNMENT)
        # Until it is linked, a symbol's value is its alignment.
        for name in sorted(variables, key=lambda n: (-variables[n].value, variables[n].size, n)):
            start = rounded_up(end, max(1, variables[name].value))
            offsets[name] = start if variables[name].section else dynamic
            end = start + variables[name].size
        return offsets

    def _unplaced_shared(self, index: int) -> int:
        """The shared variables that it and its callees use, which the linker has yet to place."""
        elf, reached, used = self._elf, [index], set()
        for section in reached:
            for relocation in elf.relocations(section):
                used.add(relocation.symbol)
                home = elf.symbols[relocation.symbol].section
                if home in elf.code_sections and home not in reached:
                    reached.append(home)
        return sum(
            entry.size
            for entry in (elf.symbols[symbol] for symbol in used)
            if entry.section < len(elf.sections)
            and elf.name_starts_with(entry.section, b".nv_debug.shared\0")
        )

    def _stack(self, index: int, known: dict[int, int | None]) -> int | None:
        """The linker's figure. Before linking, the frame and the deepest callee's stack."""
        elf = self._elf
        symbol = elf.code_sections[index]
        if not elf.is_relocatable and (info.STACK, symbol) in self._figures:
            stack = self._figures[info.STACK, symbol]
            return None if stack == _UNKNOWN_STACK else stack
        if index in known or len(known) > 500:
            return known.get(index)
        known[index] = None  # stays so for a recursive function
        depths = [self._figures.get((info.FRAME, symbol)), 0]
        for callee in self._callees(index):
            home = elf.symbols[callee].section
            if home not in elf.code_sections:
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
        for first, second in struct.iter_unpack("<ii", self._elf.contents_of(b".nv.callgraph")):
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
