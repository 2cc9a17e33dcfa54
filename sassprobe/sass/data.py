"""The data of a cubin: its constant banks, its global variables and their relocations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sassprobe.sass.names import qualified_name

GLOBAL_INITIALISED, GLOBAL_ZEROED = ".nv.global.init", ".nv.global"
PARAMETER_BANK = 0  # the driver's own constants, and then the kernel's parameters
LITERAL_BANK = 2  # a function's jump tables, and the numbers that fit no instruction
USER_BANK = 3  # the `__constant__` variables
USER_SECTION = f".nv.constant{USER_BANK}"
ADDRESS_BANK = 4  # the addresses of global variables and system calls

# Types of relocation.
ADDRESS_64 = 0x02  # the symbol's address in its own space
GENERIC_ADDRESS_64 = 0x04
LOW_32, HIGH_32 = 0x38, 0x39  # an immediate that is half of an address


class Symbol(NamedTuple):
    name: str
    section: str | None  # None if another file or the driver defines it
    offset: int  # in that section; for a shared variable before linking, its alignment
    size: int
    is_function: bool = False


class Relocation(NamedTuple):
    """A place that the linker or the driver fills in with a symbol's address."""

    offset: int
    type: int
    symbol: Symbol
    addend: int


class Section(NamedTuple):
    name: str
    size: int
    contents: bytes  # empty where the file stores none, and then it starts as zeros
    variables: tuple[Symbol, ...]  # in order of offset
    relocations: tuple[Relocation, ...]  # in order of offset

    @property
    def is_private(self) -> bool:
        """Whether it is one function's constant bank, whose name ends with that function's."""
        return "." in self.name.partition(".nv.constant")[2]

    def read(self, offset: int, size: int) -> bytes:
        """The initial bytes, before relocation."""
        return self.contents[offset : offset + size].ljust(size, b"\0")

    def is_zero(self, variable: Symbol) -> bool:
        """At the start, once it is relocated."""
        has_pointer = any(0 <= r.offset - variable.offset < variable.size for r in self.relocations)
        return not has_pointer and not any(self.read(variable.offset, variable.size))


class ModuleData(NamedTuple):
    sections: Mapping[str, Section]  # the constant banks and the global sections, by name
    code_relocations: Mapping[str, tuple[Relocation, ...]]  # by function, for those that have any

    def bank(self, number: int, function: str) -> Section | None:
        """The constant bank that this function sees: its private one, or else the module's."""
        name = f".nv.constant{number}"
        return self.sections.get(f"{name}.{function}") or self.sections.get(name)

    @property
    def variables(self) -> dict[str, Symbol]:
        return {v.name: v for section in self.sections.values() for v in section.variables}

    @property
    def named_variables(self) -> dict[str, Symbol]:
        """By the names that their source gives them."""
        return {qualified_name(symbol): variable for symbol, variable in self.variables.items()}

    @property
    def device_variables(self) -> list[Symbol]:
        """The source's own, without the compiler's strings and tables."""
        sections = filter(None, map(self.sections.get, (GLOBAL_INITIALISED, GLOBAL_ZEROED)))
        variables = (variable for section in sections for variable in section.variables)
        return [v for v in variables if v.size and not v.name.startswith(("$", "__"))]

    @property
    def zeroed_constants(self) -> list[Symbol]:
        """The `__constant__` variables that start as zeros. The host is meant to set those."""
        bank = self.sections.get(USER_SECTION)
        return [variable for variable in bank.variables if bank.is_zero(variable)] if bank else []


def unset_caution(variables: Iterable[str]) -> str:
    """For a launch that may read these constants, by their symbols. Empty if there are none."""
    names = ", ".join(sorted(set(map(qualified_name, variables))))
    return names and (
        f"nothing has set __constant__ {names}, so the launch reads zeros there; give values "
        "with `kernel.set_variable` in a problem function"
    )
