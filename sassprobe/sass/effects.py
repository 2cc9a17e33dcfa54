"""The registers that an instruction reads and writes, from the table in `isa/effects.toml`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from sassprobe.isa.tables import read_table
from sassprobe.sass.classify import access_bytes, kind_of
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.kinds import Conversion, Mma, Scope
from sassprobe.sass.operands import (
    FIRST_PREDICATE,
    FIRST_UNIFORM_PREDICATE,
    PREDICATES,
    Kind,
    Operand,
)

_PACKED_K = 64  # the depth of an MMA whose 4-bit floats are packed


class Role(NamedTuple):
    is_written: bool
    is_read: bool
    width: int  # in registers


_READ, _WRITTEN = Role(False, True, 1), Role(True, False, 1)


def _by_pattern(table: str) -> dict[str, list[tuple[frozenset[str], str]]]:
    entries: dict[str, list[tuple[frozenset[str], str]]] = {}
    for patterns, value in read_table("effects")[table].items():
        for opcode, *modifiers in (pattern.split(".") for pattern in patterns.split()):
            entries.setdefault(opcode, []).append((frozenset(modifiers), str(value)))
    return entries


@cache
def _forms() -> dict[str, list[tuple[frozenset[str], str]]]:
    forms, plain = _by_pattern("forms"), read_table("effects")["plain"]
    for name, form in (("writes", "w r"), ("reads", "r")):
        for opcode in plain[name].split():
            forms.setdefault(opcode, []).append((frozenset(), form))
    return forms


@cache
def _written_predicates() -> dict[str, int]:
    return {opcode: int(rows[0][1]) for opcode, rows in _by_pattern("writes_predicates").items()}


def _fragment_registers(letter: str, mma: Mma) -> int | None:
    if mma.shape is None:
        return None
    m, n, k = mma.shape
    elements, of = {
        "D": (m * n, mma.accumulator),
        "A": (m * k // (2 if mma.is_sparse else 1), mma.a),
        "B": (n * k, mma.b),
    }[letter]
    bits = of.bits
    if not of.is_integer and k < _PACKED_K * (2 if mma.is_sparse else 1):
        bits = max(bits, 8)  # QMMA keeps a narrower type in a byte; only OMMA packs them
    threads = 128 if mma.scope is Scope.WARPGROUP else 32
    return elements * bits // (32 * threads)


def _tensor_copy_registers(mnemonic: Mnemonic) -> int | None:
    """A shared address, a load's barrier, and a coordinate for each dimension."""
    modifiers = mnemonic.modifiers
    dimensions = [int(modifier[0]) for modifier in modifiers if re.fullmatch(r"\dD", modifier)]
    if not dimensions or any(modifier.startswith(("GATHER", "SCATTER")) for modifier in modifiers):
        return None
    return dimensions[0] + (2 if mnemonic.opcode in ("UTMALDG", "UTMAPF") else 1)


def _width(letter: str, mnemonic: Mnemonic) -> int | None:
    """The registers that a letter of the table stands for."""
    kind = kind_of(mnemonic)
    if letter in ("s", "t"):
        return -(-access_bytes(mnemonic) // 4)
    if letter == "C":
        return _tensor_copy_registers(mnemonic)
    if isinstance(kind, Conversion) and letter in ("d", "a"):
        return -(-(kind.result if letter == "d" else kind.source).bits // 32)
    if isinstance(kind, Mma) and letter.isalpha():
        return _fragment_registers(letter, kind)
    return int(letter or 1)


@cache
def roles(mnemonic: Mnemonic, kinds: tuple[Kind, ...]) -> tuple[Role, ...] | None:
    """One for each operand. None if its effects are not known."""
    forms = _forms().get(mnemonic.opcode, ())
    form = next((form for needed, form in forms if needed.issubset(mnemonic.modifiers)), None)
    if form is None:
        return None
    words = form.split()
    predicates_left = _written_predicates().get(mnemonic.opcode)
    found: list[Role] = []
    position, may_write = 0, True
    for kind in kinds:
        if kind is Kind.PREDICATE:
            is_written = may_write if predicates_left is None else predicates_left > 0
            predicates_left = predicates_left and predicates_left - 1
            found.append(_WRITTEN if is_written else _READ)
            continue
        word = words[min(position, len(words) - 1)]
        width = _width(word[1:], mnemonic)
        if width is None:
            return None
        is_place = kind in (Kind.ADDRESS, Kind.CONSTANT, Kind.DESCRIPTOR)
        role = _READ if is_place and word[0] != "b" else Role(word[0] == "w", word[0] != "w", width)
        found.append(role)
        # After a factor in registers comes a descriptor, which has no word of its own.
        if not (kind is Kind.DESCRIPTOR and position == 2 and mnemonic.opcode.endswith("GMMA")):
            position += 1
        may_write = may_write and role.is_written
    return tuple(found)


def masked(whole: tuple[Role, ...], mask: int) -> tuple[Role, ...] | None:
    """A 256-bit load may skip words. Its mask has four bits for each half."""
    low, high = (mask & 15).bit_count(), (mask >> 4).bit_count()
    if low != high:
        return None  # which half is which has not been seen
    return tuple(role._replace(width=low) if role.width == 4 else role for role in whole)


def registers_of(operand: Operand, width: int, mnemonic: Mnemonic) -> Sequence[int]:
    """Those that one operand names, itself or within its brackets."""
    register = operand.register
    if operand.kind <= Kind.PREDICATE:
        if register is None:
            return ()
        if operand.suffixes and mnemonic.opcode.endswith("2") and "F32" in operand.suffixes:
            width = 1  # one value, for both halves of a packed operation
        return (register,) if width == 1 else range(register, register + width)
    if operand.kind is Kind.DESCRIPTOR:
        return _descriptor_registers(operand, width, mnemonic)
    named = [] if register is None else [register, register + 1]
    is_wide = "E" in mnemonic.modifiers and operand.kind is Kind.ADDRESS
    for term in operand.terms:
        if term.register is not None:
            named += range(term.register, term.register + width)
            if "64" in term.suffixes or (is_wide and _is_wide_by_default(term, mnemonic)):
                named.append(term.register + 1)
    return named


def _is_wide_by_default(term: Operand, mnemonic: Mnemonic) -> bool:
    return "U32" not in term.suffixes and mnemonic.opcode != "LDGSTS"


def _descriptor_registers(operand: Operand, width: int, mnemonic: Mnemonic) -> Sequence[int]:
    first = operand.terms[0].register if operand.terms else None
    if first is None:
        return ()
    name = operand.text.partition("[")[0]
    is_pair = name == "gdesc" and mnemonic.opcode.endswith("GMMA")  # A's and B's
    width = 4 if is_pair else 2 if name in ("gdesc", "desc") else width
    return range(first, first + width)


def predicates_in(file: Operand, mask: Operand) -> list[int]:
    """Those that `PR` or `UPR` stands for in P2R and R2P."""
    first = FIRST_UNIFORM_PREDICATE if file.text == "UPR" else FIRST_PREDICATE
    bits = int(mask.value) if mask.kind is Kind.INTEGER else -1

    return [first + number for number in range(PREDICATES) if bits >> number & 1]
