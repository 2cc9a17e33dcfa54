"""Conversions from a float to a byte, with the rounding and the clamps around them."""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

from sassprobe.analysis.ssa import Site
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    computes,
    computes_integer,
    stores,
)
from sassprobe.lint.needed_bytes import needed_bytes
from sassprobe.sass.datatypes import F32, Rounding
from sassprobe.sass.kinds import (
    Arithmetic,
    Conversion,
    InstructionKind,
    Operator,
    Space,
)
from sassprobe.sass.operands import Kind, Operand

RANGES = {"s8": (-128, 127), "u8": (0, 255)}


class ToByte(NamedTuple):
    type: str  # s8 or u8, or empty if the code does not show which
    rounding: str  # nearest, truncate or away
    low: float  # infinite where no constant bounds it
    high: float
    has_run_time_bound: bool
    rounds_first: bool  # by an FRND that the cure replaces
    directed: str  # floorf or ceilf, which the cure does not replace
    flushes: bool
    is_packed: bool  # by a cvt.pack already
    has_zero_point: bool  # an integer that is added after the rounding
    is_long: bool  # it converts to 64 bits, as lrintf does

    @property
    def is_clamped(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)


class _Range:
    """What the clamps around a conversion leave."""

    def __init__(self) -> None:
        self.low, self.high, self.has_run_time_bound = -math.inf, math.inf, False

    def narrow(self, low: float = -math.inf, high: float = math.inf) -> None:
        self.low, self.high = max(self.low, low), min(self.high, high)

    def add(self, code: Inspection, clamp: Site) -> None:
        operation = code[clamp]
        adds = _adds(operation.kind)
        sources = operation.sources[2:] if adds else operation.sources
        constants = [_constant(code, clamp, source) for source in sources]
        self.has_run_time_bound |= constants.count(None) > (0 if adds else 1)
        takes_maximum = any(predicate.sign for predicate in operation.predicates[:1])
        for bound in (constant for constant in constants if constant is not None):
            self.narrow(**{"low" if takes_maximum else "high": bound})
        if isinstance(operation.kind, Arithmetic) and operation.kind.clamps:
            self.narrow(low=0)


def suits_f2ip(kind: InstructionKind) -> bool:
    if not isinstance(kind, Conversion) or kind.is_packed or kind.source != F32:
        return False
    rounds_alike = kind.rounding in (Rounding.NEAREST, Rounding.ZERO)
    return kind.result.is_integer and rounds_alike


def is_clamp(kind: InstructionKind) -> bool:
    return (
        isinstance(kind, Arithmetic) and kind.operator is Operator.EXTREME and kind.type.bits == 32
    )


def _adds(kind: InstructionKind) -> bool:
    if not isinstance(kind, Arithmetic) or not kind.type.is_integer:
        return False
    return kind.adds_first or (kind.operator is Operator.ADD and not kind.shifts_first)


def narrows_integer(kind: InstructionKind) -> bool:
    return isinstance(kind, Conversion) and kind.source.is_integer and kind.result.is_integer


def is_rounding(kind: InstructionKind) -> bool:
    return isinstance(kind, Conversion) and kind.is_to_integral


def clamps_or_packs(kind: InstructionKind) -> bool:
    return is_clamp(kind) or narrows_integer(kind) or computes(kind, Operator.PERMUTE)


def _constant(code: Inspection, site: Site, operand: Operand) -> float | None:
    producer = code.producer(site, operand)
    if producer and code[producer].mnemonic.is_move:
        operand = code[producer].sources[-1]
    if operand.kind is not Kind.INTEGER:
        return operand.value if operand.kind is Kind.REAL or operand.is_zero else None
    kind, bits = code[site].kind, int(operand.value) % (1 << 32)
    is_float = isinstance(kind, Arithmetic) and not kind.type.is_integer
    value: float = struct.unpack("<f" if is_float else "<i", struct.pack("<I", bits))[0]
    return value


def _narrowing_users(code: Inspection, site: Site) -> list[Site]:
    """There are none if any user does something else with the value."""

    def narrows(user: Site) -> bool:
        kind = code[user].kind
        return clamps_or_packs(kind) or stores(kind, Space.GLOBAL, Space.SHARED, Space.GENERIC)

    return code.only_users(site, narrows)


def _adds_signed_half(code: Inspection, site: Site) -> bool:
    """As roundf does before it truncates: the sum is towards zero, and one side is a copysign."""
    kind = code[site].kind
    if not isinstance(kind, Arithmetic) or kind.operator is not Operator.ADD:
        return False
    if kind.rounding is not Rounding.ZERO:
        return False
    return any(computes(code[producer].kind, Operator.LOGIC) for producer in code.producers(site))


