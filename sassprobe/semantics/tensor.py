"""The tensor cores' products, and the moves of matrices that feed them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from sassprobe.ir.expr import FALSE, TRUE, Expr, joined, select
from sassprobe.ir.floats import DOUBLE
from sassprobe.sass.datatypes import F16, F32, S32, DataType
from sassprobe.sass.kinds import Access, Mma, Scope, Shape
from sassprobe.sass.operands import Kind, Operand
from sassprobe.semantics import reals
from sassprobe.semantics.lifting import Lifting, defines
from sassprobe.semantics.meaning import Control, Effect, Order, Special
from sassprobe.semantics.memory import narrow_address
from sassprobe.semantics.tensor_layouts import Fragment, Sparsity, Tile
from sassprobe.semantics.tensor_numbers import REALS, IntegerSum, RealSum, real_sum, stored_bits
from sassprobe.semantics.warp import shuffled

WARP_ROWS = 16  # of a wgmma's 64
_WIDEST = 256
_LANE = Special.LANE.word


class Matrix(NamedTuple):
    type: DataType
    layout: Fragment | Tile
    is_negated: bool = False


class Product(NamedTuple):
    """A warp's part of `left * right + addend`. The result has the addend's type and layout."""

    left: Matrix
    right: Matrix
    addend: Matrix
    sum: RealSum | IntegerSum
    sparsity: Sparsity | None

    @property
    def result_words(self) -> int:
        assert isinstance(self.addend.layout, Fragment)
        return self.addend.layout.words


@dataclass(frozen=True, eq=False)
class LoadMatrices(Effect):
    """It gives a word for each matrix of 8 by 8 halves, as a `Fragment`.

    Each eight lanes have the addresses of one matrix's rows, in shared memory.
    """

    address: Expr
    count: int
    is_transposed: bool


@dataclass(frozen=True, eq=False)
class StoreMatrices(Effect):
    address: Expr
    words: tuple[Expr, ...]
    is_transposed: bool


@dataclass(frozen=True, eq=False)
class Multiply(Effect):
    """It gives the result's words. A factor's words are its fragment, or its tile's descriptor."""

    product: Product
    left: tuple[Expr, ...]
    right: tuple[Expr, ...]
    addend: tuple[Expr, ...]  # none if it is never added
    adds: Expr
    metadata: tuple[Expr, ...]  # one word, if it is sparse


@dataclass(frozen=True, eq=False)
class MultiplyDoubles(Effect):
    """It gives a thread's sums, and then the left and the right factor of each one's product.

    For each K in order, the sums become `updated`, which is in terms of those results.
    """

    layouts: tuple[Fragment, Fragment, Fragment]
    left: tuple[Expr, ...]
    right: tuple[Expr, ...]
    addend: tuple[Expr, ...]
    updated: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class WarpgroupSync(Control):
    """The four warps meet, since a wgmma is done only once each has done its part."""


def _matrices(at: Lifting) -> tuple[Expr, int, bool]:
    """The address, the number of matrices, and whether they are transposed."""
    at.accept("2 4")
    order = at.which("M88 MT88")
    if not at.has("16") or order is None:
        at.refuse(str(at.operation.mnemonic))
    (address,) = at.operation.addresses
    return narrow_address(at, address), at.kind(Access).bytes // 4, order == "MT88"


@defines("LDSM")
def _load_matrices(at: Lifting) -> None:
    address, count, is_transposed = _matrices(at)
    at.result(joined(at.effect(LoadMatrices(address, count, is_transposed), count)))


@defines("STSM")
def _store_matrices(at: Lifting) -> None:
    (address, count, is_transposed), (_, data) = _matrices(at), at.sources
    at.effect(StoreMatrices(address, at.words(data, count), is_transposed))


