"""The gains that are known to have a price.

Each gives the old profile as it would be with that price paid, and no other. So a gain excuses
only the loss that it explains.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from sassprobe.compare.counting import (
    ARRIVALS,
    ATOMICS,
    CLUSTER_BARRIERS,
    SHUFFLES,
    SWAPS,
    WARP_REDUCTIONS,
)
from sassprobe.compare.cycles import compare_cycles
from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.ordering import mixed_phases
from sassprobe.compare.profile import Profile
from sassprobe.compare.traffic import bytes_of
from sassprobe.isa.arch import Arch

_Value = TypeVar("_Value")
_BY_WARP = ("HMMA", "IMMA", "BMMA", "QMMA")
_EMULATING = ("F2FP", "HADD2", "HMUL2", "HFMA2", "IDP")
# Waiting for what was read too early takes time.
_ORDERING_CHECKS = ("load-before-wait", "async-not-awaited", "proxy-fence", "shared-race")
_LOOPING_CHECKS = ("not-uniform", "atomic-loop")  # their loop may have been the main one
# A loop that emulates an atomic has a few packed instructions, and first loads the old value.
_PACKED_FOR_A_SWAP, _LOADED_FOR_A_SWAP = 2, 8


def _without(table: Mapping[str, _Value], keys: tuple[str, ...]) -> dict[str, _Value]:
    return {key: value for key, value in table.items() if key not in keys}


def _without_barriers(profile: Profile) -> Profile:
    ordering = _without(profile.ordering, ("barrier",))
    syncs = _without(profile.syncs, (CLUSTER_BARRIERS, ARRIVALS))
    return replace(profile, ordering=ordering, syncs=syncs, warp_syncs=0)


def mean_bits(profile: Profile) -> float:
    """Of the factors of its tensor work."""
    work = profile.tensor_work
    return sum(int(bits) * amount for bits, amount in work.items()) / sum(work.values())


def _asynchronous(profile: Profile) -> int:
    return sum(
        count for opcode, count in profile.tensor.items() if opcode not in (*_BY_WARP, "DMMA")
    )


def gains(
    old: Profile, new: Profile, arch: Arch, tolerance: Tolerance
) -> Iterator[tuple[str, Profile]]:
    yield from _resources(old, new, arch)
    yield from _arithmetic(old, new, tolerance)
    yield from _synchronisation(old, new)
    if min(old.format, new.format) >= 3:
        yield from _shuffles(old, new)
        yield from _native_atomics(old, new)
    if old.findings:
        yield from _cures(old, new)


def _resources(old: Profile, new: Profile, arch: Arch) -> Iterator[tuple[str, Profile]]:
    if old.spills and new.spills == 0:
        yield "no spills", replace(old, registers=new.registers)
    if "setmaxnreg" in new.ordering and "setmaxnreg" not in old.ordering:
        yield "setmaxnreg", replace(old, registers=new.registers)
    before, after = (profile.resident_warps(arch, profile.threads) for profile in (old, new))
    if old.flight and after > before:
        yield "more resident warps", replace(old, flight=old.flight * before // after)


def _arithmetic(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[tuple[str, Profile]]:
    if new.packed.get("F2IP", 0) > old.packed.get("F2IP", 0):
        yield "F2IP", replace(old, packed=_without(old.packed, ("I2IP",)))
    before, after = (sum(profile.tensor_work.values()) for profile in (old, new))
    if not after or after < before * (1 - tolerance.loss):
        return
    if _asynchronous(new) and not _asynchronous(old):
        tensor = _without(old.tensor, _BY_WARP)
        yield "wgmma or tcgen05", replace(old, tensor=tensor, registers=new.registers)
    if not old.tensor or (before and mean_bits(new) < mean_bits(old)):
        tensor, packed = _without(old.tensor, ("HMMA", "HGMMA")), _without(old.packed, _EMULATING)
        yield "a native tensor instruction", replace(old, tensor=tensor, packed=packed)


def _synchronisation(old: Profile, new: Profile) -> Iterator[tuple[str, Profile]]:
    has_more_bulk = new.bulk.get("in", 0) > old.bulk.get("in", 0)
    if has_more_bulk or bytes_of(new, "LDGSTS") > bytes_of(old, "LDGSTS"):
        yield "asynchronous copies", replace(old, flight=0)
    if bytes_of(new, "LDS") > bytes_of(new, "STS") > 0 and not bytes_of(old, "LDS", "LDSM"):
        yield "tiles in shared memory", replace(old, flight=0)
    if "mbarrier" in new.ordering and "mbarrier" not in old.ordering:
        yield "mbarriers", _without_barriers(old)


def _more(old: Profile, new: Profile, exchange: str) -> int:
    return new.exchanges.get(exchange, 0) - old.exchanges.get(exchange, 0)


def _with_findings_of(check: str, old: Profile, new: Profile) -> dict[str, int]:
    return {**old.findings, check: new.findings.get(check, 0)}


def _in_cycles(profile: Profile, measure: str) -> float:
    """How much of that work is in the code whose cycles were recorded."""
    return sum(part.get(measure, 0) for part in profile.parts or [profile.loop])


def _shuffles(old: Profile, new: Profile) -> Iterator[tuple[str, Profile]]:
    """A reduction that went through shared memory or atomics, and now stays within each warp."""
    reductions = _more(old, new, WARP_REDUCTIONS)
    if reductions < 0 or _more(old, new, SHUFFLES) + reductions <= 0:
        return
    gain, findings = "a reduction by shuffles", _with_findings_of("warp-reduce", old, new)
    has_fewer_stores = bytes_of(new, "STS") < bytes_of(old, "STS")
    has_fewer_mixed = mixed_phases(new) < mixed_phases(old)
    has_atomics = ATOMICS in old.exchanges or SWAPS in old.exchanges
    if has_fewer_stores or has_fewer_mixed or has_atomics:
        # The model does not price atomics that contend, or a read that one thread makes for all.
        reads_less = _in_cycles(new, "shared") < _in_cycles(old, "shared")
        is_unpriced = (reads_less or _in_cycles(old, "atomics")) and not old.times
        yield gain, replace(old.without_cycles() if is_unpriced else old, findings=findings)
    # What is left in shared memory must still have a barrier between its writes and its reads.
    is_ordered = "barrier" in new.ordering or not (bytes_of(new, "STS") and bytes_of(new, "LDS"))
    if is_ordered and (has_fewer_mixed or (has_fewer_stores and not mixed_phases(new))):
        accesses = {k: n for k, n in old.accesses.items() if not k.startswith(("LDS.", "STS."))}
        yield gain, replace(_without_barriers(old), accesses=accesses, syncs=old.syncs)


def _native_atomics(old: Profile, new: Profile) -> Iterator[tuple[str, Profile]]:
    swaps_gone = -_more(old, new, SWAPS)
    if swaps_gone > 0 and ATOMICS in new.exchanges:
        emulating = _PACKED_FOR_A_SWAP * swaps_gone
        packed = {opcode: max(0, count - emulating) for opcode, count in old.packed.items()}
        findings = _with_findings_of("contended-atomic", old, new)
        paid = old.without_cycles() if _in_cycles(old, "atomics") else old
        flight = max(0, (old.flight or 0) - _LOADED_FOR_A_SWAP * swaps_gone)
        yield "a native atomic", replace(paid, packed=packed, findings=findings, flight=flight)


def _cures(old: Profile, new: Profile) -> Iterator[tuple[str, Profile]]:
    for check, count in old.findings.items():
        # A race's cure often leaves a doubt behind, and its price is only ever time.
        is_in_doubt = check in new.undecided and check not in _ORDERING_CHECKS
        if new.findings.get(check, 0) >= count or check not in new.checks or is_in_doubt:
            continue
        gain = f"curing {check}"
        if check == "empty-kernel":
            yield gain, replace(new, launch=old.launch)  # it excuses all but a fault
        elif check == "divergent-barrier":
            yield gain, _without_barriers(old).without_cycles()
        elif check in _ORDERING_CHECKS:
            yield gain, replace(old.without_cycles(), waits={}, flight=0)
        elif check in _LOOPING_CHECKS:
            yield gain, old.without_cycles()


def retuning(old: Profile, new: Profile) -> Iterator[tuple[str, Profile]]:
    """A kernel whose template arguments changed may take more of the SM, to do more at once."""
    if (ratio := compare_cycles(old, new, Tolerance()).slowdown) is not None:
        does_more = ratio < 1
    else:
        work = (sum(profile.tensor_work.values()) for profile in (old, new))
        does_more = next(work) < next(work) or (old.flight or 0) < (new.flight or 0)
    if does_more:
        yield "more work at once", replace(old, registers=new.registers, shared=new.shared)
