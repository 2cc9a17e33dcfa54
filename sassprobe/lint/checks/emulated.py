"""An MMA or a conversion that this arch does in software or on a slower unit.

PTX accepts it on every later arch, so it builds and gives the right answer at a fraction of the
speed that it had, or that its name suggests.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    computes,
    computes_integer,
)
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.datatypes import F16, F32, F64
from sassprobe.sass.kinds import (
    Arithmetic,
    Comparison,
    Conversion,
    InstructionKind,
    Mma,
    Operator,
    Scope,
)
from sassprobe.sass.operands import Kind

_SUBROUTINES = {
    "mma_sub_byte": ("A 4-bit MMA calls a routine that unpacks its operands.", "int4_mma"),
    "mma_bit": ("A 1-bit MMA calls a routine that unpacks its operands.", "int4_mma"),
    "x_mma": ("This MMA shape calls a routine of shuffles and FFMA.", "m8n8k4_mma"),
}
# How a routine's name shows that it differs from the example, whose operands are signed.
_DIFFERENCES = {
    "mma_bit": "The example is for 4 bits. Give each bit a byte: 0 or 1 sums the ANDs, and 1 or -1 "
    "gives K minus twice the sum of the XORs.",
    "u4": "An operand is unsigned here, so write .u8 for it where the example has .s8.",
    "satfinite": "This one saturates, and the example's last addition does not.",
}
# The high words of 6, 7.5 and 28 as doubles.
_BY_LARGEST_VALUE = {0x40180000: "FP4", 0x401E0000: "FP6", 0x403C0000: "FP6"}
_WITHOUT_FP8_MMA = range(90, 120)
_BIT_WORK = (Operator.LOGIC, Operator.SHIFT, Operator.ADD, Operator.PERMUTE, Operator.SELECT)


def _widens_fp8(kind: InstructionKind) -> bool:
    return isinstance(kind, Conversion) and kind.source.name in ("E4M3", "E5M2")


def _is_fp16_mma(kind: InstructionKind) -> bool:
    return isinstance(kind, Mma) and kind.scope is Scope.WARP and kind.a == F16


def _widens_float(kind: InstructionKind) -> bool:
    return isinstance(kind, Conversion) and (kind.source, kind.result) == (F32, F64)


def find(code: Inspection) -> Iterator[Finding]:
    for site, name in code.calls:
        mark = next((mark for mark in _SUBROUTINES if mark in name), None)
        if mark and "__cuda_sm" in name:
            routine = name[name.index("__cuda_sm") :]
            advice = " ".join(words for part, words in _DIFFERENCES.items() if part in routine)
            yield code.finding([site], *_SUBROUTINES[mark], advice=advice)
    if code.sm in _WITHOUT_FP8_MMA and code.contains(_widens_fp8):
        yield from _fp8_products(code)
    for site in code.select(_widens_float):
        if _is_taken_apart(code, site):
            summary = "A float is rounded to a narrow type in software, through a double's bits."
            narrow = _narrower_than_a_byte(code, site)
            advice = "The example is for FP4, and this is FP6." if narrow == "FP6" else ""
            cure = "fp4_convert" if narrow else "fp8_convert"
            yield code.finding([site], summary, cure, advice=advice)


def _narrower_than_a_byte(code: Inspection, widening: Site) -> str | None:
    """The type, by the largest value that the rounding compares the double with."""
    tests = (user for step in code.users(widening) for user in code.users(step))
    sites = (site for test in tests for site in (test, *code.producers(test)))
    numbers = (int(o.value) for site in sites for o in code[site].sources if o.kind is Kind.INTEGER)
    high_words = (number >> 32 or number for number in numbers)
    return next(filter(None, map(_BY_LARGEST_VALUE.get, high_words)), None)


def _fp8_products(code: Inspection) -> Iterator[Finding]:
    """With only one FP8 factor, the author is widening weights on purpose."""
    formats: dict[Site, list[str]] = {}
    for site in code.select(_is_fp16_mma):
        producers = filter(None, (code.producer(site, factor) for factor in code[site].sources[:2]))
        behind = (code[producer].kind for producer in producers)
        names = [k.source.name for k in behind if isinstance(k, Conversion) and _widens_fp8(k)]
        if len(names) == 2:
            formats[site] = names
    if formats:
        summary = f"FP8 operands are widened to FP16 for {len(formats)} HMMA, at half the rate."
        has_e5m2 = any("E5M2" in names for names in formats.values()) and not code.is_triton
        advice = (
            "Write .e5m2 for each E5M2 operand, where the example has .e4m3." if has_e5m2 else ""
        )
        yield code.finding(list(formats), summary, "fp8_mma", advice=advice)


def _is_taken_apart(code: Inspection, site: Site) -> bool:
    """cuda_fp8.h may first choose a canonical NaN, or take the absolute value."""

    def is_on_bits(user: Site) -> bool:
        operation, kind = code[user], code[user].kind
        if isinstance(kind, Comparison):
            return kind.type.is_integer
        if isinstance(kind, Arithmetic) and kind.type == F64:
            return kind.operator is Operator.ADD and operation.sources[0].is_zero
        return computes_integer(kind, *_BIT_WORK)

    users = code.only_users(site, is_on_bits)
    choices = [user for user in users if computes(code[user].kind, Operator.SELECT)]
    users += (user for choice in choices for user in code.users(choice))
    return all(map(is_on_bits, users)) and all(
        any(computes(code[user].kind, operator) for user in users)
        for operator in (Operator.LOGIC, Operator.SHIFT)
    )


CHECK = Check("emulated", Severity.SLOW, __doc__, find)
