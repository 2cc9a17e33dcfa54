"""Scalar conversions that a packed one would do on this arch.

F2I, FRND and F2F run on a slow unit, at 16 values a clock for each SM. From sm_86, F2IP rounds,
clamps and packs two floats to bytes at full rate, and from sm_80 F2FP does so for 16-bit floats.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection, by_node
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.operands import Kind

_FIRST_WITH_F2IP, _FIRST_WITH_F2FP = 86, 80
_NOT_FOR_F2IP = {"F64", "F16", "BF16", "S64", "U64", "FLOOR", "CEIL"}
_CLAMPS = ("FMNMX", "IMNMX", "VIMNMX", "FMNMX3", "VIMNMX3")

_PACKS = ("I2I", "I2IP", "PRMT", "STG", "STS", "ST")
_RANGES = {"s8": (-128, 127), "u8": (0, 255)}


class _ToByte(NamedTuple):
    kind: str  # s8 or u8
    rounding: str
    bounds: tuple[float, float] | None  # None if it wraps
    roundings: int  # FRND


def find(code: Inspection) -> Iterator[Finding]:
    if code.sm >= _FIRST_WITH_F2IP:
        yield from _to_bytes(code)
    if code.sm >= _FIRST_WITH_F2FP:
        yield from _to_narrow_floats(code)


def replaced_by_f2ip(code: Inspection) -> tuple[set[int], set[int]]:
    """The numbers of the F2I that it finds, and of the clamps and packs that go with them."""
    findings = _to_bytes(code) if code.sm >= _FIRST_WITH_F2IP else ()
    numbers = {address // INSTRUCTION_BYTES for found in findings for address in found.addresses}
    sites = [site for site in code.sites("F2I") if site.number in numbers]
    absorbed: set[Site] = set()
    for follow, opcodes in (
        (code.users, (*_CLAMPS, "I2I", "I2IP", "PRMT")),
        (code.makers, ("FRND", "FMNMX")),
    ):
        pending = list(sites)
        while pending:
            near = {site for site in follow(pending.pop()) if code[site].opcode in opcodes}
            pending += near - absorbed
            absorbed |= near
    return numbers, {number for _, number in absorbed}


def _to_bytes(code: Inspection) -> Iterator[Finding]:
    if not any(_NOT_FOR_F2IP.isdisjoint(each.modifiers) for each in code.operations("F2I")):
        return
    alike: dict[object, list[Site]] = {}
    sites = [site for site in code.sites("F2I") if _NOT_FOR_F2IP.isdisjoint(code[site].modifiers)]
    if not code.has(*_CLAMPS, "I2I", "I2IP"):  # then only neighbours, or saturating ones, count
        groups = by_node(sites)
        sites = [s for own in groups for s in own if own[1:] or "8" in str(code[s].mnemonic)]
    kinds = {site: kind for site in sites if (kind := _as_byte(code, site))}
    for site, kind in kinds.items():
        alike.setdefault((kind, code.loop_of(site), None if kind.bounds else site.node), []).append(
            site
        )
    for sites in alike.values():
        kind, count = kinds[sites[0]], len(sites)
        if count < 2 and not (kind.bounds and code.loop_of(sites[0])):
            continue
        slow = f"{count} FRND and {count} F2I" if kind.roundings else f"{count} F2I"
        summary = (
            f"{slow} make {count} byte{'s' if count > 1 else ''}, at 16 values per clock per SM. "
            f"{-(-count // 2)} F2IP would, at 128."
        )
        advice = ""
        if kind.bounds is None:
            advice = "Unlike the example's, this code does not clamp: what wraps will saturate."
        elif kind.bounds != _RANGES[kind.kind]:
            advice = "Unlike the example, clamp the floats to [{:g}, {:g}] first.".format(
                *kind.bounds
            )
        cure = f"pack_{kind.kind}_{kind.rounding}"
        yield code.finding(sites, summary, cure, count * (1 + kind.roundings), advice)


def _bounds(code: Inspection, site: Site) -> list[float]:
    """The constants of a minimum or a maximum."""
    bounds: list[float] = [0] if "RELU" in code[site].modifiers else []
    for operand in code[site].sources:
        made = code.maker(site, operand)
        if made and code[made].mnemonic.is_move:
            operand = code[made].sources[-1]
        if operand.kind in (Kind.INTEGER, Kind.REAL) or operand.is_zero:
            is_negative = operand.kind is Kind.INTEGER and operand.value >= 1 << 31
            bounds.append(operand.value - (1 << 32) if is_negative else operand.value)
    return bounds


def _is_in_division(code: Inspection, site: Site) -> bool:
    return any(code[made].opcode in ("VIADD", "IADD3", "IADD") for made in code.makers(site))


def _narrowing_users(code: Inspection, site: Site) -> list[Site]:
    """None if any does something else with it."""
    return code.only_users(site, lambda user: code[user].opcode in (*_CLAMPS, *_PACKS))


def _as_byte(code: Inspection, site: Site) -> _ToByte | None:
    modifiers = code[site].modifiers
    if _is_in_division(code, site):
        return None
    rounding = "truncate" if "TRUNC" in modifiers else "nearest"
    bounds: list[float] = []
    roundings, step = 0, site
    while steps := [s for s in code.makers(step) if code[s].opcode in ("FRND", "FADD", *_CLAMPS)]:
        step = steps[0]
        operation = code[step]
        if operation.opcode == "FADD":  # roundf adds a signed half, towards zero
            rounding = (
                "away" if "RZ" in operation.modifiers and rounding == "truncate" else rounding
            )
            break
        if operation.opcode != "FRND":
            bounds += _bounds(code, step)
        elif {"FLOOR", "CEIL"}.isdisjoint(operation.modifiers):
            roundings, rounding = 1, "truncate" if "TRUNC" in operation.modifiers else "nearest"
        else:
            break
    users = _narrowing_users(code, site)
    while len(users) == 1 and code[users[0]].opcode in _CLAMPS:
        bounds += _bounds(code, users[0])
        users = _narrowing_users(code, users[0])

    sinks = {
        modifier
        for user in users
        if code[user].opcode.startswith("I2I")
        for modifier in code[user].modifiers
    }
    saturated = next((kind for kind in _RANGES if kind.upper() in (*modifiers, *sinks)), None)
    if len(bounds) >= 2 and max(bounds) - min(bounds) > 1:
        low, high = min(bounds), max(bounds)
        kind = "u8" if low >= 0 else "s8"
        is_byte = _RANGES[kind][0] <= low and high <= _RANGES[kind][1]
        if is_byte and (high >= 127 or _ends_as_byte(code, users)):
            return _ToByte(kind, rounding, (low, high), roundings)
    if saturated:
        return _ToByte(saturated, rounding, _RANGES[saturated], roundings)
    if not bounds and _ends_as_byte(code, users):
        return _ToByte("u8" if {"U32", "U16"} & set(modifiers) else "s8", rounding, None, roundings)
    return None


def _ends_as_byte(code: Inspection, users: list[Site]) -> bool:
    def takes_one_byte(user: Site) -> bool:
        operation = code[user]
        if operation.opcode in ("STG", "STS", "ST"):
            return not {"U8", "S8"}.isdisjoint(operation.modifiers)
        if operation.opcode == "PRMT" and operation.sources[1].kind is Kind.INTEGER:
            return int(operation.sources[1].value) & 0xFF in (0x40, 0x04) or operation.sources[
                1
            ].value in (0x7604, 0x7054, 0x654)
        return False

    return bool(users) and all(map(takes_one_byte, users))


def _to_narrow_floats(code: Inspection) -> Iterator[Finding]:
    def cure_for(site: Site) -> str | None:
        operation = code[site]
        if operation.opcode == "F2F":
            cures = {"F2F.F16.F32": "pack_f16", "F2F.BF16.F32": "pack_bf16"}
            return cures.get(str(operation.mnemonic))
        is_to_fp8 = not {"E4M3", "E5M2"}.isdisjoint(operation.modifiers)
        is_zero = [source.is_zero for source in operation.sources[:2]]
        is_from_one = "F32" in operation.modifiers and is_zero == [True, False]
        return "pack_e4m3" if is_to_fp8 and is_from_one else None

    if not any(
        cure_for(Site(0, n)) for name in ("F2F", "F2FP") for n in code.numbers.get(name, ())
    ):
        return
    for sites in by_node(filter(cure_for, code.sites("F2F", "F2FP"))):
        ((cure, _),) = Counter(map(cure_for, sites)).most_common(1)
        sites = _independent(code, [site for site in sites if cure_for(site) == cure])
        if len(sites) >= 2 and cure:
            name = ".".join(str(code[sites[0]].mnemonic).split(".")[:3])
            summary = (
                f"{len(sites)} {name} convert one value each. {-(-len(sites) // 2)} F2FP would."
            )
            yield code.finding(sites, summary, cure)


def _independent(code: Inspection, sites: list[Site]) -> list[Site]:
    """Of some in one block, those that wait for none of the others."""
    operations, chosen = code.body.operations, {number for _, number in sites}
    waiting: set[int] = set()
    free = []
    for number in range(sites[0].number, sites[-1].number + 1):
        operation = operations[number]
        waits = not waiting.isdisjoint(operation.reads or ())
        if number in chosen and not waits:
            free.append(Site(sites[0].node, number))
        if waits or number in chosen:
            waiting.update(operation.writes or ())
        elif not operation.guard:
            waiting.difference_update(operation.writes or ())
    return free


CHECK = Check("slow-convert", Severity.SLOW, __doc__, find)
