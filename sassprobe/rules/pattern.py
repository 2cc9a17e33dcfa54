"""Patterns: which instructions a rule speaks of."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache

from sassprobe._globs import glob_regex
from sassprobe.errors import InputError, did_you_mean
from sassprobe.isa import opcodes as facts
from sassprobe.isa.opcodes import OpcodeSet
from sassprobe.sass.function import Code
from sassprobe.sass.instruction import UNNAMED, Instruction, Mnemonic
from sassprobe.sass.names import KernelFilter

_ALTERNATIVE = re.compile(r"([\w*]+(?:\.[\w*]+)*)\s*(?:\((.*)\))?", re.A | re.S)
_NUMBER = re.compile(r"-?(?:0x[0-9a-f]{1,32}|\d{1,32})", re.I | re.A)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    pieces, depth, start = [], 0, 0
    for at, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        if character == separator and depth == 0:
            pieces.append(text[start:at].strip())
            start = at + 1
    return [*pieces, text[start:].strip()]


def _integer(text: str) -> int | None:
    return int(text, 16 if "x" in text.lower() else 10) if _NUMBER.fullmatch(text) else None


class _Operand:
    def __init__(self, text: str) -> None:
        self.text = re.sub(r"\s+|\.reuse\b", "", text)
        self._glob = glob_regex(self.text, re.I)
        self._value = _integer(self.text)
        self._callee = KernelFilter([text], ignore_case=True)

    def matches(self, operand: str) -> bool:
        if self._value is not None:
            return self._value == _integer(operand)
        return bool(self._glob.fullmatch(operand.replace(" ", "")))

    def matches_callee(self, call: Instruction) -> bool:
        if UNNAMED in call.callees and self._value is None and self.text != "*":
            raise InputError(
                "cuobjdump's listing does not name callees; check the binary or nvdisasm's listing"
            )
        return any(map(self._callee.matches, call.callees))


class _Alternative:
    """`OPCODE.MODIFIERS(OPERANDS)`. With `moves` set, it takes only moves or only the rest."""

    def __init__(self, text: str, moves: bool | None = None) -> None:
        match = _ALTERNATIVE.fullmatch(text)
        if not match:
            raise InputError(
                f"{text!r} is not a pattern; write it like F2I, LDG.128, LDL|STL, @fp64 or "
                "CALL(*div*)"
            )
        opcode, *modifiers = match[1].upper().split(".")
        self.opcode: str = opcode
        self._opcode = glob_regex(self.opcode)
        self._modifiers = [glob_regex(modifier, re.I) for modifier in modifiers]
        self._moves = moves
        pieces = [] if match[2] is None else split_outside_brackets(match[2], ",")
        if not all(pieces):
            raise InputError(f"an operand of {text!r} is empty; write * for any operand")
        self.operands = [_Operand(piece) for piece in pieces]
        listed = ", ".join(operand.text.lower() for operand in self.operands)
        self.canonical = match[1].upper() + (f"({listed})" if pieces else "")

    def admits(self, mnemonic: Mnemonic) -> bool:
        if not self._opcode.fullmatch(mnemonic.opcode):
            return False
        remaining = iter(mnemonic.modifiers)
        return self._moves in (None, mnemonic.is_move) and all(
            any(map(wanted.fullmatch, remaining)) for wanted in self._modifiers
        )

    def has_modifiers_of(self, mnemonic: Mnemonic) -> bool:
        """In any order."""
        return (
            self._moves is None
            and len(self._modifiers) > 1
            and bool(self._opcode.fullmatch(mnemonic.opcode))
            and all(any(map(wanted.fullmatch, mnemonic.modifiers)) for wanted in self._modifiers)
        )

    def matches_operands(self, instruction: Instruction) -> bool:
        wanted, actual = self.operands, instruction.operands
        if len(wanted) == 1 and instruction.callees and wanted[0].matches_callee(instruction):
            return True
        return len(wanted) <= len(actual) and all(map(_Operand.matches, wanted, actual))


class Pattern:
    def __init__(self, text: str, extra_opcodes: Collection[str] = ()) -> None:
        self._alternatives: list[_Alternative] = []
        names = []
        for piece in split_outside_brackets(text, "|"):
            if piece.startswith("@"):
                self._alternatives += _class_members(piece[1:].lower())
                names.append(piece.lower())
            else:
                alternative = _Alternative(piece)
                _require_known(alternative.opcode, extra_opcodes)
                self._alternatives.append(alternative)
                names.append(alternative.canonical)
        self.text = text
        self.canonical = "|".join(names)
        self.opcodes = OpcodeSet(alternative.opcode for alternative in self._alternatives)
        self.has_operands = any(alternative.operands for alternative in self._alternatives)
        self.has_modifiers = "." in self.canonical
        self._admitted: dict[Mnemonic, list[_Alternative]] = {}

    def __str__(self) -> str:
        return self.text

    def _admitting(self, mnemonic: Mnemonic) -> list[_Alternative]:
        found = self._admitted.get(mnemonic)
        if found is None:
            found = self._admitted[mnemonic] = [a for a in self._alternatives if a.admits(mnemonic)]
        return found

    def admits(self, mnemonic: Mnemonic) -> bool:
        """Whether an instruction with this mnemonic matches, if its operands do."""
        return bool(self._admitting(mnemonic))

    def admits_in_another_order(self, mnemonic: Mnemonic) -> bool:
        near = (alternative.has_modifiers_of(mnemonic) for alternative in self._alternatives)
        return not self.admits(mnemonic) and any(near)

    def matches(self, instruction: Instruction) -> bool:
        return any(a.matches_operands(instruction) for a in self._admitting(instruction.mnemonic))

    def find(self, code: Code, *, operands: bool = False) -> list[Instruction]:
        selected = code.select(self.opcodes, operands=operands or self.has_operands)
        return [instruction for instruction in selected if self.matches(instruction)]

    def tally(self, census: Mapping[Mnemonic, int]) -> int:
        return sum(count for mnemonic, count in census.items() if self._admitting(mnemonic))

    def count(self, code: Code) -> int:
        return len(self.find(code)) if self.has_operands else self.tally(code.census(self.opcodes))


@cache
def _class_members(name: str) -> list[_Alternative]:
    classes = facts.classes()
    if name not in classes:
        known = [f"@{known}" for known in classes]
        raise InputError(
            f"there is no class @{name}{did_you_mean('@' + name, known)} "
            f"The classes are {', '.join(known)}"
        )
    return [_Alternative(member, moves=name == "move") for member in classes[name].split("|")]


def _require_known(opcode: str, extra: Iterable[str]) -> None:
    known = facts.known_opcodes().union(name.upper() for name in extra)
    if opcode not in known and not any(map(glob_regex(opcode).fullmatch, known)):
        raise InputError(
            f"no arch has an opcode {opcode}{did_you_mean(opcode, known)} "
            "If it is newer than sassprobe, list it under `opcodes` in the configuration"
        )
