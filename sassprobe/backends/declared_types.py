"""The types that a kernel declares for its parameters, and Python's values fitted to them."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

import numpy as np

from sassprobe.binary.provenance import provenance_of
from sassprobe.errors import InputError
from sassprobe.sass.names import parameter_types
from sassprobe.sass.ptx import Ptx

# Each has C++'s spellings and PTX's.
_REAL = re.compile(r"float|double|f32|f64")
_INTEGER = re.compile(r"((un)?signed )?(char|short|int|long|long long)|bool|.*\*|[us]\d+")
_SIGNED_BITS = {"signed char": 8, "short": 16, "int": 32, "long": 64, "long long": 64}
# NumPy's default types, which are twice as wide as what these point to.
_SLIPS = {"float*": ("float64", "float32"), "int*": ("int64", "int32")}


@lru_cache(maxsize=1)  # a cubin's kernels are asked about in turn
def _embedded_ptx(cubin: bytes) -> Ptx:
    return Ptx(provenance_of(cubin).ptx)


def declared_types(cubin: bytes, kernel: str, count: int) -> list[str]:
    """From its mangled name, or else from the PTX that -lineinfo embeds. Empty where not known."""
    types = parameter_types(kernel)
    if len(types) != count:
        function = _embedded_ptx(cubin).functions.get(kernel)
        types = function.parameter_types if function else []
    return types if len(types) == count else [""] * count


def as_declared(value: Any, declared: str) -> Any:
    """A plain number takes its parameter's type, as it would in C++."""
    if isinstance(value, np.ndarray):
        wide, narrow = _SLIPS.get(declared.replace(" const", ""), (None, None))
        if value.dtype.name == wide:
            raise InputError(f"it is a {declared}, and the array is of {wide}; make it {narrow}")
    elif isinstance(value, int | float) and not isinstance(value, np.generic):
        if declared == "__half":
            return np.float16(value)
        if _REAL.fullmatch(declared):
            return float(value)
        if _INTEGER.fullmatch(declared) and isinstance(value, float):
            if not value.is_integer():
                raise InputError(f"it is an integer or a pointer, and cannot be {value}")
            value = int(value)
        if (bits := _SIGNED_BITS.get(declared)) and value >= 1 << bits - 1:
            cure = f"; to pass those bits, give {value - (1 << bits)}" if value < 1 << bits else ""
            raise InputError(f"its type is {declared}, which cannot hold {value}{cure}")
    return value