@defines("MOVM")
def _move_matrix(at: Lifting) -> None:
    (word,) = map(at.value, at.sources)

    def half_of(lane: Expr, is_upper: Expr) -> Expr:
        low, high = shuffled(at, word, lane).split(16)
        return select(is_upper, high, low)

    if at.has("16") and at.has("MT88"):
        lane = (_LANE & 3) * 8 + (_LANE >> 3)
        at.result(joined([half_of(lane + 4 * row, _LANE.bits(2, 1)) for row in range(2)]))
    elif at.has("U4TO8") and at.has("M832"):
        lane = (_LANE & ~3) + (_LANE >> 1 & 1)
        halves = [half_of(lane + 2 * turn, _LANE.bits(0, 1)) for turn in range(2)]
        at.result(joined([nibble.zext(8) for half in halves for nibble in half.split(4)]))
    else:
        at.refuse(str(at.operation.mnemonic))


def _shape(at: Lifting, mma: Mma) -> Shape:
    """A warp's part of it."""
    if mma.shape is None or at.has("SF"):  # which scales blocks of its factors
        at.refuse(str(at.operation.mnemonic))
    m, n, k = mma.shape
    at.accept(f"{m}{n}{k} {m}x{n}x{k} {mma.a.name} {mma.b.name} {mma.accumulator.name}")
    bits = k * stored_bits(mma.a) // (2 if mma.is_sparse else 1)
    if mma.scope is Scope.WARPGROUP:
        is_known = m == 4 * WARP_ROWS and n in range(8, _WIDEST + 1, 8) and bits == 256
    else:
        depths = (256, 512, 1024) if mma.a.bits == 64 else (128, 256)
        is_known = m in (8, 16) and n == 8 and bits in depths
    if not is_known or stored_bits(mma.a) != stored_bits(mma.b):
        at.refuse(str(at.operation.mnemonic))
    return Shape(min(m, WARP_ROWS), n, k)


