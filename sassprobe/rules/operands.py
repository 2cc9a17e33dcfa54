"""The operands of a pattern. Numbers compare by value, and the rest as globs."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from functools import lru_cache

from sassprobe._globs import glob_regex
from sassprobe.errors import InputError
from sassprobe.sass.classify import kind_of
from sassprobe.sass.datatypes import BF16, F16, F32, F64
from sassprobe.sass.instruction import UNNAMED, Instruction, Mnemonic
from sassprobe.sass.kinds import Arithmetic, Comparison
from sassprobe.sass.names import KernelFilter
from sassprobe.sass.operands import Kind, parse_operand

ANY_NUMBER = "..."
_WORD = 1 << 32
_INNER_NUMBER = re.compile(r"(?<![\w.*?])(0x[0-9a-f]{1,16}|\d{1,16})(?![\w.*?])", re.I | re.A)
_DESCRIPTOR = re.compile(r"^desc\[\w+\](?=\[)")


def _number(text: str) -> int | float | None:
    if re.fullmatch(r"[-+]?\d{1,32}", text, re.A):
        return int(text)
    operand = parse_operand(re.sub(r"(?<=[\d.])f$", "", text) if "x" not in text.lower() else text)
    is_number = operand.kind in (Kind.INTEGER, Kind.REAL) and "NAN" not in text.upper()
    return operand.value if is_number else None


@lru_cache(maxsize=1 << 14)
def _with_plain_numbers(text: str) -> str:
    """`[R2+-0x10]` and `[R2-16]` read the same."""

    def spelt(match: re.Match[str]) -> str:
        return hex(int(match[1], 16 if "x" in match[1].lower() else 10))

    return _INNER_NUMBER.sub(spelt, text).replace("+-", "-").replace("+0x0]", "]")


def _rounded(value: float, mnemonic: Mnemonic) -> float:
    """To the type of this instruction's constants."""
    kind = kind_of(mnemonic._replace(is_move=False))
    of = kind.type.element if isinstance(kind, Arithmetic | Comparison) else F32
    try:
        if of == BF16:
            bits = _float_bits(value)
            bits = bits + 0x7FFF + (bits >> 16 & 1) >> 16 << 16
            return float(struct.unpack("<f", struct.pack("<I", bits))[0])
        form = {F16: "<e", F64: "<d"}.get(of, "<f")
        return float(struct.unpack(form, struct.pack(form, value))[0])
    except (OverflowError, struct.error):
        return math.nan


def _float_bits(value: float) -> int:
    try:
        return int.from_bytes(struct.pack("<f", value), "little")
    except OverflowError:
        return -1


class OperandPattern:
    def __init__(self, text: str) -> None:
        self.text = re.sub(r"\s+", "", text)
        plain = re.sub(r"\.reuse\b", "", self.text, flags=re.I)
        self.wants_reuse = plain != self.text
        self.is_anything = set(plain) == {"*"} or plain == ANY_NUMBER
        self.value = _number(plain)
        self._globs = [glob_regex(glob, re.I) for glob in (plain, _with_plain_numbers(plain))]
        self._callee = KernelFilter([text], ignore_case=True)

    def matches(self, instruction: Instruction, position: int) -> bool:
        if self.wants_reuse and position not in instruction.reused:
            return False
        text = instruction.operands[position].replace(" ", "")
        if self.value is not None:
            return self._equals(self.value, text, instruction.mnemonic)
        as_written, by_value = self._globs
        if as_written.fullmatch(text):
            return True
        spellings = {text, _DESCRIPTOR.sub("", text)} if "[" in text else ()
        return any(by_value.fullmatch(_with_plain_numbers(spelling)) for spelling in spellings)

    @staticmethod
    def _equals(wanted: float, text: str, mnemonic: Mnemonic) -> bool:
        operand = parse_operand(text)
        if operand.kind is Kind.REAL:
            is_bits = isinstance(wanted, int) and wanted == _float_bits(operand.value) > 0xFFFFFF
            return operand.value in (wanted, _rounded(wanted, mnemonic)) or is_bits
        if operand.kind is not Kind.INTEGER:
            return False
        if isinstance(wanted, float) and (mnemonic.is_move or mnemonic.opcode.endswith("SEL")):
            return operand.value in (wanted, _float_bits(wanted), _float_bits(wanted) - _WORD)
        fit_a_word = all(-_WORD // 2 <= number < _WORD for number in (wanted, operand.value))
        return wanted == operand.value or (fit_a_word and (wanted - operand.value) % _WORD == 0)

    def matches_callee(self, call: Instruction) -> bool:
        if UNNAMED in call.callees and self.value is None and not self.is_anything:
            raise InputError(
                "cuobjdump's listing does not name callees; check the binary or nvdisasm's listing"
            )
        return any(map(self._callee.matches, call.callees))


def match_operands(wanted: Sequence[OperandPattern], instruction: Instruction) -> bool:
    """The patterns stand for the leading operands, and `...` for any number of them."""
    if len(wanted) == 1 and instruction.callees and wanted[0].matches_callee(instruction):
        return True
    count = len(instruction.operands)
    positions = [0]  # where the next pattern may apply
    for pattern in wanted:
        if pattern.text == ANY_NUMBER:
            positions = list(range(positions[0], count + 1))
        else:
            positions = [n + 1 for n in positions if n < count and pattern.matches(instruction, n)]
        if not positions:
            return False
    return True
