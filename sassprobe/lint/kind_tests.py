"""Tests of an instruction's kind that several checks share, for `Inspection.select`."""

from __future__ import annotations

from sassprobe.sass.datatypes import Rounding
from sassprobe.sass.kinds import (
    Access,
    Arithmetic,
    Barrier,
    Conversion,
    Copy,
    Fence,
    GridDependency,
    InstructionKind,
    MBarrier,
    Mma,
    Operator,
    Proxy,
    RegisterLimit,
    Space,
    Wait,
)


def loads(kind: InstructionKind, *spaces: Space) -> bool:
    return isinstance(kind, Access) and kind.is_load and kind.space in spaces


def stores(kind: InstructionKind, *spaces: Space) -> bool:
    return isinstance(kind, Access) and kind.is_store and kind.space in spaces


def is_global_load(kind: InstructionKind) -> bool:
    return loads(kind, Space.GLOBAL)


def is_global_store(kind: InstructionKind) -> bool:
    return stores(kind, Space.GLOBAL)


def is_strong(kind: InstructionKind) -> bool:
    """Whether it is a volatile or an atomic access, which must stay where it is."""
    return isinstance(kind, Access) and kind.scope is not None


def synchronises(kind: InstructionKind) -> bool:
    """Whether an access that was moved past it could race."""
    return isinstance(kind, Barrier | MBarrier | Fence | Wait | GridDependency) or is_strong(kind)


def is_bulk_copy(kind: InstructionKind) -> bool:
    return isinstance(kind, Copy) and kind.proxy is Proxy.ASYNC


def reads_shared_by_descriptor(kind: InstructionKind) -> bool:
    """Whether it is a bulk copy or an MMA for which the hardware works out the addresses."""
    return is_bulk_copy(kind) or (isinstance(kind, Mma) and kind.is_asynchronous)


def sets_registers(kind: InstructionKind) -> bool:
    return isinstance(kind, RegisterLimit)


def starts_reciprocal(kind: InstructionKind) -> bool:
    """Whether it makes a float of an integer divisor, rounded up."""
    return isinstance(kind, Conversion) and kind.source.is_integer and kind.rounding is Rounding.UP


def computes(kind: InstructionKind, *operators: Operator) -> bool:
    return isinstance(kind, Arithmetic) and kind.operator in operators


def computes_integer(kind: InstructionKind, *operators: Operator) -> bool:
    return isinstance(kind, Arithmetic) and kind.operator in operators and kind.type.is_integer
