"""The registers that an instruction reads and writes, from the table in `isa/effects.toml`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from sassprobe.isa.tables import read_table
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.operands import (
    FIRST_PREDICATE,
    FIRST_UNIFORM_PREDICATE,
    PREDICATES,
    Kind,
    Operand,
)

_SIZES = {"64": 2, "128": 4, "256": 8, "F64": 2, "S64": 2, "U64": 2, "F32x2": 2, "F32x4": 4}
_NARROW = ("U8", "S8", "U16", "S16")
_TYPE = re.compile(r"(?:[FSU]|BF|TF)(\d+)|E(\d)M(\d)")
_WARP_SHAPE = re.compile(r"(16|8)(8)(\d+)")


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
    return {opcode: int(own[0][1]) for opcode, own in _by_pattern("writes_predicates").items()}


def mma_shape(mnemonic: Mnemonic) -> tuple[int, int, int] | None:
    """M, N and K, where its modifiers give them."""
    for modifier in mnemonic.modifiers:
        if match := re.fullmatch(r"(\d+)x(\d+)x(\d+)", modifier) or _WARP_SHAPE.fullmatch(modifier):
            return int(match[1]), int(match[2]), int(match[3])
    return None


def _type_bits(mnemonic: Mnemonic) -> list[tuple[str, int]]:
    matches = filter(None, map(_TYPE.fullmatch, mnemonic.modifiers))
    return [(m[0], int(m[1]) if m[1] else 1 + int(m[2]) + int(m[3])) for m in matches]


def _fragments(mnemonic: Mnemonic) -> dict[str, int]:
    shape, opcode, modifiers = mma_shape(mnemonic), mnemonic.opcode, mnemonic.modifiers
    if shape is None:
        return {}
    m, n, k = shape
    types = dict(_type_bits(mnemonic))
    factor = {"H": 16, "D": 64, "B": 1, "O": 4}.get(opcode[0], 8)
    if "TF32" in types:
        factor = 32
    elif opcode == "IMMA" and types.keys() & {"S4", "U4"}:
        factor = 4
    is_half = opcode[0] in "HQ" and "F32" not in types
    accumulator = 64 if opcode == "DMMA" else 16 if is_half else 32
    register_bits = 32 * (128 if opcode.endswith("GMMA") else 32)
    stored_k = k // 2 if "SP" in modifiers else k
    return {
        "D": m * n * accumulator // register_bits,
        "A": m * stored_k * factor // register_bits,
        "B": n * k * factor // register_bits,
    }


def _conversion_widths(mnemonic: Mnemonic) -> dict[str, int]:
    """A default type is not printed, so which side a type is for shows by its letter."""
    types = [(name[0] in "SU", bits) for name, bits in _type_bits(mnemonic)]
    if mnemonic.opcode in ("F2F", "FRND"):
        sides = [bits for _, bits in types] or [32]
        return {"d": -(-sides[0] // 32), "a": -(-sides[-1] // 32)}
    integer, real = (2 if (is_integer, 64) in types else 1 for is_integer in (True, False))
    return {"d": integer, "a": real} if mnemonic.opcode == "F2I" else {"d": real, "a": integer}


def _access_registers(mnemonic: Mnemonic) -> int:
    modifiers = mnemonic.modifiers
    if mnemonic.opcode in ("LDSM", "STSM"):
        count = int(modifiers[-1]) if modifiers[-1] in ("2", "4") else 1
        return count * (2 if "MT1616" in modifiers else 1)
    if mnemonic.opcode in ("LDTM", "STTM", "LDT", "STT"):
        repeats = next((int(each[1:]) for each in modifiers if re.fullmatch(r"x\d+", each)), 1)
        return repeats * (4 if "16dp256bit" in modifiers else 2 if "16dp128bit" in modifiers else 1)
    for modifier in modifiers:
        if halves := re.fullmatch(r"B?F16x([48])", modifier):
            return int(halves[1]) // 2
    return max((_SIZES.get(modifier, 1) for modifier in modifiers), default=1)


@cache
def access_bytes(mnemonic: Mnemonic) -> int:
    """What one thread moves, if this is a load, a store or an atomic."""
    narrow = (int(each[1:]) // 8 for each in mnemonic.modifiers if each in _NARROW)
    return next(narrow, 4 * _access_registers(mnemonic))


def _tensor_copy_registers(mnemonic: Mnemonic) -> int | None:
    """A shared address, a load's barrier, and a coordinate for each dimension."""
    sides = [int(each[0]) for each in mnemonic.modifiers if re.fullmatch(r"\dD", each)]
    if not sides or any(each.startswith(("GATHER", "SCATTER")) for each in mnemonic.modifiers):
        return None
    return sides[0] + (2 if mnemonic.opcode in ("UTMALDG", "UTMAPF") else 1)


def _width(letter: str, mnemonic: Mnemonic) -> int | None:
    if letter in ("s", "t"):
        return _access_registers(mnemonic)
    if letter in ("d", "a"):
        return _conversion_widths(mnemonic)[letter]
    if letter == "C":
        return _tensor_copy_registers(mnemonic)
    if letter.isalpha():
        return _fragments(mnemonic).get(letter)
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
