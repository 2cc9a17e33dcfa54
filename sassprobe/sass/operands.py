"""Operands with types, and the numbering of registers that the analyses share."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

# All registers are numbered in one range: R0 is 0.
FIRST_PREDICATE, FIRST_UNIFORM_PREDICATE, FIRST_UNIFORM = 256, 264, 272
STACK_POINTER = 1
PREDICATES = 7

_FIRST = {"R": 0, "P": FIRST_PREDICATE, "UP": FIRST_UNIFORM_PREDICATE, "UR": FIRST_UNIFORM}
_REGISTER = re.compile(
    r"([-~!]?)\|?(U?[RP])(\d{1,3}|[ZT])((?:\.\w+)*)\|?((?:\.\w+)*)(?: (-?0x[0-9a-f]{1,16}$)?.*)?"
)
_INTEGER = re.compile(r"[-+]?0x[0-9a-f]{1,32}", re.I)
_REAL = re.compile(
    r"[-+]?(?:(?:\d{1,40}\.?\d{0,60}|\.\d{1,60})(?:e[-+]?\d{1,3})?|INF|[QS]NAN)", re.I | re.A
)
_BRACKETED = re.compile(r"([-~]?)\|?(\w*)\[([^\]]*)\](?:\[([^\]]*)\])?\|?((?:\.\w+)*)")


class Kind(IntEnum):
    REGISTER = 0  # uniform ones too
    PREDICATE = 1
    INTEGER = 2
    REAL = 3  # nvdisasm prints integers in hex, so a decimal number is a float
    CONSTANT = 4  # c[bank][address]
    ADDRESS = 5  # [address], perhaps after a descriptor
    DESCRIPTOR = 6  # such as gdesc[UR4]
    OTHER = 7  # a special register, a barrier, a symbol


class Operand(NamedTuple):
    kind: Kind
    text: str
    register: int | None = None  # None for RZ and PT; of an address, its descriptor
    value: int | float = 0  # of an address, a constant or a jump's register, the offset
    sign: str = ""  # "-", "~" or "!"
    suffixes: tuple[str, ...] = ()  # such as H0_H0, or 64
    terms: tuple[Operand, ...] = ()  # what is added to an address's offset
    bank: int | None = None
    is_absolute: bool = False  # |x|, which is taken before the sign
    bits: int | None = None  # of a real immediate, in the type of its `Operation`, where known

    @property
    def is_zero(self) -> bool:
        return self.kind is Kind.REGISTER and self.register is None


def register_name(register: int) -> str:
    prefix = max((p for p in _FIRST if _FIRST[p] <= register), key=_FIRST.__getitem__)
    return f"{prefix}{register - _FIRST[prefix]}"


def is_predicate(register: int) -> bool:
    return FIRST_PREDICATE <= register < FIRST_UNIFORM


def is_uniform(register: int) -> bool:
    return register >= FIRST_UNIFORM_PREDICATE


def _suffixes(text: str) -> tuple[str, ...]:
    return tuple(text.split(".")[1:])


@lru_cache(maxsize=1 << 16)
def parse_operand(text: str) -> Operand:
    if match := _REGISTER.fullmatch(text):
        sign, file, number, inner, outer, offset = match.groups()
        register = _FIRST[file] + int(number) if number.isdigit() else None
        kind = Kind.PREDICATE if file[-1] == "P" else Kind.REGISTER
        value, suffixes = int(offset or "0", 16), _suffixes(inner + outer)
        return Operand(kind, text, register, value, sign, suffixes, is_absolute="|" in text)
    if _INTEGER.fullmatch(text):
        return Operand(Kind.INTEGER, text, value=int(text, 16))
    if _REAL.fullmatch(text):
        return Operand(Kind.REAL, text, value=float(re.sub("[QS]NAN", "nan", text.upper())))
    if match := _BRACKETED.fullmatch(text):
        return _bracketed(text, *match.groups())
    return Operand(Kind.OTHER, text)


def _bracketed(
    text: str, sign: str, name: str, first: str, second: str | None, suffixes: str
) -> Operand:
    parts = [parse_operand(part) for part in (first if second is None else second).split("+")]
    offset = sum(int(part.value) for part in parts if part.kind is Kind.INTEGER)
    terms = tuple(part for part in parts if part.kind is not Kind.INTEGER and not part.is_zero)
    outer = parse_operand(first) if second is not None else Operand(Kind.OTHER, "")
    kind = Kind.DESCRIPTOR if name and second is None else Kind.ADDRESS
    bank = None
    if name in ("c", "cx"):
        kind, bank = Kind.CONSTANT, int(outer.value) if outer.kind is Kind.INTEGER else None
    return Operand(
        kind, text, outer.register, offset, sign, _suffixes(suffixes), terms, bank, "|" in text
    )
