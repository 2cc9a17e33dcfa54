"""The bits of an instruction word with which ptxas schedules it, from sm_70 on."""

from __future__ import annotations

from collections.abc import Set
from functools import lru_cache
from typing import NamedTuple

FIRST_BIT = 105  # the bits from here up only schedule
_NO_COUNTER = 7
_FIRST_WAIT = 11
_WAITS = 0b111111 << _FIRST_WAIT


def plain_control(stall: int) -> int:
    """The bits of an instruction that raises no counter and waits for none."""
    return stall | 1 << 4 | _NO_COUNTER << 5 | _NO_COUNTER << 8


def carry_waits(bits: int, other: int) -> int:
    return bits | other & _WAITS


def without_write_counter(bits: int) -> int:
    return bits | _NO_COUNTER << 5


def waits_for(counters: Set[int | None]) -> int:
    """The bits that make an instruction wait for one of these."""
    return sum(1 << _FIRST_WAIT + counter for counter in counters if counter is not None) & _WAITS


class Control(NamedTuple):
    stall: int  # cycles before the warp may issue again
    yields: bool
    write_counter: int | None  # raised until the result is written
    read_counter: int | None  # raised until the operands are read
    waits: tuple[int, ...]  # the counters that must be zero first
    reuse: int  # a bit for each of the operands A, B and C

    @staticmethod
    @lru_cache(maxsize=1 << 15)
    def of(bits: int, opcode: str) -> Control:
        """`bits` are the word's, shifted down by FIRST_BIT."""
        written, read = bits >> 5 & 7, bits >> 8 & 7
        return Control(
            bits & 15,
            not bits >> 4 & 1,
            None if written == _NO_COUNTER else written,
            None if read == _NO_COUNTER else read,
            tuple(counter for counter in range(6) if bits >> _FIRST_WAIT + counter & 1),
            0 if opcode == "DEPBAR" else bits >> 17 & 7,  # there they mean something else
        )

    def __str__(self) -> str:
        parts = [f"stall {self.stall}"]
        if self.yields:
            parts.append("yield")
        if self.waits:
            parts.append(f"wait {','.join(map(str, self.waits))}")
        for name, counter in (("write", self.write_counter), ("read", self.read_counter)):
            if counter is not None:
                parts.append(f"{name} {counter}")
        if self.reuse:
            parts.append("reuse " + "".join(s for n, s in enumerate("ABC") if self.reuse >> n & 1))
        return " ".join(parts)
