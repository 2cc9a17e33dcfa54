"""The data of its cubin that a function reads, by name and not by offset."""

from __future__ import annotations

import hashlib
import re
from functools import cached_property

from sassprobe.analysis.body import Body
from sassprobe.compare.indexing import Sum, sums_of
from sassprobe.compare.variables import Variables, overlapping, variables_of, whole
from sassprobe.isa.arch import Arch
from sassprobe.sass.data import LITERAL_BANK, PARAMETER_BANK, USER_BANK, Section, Symbol
from sassprobe.sass.effects import roles
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import Access
from sassprobe.sass.operands import Kind, Operand
from sassprobe.sass.operation import Operation

ALL_CONSTANTS = "constant memory"
_LARGEST_SCALAR = 8
_RELOCATED_CONSTANT = re.compile(r"c\[`[^\]]*\](?!\[)")
# Where bank 0 has the generic address of the `__constant__` variables, from each arch on.
_CONSTANT_WINDOWS = {100: 0x120, 90: 0xD0, 0: 0x50}

Span = tuple[int, int]  # an offset in a variable, and a size
Part = tuple[str, Span | None]  # a variable's name, and the bytes that are read if not all are


class DataReads:
    def __init__(self, body: Body, with_tables: bool) -> None:
        self._body = body
        # What stands for an operand's number, by its instruction's number and its position.
        self.spellings: dict[int, dict[int, str]] = {}
        self.symbols: dict[str, str] = {}  # the lasting name of each symbol that the code names
        self.pointers: dict[int, str] = {}  # what the linker will put into each instruction
        self.contents: dict[Part, bytes] = {}  # digests of what it reads, also through pointers
        # The variables that it could reach only if an index left its array.
        self.neighbours: dict[Part, bytes] = {}
        self.is_blind = False  # it reads data, and came from a listing, which holds none
        self._taken: set[tuple[Symbol, Span | None]] = set()
        if with_tables and (variables := variables_of(body.function.unit)):
            self._variables: Variables = variables
            self._read_relocations()
            self._read_banks()
        else:
            operands = (o for operation in set(body.operations) for o in operation.operands)
            self.is_blind = any(o.bank or "@lo(" in o.text or "c[`" in o.text for o in operands)

    def _bank(self, number: int) -> Section | None:
        return self._variables.data.bank(number, self._body.function.cubin_symbol)

    def _read_relocations(self) -> None:
        variables, function = self._variables, self._body.function
        for relocation in variables.data.code_relocations.get(function.cubin_symbol, ()):
            if not relocation.symbol.is_function:
                self.symbols[relocation.symbol.name] = variables.name(relocation.symbol)
                number = relocation.offset // INSTRUCTION_BYTES
                self.pointers[number] = variables.pointer(relocation)
                variable, offset = variables.target(relocation)
                self._take(variable, self._relocated_span(number, offset))

    def _relocated_span(self, number: int, offset: int) -> Span | None:
        """The bytes that it reads, if the relocation is the whole address of a constant operand."""
        for operation in self._body.operations[number : number + 1]:
            for position, operand in enumerate(operation.operands):
                if operand.kind is Kind.CONSTANT and _RELOCATED_CONSTANT.search(operand.text):
                    return offset, _bytes_read(operation, position)
        return None

    def _read_banks(self) -> None:
        window = _constant_window(self._body.function.arch)
        # Before linking, relocations name every `__constant__` variable that the code uses.
        is_unlinked = self._body.function.unit.is_relocatable
        banks: dict[Operation, list[int]] = {}  # the positions of its operands that matter
        indexed = []
        for number, operation in enumerate(self._body.operations):
            if operation not in banks:
                banks[operation] = [
                    position
                    for position, operand in enumerate(operation.operands)
                    if operand.bank or (operand.bank == PARAMETER_BANK and operand.value == window)
                ]
            for position in banks[operation]:
                operand = operation.operands[position]
                bank = self._bank(operand.bank or USER_BANK)
                if bank is None or (is_unlinked and operand.bank in (PARAMETER_BANK, USER_BANK)):
                    continue
                if operand.bank == PARAMETER_BANK:
                    self._take_all(bank)
                elif operand.terms:
                    indexed.append((number, position, operand, bank))
                else:
                    size = _bytes_read(operation, position)
                    self._spell(number, position, self._direct(bank, int(operand.value), size))
        # These come last, since they may take a literal for an array's address.
        for number, position, operand, bank in indexed:
            self._indexed(number, position, operand, bank)

    def _spell(self, number: int, position: int, text: str) -> None:
        self.spellings.setdefault(number, {})[position] = text

    def _direct(self, bank: Section, offset: int, size: int) -> str:
        """A wide read may span several variables. Where there is none, the bytes speak."""
        variables, names = self._variables, []
        for variable in overlapping(bank, offset, size):
            start = offset - variable.offset
            names.append(f"{variables.name(variable)}{start:+#x}")
            first = max(0, start)
            self._take(variable, (first, min(variable.size, start + size) - first))
        if names:
            return " ".join(names)
        for pointer in variables.pointers_in(whole(bank), offset, size):
            names.append(f"{variables.pointer(pointer)}, from byte {offset - pointer.offset}")
            self._take(variables.target(pointer)[0])
        return " ".join(names) or bank.read(offset, size).hex()

    def _indexed(self, number: int, position: int, operand: Operand, bank: Section) -> None:
        sums = sums_of(self._body, number, position, self._bank(LITERAL_BANK))
        if sums and not any(address.has_index for address in sums):
            # Its register only holds a number, as for the address of `vprintf`.
            size = _bytes_read(self._body.operations[number], position)
            names = [self._direct(bank, address.total, size) for address in sums]
            for address, name in zip(sums, names, strict=True):
                self._spell(address.base.number, address.base.position, f"the offset of {name}")
            self._spell(number, position, " or ".join(sorted(set(names))))
        elif operand.bank != USER_BANK:  # such as a table of jumps
            pointers = [(r.offset, self._variables.pointer(r)) for r in bank.relocations]
            table = hashlib.sha256(bank.contents + ascii(pointers).encode()).hexdigest()
            self._spell(number, position, f"table {table}{int(operand.value):+#x}")
            for pointer in bank.relocations:
                self._take(self._variables.target(pointer)[0])
        elif not sums or not all(self._in_array(address, bank) for address in sums):
            self._take_all(bank)

    def _in_array(self, address: Sum, bank: Section) -> bool:
        """Takes the array that an address is in. False if that cannot be told."""
        starts = {variable.offset: variable for variable in bank.variables if variable.offset}
        base, inside = address.base, next(overlapping(bank, address.total, 1), None)
        if base.value in starts:
            array, offset = starts[base.value], 0
        elif inside and not address.is_opaque:
            array, offset = inside, address.total - inside.offset
        else:
            return False
        name = self._variables.name(array)
        self._spell(base.number, base.position, f"&{name}{base.value - array.offset:+#x}")
        self._take(array)
        # The address of `later[i - 1]` lies near the end of the variable before `later`.
        is_doubtful = 2 * offset >= array.size or array.size <= _LARGEST_SCALAR
        for variable in bank.variables if is_doubtful else ():
            if variable.offset > array.offset:
                self._take(variable)
        self.neighbours = self._whole_variables
        return True

    @cached_property
    def _whole_variables(self) -> dict[Part, bytes]:
        variables, bank = self._variables, self._bank(USER_BANK)
        assert bank
        return {(variables.name(v), None): variables.digest(v, 0, v.size) for v in bank.variables}

    def _take_all(self, bank: Section) -> None:
        """Then every variable counts, and so does its place."""
        if (ALL_CONSTANTS, None) not in self.contents:
            layout = [(self._variables.name(v), v.offset) for v in bank.variables]
            self.contents[ALL_CONSTANTS, None] = hashlib.sha256(ascii(layout).encode()).digest()
            for variable in bank.variables or [whole(bank)]:
                self._take(variable)

    def _take(self, variable: Symbol, span: Span | None = None) -> None:
        """Records some bytes of a variable or all of them, and all that they point to."""
        variables, pending = self._variables, [(variable, span)]
        while pending:
            variable, span = pending.pop()
            start, size = span or (0, variable.size)
            if variable.is_function or (variable, span) in self._taken:
                continue
            self._taken.add((variable, span))
            # Static variables of two linked files may have one name, so digests accumulate.
            part, digest = (variables.name(variable), span), variables.digest(variable, start, size)
            if digest not in self.contents.get(part, b""):
                self.contents[part] = self.contents.get(part, b"") + digest
            pointers = variables.pointers_in(variable, start, size)
            pending += ((variables.target(pointer)[0], None) for pointer in pointers)


def _constant_window(arch: Arch) -> int:
    return next(offset for first, offset in _CONSTANT_WINDOWS.items() if arch.number >= first)


def _bytes_read(operation: Operation, position: int) -> int:
    if isinstance(operation.kind, Access):
        return operation.kind.bytes
    # It is as wide as a register in its place would be.
    kinds = (Kind.REGISTER if o.kind is Kind.CONSTANT else o.kind for o in operation.operands)
    as_registers = roles(operation.mnemonic, tuple(kinds))
    return 4 * as_registers[position].width if as_registers else _LARGEST_SCALAR
