"""What an instruction reads during a simulation: symbols, constants and special registers."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.domain import AbstractValue, Word
from sassprobe.analysis.lanes.interpreter import Reader
from sassprobe.analysis.lanes.threads import Threads, Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.lint.sync.events import FIRST_WITH_WINDOW_REGISTER, WINDOW_CONSTANT
from sassprobe.lint.sync.symbols import FIRST_INPUT, OPAQUE, WINDOW, Registers, Symbol, anything
from sassprobe.sass.function import Function
from sassprobe.sass.launch import Block
from sassprobe.sass.operands import FIRST_PREDICATE, is_predicate
from sassprobe.semantics.meaning import Special

WINDOW_HIGH_WORD = 0x7F5A0000  # any number will do, since it is only passed around
THREAD_INDICES = Special.THREAD_X, Special.THREAD_Y, Special.THREAD_Z
BLOCK_INDICES = Special.BLOCK_X, Special.BLOCK_Y, Special.BLOCK_Z
_GRID_SHAPE = range(12, 24)  # in bank 0, from the block's shape on
_TRIAL_GRID = 8  # blocks along each axis, which leaves room for a cluster


class Trial(NamedTuple):
    """The parameters of one launch."""

    parameter: int  # each one that is no size
    size: int
    sizes: frozenset[Hashable]  # by their banks and offsets


class Shape(NamedTuple):
    """What a simulation takes the block to be."""

    block: Block
    is_exact: bool = True  # otherwise it stands for every smaller block too
    has_known_threads: bool = True  # otherwise a thread's index may be anything
    trial: Trial | None = None  # without one, it is for every launch
    has_arguments: bool = False  # those of the user's launch


class Inputs(Reader):
    def __init__(self, function: Function, shape: Shape) -> None:
        self.function, self.threads = function, Threads.of(shape.block)
        self.symbols: Registers = {}
        self.origins = 0  # of all that the instruction has read
        self.reads_block_shape = False  # whether any instruction has
        self._shape = shape
        self._given = function.given_constants() if shape.has_arguments else {}
        self._origin_bits: dict[Hashable, int] = {}
        self._unset = [
            Symbol(anything(register, Uniformity.LANE, self.threads), OPAQUE)
            for register in (0, FIRST_PREDICATE)
        ]

    def start(self, symbols: Registers) -> None:
        """For the next instruction, whose registers hold these."""
        self.symbols, self.origins = symbols, 0
        for symbol in symbols.values():
            self.origins |= symbol.origins

    def unset(self, register: int) -> Symbol:
        return self._unset[is_predicate(register)]

    def origin_of(self, launch_input: Hashable) -> int:
        return self._origin_bits.setdefault(launch_input, FIRST_INPUT << len(self._origin_bits))

    def named_by(self, origins: int) -> frozenset[Hashable]:
        return frozenset(name for name, bit in self._origin_bits.items() if bit & origins)

    def register(self, register: int) -> AbstractValue:
        symbol = self.symbols.get(register) or self.unset(register)
        return symbol.packed or symbol.value

    def constant(self, bank: int, offset: int) -> Value:
        arch = self.function.arch
        if bank == 0 and arch.number < FIRST_WITH_WINDOW_REGISTER:
            if offset == WINDOW_CONSTANT:
                return values.ZERO
            if offset == WINDOW_CONSTANT + 4:
                return self._window()
        if bank == 0 and offset == arch.cluster_flag_offset:
            return values.constant(1)  # without a cluster, its barrier becomes the block's
        if bank == 0 and offset in self._given:
            return values.constant(self._given[offset])
        if bank == 0 and (number := self._in_trial(offset)) is not None:
            return values.constant(number)
        value = super().constant(bank, offset)
        if value.is_exact:  # a side of the block
            self.reads_block_shape = True
            if self._shape.is_exact:
                return value
        self.origins |= self.origin_of((bank, offset))
        return values.unknown()

    def _in_trial(self, offset: int) -> int | None:
        if (trial := self._shape.trial) is None:
            return None
        arch, attributes = self.function.arch, self.function.attributes
        if offset < arch.parameters_offset:
            return _TRIAL_GRID if offset - arch.block_shape_offset in _GRID_SHAPE else None
        as_high_word = offset - arch.parameters_offset - 4, 8
        if attributes and as_high_word in attributes.parameters:
            return 0
        return trial.size if (0, offset) in trial.sizes else trial.parameter

    def special(self, name: str) -> Word:
        if Special(name) is Special.SHARED_WINDOW:
            return self._window()
        if Special(name) in THREAD_INDICES and not self._shape.has_known_threads:
            return values.unknown(Uniformity.LANE)
        if Special(name) in BLOCK_INDICES and self._shape.trial:
            return values.ZERO
        self.origins |= self.origin_of(name)
        return super().special(name)

    def _window(self) -> Value:
        self.origins |= WINDOW
        return values.constant(WINDOW_HIGH_WORD)
