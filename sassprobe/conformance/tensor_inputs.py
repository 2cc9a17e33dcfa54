"""Seeded operands for the tensor forms. Each block of threads has values of one style."""

from __future__ import annotations

import zlib
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from sassprobe.conformance.forms import BLOCK, Part, TensorForm
from sassprobe.conformance.tensor_forms import BITS

Numbers = NDArray[np.uint64]
# The bits of the exponent and the fraction.
_FORMATS = {"f64": (11, 52), "f32": (8, 23), "tf32": (8, 23), "f16": (5, 10), "bf16": (8, 7)}
_FORMATS |= {"e4m3": (4, 3), "e5m2": (5, 2), "e3m2": (3, 2), "e2m3": (2, 3), "e2m1": (2, 1)}


class Style(Enum):
    WHOLE = auto()  # powers of two near one, whose sums are exact
    NEAR_ONE = auto()
    SPREAD = auto()
    ANY_BITS = auto()
    FEW = auto()  # most are zeros, and the rest are any bits
    EDGES = auto()
    ZEROS = auto()  # nearly all of them negative
    SUBNORMAL = auto()
    UNDERFLOWING = auto()  # products of these are around the least normal number
    OVERFLOWING = auto()
    HUGE = auto()
    TIES = auto()  # FP16 products that are half its least subnormal, among far smaller ones


# Of the first factor, the second, and the addend.
_CASES = [
    (Style.WHOLE, Style.WHOLE, Style.WHOLE),
    (Style.NEAR_ONE, Style.NEAR_ONE, Style.NEAR_ONE),
    (Style.SPREAD, Style.SPREAD, Style.SPREAD),
    (Style.ANY_BITS, Style.ANY_BITS, Style.ANY_BITS),
    (Style.FEW, Style.SPREAD, Style.FEW),
    (Style.EDGES, Style.EDGES, Style.EDGES),
    (Style.ZEROS, Style.ZEROS, Style.ZEROS),
    (Style.SUBNORMAL, Style.NEAR_ONE, Style.SUBNORMAL),
    (Style.SUBNORMAL, Style.SUBNORMAL, Style.ZEROS),
    (Style.UNDERFLOWING, Style.UNDERFLOWING, Style.SUBNORMAL),
    (Style.UNDERFLOWING, Style.UNDERFLOWING, Style.ZEROS),
    (Style.OVERFLOWING, Style.OVERFLOWING, Style.HUGE),
    (Style.HUGE, Style.ZEROS, Style.SUBNORMAL),
    (Style.FEW, Style.FEW, Style.ZEROS),
    (Style.SUBNORMAL, Style.HUGE, Style.NEAR_ONE),
    (Style.NEAR_ONE, Style.NEAR_ONE, Style.EDGES),
]
# In the second round, a wgmma's descriptors are not aligned to their swizzle's pattern.
_BLOCKS = [*_CASES, *_CASES, *[(Style.TIES, Style.TIES, Style.ZEROS)] * 4]


class _Draws:
    """NumPy keeps a bit generator's stream the same in every release, unlike its distributions."""

    def __init__(self, *seed: int) -> None:
        self._generator = np.random.PCG64(seed)

    def bits(self, count: int, width: int) -> Numbers:
        return np.asarray(self._generator.random_raw(count)) >> np.uint64(64 - width)

    def between(self, count: int, least: int, most: int) -> Numbers:
        return self.bits(count, 32) % np.uint64(most - least + 1) + np.uint64(least)

    def among(self, count: int, choices: list[int]) -> Numbers:
        return np.array(choices, np.uint64)[self.between(count, 0, len(choices) - 1)]


