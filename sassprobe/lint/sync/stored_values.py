"""Whether stores that meet write the same value, which makes them no race."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property

from sassprobe.analysis.body import Body
from sassprobe.analysis.lanes.domain import AbstractValue
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.threads import PredicateMask, Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site, Written
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.contents import stores_input
from sassprobe.lint.sync.inputs import Shape
from sassprobe.lint.sync.symbols import inputs_of
from sassprobe.sass.kinds import (
    Access,
    Arithmetic,
    Comparison,
    Conversion,
    Move,
    Space,
)
from sassprobe.sass.operands import is_predicate

_LONGEST_SLICE = 200  # values


class Agreement(Enum):
    SAME = auto()
    DIFFERENT = auto()  # for some input
    UNKNOWN = auto()


class StoredValues:
    def __init__(self, body: Body, shape: Shape) -> None:
        self._body, self._shape = body, shape
        self._answers: dict[tuple[Site, tuple[int, ...]], Agreement] = {}

    @cached_property
    def _lanes(self) -> Lanes:
        body, block = self._body, self._shape.block
        return body.lanes if block == body.block else body.lanes_of(block)

    def _registers(self, store: Site) -> Sequence[int] | None:
        """None if it is no plain store."""
        operation = self._body.operations[store.number]
        kind = operation.kind
        if not isinstance(kind, Access) or kind.atomic or kind.matrices:
            return None
        return operation.reads_at(len(operation.operands) - 1)

    def among(self, store: Site, sets: Sequence[int]) -> Agreement:
        """Whether, in one run of a store, the threads of each set have the same value."""
        key = store, tuple(sets)
        if key not in self._answers:
            registers = self._registers(store)
            is_open = registers is None or (
                registers and not self._shape.has_known_threads and not self._constant(store)
            )
            self._answers[key] = (
                Agreement.UNKNOWN if is_open else self._trace(store, registers or (), sets)
            )
        return self._answers[key]

    def between(self, first: Site, second: Site) -> Agreement:
        """Of two stores, or of two runs of one."""
        constants = [self._constant(store) for store in (first, second)]
        if None not in constants:
            if all(not any(words or ()) for words in constants):
                return Agreement.SAME
            if (
                self._body.operations[first.number].kind
                != self._body.operations[second.number].kind
            ):
                return Agreement.UNKNOWN
            return Agreement.SAME if constants[0] == constants[1] else Agreement.DIFFERENT
        for store, other in ((first, second), (second, first)):
            if stores_input(self._body, store) and self._is_known(other):
                return Agreement.DIFFERENT
        for fixed, other in zip(constants, (second, first), strict=True):
            if (
                fixed is not None
                and self.among(other, [self._lanes.threads.running]) is Agreement.DIFFERENT
            ):
                return Agreement.DIFFERENT
        return Agreement.UNKNOWN

    def _is_known(self, store: Site) -> bool:
        held = [self._lanes.value(store, register) for register in self._registers(store) or ()]
        return bool(held) and all(isinstance(value, Value) and value.is_fixed for value in held)

    def _constant(self, store: Site) -> tuple[int, ...] | None:
        registers = self._registers(store)
        if registers is None:
            return None
        held = [self._lanes.value(store, register) for register in registers]
        words = [value.constant if isinstance(value, Value) else None for value in held]
        return None if None in words else tuple(word or 0 for word in words) or (0,)

    def _trace(self, store: Site, registers: Sequence[int], sets: Sequence[int]) -> Agreement:
        """Follows the value back through arithmetic and loads, to what the lanes are known for."""
        ssa = self._body.ssa
        pending = [(store, register, True) for register in registers]
        seen, differs, is_same = set(pending), False, True
        while pending:
            site, register, shows = pending.pop()
            agreement = self._of_lanes(self._lanes.value(site, register), sets)
            if agreement is not Agreement.UNKNOWN:
                differs |= agreement is Agreement.DIFFERENT and shows
                is_same &= agreement is Agreement.SAME
                continue
            producers = ssa.producers(site, [register])
            is_plain = isinstance(ssa.before(site, register), Written) and len(producers) == 1
            is_same &= is_plain  # otherwise each thread's path chooses
            for producer in producers:
                operation = ssa.operation(producer.number)
                if not _is_private(operation.kind) or len(seen) > _LONGEST_SLICE:
                    return Agreement.UNKNOWN
                # A difference in an index shows in what is loaded, but arithmetic may hide it.
                is_load = isinstance(operation.kind, Access)
                for source in inputs_of(operation):
                    shown = shows and not is_predicate(source)
                    if (item := (producer, source, shown)) not in seen:
                        seen.add(item)
                        if is_load or not self._is_index(producer, source, sets):
                            pending.append(item)
                        else:
                            is_same = False
        return Agreement.SAME if is_same else Agreement.DIFFERENT if differs else Agreement.UNKNOWN

    def _is_index(self, site: Site, register: int, sets: Sequence[int]) -> bool:
        return self._of_lanes(self._lanes.value(site, register), sets) is Agreement.DIFFERENT

    def _of_lanes(self, value: AbstractValue, sets: Sequence[int]) -> Agreement:
        threads = self._lanes.threads
        if not isinstance(value, Value):
            is_uniform = (
                isinstance(value, PredicateMask)
                and threads.uniformity_of(value) is Uniformity.BLOCK
            )
            return Agreement.SAME if is_uniform else Agreement.UNKNOWN
        widest = Uniformity.WARP if all(map(masks.is_within_a_warp, sets)) else Uniformity.BLOCK
        if value.uniformity > widest:
            return Agreement.UNKNOWN
        if value.cases.shape[1] == 1:
            return Agreement.SAME
        for members in sets:
            cases = value.cases[:, threads.flags(members)]
            unequal = (cases != cases[:, :1]).any(axis=1)
            if unequal.any():
                return Agreement.DIFFERENT if unequal.all() else Agreement.UNKNOWN
        return Agreement.SAME


def _is_private(kind: object) -> bool:
    """Whether its result follows from the thread's own operands, and from the kernel's input."""
    if isinstance(kind, Access):
        return kind.space in (Space.GLOBAL, Space.CONSTANT) and not kind.atomic and not kind.scope
    return isinstance(kind, Arithmetic | Comparison | Conversion | Move)
