"""One instruction, and the parser of its text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from sassprobe.errors import InputError
from sassprobe.isa.opcodes import group

INSTRUCTION_BYTES = 16
GENERATED = "/<sassprobe>"  # the folder that source lines give for our own CUDA code
UNNAMED = "?"  # a callee that the listing gives only as an address


_NANS = frozenset(f"{sign}{kind}NAN" for sign in ("", "+", "-") for kind in "QS")
_TEXT = re.compile(r"(?:@(!?U?P(?:\d+|T))\s+)?([A-Z][A-Z0-9_]*(?:\.\w+)*)(?:\s+(.*))?", re.A)
_SCHEDULING = re.compile(r"\.reuse\b|\s[&?]\w+(?:=(?:\{[^}]*\}|\S+))?")
_REGISTER = re.compile(r"U?R\d+\b|c\[")
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{]*\})")
# A symbol that went through c++filt may hold commas too.
_OPERAND = re.compile(r"(?:[^,`@]|@(?!(?:lo|hi)\())*(?:[`@].*\)[^,]*)?")


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Mnemonic(NamedTuple):
    """What an instruction does, without its operands."""

    opcode: str
    modifiers: tuple[str, ...]
    is_move: bool = False  # also true of arithmetic that ptxas uses only to move a value

    def __str__(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


class Instruction(NamedTuple):
    address: int
    predicate: str | None
    mnemonic: Mnemonic
    operands: tuple[str, ...]
    targets: tuple[int, ...] = ()  # where it may jump within the function
    callees: tuple[str, ...] = ()  # a CALL with a target and no callee is only a jump
    is_spill: bool = False
    sources: tuple[SourceLine, ...] = ()  # the inlining chain, innermost first
    reused: tuple[int, ...] = ()  # the operands that a listing marks with `.reuse`
    immediate: int | None = None  # the word's field, where the text has a NaN and so lacks the bits

    def __str__(self) -> str:
        guard = f"@{self.predicate} " if self.predicate else ""
        return f"{guard}{self.mnemonic} {', '.join(self.operands)}".rstrip()

    @property
    def opcode(self) -> str:
        return self.mnemonic.opcode

    @property
    def modifiers(self) -> tuple[str, ...]:
        return self.mnemonic.modifiers

    @property
    def source(self) -> SourceLine | None:
        """The innermost line that is not in one of CUDA's own headers."""
        users = (line for line in self.sources if not _is_cuda_header(line.file))
        outermost = (line for line in self.sources[::-1] if not line.file.startswith(GENERATED))
        return next(users, None) or next(outermost, None)

    @property
    def callers(self) -> tuple[SourceLine, ...]:
        """The lines into which `source` was inlined, innermost first."""
        users = dict.fromkeys(line for line in self.sources if not _is_cuda_header(line.file))
        return tuple(users)[1:]

    @property
    def is_predicated(self) -> bool:
        return self.predicate not in (None, "PT", "UPT")

    @property
    def is_indirect_call(self) -> bool:
        return self.opcode == "CALL" and any(map(_REGISTER.match, self.operands))


def _is_cuda_header(path: str) -> bool:
    return "/bin/../" in path or path.startswith(("/usr/include/", "/usr/local/cuda", GENERATED))


@cache
def mnemonic_of(dotted: str, zero_product: bool) -> Mnemonic:
    """`zero_product` says that the multiplicands are RZ, which makes an FMA a move."""
    opcode, *modifiers = dotted.split(".")
    is_move = (
        opcode in group("moves")
        or (opcode == "IMAD" and "MOV" in modifiers)
        or (opcode in ("HFMA2", "IMAD") and zero_product and "X" not in modifiers)
    )
    return Mnemonic(opcode, tuple(modifiers), is_move)


@lru_cache(maxsize=1 << 16)
def parse_text(text: str) -> tuple[str | None, Mnemonic, tuple[str, ...]]:
    """Split `@P0 F2I.NTZ R4, -R2` into predicate, mnemonic and operands."""
    is_scheduled = ".reuse" in text or "&" in text or "?" in text
    match = _TEXT.fullmatch((_SCHEDULING.sub("", text) if is_scheduled else text).strip())
    if not match:
        raise InputError(f"cannot read the instruction {text.strip()!r}")
    operands = tuple(map(str.strip, _split(match[3].replace("] [", "][")))) if match[3] else ()
    if not all(operands):
        raise InputError(f"an operand is missing in {text.strip()!r}")
    zero_product = operands[1:3] in (("-RZ", "RZ"), ("RZ", "RZ"))
    return match[1], mnemonic_of(match[2], zero_product), operands


def _split(operands: str) -> list[str]:
    if "(" in operands:
        return [piece for piece in _OPERAND.findall(operands) if piece]
    return _COMMA_OUTSIDE_BRACES.split(operands) if "{" in operands else operands.split(",")


def immediate_of(code: bytes, offset: int = 0) -> int:
    """The field of the word at this offset that holds a 32-bit immediate, or two of 16 bits."""
    return int.from_bytes(code[offset + 4 : offset + 8], "little")


def has_nan(operands: Sequence[str]) -> bool:
    return not _NANS.isdisjoint(operands)


def reused_operands(text: str) -> tuple[int, ...]:
    if ".reuse" not in text:
        return ()
    return tuple(number for number, piece in enumerate(_split(text)) if ".reuse" in piece)
