"""What counts as worse, between two profiles of one function.

Compilers unroll and reorder as they please, so plain counts are noisy. These compare what
unrolling leaves alone: whether a kind of instruction is there, and the shares of access widths.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import NamedTuple

from sassprobe.compare import deep, fences, ordering, trades, traffic
from sassprobe.compare.kinds import KINDS, Regression, Tolerance
from sassprobe.compare.profile import POINTER, SOME_FUNCTION, Profile
from sassprobe.compare.times import compare_times, newly_faults
from sassprobe.isa.arch import Arch
from sassprobe.isa.occupancy import USUAL_BLOCK
from sassprobe.isa.opcodes import SYSTEM_CALLS, group, is_slow_path
from sassprobe.sass.launch import MOST_THREADS

_FEW_WARPS, _TOO_SMALL_A_SHARE = 16, 0.4
# One helper has several names, by the arch and the compiler that supplied it.
_HELPER_PREFIX = re.compile(r"^__cuda_sm\w+?_|_v\d+$")


class Trade(NamedTuple):
    price: Regression
    gain: str

    def __str__(self) -> str:
        return f"{self.price.message}, for {self.gain}"


class Weighed(NamedTuple):
    worse: list[Regression]
    trades: list[Trade]


def weigh(
    old: Profile, new: Profile, arch: Arch, tolerance: Tolerance, is_retuned: bool = False
) -> Weighed:
    worse = regressions(old, new, arch, tolerance)
    gains = list(trades.gains(old, new, arch, tolerance)) if worse else []
    gains += trades.retuning(old, new) if worse and is_retuned else ()
    paid, found = old, list[Trade]()
    for gain, priced in gains:
        changed = (f.name for f in fields(old) if getattr(priced, f.name) != getattr(old, f.name))
        paid = replace(paid, **{name: getattr(priced, name) for name in changed})
        left = regressions(paid, new, arch, tolerance)
        kinds = {regression.kind for regression in left}
        found += (Trade(price, gain) for price in worse if price.kind not in kinds)
        worse = [still for still in left if any(still.kind == price.kind for price in worse)]
    return Weighed(worse, found)


def regressions(old: Profile, new: Profile, arch: Arch, tolerance: Tolerance) -> list[Regression]:
    """Of the kinds that both recorded, before any trade."""
    if old == new:
        return []
    found: list[Regression] = []
    if min(old.format, new.format) >= 2:
        found += ordering.lost_ordering(old, new, tolerance)
        found += fences.weaker_handovers(old, new, tolerance)
    timed = compare_times(old, new, tolerance)
    if timed and not timed.is_worse:
        found += deep.new_findings(old, new, tolerance, only_wrong=True)
    else:
        found += signs_of_slowness(old, new, arch, tolerance)
    if timed and timed.is_worse:
        found.append(Regression("time", round(timed.microseconds[1]), str(timed)))
    elif newly_faults(old, new):
        found.append(Regression("fault", 1, f"unlike before, {new.why_untimed}"))
    return sorted(found, key=lambda regression: KINDS.index(regression.kind))


def signs_of_slowness(
    old: Profile, new: Profile, arch: Arch, tolerance: Tolerance
) -> list[Regression]:
    """What decides if there is no launch, and otherwise explains its time."""
    version = min(old.format, new.format)
    found = [
        *_memory(old, new, tolerance),
        *_occupancy(old, new, arch, tolerance),
        *traffic.widths(old, new, tolerance, across=version >= 2),
        *_losses(old, new, tolerance),
        *_growth(old, new, tolerance),
        *_calls(old, new, tolerance),
    ]
    if version >= 2:
        found += traffic.lost_copies(old, new, tolerance)
        found += traffic.shallower(old, new, tolerance)
        found += _slower_types(old, new, tolerance)
        if new.alloca > old.alloca + tolerance.alloca:
            found.append(Regression("alloca", 1, "it now grows its stack at run time"))
    if old.deep and new.deep:
        found += deep.deep_regressions(old, new, tolerance)
    return found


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


def costs_occupancy(before: int, after: int, tolerance: Tolerance) -> bool:
    """By default, only the losses that mostly slow a kernel; benchmarks/noise measures that."""
    if tolerance.occupancy is not None:
        return after < before * (1 - tolerance.occupancy)
    return after < before and (after <= _FEW_WARPS or after < before * _TOO_SMALL_A_SHARE)


def _occupancy(
    old: Profile, new: Profile, arch: Arch, tolerance: Tolerance
) -> Iterator[Regression]:
    if old.registers and new.registers:
        # Both at today's launch bound: changing that is the author's choice, not a regression.
        before, after = (profile.resident_warps(arch, new.threads) for profile in (old, new))
        # Without a bound it may be launched with the largest block, which would now fail.
        fits = [bool(profile.resident_warps(arch, MOST_THREADS)) for profile in (old, new)]
        is_too_large = fits == [True, False] and not new.threads and tolerance.occupancy is None
        if is_too_large or costs_occupancy(before, after, tolerance):
            causes = []
            if new.registers > old.registers:
                causes.append(f"registers {old.registers} -> {new.registers}")
            if (new.shared or 0) > (old.shared or 0):
                causes.append(f"shared {old.shared} -> {new.shared} bytes")
            message = f"{', '.join(causes)}: {before} -> {after} resident warps"
            if not new.threads and (new.shared or 0) > (old.shared or 0):
                message += f", in blocks of {USUAL_BLOCK} threads"
            if is_too_large:
                message += f"; a block of {MOST_THREADS} no longer fits"
            yield Regression("occupancy", new.registers, message)


def _slower_types(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    """Work of a wider type must have taken the place of a narrower one's."""
    if not (old.tensor_work and new.tensor_work):
        return
    change = {
        int(bits): new.tensor_work.get(bits, 0) - old.tensor_work.get(bits, 0)
        for bits in (*old.tensor_work, *new.tensor_work)
    }
    is_replaced = any(change[a] < 0 < change[b] for a in change for b in change if a < b)
    before, after = trades.mean_bits(old), trades.mean_bits(new)
    if is_replaced and after > before * (1 + tolerance.tensor_type):
        message = f"tensor instructions take factors of {before:.3g} -> {after:.3g} bits"
        yield Regression("tensor-type", round(after), message)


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


def _calls(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    known = {_HELPER_PREFIX.sub("", callee) for callee in old.calls}
    added = [callee for callee in new.calls if _HELPER_PREFIX.sub("", callee) not in known]
    if SOME_FUNCTION in (*old.calls, *new.calls):
        added = [] if old.calls else added  # without names, only a first call shows
    elif len(new.calls) <= len(old.calls):  # one of the author's own may just have been renamed
        added = [c for c in added if c.startswith("__") or c in (*SYSTEM_CALLS, POINTER)]
    # One slow path may take another's place, as when a division becomes a reciprocal.
    if sum(map(is_slow_path, new.calls)) <= sum(map(is_slow_path, old.calls)):
        added = [callee for callee in added if not is_slow_path(callee)]
    if len(added) > tolerance.calls:
        yield Regression("calls", len(added), f"new calls to {', '.join(added)}")
