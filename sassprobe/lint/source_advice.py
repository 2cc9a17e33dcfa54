"""What a finding's source adds to it: a cure that is there already, and arrays by their names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from sassprobe.lint.declarations import arrays_used, padded
from sassprobe.lint.findings import Finding

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.S)
_FUNCTION_START = re.compile(r"\b__global__\b|\b__device__\b|^\s*def\s|^\}\n", re.M)
_VECTOR = (
    r"\b(?:make_)?(?:u?(?:char|short|int)[24]|float[24]|double2|(?:__)?half2|(?:__nv_)?bfloat162)\b"
)
_DOUBLE_LITERAL = re.compile(r"(?<![\w.])(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?(?![\w.])", re.I)


class Surroundings(NamedTuple):
    """A line of source with what comes before it, all without comments."""

    line: str
    near: str  # it and the two lines above
    function: str  # from the start of its function
    above: str  # from the start of its file

    @classmethod
    def of(cls, lines: Sequence[str]) -> Surroundings:
        """The last of these is the line."""
        above = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), "\n".join(lines))
        start = max((match.start() for match in _FUNCTION_START.finditer(above)), default=0)
        last = above.rsplit("\n", 3)[-3:]
        return cls(last[-1], "\n".join(last), above[start:], above)


class _Defeat(NamedTuple):
    cures: tuple[str, ...]
    part: str  # of the surroundings
    sign: str  # a pattern which shows that the cure is there
    cause: str
    only_if: str = ""  # words that the finding's summary must have


# The first that fits is named.
_DEFEATS = (
    _Defeat(
        ("wide_load", "wide_store"),
        "above",
        r"\b(?:alignas|__align__)\b[^;]*\{[^;]*(?:half|bfloat16)2\b",
        "An aligned struct is here already, but its half2 or bfloat162 are copied one at a time. "
        "Move a uint4 or a uint2, and reinterpret its words.",
    ),
    _Defeat(
        ("wide_load", "wide_store"),
        "line",
        _VECTOR,
        "A vector type is here already, but memory is reached through a pointer to its elements, "
        "as memcpy and make_float4 do. Load or store through a pointer to the vector.",
    ),
    _Defeat(
        ("wide_load", "wide_store"),
        "function",
        r"\btl\.multiple_of\b",
        "tl.multiple_of is here already. It does nothing to a kernel's argument, and each other "
        "term of the address needs it too.",
    ),
    _Defeat(
        ("pack_e4m3", "pack_e5m2"),
        "line",
        r"bfloat16raw2_to_fp8x2",
        "This x2 function converts its two values one at a time. Widen them to a float2 first.",
    ),
    _Defeat(
        ("constant_index",),
        "near",
        r"#\s*pragma\s+unroll\s*$",
        "#pragma unroll is here already. It makes an index constant only if the loop's bounds are "
        "constants, and the index depends on nothing but its counter.",
    ),
    _Defeat(
        ("grid_constant",),
        "function",
        r"\b__grid_constant__\b",
        "__grid_constant__ is here already, but the struct is copied all the same, into a variable "
        "or an argument. Take it by const reference there.",
    ),
    _Defeat(
        ("load_after_wait",),
        "function",
        r"\bcudaGridDependencySynchronize\b[^\n]*\n|\bgriddepcontrol\.wait\b[^\n]*\n",
        "The source waits first already. const __restrict__ or __ldg let the compiler move this "
        "load above the wait: remove that from this pointer.",
        only_if="read-only",
    ),
)
_NO_LITERAL = (
    "This line has no double literal. Look for a double constant such as M_PI, a double variable, "
    "or a function that widens its argument."
)
_RESTRICTED = (
    "The pointers are __restrict__ already. ptxas learns of that only where a load is read-only, "
    "and these are not."
)
_PADDED = "Its rows are padded already, but not by a width that spreads these accesses."


def with_source(finding: Finding, places: Sequence[Surroundings]) -> Finding:
    """`places` are its own line, and then those that inlined it."""
    here, kernel = places[0], places[-1]
    said = [
        defeat.cause
        for defeat in _DEFEATS
        if finding.cure in defeat.cures and defeat.only_if in finding.summary
        if re.search(defeat.sign, getattr(here, defeat.part), re.M)
    ][:1]
    if finding.cure == "float_literal" and not finding.is_triton:
        said += [] if _DOUBLE_LITERAL.search(here.near) else [_NO_LITERAL]
    if finding.cure == "restrict_pointers" and _restricts_every_pointer(kernel):
        finding, said = finding._replace(cure="load_first"), [_RESTRICTED]
    if finding.cure in ("pad_rows", "swizzle_columns"):
        arrays = arrays_used(here.line, kernel.function, here.above)
        said += [_PADDED] if arrays and all(a.is_padded and a.extents[1:] for a in arrays) else []
        said += [padded(arrays, finding.padding)] if finding.padding else []
    return finding._replace(advice=" ".join(filter(None, (finding.advice, *said))))


def _restricts_every_pointer(kernel: Surroundings) -> bool:
    signature = kernel.function.partition("{")[0]
    return 0 < signature.count("*") <= signature.count("__restrict")
