"""`TensorMap`, the argument by which a kernel's TMA instructions reach an array."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.buffers import Buffer
from sassprobe.backends.protocol import TensorLayout
from sassprobe.errors import InputError

MAP_BYTES, MAP_ALIGNMENT = 128, 64
_TYPES = {  # SASS's name for each, and its size
    "uint8": ("U8", 1),
    "uint16": ("U16", 2),
    "uint32": ("U32", 4),
    "int32": ("S32", 4),
    "uint64": ("U64", 8),
    "int64": ("S64", 8),
    "float16": ("F16", 2),
    "float32": ("F32", 4),
    "float64": ("F64", 8),
    "bfloat16": ("BF16", 2),
    "tfloat32": ("TF32", 4),
}
_MOST_DIMENSIONS, _LARGEST_BOX, _LARGEST_STEP = 5, 256, 8
_UNIT = 16  # bytes, of which strides and a box's rows are multiples


class TensorMap:
    """A tiled CUtensorMap of an array or a buffer. Dimensions are in NumPy's order.

    `shape` and `strides` (in bytes, without the last) describe another view of its memory.
    """

    def __init__(
        self,
        source: NDArray[Any] | Buffer,
        box: Sequence[int],
        *,
        swizzle: int = 0,
        fill: str = "zero",
        dtype: str | None = None,
        element_strides: Sequence[int] | None = None,
        interleave: int = 0,
        shape: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
    ) -> None:
        if not isinstance(source, np.ndarray | Buffer):
            raise InputError(f"a TensorMap is of an array or a buffer, not of {source!r}")
        self.source = source
        name = source.dtype.name if dtype is None else getattr(dtype, "__name__", str(dtype))
        if dtype is None and name not in _TYPES:  # TMA only moves its bits
            name = f"uint{8 * source.dtype.itemsize}"
        _require_among("dtype", name, list(_TYPES))
        _require_among("swizzle", swizzle, [0, 32, 64, 128])
        _require_among("interleave", interleave, [0, 16, 32])
        _require_among("fill", fill, ["zero", "nan"] if "float" in name else ["zero"])
        element_type, size = _TYPES[name]
        if shape is None and size != source.dtype.itemsize:
            raise InputError(f"a TensorMap of {source.dtype} as {name} needs its `shape`")
        sizes = _innermost_first(source.shape if shape is None else shape)
        rank = len(sizes)
        packed = tuple(size * math.prod(sizes[:axis]) for axis in range(1, rank))
        self._layout = TensorLayout(
            address=0,
            element_type=element_type,
            sizes=sizes,
            strides=packed if strides is None else _innermost_first(strides),
            box=_innermost_first(box),
            element_strides=_innermost_first(element_strides or (1,) * rank),
            interleave=interleave,
            swizzle=swizzle,
            fills_with_nan=fill == "nan",
        )
        if problem := _problem_with(self._layout, size, source.nbytes):
            raise InputError(f"a TensorMap {problem}")

    def __repr__(self) -> str:
        return f"TensorMap({list(self._layout.sizes[::-1])}, box={list(self._layout.box[::-1])})"

    def at(self, address: int) -> TensorLayout:
        return self._layout._replace(address=address)


def _require_among(option: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"this TensorMap's {option} must be one of {listed}; not {value!r}")


def _innermost_first(numbers: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, np.atleast_1d(numbers)))[::-1]
    except (TypeError, ValueError):
        raise InputError(f"a TensorMap's sizes are whole numbers, not {numbers!r}") from None


def _problem_with(layout: TensorLayout, element_bytes: int, room: int) -> str:
    """What the driver would refuse, and a view that is larger than its memory."""
    rank, sizes, box = len(layout.sizes), layout.sizes, layout.box
    least = 3 if layout.interleave else 1
    if not least <= rank <= _MOST_DIMENSIONS or min(sizes) < 1:
        return f"has {least} to {_MOST_DIMENSIONS} dimensions, none empty; not {sizes[::-1]}"
    if not len(box) == len(layout.element_strides) == len(layout.strides) + 1 == rank:
        return (
            f"of {rank} dimensions needs {rank} numbers in `box` and in `element_strides`, and "
            f"{rank - 1} in `strides`"
        )
    if not all(0 < side <= _LARGEST_BOX for side in box):
        return f"has a box with sides of 1 to {_LARGEST_BOX}, not {box[::-1]}"
    if not all(0 < step <= _LARGEST_STEP for step in layout.element_strides):
        return f"has element strides of 1 to {_LARGEST_STEP}"
    unit = max(_UNIT, layout.interleave)
    if any(stride < 0 or stride % unit for stride in layout.strides):
        return f"needs rows that start every {unit} bytes, not at strides of {layout.strides[::-1]}"
    row = box[0] * element_bytes
    if not layout.interleave and row % _UNIT:
        return f"needs a box whose rows are a multiple of {_UNIT} bytes, not {row}"
    if not layout.interleave and row > layout.swizzle > 0:
        return f"with a swizzle of {layout.swizzle} bytes cannot have rows of {row} in its box"
    if layout.interleave == 32 and layout.swizzle != 32:
        return "with an interleave of 32 needs a swizzle of 32"
    steps = zip(sizes, (element_bytes, *layout.strides), strict=True)
    end = element_bytes + sum((size - 1) * stride for size, stride in steps)
    return f"reaches byte {end:,} of an array that has {room:,}" if end > room else ""
