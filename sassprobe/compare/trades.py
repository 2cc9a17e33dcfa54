"""The gains that are known to have a price.

Each gives the old profile as it would be with that price paid, and no other. So a gain excuses
only the loss that it explains.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from sassprobe.compare.deep import slowdown
from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.profile import Profile
from sassprobe.compare.traffic import bytes_of
from sassprobe.isa.arch import Arch

_Value = TypeVar("_Value")
_BY_WARP = ("HMMA", "IMMA", "BMMA", "QMMA")
_EMULATING = ("F2FP", "HADD2", "HMUL2", "HFMA2", "IDP")
# Waiting for what was read too early takes time.
_ORDERING_CHECKS = ("load-before-wait", "async-not-awaited", "proxy-fence", "shared-race")
_LOOPING_CHECKS = ("not-uniform", "atomic-loop")  # their loop may have been the main one


def _without(table: Mapping[str, _Value], keys: tuple[str, ...]) -> dict[str, _Value]:
    return {key: value for key, value in table.items() if key not in keys}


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
    if "mbarrier" in new.ordering and "mbarrier" not in old.ordering:
        yield "mbarriers", replace(old, ordering=_without(old.ordering, ("barrier",)))


def _cures(old: Profile, new: Profile) -> Iterator[tuple[str, Profile]]:
    for check, count in old.findings.items():
        if new.findings.get(check, 0) >= count or not new.is_deep:
            continue
        gain = f"curing {check}"
        if check == "empty-kernel":
            yield gain, new
        elif check == "divergent-barrier":
            yield gain, replace(old, ordering=_without(old.ordering, ("barrier",)), loop={})
        elif check in _ORDERING_CHECKS:
            yield gain, replace(old, waits={}, flight=0, loop={})
        elif check in _LOOPING_CHECKS:
            yield gain, replace(old, loop={})


def retuning(old: Profile, new: Profile) -> Iterator[tuple[str, Profile]]:
    """A kernel whose template arguments changed may take more of the SM, to do more at once."""
    if (ratio := slowdown(old, new)) is not None:
        does_more = ratio < 1
    else:
        work = (sum(profile.tensor_work.values()) for profile in (old, new))
        does_more = next(work) < next(work) or (old.flight or 0) < (new.flight or 0)
    if does_more:
        yield "more work at once", replace(old, registers=new.registers, shared=new.shared)
