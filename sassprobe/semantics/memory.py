"""Loads, stores and atomics."""

from __future__ import annotations

from sassprobe.ir import floats
from sassprobe.ir.expr import FALSE, TRUE, Expr, const, joined, select
from sassprobe.sass.datatypes import U32, DataType
from sassprobe.sass.kinds import Access, Reduction, Space
from sassprobe.sass.operands import Kind, Operand
from sassprobe.semantics import reals
from sassprobe.semantics.lifting import Lifting, constant_bits, defines
from sassprobe.semantics.meaning import Atomic, Load, Special, Store

CACHE_HINTS = "EF EL EU LU NA EFL2 ELL2 ENL2 LTC64B LTC128B LTC256B U PRIVATE CONSTANT"
ORDERINGS = "STRONG MMIO CTA SM GPU VC SYS"
_SIZES = "U8 S8 U16 S16 32 64 128"
_RANK_SHIFT = 24  # the top byte of a shared address is its block's rank in the cluster
_SCALES = {"X4": 4, "X8": 8, "X16": 16}


def narrow_address(at: Lifting, operand: Operand) -> Expr:
    """In shared, local or constant space."""
    address = const(int(operand.value))
    for term in operand.terms:
        scale = _SCALES.get(term.suffixes[0], 0) if term.suffixes else 1
        plain = term._replace(suffixes=term.suffixes[1:]) if scale else term
        address = at.value(plain) * scale + address
    return address


def wide_address(at: Lifting, operand: Operand) -> Expr:
    """In global or generic space. A descriptor before it only steers the caches."""
    address = const(int(operand.value), 64)
    for term in operand.terms:
        if term.suffixes == ("U32",):
            address = at.raw(term).zext(64) + address
        else:
            plain = term._replace(suffixes=()) if term.suffixes == ("64",) else term
            address = at.value(plain, 64) + address
    return address


def _address(at: Lifting, space: Space) -> Expr:
    (operand,) = at.operation.addresses
    if space not in (Space.GLOBAL, Space.GENERIC):
        return narrow_address(at, operand)
    if not at.has("E"):
        at.refuse("an address of 32 bits")
    return wide_address(at, operand)


def _access(at: Lifting) -> Access:
    at.accept(f"{CACHE_HINTS} {ORDERINGS} {_SIZES}")
    return at.kind(Access)


def _data(at: Lifting) -> list[Operand]:
    return [operand for operand in at.sources if operand.kind is Kind.REGISTER]


def _extended(kind: Access, loaded: Expr) -> Expr:
    if kind.bytes >= 4:
        return loaded
    return loaded.bits(0, 8 * kind.bytes).extend(32, bool(kind.type and kind.type.is_signed))