def _scaled_unit(code: Inspection, site: Site) -> float | None:
    """The most that its input can be, if that is `__saturatef(x) * a`, or that plus `b`."""
    product = code.producer(site, code[site].sources[0])
    if product is None or code[site].sources[0].sign:
        return None
    if not computes(code[product].kind, Operator.MULTIPLY, Operator.MULTIPLY_ADD):
        return None
    unit, *others = code[product].sources
    made = code.producer(product, unit)
    kind = code[made].kind if made else None
    if not (isinstance(kind, Arithmetic) and kind.clamps and kind.type == F32) or unit.sign:
        return None
    terms = [_constant(code, product, other) for other in others]
    known = [term for term in terms if term is not None and 0 < term < math.inf]
    return sum(known) if len(known) == len(terms) else None


def to_byte(code: Inspection, site: Site) -> ToByte | None:
    """None unless the result of this conversion ends as a byte."""
    conversion = code[site].kind
    assert isinstance(conversion, Conversion)
    if any(computes_integer(code[s].kind, Operator.ADD) for s in code.producers(site)):
        return None  # the estimate of an integer division
    bounds, rounding, directed, rounds_first = _Range(), conversion.rounding, "", False
    step = site
    while steps := [
        producer
        for producer in code.producers(step)
        if is_clamp(code[producer].kind) or is_rounding(code[producer].kind)
    ]:
        kind = code[steps[0]].kind
        if isinstance(kind, Conversion) and kind.rounding in (Rounding.DOWN, Rounding.UP):
            directed = "floorf" if kind.rounding is Rounding.DOWN else "ceilf"
            break
        step = steps[0]
        if isinstance(kind, Conversion):
            # The clamps so far follow this rounding, so the conversion rounds their bounds.
            whole = math.trunc if rounding is Rounding.ZERO else round
            ends = bounds.low, bounds.high
            bounds.low, bounds.high = (whole(end) if math.isfinite(end) else end for end in ends)
            rounding, rounds_first = kind.rounding, True
        else:
            bounds.add(code, step)
    name = "nearest" if rounding is Rounding.NEAREST else "truncate"
    if name == "truncate" and any(_adds_signed_half(code, s) for s in code.producers(step)):
        name = "away"
    if most := _scaled_unit(code, step):
        bounds.narrow(0, round(most) if name == "nearest" else math.trunc(most))

    sums = code.only_users(site, lambda user: _adds(code[user].kind))
    if sums:  # the clamps so far do not bound the sum
        bounds = _Range()
    last = sums[0] if len(sums) == 1 and not is_clamp(code[sums[0]].kind) else site
    users = _narrowing_users(code, last)
    while len(users) == 1 and is_clamp(clamp := code[users[0]].kind):
        is_unsigned = isinstance(clamp, Arithmetic) and not clamp.type.is_signed
        if is_unsigned and conversion.result.is_signed and bounds.low < 0:
            return None  # a negative value counts as a huge one
        bounds.add(code, users[0])
        last, users = users[0], _narrowing_users(code, users[0])
    sinks = [code[user].kind for user in users if narrows_integer(code[user].kind)]
    results = [sink.result for sink in (conversion, *sinks) if isinstance(sink, Conversion)]
    saturated = next((result.name.lower() for result in results if result.bits == 8), "")
    if saturated:
        bounds.narrow(*RANGES[saturated])
    if sums and not (math.isfinite(bounds.low) and math.isfinite(bounds.high)):
        return None
    if not conversion.result.is_signed:
        bounds.narrow(low=0)

    byte = saturated or _byte_for(bounds)
    fills_a_byte = math.isfinite(bounds.low) and 127 <= bounds.high <= 255
    if byte is None or not (
        saturated or fills_a_byte or (users and needed_bytes(code, last) == {0})
    ):
        return None
    is_packed = any(isinstance(sink, Conversion) and sink.is_packed for sink in sinks)
    return ToByte(
        byte,
        name,
        bounds.low,
        bounds.high,
        bounds.has_run_time_bound,
        rounds_first,
        directed,
        conversion.flushes,
        is_packed,
        bool(sums),
        conversion.result.bits == 64,
    )


def _byte_for(bounds: _Range) -> str | None:
    """The type that holds the range. It is empty if both might, and None if neither does."""
    finite = [end for end in (bounds.low, bounds.high) if math.isfinite(end)]
    fitting = [
        name for name, (low, high) in RANGES.items() if all(low <= end <= high for end in finite)
    ]
    if not fitting or bounds.high - bounds.low <= 1:
        return None
    if bounds.low >= 0:
        return "u8"
    return fitting[0] if len(fitting) == 1 or math.isfinite(bounds.high) else ""
