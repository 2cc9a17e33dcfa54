"""A shared array's padding, in the terms in which the source declares it."""

from __future__ import annotations

import re
from typing import NamedTuple

from sassprobe.isa.banks import BANKS
from sassprobe.lint.findings import Padding

_SHARED = re.compile(
    r"__shared__\s+(?:(?:__align__|alignas)\s*\([^)]*\)\s*)?([^;\[]*?)\s*\b(\w+\s*\[[^;]*);"
)
_DECLARATOR = re.compile(r"(\w+)\s*((?:\[[^\]]*\]\s*)+)")
_VECTOR = re.compile(r"u?([a-z]+)([1-4])")
_BYTES = {
    **dict.fromkeys(("char", "bool", "int8_t", "uint8_t"), 1),
    **dict.fromkeys(("short", "half", "bfloat16", "int16_t", "uint16_t"), 2),
    **dict.fromkeys(("float", "int", "unsigned", "int32_t", "uint32_t", "bfloat162"), 4),
    **dict.fromkeys(("double", "long", "longlong", "size_t", "int64_t", "uint64_t"), 8),
}


class Array(NamedTuple):
    element: str
    name: str
    extents: list[str]
    row: int | None  # the last extent, if the source gives its number

    @property
    def is_padded(self) -> bool:
        if self.row is None:
            return bool(re.search(r"\+\s*[1-9]", self.extents[-1]))
        return self.row % (BANKS if "+" in self.extents[-1] else 2) != 0

    @property
    def element_bytes(self) -> int | None:
        word = re.sub(r"^_*(nv_)?", "", self.element.split()[-1])
        if word not in _BYTES and (vector := _VECTOR.fullmatch(word)) and vector[1] in _BYTES:
            return _BYTES[vector[1]] * int(vector[2])
        return _BYTES.get(word)


def arrays_used(line: str, function: str, above: str) -> list[Array]:
    """The shared arrays that a line indexes, or else all those of its function."""
    indexed = set(re.findall(r"(\w+)\s*\[", line))
    latest = {array.name: array for array in _declared(above, above)}
    named = [array for array in latest.values() if array.name in indexed]
    return named or _declared(function, above)


def _declared(text: str, above: str) -> list[Array]:
    arrays = []
    for element, declarators in _SHARED.findall(text):
        for name, brackets in _DECLARATOR.findall(declarators) if element else ():
            extents = [extent.strip() for extent in re.findall(r"\[([^\]]*)\]", brackets)]
            arrays.append(Array(element, name, extents, _number(extents[-1], above)))
    return arrays


def _number(extent: str, above: str) -> int | None:
    """Of a sum of literals and of constants that are defined once, by a literal."""
    total = 0
    for term in (term.strip() for term in extent.split("+")):
        name = re.escape(term)
        constant = rf"\bconst\w*\s[\w\s=,]*?\b{name}\s*=\s*(\d+)\s*[;,]"
        defined = rf"#\s*define\s+{name}\s+(\d+)\s*$|{constant}"
        values = {a or b for a, b in re.findall(defined, above, re.M)} if term else set()
        literal = values.pop() if len(values) == 1 else term
        if not re.fullmatch(r"\d{1,9}", literal, re.A):
            return None
        total += int(literal)
    return total


def padded(arrays: list[Array], padding: Padding) -> str:
    """A sentence, or nothing if it is not plain which array is meant, or how to pad it."""
    pitch, extra = padding
    if arrays[1:]:
        fitting = [a for a in arrays if not (a.row and a.element_bytes) or _has_pitch(a, pitch)]
        if not fitting:
            return (
                f"The declared rows do not have {pitch} bytes. So give the array one dimension, "
                f"and leave a gap of {extra} bytes after every {pitch}."
            )
        arrays = fitting
    if len(arrays) == 1:
        return _padded(arrays[0], padding)
    if not arrays or not all(array.extents[1:] for array in arrays):
        return ""
    size = arrays[0].element_bytes
    if not size or extra % size or any(array.element_bytes != size for array in arrays):
        return ""
    choices = " or ".join(_declaration(array, str(extra // size)) for array in arrays)
    lead = "Change" if all(a.row for a in arrays) else f"If its rows have {pitch} bytes, change"
    return f"{lead} the array whose rows the lanes differ in, to {choices}."


def _padded(array: Array, padding: Padding) -> str:
    pitch, extra = padding
    has_rows = len(array.extents) > 1
    size = array.element_bytes or (pitch // array.row if has_rows and array.row else None)
    if has_rows and not size:
        declaration = _declaration(array, f"{extra} / sizeof({array.element})")
        return f"If its rows have {pitch} bytes, declare it as {declaration}."
    if not size or pitch % size or extra % size:
        return ""
    row, more = pitch // size, extra // size
    if not has_rows or array.row not in (None, row):
        flatten = "give it one dimension, " if has_rows else ""
        index = f"`i + i / {row}{f' * {more}' if more > 1 else ''}`"
        part = "" if array.extents[0] else "this part of "  # dynamic memory is often shared out
        return (
            f"In {part}`{array.name}`, that is {more} more after every {row} elements: "
            f"{flatten}index it with {index}, and enlarge it to match."
        )
    lead = "Declare" if array.row else f"If its rows have {row} elements, declare"
    return f"{lead} it as {_declaration(array, str(more))}."


def _declaration(array: Array, more: str) -> str:
    *outer, last = array.extents
    if more.isdigit() and (present := re.fullmatch(r"(.*\+\s*)(\d+)", last)):
        last = f"{present[1]}{int(present[2]) + int(more)}"
    else:
        binds_tightly = re.fullmatch(r"[\w\s*+/:]+", last)
        last = f"{last} + {more}" if binds_tightly else f"({last}) + {more}"
    extents = "".join(f"[{extent}]" for extent in (*outer, last))
    return f"`__shared__ {array.element} {array.name}{extents}`"


def _has_pitch(array: Array, pitch: int) -> bool:
    return (array.row or 0) * (array.element_bytes or 0) == pitch
