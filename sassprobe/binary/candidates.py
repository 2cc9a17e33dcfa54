"""The words of one cubin that a scan decoded, and the ways to search them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress

from sassprobe.binary.decoding import Decoded
from sassprobe.isa.opcodes import OpcodeSet
from sassprobe.sass.instruction import Mnemonic


@dataclass(slots=True)
class Candidates:
    """Three columns, with an index for each word. A span of those is one function's."""

    opcodes: OpcodeSet  # every instruction of these is here
    decoded: Decoded
    positions: memoryview  # counted in words, through the selected functions
    rows: memoryview  # in `decoded`
    numbers: memoryview  # of their mnemonics
    _last_counted: tuple[slice, Mapping[int, int]] = field(default=(slice(0, 0), {}), init=False)

    def histogram(self, opcodes: OpcodeSet, span: slice) -> dict[Mnemonic, int]:
        if span.start == span.stop:
            return {}
        counted, counts = self._last_counted
        if counted != span:  # a function is asked several things in a row
            counts = Counter(self.numbers[span].tolist())
            self._last_counted = span, counts
        is_wanted, mnemonics = self.decoded.mask(opcodes), self.decoded.mnemonics
        return {mnemonics[number]: n for number, n in counts.items() if is_wanted[number]}

    def indices(self, opcodes: OpcodeSet, span: slice) -> list[int]:
        return self._flagged(self.decoded.mask(opcodes), self.numbers, span)

    def backward_branches(self, span: slice) -> list[int]:
        return self._flagged(self.decoded.branches_back, self.rows, span)

    def _flagged(self, flags: bytes, column: memoryview, span: slice) -> list[int]:
        """The indices at which `column` points to a flag that is set."""
        is_flagged = map(flags.__getitem__, column[span].tolist())
        return list(compress(range(span.start, span.stop), is_flagged))
