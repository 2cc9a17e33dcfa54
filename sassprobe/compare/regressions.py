"""What counts as worse, between two profiles of one function.

Compilers unroll and reorder as they please, so plain counts are noisy. These compare what
unrolling leaves alone: whether a kind of instruction is there, and the shares of access widths.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sassprobe.compare.profile import ACCESSES, POINTER, SOME_FUNCTION, Profile
from sassprobe.isa.arch import Arch
from sassprobe.isa.occupancy import USUAL_BLOCK, resident_warps
from sassprobe.isa.opcodes import SYSTEM_CALLS, group

# The worst first.
KINDS = (
    "lost",
    "tensor",
    "spills",
    "stack",
    "fp64",
    "width",
    "occupancy",
    "calls",
    "generic",
    "packed",
)
# One helper has several names, by the arch and the compiler that supplied it.
_HELPER_PREFIX = re.compile(r"^__cuda_sm\w+?_|_v\d+$")


@dataclass(frozen=True)
class Tolerance:
    spills: float = 0  # bytes more
    stack: float = 0  # bytes more
    occupancy: float = 0.0  # the share of resident warps that may be lost
    width: float = 0.25  # the share by which the mean width of an access may fall
    loss: float = 0.5  # the share of tensor or packed instructions that may go, though never all
    growth: float = 1.0  # the share by which FP64 or generic accesses may grow, if there were some


class Regression(NamedTuple):
    kind: str
    found: int
    message: str


def regressions(old: Profile, new: Profile, arch: Arch, tolerance: Tolerance) -> list[Regression]:
    if old == new:
        return []
    found = [
        *_memory(old, new, tolerance),
        *_occupancy(old, new, arch, tolerance),
        *_widths(old, new, tolerance),
        *_losses(old, new, tolerance),
        *_growth(old, new, tolerance),
        *_calls(old, new),
    ]
    return sorted(found, key=lambda regression: KINDS.index(regression.kind))


def _memory(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    explained = 0  # the stack that a regression of spills accounts for
    if old.spills is not None and (new.spills or 0) > old.spills + tolerance.spills:
        explained = new.spill_slots
        yield Regression("spills", new.spills or 0, f"spills {old.spills} -> {new.spills} bytes")
    if old.stack is None:
        return
    if new.stack is None and new.registers is not None:
        yield Regression("stack", 0, f"stack {old.stack} bytes -> unbounded")
    elif new.stack is not None and new.stack - explained > old.stack + tolerance.stack:
        yield Regression("stack", new.stack, f"stack {old.stack} -> {new.stack} bytes")


def _occupancy(
    old: Profile, new: Profile, arch: Arch, tolerance: Tolerance
) -> Iterator[Regression]:
    if old.registers and new.registers:
        # Both at today's launch bound: changing that is the author's choice, not a regression.
        before, after = (
            resident_warps(arch.number, p.registers or 0, new.threads, p.shared or 0)
            for p in (old, new)
        )
        if after < before * (1 - tolerance.occupancy):
            causes = []
            if new.registers > old.registers:
                causes.append(f"registers {old.registers} -> {new.registers}")
            if (new.shared or 0) > (old.shared or 0):
                causes.append(f"shared {old.shared} -> {new.shared} bytes")
            message = f"{', '.join(causes)}: {before} -> {after} resident warps"
            if not new.threads and (new.shared or 0) > (old.shared or 0):
                message += f", in blocks of {USUAL_BLOCK} threads"
            yield Regression("occupancy", new.registers, message)


def _by_width(profile: Profile, opcode: str) -> dict[int, int]:
    pieces = ((key.partition("."), count) for key, count in profile.accesses.items())
    return {int(bits): count for (name, _, bits), count in pieces if name == opcode and count}


def _mean(widths: dict[int, int]) -> float:
    return sum(bits * count for bits, count in widths.items()) / sum(widths.values())


def _widths(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    narrower, widest = [], 0
    for opcode in ACCESSES:
        before, after = _by_width(old, opcode), _by_width(new, opcode)
        if not before or not after:
            continue
        # Narrow accesses must have taken the place of wide ones; losing or adding some is no harm.
        change = {bits: after.get(bits, 0) - before.get(bits, 0) for bits in (*before, *after)}
        replaced = any(
            sum(n for bits, n in change.items() if bits >= wide) < 0
            and sum(n for bits, n in change.items() if bits < wide) > 0
            for wide in before
        )
        lost_widest = max(after) < max(before) and opcode in ("LDG", "STG") and tolerance.width < 1
        if replaced and (lost_widest or _mean(after) < _mean(before) * (1 - tolerance.width)):
            shown = (
                " + ".join(f"{n} x {bits}" for bits, n in sorted(w.items(), reverse=True))
                for w in (before, after)
            )
            narrower.append(f"{opcode} {' -> '.join(shown)} bits")
            widest = max(widest, *after)
    if narrower:
        yield Regression("width", widest, "; ".join(narrower))


def _losses(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    for kind, before, after in (
        ("tensor", old.tensor, new.tensor),
        ("packed", old.packed, new.packed),
    ):
        before, after = _families(before), _families(after)
        lost = [
            f"{family} {count} -> {after.get(family, 0)}"
            for family, count in before.items()
            if tolerance.loss < 1 and after.get(family, 0) < count * (1 - tolerance.loss)
        ]
        if lost:
            yield Regression(kind, sum(after.values()), ", ".join(lost))


def _families(counts: dict[str, int]) -> dict[str, int]:
    """ptxas writes a packed add or multiply as an FMA when that balances its pipes."""
    families: dict[str, int] = {}
    for opcode, count in counts.items():
        family = "HADD2|HMUL2|HFMA2" if opcode in group("half_arithmetic") else opcode
        families[family] = families.get(family, 0) + count
    return families


def _growth(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    for kind, what in (("fp64", "FP64 instructions"), ("generic", "generic accesses")):
        before, after = getattr(old, kind), getattr(new, kind)
        if after > before * (1 + tolerance.growth):
            yield Regression(kind, after, f"{what} {before} -> {after}")


def _calls(old: Profile, new: Profile) -> Iterator[Regression]:
    known = {_HELPER_PREFIX.sub("", callee) for callee in old.calls}
    added = [callee for callee in new.calls if _HELPER_PREFIX.sub("", callee) not in known]
    if SOME_FUNCTION in (*old.calls, *new.calls):
        added = [] if old.calls else added  # without names, only a first call shows
    elif len(new.calls) <= len(old.calls):  # one of the author's own may just have been renamed
        added = [c for c in added if c.startswith("__") or c in (*SYSTEM_CALLS, POINTER)]
    if added:
        yield Regression("calls", len(added), f"new calls to {', '.join(added)}")