@defines("LD LDG LDS LDL")
def _load(at: Lifting) -> None:
    kind, (when, *_) = _access(at), [*at.predicates, TRUE]
    load = Load(kind.space, _address(at, kind.space), kind.bytes, when=when)
    words = at.effect(load, -(-kind.bytes // 4))
    if at.has("256"):
        _write_halves(at, words)
    else:
        at.result(select(when, _extended(kind, joined(words)), 0))
    at.write_predicates()


def _write_halves(at: Lifting, words: list[Expr]) -> None:
    """A 256-bit load names its upper half first. Its mask has a bit for each word that it keeps."""
    upper, lower, *_ = at.operation.operands
    last = at.operation.operands[-1]
    mask = int(last.value) if last.kind is Kind.INTEGER else 0xFF
    for operand, first in ((lower, 0), (upper, 4)):
        if kept := [words[word] for word in range(first, first + 4) if mask >> word & 1]:
            at.write(operand, joined(kept))


@defines("LDC ULDC LDCU")
def _load_constant(at: Lifting) -> None:
    at.accept("256")
    kind, (place,) = _access(at), at.sources
    if place.bank is None or place.kind is not Kind.CONSTANT:
        at.refuse(f"the operand {place.text}")
    if place.terms:
        load = Load(Space.CONSTANT, narrow_address(at, place), kind.bytes, place.bank)
        loaded = joined(at.effect(load, -(-kind.bytes // 4)))
    else:
        loaded = constant_bits(place.bank, int(place.value), 8 * kind.bytes)
    at.result(_extended(kind, loaded))


@defines("ST STG STS STL")
def _store(at: Lifting) -> None:
    at.accept("256")
    kind, data = _access(at), _data(at)
    if len(data) + 1 != len(at.operation.operands):
        at.refuse("a mask of words")
    count = -(-kind.bytes // 4) // len(data)
    words = tuple(word for operand in data for word in at.words(operand, count))
    at.effect(Store(kind.space, _address(at, kind.space), kind.bytes, words))


def reduced(reduction: Reduction, of: DataType, old: Expr, new: Expr, flushes: bool) -> Expr:
    """What an atomic leaves in memory."""
    if not of.is_integer and reduction is not Reduction.EXCHANGE:
        pairs = zip(old.split(of.bits), new.split(of.bits), strict=True)
        format = floats.FORMATS[of.name]
        return joined([_reduced_float(reduction, format, a, b, flushes) for a, b in pairs])
    return {
        Reduction.ADD: lambda: old + new,
        Reduction.MIN: lambda: old.min(new, of.is_signed),
        Reduction.MAX: lambda: old.max(new, of.is_signed),
        Reduction.AND: lambda: old & new,
        Reduction.OR: lambda: old | new,
        Reduction.XOR: lambda: old ^ new,
        Reduction.INC: lambda: select(old.ge(new), 0, old + 1),
        Reduction.DEC: lambda: select(old.eq(0) | old.gt(new), new, old - 1),
        Reduction.EXCHANGE: lambda: new,
    }[reduction]()


def _reduced_float(how: Reduction, of: floats.Format, old: Expr, new: Expr, flushes: bool) -> Expr:
    if how is Reduction.ADD:
        if flushes:
            return of.flushed(of.add(of.flushed(old), of.flushed(new)))
        total = of.add(old, new)
        if of != floats.DOUBLE:
            return total
        # Unlike DADD, memory passes on a signalling NaN as it is.
        return select(of.is_nan(new), new, select(of.is_nan(old), old, reals.passing_nans(total)))
    low, high = (new, old) if how is Reduction.MIN else (old, new)
    is_new = of.less(low, high) | (of.equal(low, high) & low.sign) | of.is_nan(old)
    return select(of.is_nan(old) & of.is_nan(new), of.nan, select(is_new, new, old))


def _is_in(window: Special, address: Expr) -> Expr:
    return address.bits(32, 32).eq(window.word)


@defines("ATOM ATOMG ATOMS RED REDG")
def _atomic(at: Lifting) -> None:
    at.accept("ADD MIN MAX AND OR XOR INC DEC EXCH CAS POPC RN S32 S64 F32 F64 F32x2 F32x4")
    at.accept("F16x2 F16x4 F16x8 BF16x2 BF16x4 BF16x8")
    kind = _access(at)
    address, of = _address(at, kind.space), kind.type or U32
    old = joined(at.next_results(kind.bytes // 4))
    operands = [at.value(operand, old.width) for operand in _data(at)]
    result, is_done, swapped = old, TRUE, FALSE
    if kind.atomic is Reduction.COMPARE_AND_SWAP:
        expected, replacement = operands
        swapped = old.eq(expected)
        updated = select(swapped, replacement, old)
    elif kind.atomic is Reduction.COUNT:
        updated = old + 1
    else:
        updated = reduced(kind.atomic or Reduction.ADD, of, old, operands[0], at.has("FTZ"))
    tests = at.has("CAST")
    at.accept("SPIN")
    if tests:  # it gives whether it stored, in place of the old value
        result = swapped.zext(old.width)
    if kind.space is Space.GENERIC and any(o.register for o in at.predicate_results):
        # The predicate says whether that memory has this atomic. If not, the code does it in steps.
        is_done = ~_is_in(Special.LOCAL_WINDOW, address)
        only_moves = kind.atomic in (Reduction.EXCHANGE, Reduction.COMPARE_AND_SWAP)
        if not only_moves and (not of.is_integer or kind.bytes > 4):
            is_done &= ~_is_in(Special.SHARED_WINDOW, address)
    at.effect(Atomic(kind.space, address, kind.bytes, tuple(updated.split(32)), is_done))
    if any(operand.kind is Kind.REGISTER for operand in at.operation.results):
        at.result(select(is_done, result, 0))
    at.write_predicates(swapped if tests else is_done)


@defines("QSPC")
def _query_space(at: Lifting) -> None:
    address = _address(at, Space.GENERIC)
    is_in_cluster = _is_in(Special.SHARED_WINDOW, address)
    is_local = _is_in(Special.LOCAL_WINDOW, address)
    is_own = (address.bits(0, 32) >> _RANK_SHIFT).eq(Special.CLUSTER_RANK.word)
    answers = {
        "S": is_in_cluster & is_own,
        "D": is_in_cluster,
        "L": is_local,
        "G": ~(is_in_cluster | is_local),
    }
    space = at.which(" ".join(answers))
    if space is None or at.destination.register is not None:
        at.refuse("its register's result")
    at.write_predicates(answers[space])
