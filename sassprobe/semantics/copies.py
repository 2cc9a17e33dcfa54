"""Asynchronous copies: cp.async, stores to another block, bulk copies and tensor copies."""

from __future__ import annotations

from dataclasses import dataclass

from sassprobe.ir.expr import TRUE, Expr, const, joined, select
from sassprobe.sass.datatypes import U32, DataType, data_type
from sassprobe.sass.kinds import Copy, Reduction, Space
from sassprobe.sass.operands import Kind, Operand
from sassprobe.semantics import mbarrier
from sassprobe.semantics.lifting import Lifting, defines
from sassprobe.semantics.meaning import Atomic, Effect, Store
from sassprobe.semantics.memory import CACHE_HINTS, ORDERINGS, narrow_address, reduced, wide_address

_REDUCTIONS = "ADD MIN MAX AND OR XOR INC DEC"
# By their numbers in a tensor map. Number 8 is F32 with subnormals flushed.
TENSOR_TYPES = ("U8", "U16", "U32", "S32", "U64", "S64", "F16", "F32", "F32", "F64", "BF16")
FLUSHING_F32 = 8
# The words that a bulk copy's expressions read, as its results.
BARRIER_STATE, DELIVERED, OLD, NEW, ELEMENT_TYPE, WORDS = 0, 2, 3, 5, 7, 8


@dataclass(frozen=True, eq=False)
class ThreadCopy(Effect):
    """From global to shared memory. Zeros follow the bytes that it reads."""

    destination: Expr
    source: Expr
    bytes: int
    source_bytes: Expr


@dataclass(frozen=True, eq=False)
class WarpCopy(Effect):
    """One copy for the whole warp. In shared memory, an mbarrier counts the bytes that arrive."""

    kind: Copy
    shared: Expr  # the destination if that is in shared memory, and otherwise the source
    barrier: Expr
    blocks: Expr  # a bit for each that gets a multicast
    completed: tuple[Expr, ...]  # the barrier's new state
    combined: tuple[Expr, ...]  # a reduction's new element


@dataclass(frozen=True, eq=False)
class BulkCopy(WarpCopy):
    other: Expr  # the address of its other side
    bytes: Expr
    element_bytes: int


@dataclass(frozen=True, eq=False)
class TensorCopy(WarpCopy):
    tensor_map: Expr
    coordinates: tuple[Expr, ...]


@defines("LDGSTS")
def _thread_copy(at: Lifting) -> None:
    at.accept(f"E 64 128 BYPASS {CACHE_HINTS} {ORDERINGS}")
    size, (to, source) = at.kind(Copy).bytes or 4, at.operation.addresses
    address, read, (is_read, *_) = wide_address(at, source), const(size), [*at.predicates, TRUE]
    if at.has("ZFILL"):  # the address's low bits count the zeros
        address, read = address & -size, size - (address.bits(0, 32) & size - 1)
    at.effect(ThreadCopy(narrow_address(at, to), address, size, select(is_read, read, 0)))


def _words_from(at: Lifting, address: Operand, count: int) -> tuple[Expr, ...]:
    """The brackets of these instructions name the first of several registers."""
    (first,) = address.terms
    low, *rest = at.words(first._replace(suffixes=()), count)
    return low + int(address.value), *rest


@defines("STAS REDAS")
def _remote_store(at: Lifting) -> None:
    at.accept(f"64 128 PRIVATE SYS {_REDUCTIONS}")
    kind, (place, data) = at.kind(Copy), at.sources
    size = kind.bytes or 4
    (address, barrier), words = _words_from(at, place, 2), at.words(data, size // 4)
    if kind.reduction:
        old, of = joined(at.next_results(size // 4)), at.type_among("S32", U32)
        new = reduced(kind.reduction, of, old, joined(words), flushes=False)
        at.effect(Atomic(Space.CLUSTER, address, size, tuple(new.split(32))))
    else:
        at.effect(Store(Space.CLUSTER, address, size, words))
    mbarrier.update(at, Space.CLUSTER, barrier, const(0), const(-size))


def _completed(results: list[Expr]) -> tuple[Expr, ...]:
    state = joined(results[BARRIER_STATE : BARRIER_STATE + 2])
    return tuple(mbarrier.updated(state, expected_bytes=-results[DELIVERED]).split(32))


def _combined(results: list[Expr], reduction: Reduction, of: DataType, flushes: bool) -> Expr:
    old, new = (joined(results[first : first + 2]).bits(0, of.bits) for first in (OLD, NEW))
    return reduced(reduction, of, old, new, flushes).zext(64)


def _counts(at: Lifting) -> Expr:
    """The one operand that is a plain register, or 0."""
    plain = [operand for operand in at.sources if operand.kind is Kind.REGISTER]
    return at.value(plain[0]) if plain else const(0)


@defines("UBLKCP UBLKRED")
def _bulk_copy(at: Lifting) -> None:
    at.accept(f"S G MULTICAST RN {_REDUCTIONS} {CACHE_HINTS} {ORDERINGS}")
    kind, (to, source), results = at.kind(Copy), at.operation.addresses, at.next_results(WORDS)
    if kind.destination is Space.GLOBAL:
        shared, barrier, other = narrow_address(at, source), const(0), wide_address(at, to)
    else:
        shared, barrier = _words_from(at, to, 2)
        is_global = kind.source is Space.GLOBAL
        other = wide_address(at, source) if is_global else narrow_address(at, source).zext(64)
    of = at.type_among("S32 U64 S64 F16 BF16 F32 F64", U32)
    combined = (
        _combined(results, kind.reduction, of, at.has("FTZ")).split(32) if kind.reduction else ()
    )
    size, blocks = (half.zext(32) for half in _counts(at).split(16))
    parts = kind, shared, barrier, blocks, _completed(results), tuple(combined)
    at.effect(BulkCopy(*parts, other, size * 16, of.bits // 8))


@defines("UTMALDG UTMASTG UTMAREDG")
def _tensor_copy(at: Lifting) -> None:
    at.accept(f"1D 2D 3D 4D 5D MULTICAST {_REDUCTIONS}")
    kind, (place, tensor_map), results = (
        at.kind(Copy),
        at.operation.addresses,
        at.next_results(WORDS),
    )
    is_load = kind.source is Space.GLOBAL
    shared, *coordinates = _words_from(at, place, 1 + is_load + kind.dimensions)
    barrier = coordinates.pop(0) if is_load else const(0)
    combined = const(0, 64)
    for number, name in enumerate(TENSOR_TYPES if kind.reduction else ()):
        of = data_type(name)
        assert of and kind.reduction
        if of.is_integer or kind.reduction in (Reduction.ADD, Reduction.MIN, Reduction.MAX):
            of_this_type = _combined(results, kind.reduction, of, number == FLUSHING_F32)
            combined = select(results[ELEMENT_TYPE].eq(number), of_this_type, combined)
    parts = kind, shared, barrier, _counts(at), _completed(results), tuple(combined.split(32))
    at.effect(TensorCopy(*parts, wide_address(at, tensor_map), tuple(coordinates)))
