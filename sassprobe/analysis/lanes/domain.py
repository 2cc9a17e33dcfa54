"""The abstract values that a register can hold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from sassprobe.analysis.lanes.threads import PredicateMask
from sassprobe.analysis.lanes.values import Cases, Value
from sassprobe.sass.instruction import INSTRUCTION_BYTES


class Cause(NamedTuple):
    """Where the trail of a value ends, and why, for a message."""

    number: int  # of the instruction
    reason: str

    def __str__(self) -> str:
        return f"depends on a value that {self.reason} at {self.number * INSTRUCTION_BYTES:#06x}"


@dataclass(frozen=True, eq=False)
class Unknown:
    """Each thread may hold anything."""

    cause: Cause
    is_data: bool = False  # each thread loaded its own
    differs: bool = False  # it is made from data that lanes surely loaded from different places

    def __str__(self) -> str:
        return str(self.cause)


@dataclass(frozen=True, eq=False, kw_only=True)
class Strided(Unknown):
    """A known multiple of a run-time stride in each thread, plus something plain."""

    multiples: Cases


class Unset(Unknown):
    """No instruction has written it, so a correct program does not use it."""


AbstractValue = Value | PredicateMask | Unknown