def _reals(draws: _Draws, kind: str, style: Style, count: int) -> Numbers:
    exponent_bits, fraction_bits = _FORMATS[kind]
    top, width = (1 << exponent_bits) - 1, exponent_bits + fraction_bits
    bias, unit = top // 2, 1 << fraction_bits
    least, most = {
        Style.WHOLE: (bias, bias + 1),
        Style.NEAR_ONE: (bias - 2, bias + 1),
        Style.SPREAD: (bias - 12, bias + 5),
        Style.SUBNORMAL: (0, 1),
        Style.UNDERFLOWING: (bias // 2 - 12, bias // 2 - 2),
        Style.OVERFLOWING: (bias + bias // 2 - 2, bias + bias // 2 + 1),
        Style.HUGE: (top - 2, top - 1),
    }.get(style, (0, top))
    exponents = draws.between(count, max(least, 0), min(max(most, 0), top))
    fractions, signs = draws.bits(count, fraction_bits), draws.bits(count, 1)
    if style is Style.SUBNORMAL:
        fractions >>= draws.between(count, 0, fraction_bits - 1)
    magnitudes = exponents * np.uint64(unit) + fractions * np.uint64(style is not Style.WHOLE)
    if style is Style.EDGES:
        finite = [0, 0, 0, 1, unit - 1, unit, bias * unit, bias * unit + 1, top * unit - 1]
        special = [top * unit] * 4 + [top * unit + 1, (1 << width) - 1]
        magnitudes = draws.among(count, finite * 12 + special)
    elif style is Style.FEW:
        magnitudes *= draws.bits(count, 3) == 0
    elif style is Style.TIES and kind == "f16":
        magnitudes[::2] = draws.among(count // 2, [0, 0, 0, 0x800, 0xC00])
        magnitudes[1::2] = draws.among(count // 2, [0, 0, 0, 1, 1, 2, 4, 16, 256])
    elif style is Style.ZEROS:
        magnitudes, signs = magnitudes * np.uint64(0), signs | (draws.bits(count, 3) != 0)
    return np.asarray(signs << np.uint64(width) | magnitudes)


def _packed(elements: Numbers, bits: int) -> NDArray[np.uint32]:
    return elements.astype(f"<u{bits // 8}").view("<u4").reshape(BLOCK, -1)


def _descriptor(draws: _Draws, is_aligned: bool) -> Numbers:
    """Its offsets are in units of 16 bytes, and keep every tile within the shared array."""
    start, leading, stride = (int(draws.between(1, 0, most)[0]) for most in (127, 64, 64))
    swizzle, base_offset = int(draws.bits(1, 2)[0]), int(draws.bits(1, 3)[0])
    if is_aligned:
        start, leading, stride, base_offset = start & 0x42, 8 << leading % 4, 64, 0
    halves = [start | leading << 16, stride | base_offset << 17 | swizzle << 30]
    return np.tile(np.array(halves, np.uint64), BLOCK)


def _part(draws: _Draws, part: Part, style: Style, block: int) -> NDArray[np.uint32]:
    count = BLOCK * part.words
    if part.kind in _FORMATS:
        bits, padding = BITS[part.kind], np.uint64(2 if part.kind == "e2m1" else 0)
        return _packed(_reals(draws, part.kind, style, count * 32 // bits) << padding, bits)
    if part.kind.endswith("metadata"):
        pairs = [0x4, 0xE] if part.kind.startswith("whole") else [0x4, 0x8, 0x9, 0xC, 0xD, 0xE]
        return _packed(draws.among(4 * count, pairs) + 16 * draws.among(4 * count, pairs), 8)
    if part.kind == "descriptor":
        words = _descriptor(draws, is_aligned=block < len(_CASES))
    elif part.kind == "truth":
        words = np.full(count, block % 7 != 3, np.uint64)
    elif part.kind == "row":
        words = 16 * np.argsort(draws.bits(count, 64)).astype(np.uint64)
    elif part.kind == "s32" and style in (Style.EDGES, Style.HUGE, Style.SUBNORMAL):
        reach = 1 << (8 if style is Style.HUGE else 16)
        words = draws.between(count, (1 << 31) - reach, (1 << 31) + reach)
    else:
        words = draws.bits(count, 32)
    return _packed(words, 32)


def rows_for(form: TensorForm, seed: int) -> NDArray[np.uint32]:
    """A row of words for each thread."""
    draws, rows = _Draws(seed, zlib.crc32(form.text.encode())), []
    for block, (left, right, addend) in enumerate(_BLOCKS):
        styles = [left, addend, right] if form.kind == "wgmma" else [left, right, addend]
        parts = [
            _part(draws, part, styles.pop(0) if part.kind in BITS else left, block)
            for part in form.parts
        ]
        rows.append(np.hstack(parts))
    return np.vstack(rows)
