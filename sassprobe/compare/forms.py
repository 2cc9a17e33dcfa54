"""Instructions without the names of their registers, and without addresses in code or data."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from enum import Enum
from functools import cached_property, lru_cache

from sassprobe.analysis.body import Body
from sassprobe.compare.reads import DataReads
from sassprobe.isa.opcodes import CALLS, POSITION_DEPENDENT, OpcodeSet, group
from sassprobe.sass.attributes import MemberMask
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import Barrier, Move, SpecialRead
from sassprobe.sass.names import signature
from sassprobe.sass.operands import Kind, Operand
from sassprobe.sass.operation import Operation

_REGISTER = re.compile(r"\b(U?[RP]|S?B)\d+\b|(?<=\{)[\d,]+(?=\})")
_SYMBOL = re.compile(r"\.L_\w+|[A-Za-z_$][\w$.]*")
_READS_TIME = ("CLOCK", "TIMER")
FILLERS = OpcodeSet(["NOP"])


class Freedom(Enum):
    """With which others an instruction may change places, if they do not share registers."""

    ANY = "pure"
    IN_ITS_GROUP = "collective"
    NONE = "ordered"


def freedom_of(operation: Operation) -> Freedom:
    if operation.opcode in group("collective"):
        return Freedom.IN_ITS_GROUP
    if operation.opcode not in group("pure") and not operation.never_runs:
        return Freedom.NONE
    special = operation.operands[-1].text if isinstance(operation.kind, SpecialRead) else ""
    return Freedom.NONE if any(word in special for word in _READS_TIME) else Freedom.ANY


def is_unknown_nan(operand: Operand) -> bool:
    return operand.kind is Kind.REAL and operand.bits is None and math.isnan(operand.value)


@lru_cache(maxsize=1 << 16)
def _nameless(text: str) -> str:
    return _REGISTER.sub(lambda name: name[1] or "", text)


class Forms:
    def __init__(self, body: Body, with_tables: bool = True) -> None:
        self._body, self.reads = body, DataReads(body, with_tables)
        attributes = body.function.attributes if with_tables else None
        marks = attributes.warp_wide if attributes else {}
        self.member_masks: Mapping[int, MemberMask] = {
            address // INSTRUCTION_BYTES: mask for address, mask in marks.items()
        }
        # A NOP that the cubin marks is all that is left of a `__syncwarp()`.
        self.fillers = {
            number
            for number, operation in enumerate(body.operations)
            if operation.opcode in FILLERS and number not in self.member_masks
        }

    @cached_property
    def texts(self) -> list[str]:
        """One for each instruction."""
        operations = self._body.operations
        known = {operation: self._text(operation, {}) for operation in set(operations)}
        texts = [known[operation] for operation in operations]
        for number, spellings in self.reads.spellings.items():
            texts[number] = self._text(operations[number], spellings)
        for number, pointer in self.reads.pointers.items():
            if number < len(texts):
                texts[number] += f" {pointer}"
        self._name_calls(texts)
        return texts

    def _text(self, operation: Operation, spellings: Mapping[int, str]) -> str:
        operands = operation.operands
        texts = [self._operand(o, spellings.get(position)) for position, o in enumerate(operands)]
        if operation.opcode in POSITION_DEPENDENT and texts:
            is_mask = (
                isinstance(operation.kind, Barrier) and "COLLECTIVE" not in operation.modifiers
            )
            if operands[-1].kind is Kind.REGISTER:
                texts[-1] = texts[-1].partition(" ")[0]
            elif operands[-1].kind in (Kind.INTEGER, Kind.OTHER) and not is_mask:
                texts.pop()
        guard = f"@{_nameless(operation.guard.text)} " if operation.guard else ""
        return f"{guard}{operation.mnemonic} {', '.join(texts)}"

    def _operand(self, operand: Operand, spelling: str | None) -> str:
        if spelling is not None:
            terms = [_nameless(term.text) for term in operand.terms]
            rest = operand.kind.name, operand.sign, operand.is_absolute, operand.suffixes, terms
            return f"{spelling} {rest}"
        if operand.kind is Kind.REAL and operand.bits is not None:
            return f"{operand.text} {operand.bits:#x}"  # every quiet NaN is printed alike
        if "(" in operand.text:
            return _SYMBOL.sub(self._symbol, _nameless(operand.text))
        return _nameless(operand.text)

    def _symbol(self, match: re.Match[str]) -> str:
        name = match[0]
        if name in (
            self._body.function.symbol,
            self._body.function.cubin_symbol,
        ) or name.startswith(".L_"):
            return "here"
        return self.reads.symbols.get(name) or signature(name)

    def _name_calls(self, texts: list[str]) -> None:
        graph, operations = self._body.graph, self._body.operations
        for call in self._body.code.select(CALLS):
            texts[call.address // INSTRUCTION_BYTES] += " ".join(map(signature, call.callees))
            return_address = call.address + INSTRUCTION_BYTES
            for node in graph.nodes_at(call.address)[:1]:
                for number in reversed(graph.spans[node]):
                    move = operations[number]
                    if isinstance(move.kind, Move) and move.operands[-1].value == return_address:
                        texts[number] = f"{move.mnemonic} return address"
                        break
