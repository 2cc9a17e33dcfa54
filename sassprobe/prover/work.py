"""Counting work, so that a verdict does not depend on how fast the machine is."""

from __future__ import annotations

from sassprobe._limits import PROOF_WORK
from sassprobe.errors import Unfinished

# A unit is roughly a millisecond of one core. These are the costs, in units, of:
EXECUTED = 1 / 50  # an instruction of a warp
TERM = 1 / 200  # making, normalising, sampling or encoding a term
COMPILED = 1 / 2  # making machine code for a term
SWEPT = 1 / 40_000_000  # a term's value for one input, in machine code
MONOMIAL = 1 / 2000  # adding one to a polynomial
BOUNDED = 1 / 60_000  # a term's interval in one box of inputs
SHAPED = 1 / 3  # a term's intervals and shapes in a sweep's first boxes


class OutOfWork(Unfinished):
    pass


class Work:
    def __init__(self, limit: int | None = None) -> None:
        self._is_default = limit is None
        self.limit, self.spent = PROOF_WORK.value if limit is None else limit, 0.0

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def spend(self, units: float) -> None:
        self.spent += units
        if self.spent > self.limit:
            raise self.exhausted()

    def exhausted(self) -> OutOfWork:
        short = f"over the limit of {self.limit:,} {PROOF_WORK.what}"
        return OutOfWork(f"it is {PROOF_WORK.refusal() if self._is_default else short}")
