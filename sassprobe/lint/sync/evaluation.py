"""Running one instruction for a group of threads, on symbols.

The arithmetic is the lane analysis's. This adds what depends on which threads run it, and where
each result comes from.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.lanes import bits, values
from sassprobe.analysis.lanes.domain import AbstractValue, Packed, Unknown
from sassprobe.analysis.lanes.threads import NO_LIMIT, PredicateMask, Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.inputs import BLOCK_INDICES, THREAD_INDICES, Inputs, Shape
from sassprobe.lint.sync.program import Compute
from sassprobe.lint.sync.symbols import (
    DATA,
    INPUTS,
    MIXED,
    OPAQUE,
    REMOTE,
    ROUNDED,
    GuardedWrite,
    Literal,
    Literals,
    Registers,
    Symbol,
    anything,
    by_thread,
    either,
    inputs_of,
)
from sassprobe.sass.function import Function
from sassprobe.sass.kinds import (
    Access,
    Arithmetic,
    Collective,
    Comparison,
    Conversion,
    Exchange,
    Move,
    Operator,
    Relation,
    Space,
    SpecialRead,
)
from sassprobe.sass.operands import Kind, Operand, is_predicate, is_uniform
from sassprobe.sass.operation import Operation
from sassprobe.semantics.meaning import Special

_RANK_INTO_ADDRESS = 0x654  # the selector of the PRMT that `mapa` becomes
_OWN_RANK = Special.CLUSTER_RANK.value
_STEADY_REGISTERS = {
    _OWN_RANK,
    *(s.value for s in (*THREAD_INDICES, *BLOCK_INDICES, Special.LANE)),
}


class View(NamedTuple):
    """The threads that run an instruction, with their registers."""

    registers: Registers
    threads: int
    known: Literals  # what holds on their path
    is_exact: bool  # whether all of them surely run it
    condition: Literal | None = None  # the instruction's guard, where that is open
    loads_input: bool = False  # the instruction reads a copy of it from shared memory


class Evaluator:
    def __init__(self, function: Function, shape: Shape) -> None:
        self.shape, self.inputs = shape, Inputs(function, shape)
        self.threads = self.inputs.threads
        self.true = Symbol(self.threads.true)
        self._symbols: dict[Hashable, Symbol] = {}  # by how they were computed
        self._own_rank: Symbol | None = None

    def read(self, view: View, register: int) -> Symbol:
        symbol = view.registers.get(register) or self.inputs.unset(register)
        return symbol.seen_by(view.threads, view.condition) if symbol.latest else symbol

    def operand(self, view: View, operand: Operand, word: int = 0) -> Symbol:
        """Of an address, its low word without its offset."""
        if operand.kind in (Kind.CONSTANT, Kind.OTHER):
            return Symbol(values.unknown(), OPAQUE)
        if operand.kind is not Kind.ADDRESS:
            if operand.register is None:
                return self._interned(Symbol(values.constant(int(operand.value))))
            return self.read(view, operand.register + word)
        registers = [term.register for term in operand.terms if term.register is not None]
        symbols = {register: self.read(view, register) for register in registers}
        key = tuple(term.suffixes for term in operand.terms), *symbols.values()
        if key not in self._symbols:
            self.inputs.start(symbols)
            self._symbols[key] = self._made(self.inputs.address(operand._replace(value=0), 0))
        return self._symbols[key]

    def condition(self, view: View, operand: Operand) -> tuple[PredicateMask, Literal | None]:
        """For which threads a predicate holds, and its literal if that is open for some."""
        if operand.register is None:
            return self.threads.false if operand.sign else self.threads.true, None
        symbol = self.read(view, operand.register)
        mask, literal = symbol.value, Literal(symbol, not operand.sign)
        assert isinstance(mask, PredicateMask)
        if operand.sign:
            mask = self.threads.negated(mask)
        if not mask.open & view.threads:
            return PredicateMask(mask.must, mask.must), None
        if literal in view.known:
            return PredicateMask(mask.may, mask.may), None
        if literal.negated in view.known:
            return PredicateMask(mask.must, mask.must), None
        return mask, literal

    def under_guard(self, view: View, operation: Operation) -> View:
        if operation.guard is None:
            return view
        mask, literal = self.condition(view, operation.guard)
        is_exact = view.is_exact and literal is None
        return view._replace(threads=view.threads & mask.may, is_exact=is_exact, condition=literal)

    def run(self, step: Compute, view: View) -> None:
        if step.operation.guard is None and len(step.registers) == 1:
            (register,) = step.registers
            view.registers[register] = self._result(step, register, view)
            return
        guarded = self.under_guard(view, step.operation)
        if not guarded.threads:
            return
        results = [(register, self._result(step, register, guarded)) for register in step.registers]
        is_unguarded = guarded.threads == view.threads and guarded.condition is None
        for register, new in results:
            if is_unguarded or register not in view.registers:
                view.registers[register] = new
            else:
                view.registers[register] = self._over(view, guarded, register, new)

    def _over(self, view: View, guarded: View, register: int, new: Symbol) -> Symbol:
        """What a register holds after a write that some threads skip."""
        written, literal = guarded.threads, guarded.condition
        if is_uniform(register):
            written = masks.whole_warps(written)
        old = view.registers[register]
        if literal is None:
            old = old.seen_by(view.threads & ~written, None)
        elif written == view.threads:
            old = old.seen_by(view.threads, literal.negated)
        key = view.threads, written, literal, new, old
        if key not in self._symbols:
            if literal is None:
                both = by_thread(written, new, old, self.threads)
            else:
                both = self._chosen(literal, new, old)
            latest = GuardedWrite(written, literal, new)
            self._symbols[key] = Symbol(both.value, both.origins, latest)
        return self._symbols[key]

    def _chosen(self, literal: Literal, new: Symbol, old: Symbol) -> Symbol:
        mask, threads = literal.symbol.value, self.threads
        assert isinstance(mask, PredicateMask)
        if isinstance(new.value, PredicateMask) and isinstance(old.value, PredicateMask):
            guard = mask if literal.is_true else threads.negated(mask)
            origins = literal.symbol.origins | new.origins | old.origins | OPAQUE
            return Symbol(threads.choose(guard, new.value, old.value), origins)
        both = either(new, old, threads.uniformity_of(mask), threads)
        return Symbol(both.value, both.origins | literal.symbol.origins)

    def _result(self, step: Compute, register: int, view: View) -> Symbol:
        operation, kind = step.operation, step.operation.kind
        formula, inputs = _formula_of(operation)
        symbols = [self.read(view, source) for source in inputs]
        key: tuple[Hashable, ...] = ()
        if formula is not None:
            key = formula, (operation.writes or ()).index(register), *symbols
            if isinstance(kind, Move) and is_uniform(register):
                key += (view.threads,)
            if key in self._symbols:
                return self._symbols[key]
        self.inputs.start(dict(zip(inputs, symbols, strict=True)))
        if isinstance(kind, Access) and kind.space is not Space.CONSTANT:
            return self._loaded(kind, register, view)
        if isinstance(kind, Collective) and kind.exchange in (Exchange.VOTE, Exchange.ELECT):
            return self._voted(operation, kind, register, view)
        symbol = self._computed(step, register, view)
        return self._symbols.setdefault(key, symbol) if key else symbol

    def _computed(self, step: Compute, register: int, view: View) -> Symbol:
        operation, kind = step.operation, step.operation.kind
        if isinstance(kind, Move) and (moved := self._moved(operation, register, view)):
            return moved
        if _maps_to_a_rank(operation):
            rank, _, address = (self.operand(view, source) for source in operation.sources)
            remote = 0 if rank is self._own_rank else REMOTE
            return Symbol(address.value, address.origins | remote)

        result = self.inputs.result(operation, step.site.number, register)
        if isinstance(kind, Collective):
            self.inputs.origins |= MIXED | OPAQUE
        elif isinstance(kind, Conversion):
            self.inputs.origins |= ROUNDED
        elif isinstance(result, PredicateMask) and {result.if_true, result.if_false} != {NO_LIMIT}:
            self.inputs.origins |= OPAQUE  # such as an index that is tested for equality
        elif self._compares_relatives(operation, view):
            self.inputs.origins |= OPAQUE
        symbol = self._made(result, register)
        if isinstance(kind, SpecialRead) and operation.operands[-1].text == _OWN_RANK:
            self._own_rank = symbol
        return symbol

    def _compares_relatives(self, operation: Operation, view: View) -> bool:
        """As `i != first` does, where i started at first. No launch need give both answers."""
        kind = operation.kind
        if not isinstance(kind, Comparison):
            return False
        a, b = (self._inputs_behind(view, source) for source in operation.sources[:2])
        if kind.relation in (Relation.EQ, Relation.NE):
            return bool(a & b)
        # The ends of a block's range share inputs too, but each has several.
        return bool(a & b) and min(a.bit_count(), b.bit_count()) == 1

    def _inputs_behind(self, view: View, operand: Operand) -> int:
        if operand.kind is Kind.CONSTANT:
            return self.inputs.origin_of((operand.bank, int(operand.value)))
        if operand.register is None:
            return 0
        return self.read(view, operand.register).origins & INPUTS

    def _made(self, result: AbstractValue, register: int = 0) -> Symbol:
        origins = self.inputs.origins
        if isinstance(result, Unknown):
            uniformity = Uniformity.WARP if is_uniform(register) else Uniformity.LANE
            symbol = Symbol(anything(register, uniformity, self.threads), origins | OPAQUE)
            symbol.packed = result if isinstance(result, Packed) else None
            return symbol
        # With no input to choose it, the value is fixed, and only the analysis does not know it.
        return self._interned(Symbol(result, origins if origins & INPUTS else origins | OPAQUE))

    def _interned(self, symbol: Symbol) -> Symbol:
        """Equal numbers are one symbol, so that what is computed from them is too."""
        if isinstance(symbol.value, Value) and symbol.is_known:
            key = symbol.value.cases.tobytes(), symbol.origins
            return self._symbols.setdefault(key, symbol)
        return symbol

    def _moved(self, operation: Operation, register: int, view: View) -> Symbol | None:
        sources = operation.sources
        copied = [source for source in sources if source.register is not None]
        if len(copied) != 1 or copied[0].sign or len(self.inputs.symbols) != 1:
            return None
        (symbol,) = self.inputs.symbols.values()
        value = symbol.value
        if not isinstance(value, Value) or is_predicate(register):  # R2UR can set a predicate too
            return None
        if not is_uniform(register) or values.uniformity_of(value) is not Uniformity.LANE:
            return symbol
        # ptxas moves a value to a uniform register only if the active lanes agree on it.
        if not symbol.is_known:
            return Symbol(values.unknown(Uniformity.WARP), symbol.origins)
        row = np.zeros_like(value.cases)
        for lanes in masks.by_warp(view.threads):
            first = masks.first_of(lanes)
            row[0, first // WARP * WARP :] = value.cases[0, first]
        return self._interned(Symbol(values.of(row), symbol.origins))

    def _loaded(self, kind: Access, register: int, view: View) -> Symbol:
        """Threads that load from one address get one value."""
        addresses = list(self.inputs.symbols.values())
        uniformity = max((a.uniformity(self.threads) for a in addresses), default=Uniformity.BLOCK)
        if kind.atomic or kind.matrices or kind.space in (Space.LOCAL, Space.TEXTURE, Space.TENSOR):
            uniformity = Uniformity.LANE
        elif kind.scope:  # another block may change it between one warp's load and the next's
            uniformity = max(uniformity, Uniformity.WARP)
        origins = self.inputs.origin_of("memory")
        is_input = kind.space is Space.GLOBAL and not kind.atomic and kind.scope is None
        is_traced = all(not a.origins & OPAQUE or a.is_private_data for a in addresses)
        if not (is_input or view.loads_input) or not is_traced:
            origins |= OPAQUE | MIXED
        elif uniformity is Uniformity.LANE:
            origins |= DATA
        if kind.bytes == 1 and kind.type and not kind.type.is_signed:
            every_byte = bits.masked(values.unknown(uniformity), 8)
            return Symbol(every_byte, origins)
        return Symbol(anything(register, uniformity, self.threads), origins)

    def _voted(self, operation: Operation, kind: Collective, register: int, view: View) -> Symbol:
        threads = self.threads
        if kind.exchange is Exchange.ELECT:
            if not is_predicate(register):
                return Symbol(values.unknown(Uniformity.WARP), OPAQUE)
            first = masks.first_lanes(view.threads)
            unsure = PredicateMask(view.threads, 0, Uniformity.LANE)
            is_sure = view.is_exact or first == view.threads
            return Symbol(PredicateMask(first, first) if is_sure else unsure, OPAQUE)
        mask, literal = self.condition(view, operation.predicates[-1])
        origins = literal.symbol.origins if literal else 0
        if is_predicate(register) and kind.mode in ("ANY", "ALL"):
            if threads.uniformity_of(mask) is not Uniformity.LANE:
                return literal.symbol if literal and literal.is_true else Symbol(mask, origins)
            if kind.mode == "ALL":
                mask = threads.negated(self.in_any_lane(threads.negated(mask), view))
                return Symbol(mask, origins | MIXED | OPAQUE)
            return Symbol(self.in_any_lane(mask, view), origins | MIXED | OPAQUE)
        if literal is None and view.is_exact and not is_predicate(register):
            ballots = (mask.must & view.threads).to_bytes(threads.count // 8, "little")
            return Symbol(values.of(np.repeat(np.frombuffer(ballots, "<u4"), WARP)[None]))
        return Symbol(anything(register, Uniformity.WARP, threads), origins | MIXED | OPAQUE)

    @staticmethod
    def in_any_lane(mask: PredicateMask, view: View) -> PredicateMask:
        may = masks.whole_warps(mask.may & view.threads)
        must = masks.whole_warps(mask.must & view.threads)
        if not view.is_exact:  # the lanes for which it holds may not be there
            must &= ~masks.whole_warps(view.threads & ~mask.must)
        return PredicateMask(may, must, Uniformity.WARP)


def _maps_to_a_rank(operation: Operation) -> bool:
    kind = operation.kind
    if not (isinstance(kind, Arithmetic) and kind.operator is Operator.PERMUTE):
        return False
    selector = operation.sources[1]
    return selector.kind is Kind.INTEGER and selector.value == _RANK_INTO_ADDRESS


@lru_cache(maxsize=1 << 15)
def _formula_of(operation: Operation) -> tuple[Hashable | None, list[int]]:
    """What it computes, whichever registers it names, and its inputs.

    The first is None if it can give another result each time.
    """
    kind, inputs = operation.kind, inputs_of(operation)
    if isinstance(kind, SpecialRead):
        name = operation.operands[-1].text
        return name if name in _STEADY_REGISTERS else None, inputs
    constants = [operand.text for operand in operation.sources if operand.kind is Kind.CONSTANT]
    is_whole = isinstance(kind, Move) or (isinstance(kind, Access) and kind.bytes >= 4)
    if constants and is_whole and not inputs:
        return constants[0], inputs
    is_constant = isinstance(kind, Access) and kind.space is Space.CONSTANT
    if not (is_constant or isinstance(kind, Arithmetic | Comparison | Conversion | Move)):
        return None, inputs
    operands = (
        o.text if o.register is None else (o.kind, o.sign, o.suffixes, o.is_absolute)
        for o in operation.operands
    )
    return " ".join(map(str, (operation.mnemonic, *operands))), inputs
