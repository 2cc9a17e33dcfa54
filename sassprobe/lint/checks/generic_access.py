"""A generic access that is known to be shared or global.

A pointer loses its address space when it passes through an integer. The access then needs a 64-bit
address, and the hardware must look the space up. A pointer that may be either is not a finding.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Entry, Site, Written
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.operands import Kind, Operand
from sassprobe.sass.operation import Operation

_SHARED_WINDOW = 0x1C  # its high word in constant bank 0, before sm_90
_SUMS = ("IADD", "IADD3", "UIADD3", "VIADD", "LOP3", "ULOP3", "MOV", "UMOV", "R2UR")
_CONSTANTS = ("LDC", "ULDC", "LDCU", "S2R", "S2UR")
_SHARED, _GLOBAL, _UNKNOWN = "shared", "global", "unknown"


def find(code: Inspection) -> Iterator[Finding]:
    # CUDA's atomics on halves are generic, whatever they are given.
    if not code.has("LD", "ST") or code.has("QSPC", "ATOM") or not code.function.is_kernel:
        return
    spaces = _Spaces(code)
    for site in code.sites("LD", "ST"):
        terms = code[site].addresses[0].terms
        space = _of_sum([spaces.of(site, term, 1) for term in terms if "U32" not in term.suffixes])
        # Another block's shared memory is always reached by a generic access.
        is_remote = space == _SHARED and code.has("UCGABAR_ARV", "UCGABAR_WAIT")
        if space in (_SHARED, _GLOBAL) and not is_remote and "STRONG" not in code[site].modifiers:
            summary = f"{code[site].mnemonic} is generic, though its address is always {space}."
            yield code.finding([site], summary, "keep_address_space")


def _of_sum(spaces: list[str | None]) -> str | None:
    """None is a plain number. A parameter beside a shared pointer is one too."""
    return next((space for space in (_UNKNOWN, _SHARED, _GLOBAL) if space in spaces), None)


class _Spaces:
    """Where the high word of an address comes from."""

    def __init__(self, code: Inspection) -> None:
        self._code = code
        self._known: dict[Written, str | None] = {}

    def of(self, site: Site, operand: Operand, word: int, depth: int = 0) -> str | None:
        code = self._code
        if operand.text == "SR_SWINHI":
            return _SHARED
        if operand.kind is Kind.CONSTANT:
            if operand.bank == 0 and operand.value + 4 * word == _SHARED_WINDOW and code.sm < 90:
                return _SHARED
            is_high = (operand.value + 4 * word) % 8 == 4 and not operand.terms
            return _GLOBAL if code.is_parameter(operand) and is_high else _UNKNOWN
        if operand.kind is not Kind.REGISTER or operand.register is None:
            return _UNKNOWN if operand.kind is Kind.OTHER and operand.text != "SRZ" else None
        spaces = set()
        for definition in code.body.ssa.definitions(site, operand.register + word):
            if isinstance(definition, Entry) or depth > 40:
                return _UNKNOWN
            if definition not in self._known:
                self._known[definition] = None  # around a loop, it adds nothing
                self._known[definition] = self._written(
                    definition.site, definition.register, depth + 1
                )
            spaces.add(self._known[definition])
        spaces.discard(None)
        return _UNKNOWN if len(spaces) > 1 else next(iter(spaces), None)

    def _written(self, site: Site, register: int, depth: int) -> str | None:
        operation: Operation = self._code[site]
        opcode, sources = operation.opcode.removeprefix("U"), operation.sources
        word = register - min(operation.writes or [register])
        if opcode == "SEL":
            sides = {self.of(site, each, word, depth) for each in sources}
            return sides.pop() if len(sides) == 1 else _UNKNOWN
        if opcode == "IMAD":
            is_sum = sources[1].kind is Kind.INTEGER and sources[1].value == 1 and not word
            sources = [sources[0], sources[2]] if is_sum else sources[2:]
        elif opcode == "LEA":
            sources = sources[1:2]
        elif opcode == "SHF" or (opcode == "HFMA2" and operation.mnemonic.is_move):
            return None
        elif operation.opcode not in (*_SUMS, *_CONSTANTS, "CS2R"):
            return _UNKNOWN
        return _of_sum([self.of(site, each, word, depth) for each in sources])


CHECK = Check("generic-access", Severity.SLOW, __doc__, find)
