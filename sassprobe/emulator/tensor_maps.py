"""The 128 bytes of a tiled tensor map. Its fields are those that `tensormap.replace` writes."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from sassprobe.emulator.native.language import Struct, u32
from sassprobe.semantics.copies import FLUSHING_F32, TENSOR_TYPES

BYTES = 128
# In `Fields.modes`
IS_IM2COL, RANK_SHIFT, TYPE_SHIFT, INTERLEAVE_SHIFT, SWIZZLE_SHIFT = 1, 4, 7, 11, 13
FILLS_WITH_NAN, ROUNDS_TO_TF32 = 1 << 15, 1 << 16
NEWER_SWIZZLES = 0b1011 << 19
# In 32-bit words. Strides count 16 bytes, and sizes are stored less one.
STRIDES, HIGH_STRIDES, SIZES, ELEMENT_STRIDES = 3, 7, 8, 13
BOX = 0x37  # in bytes
SWIZZLES = (0, 32, 64, 128)


class Fields(Struct):
    base: int
    modes: u32


def encode(
    address: int,
    element: str,
    sizes: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    element_strides: Sequence[int],
    swizzle: int = 0,
    fills_with_nan: bool = False,
) -> bytes:
    """As cuTensorMapEncodeTiled, with the innermost dimension first. The caller checks the numbers.

    `element` is one of TENSOR_TYPES, TF32, F32_FTZ or TF32_FTZ. `strides` are in bytes, from the
    second dimension on, and `swizzle` is one of SWIZZLES.
    """
    stored = element.replace("TF32", "F32")
    number = FLUSHING_F32 if stored == "F32_FTZ" else TENSOR_TYPES.index(stored)
    words = [0] * (BYTES // 4)
    words[:2] = address & 0xFFFFFFFF, address >> 32
    words[2] = len(sizes) - 1 << RANK_SHIFT | number << TYPE_SHIFT
    words[2] |= SWIZZLES.index(swizzle) << SWIZZLE_SHIFT
    words[2] |= FILLS_WITH_NAN * fills_with_nan | ROUNDS_TO_TF32 * (stored != element)
    for axis, stride in enumerate(strides):
        words[STRIDES + axis] = stride >> 4 & 0xFFFFFFFF
        words[HIGH_STRIDES] |= stride >> 36 << 4 * axis
    for axis, size in enumerate(sizes):
        words[SIZES + axis] = size - 1
        words[ELEMENT_STRIDES] |= element_strides[axis] - 1 << 3 * axis
    encoded = bytearray(struct.pack(f"<{len(words)}I", *words))
    encoded[BOX : BOX + len(box)] = bytes(side - 1 for side in box)
    return bytes(encoded)
