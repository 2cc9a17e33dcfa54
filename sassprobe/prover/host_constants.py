"""The `__constant__` variables that only the host sets. A proof holds for any values of those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sassprobe.emulator.module import Module
from sassprobe.ir.expr import Expr, joined, variable
from sassprobe.prover.races import WatchedBuffers
from sassprobe.prover.terms import Model
from sassprobe.sass.data import USER_BANK, Symbol
from sassprobe.sass.names import qualified_name

FIRST_VALUES = "while the variables that it reads have their first values"
_WORD = 4  # bytes


class HostValue(NamedTuple):
    """A word or a byte of such a variable. Two builds may place that differently."""

    name: str
    offset: int


class LaunchMemory(WatchedBuffers):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        module = self.launch.module
        self.unset = module.unset_constants(self.launch.kernel)
        by_address = {module.user_bank: lambda word: self.constant(USER_BANK, _WORD * word)}
        self._contents = {**self._contents, **by_address}

    def constant(self, bank: int, offset: int) -> Expr:
        word = super().constant(bank, offset)
        if bank != USER_BANK:
            return word
        places = [_place_of(offset + byte, self.unset) for byte in range(_WORD)]
        first, last = places[0], places[-1]
        if first and last and first.name == last.name:
            return variable(first)
        self.run.limits[FIRST_VALUES] = None
        pairs = zip(places, word.split(8), strict=True)
        return joined([variable(place, 8) if place else byte for place, byte in pairs])


def _place_of(offset: int, variables: Sequence[Symbol]) -> HostValue | None:
    for symbol in variables:
        if 0 <= offset - symbol.offset < symbol.size:
            return HostValue(qualified_name(symbol.name), offset - symbol.offset)
    return None


def _bytes_of(leaf: Expr, modules: Iterable[Module]) -> Iterator[np.ndarray]:
    name, offset = leaf.detail
    for module in modules:
        if symbol := module.data.named_variables.get(name):
            yield module.contents_of(symbol)[offset : offset + leaf.width // 8]


def held_value(leaf: Expr, modules: Iterable[Module]) -> int:
    """What the modules have there now."""
    return int.from_bytes(next(_bytes_of(leaf, modules)), "little")


def enter(model: Model, modules: Sequence[Module]) -> Iterator[str]:
    """Put a counterexample's values into both sides' constants, and describe them."""
    leaves = (leaf for leaf in model.inputs if isinstance(leaf.detail, HostValue))
    for leaf in sorted(leaves, key=lambda leaf: leaf.detail):
        number = model.inputs[leaf]
        for place in _bytes_of(leaf, modules):
            place[:] = list(number.to_bytes(leaf.width // 8, "little"))[: len(place)]
        yield f"{leaf.detail.name}, at byte {leaf.detail.offset}: {number:#0{2 + leaf.width // 4}x}"