def _fragment(lines: int, length: int, of: DataType) -> Fragment:
    bits = stored_bits(of)
    return Fragment(lines, length, bits, run=max(32 // bits, 1))


def _sums(shape: Shape, of: DataType) -> Fragment:
    return Fragment(shape.m, shape.n, of.bits, run=2)


def _sum(at: Lifting, mma: Mma) -> RealSum | IntegerSum:
    if mma.a.name in REALS and mma.b.name in REALS and mma.accumulator in (F16, F32):
        return real_sum(mma, at.arch.number)
    if not (mma.a.is_integer and mma.b.is_integer and mma.accumulator == S32):
        at.refuse(str(at.operation.mnemonic))
    if mma.a.bits > 1:
        return IntegerSum(at.has("SAT"), counts_differences=False)
    logic = at.which("AND XOR")
    if logic is None or not at.has("POPC"):
        at.refuse(str(at.operation.mnemonic))
    return IntegerSum(saturates=False, counts_differences=logic == "XOR")


def _sparsity(
    at: Lifting, left: Fragment | Tile, operands: list[Operand]
) -> tuple[Sparsity | None, tuple[Expr, ...]]:
    """With its metadata. `operands` are those after the addend."""
    if not at.has("SP"):
        if operands:
            at.refuse(f"the operand {operands[0].text}")
        return None, ()
    metadata, *selectors = operands
    (selector,) = [at.value(operand).value for operand in selectors] or [0]
    if selector is None or selector not in Sparsity(left.length, left.bits, 0).selectors:
        at.refuse("this selector")
    return Sparsity(left.length, left.bits, selector), at.words(metadata, 1)


def _in_registers(
    at: Lifting, operand: Operand, of: DataType, layout: Fragment, order: str
) -> tuple[Matrix, tuple[Expr, ...]]:
    is_negated = operand.sign == "-" and not of.is_integer
    plain = operand._replace(
        sign="" if is_negated else operand.sign,
        suffixes=() if operand.suffixes == (order,) else operand.suffixes,
    )
    return Matrix(of, layout, is_negated), at.words(plain, layout.words)


def _in_shared(
    at: Lifting, descriptors: Operand, of: DataType, lines: int, length: int, letter: str
) -> tuple[Matrix, tuple[Expr, ...]]:
    """The descriptors are A's and then B's."""
    is_negated, is_transposed = (
        f"{how}{letter}" in descriptors.suffixes for how in ("neg", "tnsp")
    )
    is_known = {*descriptors.suffixes} <= {"negA", "negB", "tnspA", "tnspB"}
    is_possible = not (is_negated and of.is_integer) and not (is_transposed and of.bits != 16)
    if descriptors.kind is not Kind.DESCRIPTOR or not (is_known and is_possible):
        at.refuse(f"the operand {descriptors.text}")
    (first,) = descriptors.terms
    words = at.words(first, 4)
    layout = Tile(lines, length, stored_bits(of), is_transposed)
    return Matrix(of, layout, is_negated), words[:2] if letter == "A" else words[2:]


@defines("HMMA IMMA BMMA QMMA HGMMA IGMMA BGMMA QGMMA")
def _multiply(at: Lifting) -> None:
    mma = at.kind(Mma)
    shape, sum = _shape(at, mma), _sum(at, mma)
    if mma.scope is Scope.WARPGROUP and at.destination.is_zero:  # it only commits a group
        at.effect(Order())
        return
    stored = shape.k // 2 if mma.is_sparse else shape.k
    operands = [operand for operand in at.sources if operand.text != "gsb0"]
    if operands[0].kind is Kind.DESCRIPTOR:
        left, left_words = _in_shared(at, operands[0], mma.a, shape.m, stored, "A")
    else:
        layout = _fragment(shape.m, stored, mma.a)
        left, left_words = _in_registers(at, operands.pop(0), mma.a, layout, "ROW")
    second, third, *rest = operands
    if mma.scope is Scope.WARPGROUP:
        right, right_words = _in_shared(at, second, mma.b, shape.n, shape.k, "B")
    else:
        layout = _fragment(shape.n, shape.k, mma.b)
        right, right_words = _in_registers(at, second, mma.b, layout, "COL")
    sums = _sums(shape, mma.accumulator)
    (adds,) = at.predicates or [TRUE]
    if third.is_zero or adds is FALSE:
        adds, addend_words = FALSE, tuple[Expr, ...]()
    else:
        addend_words = at.words(third, sums.words)
    sparsity, metadata = _sparsity(at, left.layout, rest)
    product = Product(left, right, Matrix(mma.accumulator, sums), sum, sparsity)
    effect = Multiply(product, left_words, right_words, addend_words, adds, metadata)
    at.result(joined(at.effect(effect, sums.words)))


@defines("DMMA")
def _multiply_doubles(at: Lifting) -> None:
    mma = at.kind(Mma)
    shape, rounding = _shape(at, mma), reals.rounding_of(at)
    sums = _sums(shape, mma.accumulator)
    layouts = _fragment(shape.m, shape.k, mma.a), _fragment(shape.n, shape.k, mma.b), sums
    left, right, addend = (
        tuple(
            word
            for double in at.raw(operand, 32 * layout.words).split(64)
            for word in reals.with_sign(double, DOUBLE, operand).split(32)
        )
        for operand, layout in zip(at.sources, layouts, strict=True)
    )
    doubles, count = joined(at.next_results(3 * sums.words)).split(64), sums.words // 2
    updated: list[Expr] = []
    for c, a, b in (doubles[number::count] for number in range(count)):
        updated += reals.passing_nans(DOUBLE.fma(a, b, c, rounding), b, c, a).split(32)
    effect = MultiplyDoubles(layouts, left, right, addend, tuple(updated))
    at.result(joined(at.effect(effect, sums.words)))


@defines("WARPGROUP")
def _warpgroup(at: Lifting) -> None:
    if at.has("DEPBAR") and at.has("LE"):
        at.effect(WarpgroupSync())
    elif at.has("ARRIVE"):
        at.effect(Order())
    else:
        at.refuse(str(at.operation.mnemonic))
