"""Scalar conversions that a packed one would do on this arch.

F2I, FRND and F2F run on a slow unit, at 16 values a clock for each SM. From sm_86, F2IP rounds,
clamps and packs two floats to bytes at full rate, and from sm_80 F2FP does so for 16-bit floats.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site
from sassprobe.lint.byte_conversions import (
    RANGES,
    ToByte,
    clamps_or_packs,
    is_clamp,
    is_rounding,
    narrows_integer,
    suits_f2ip,
    to_byte,
)
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection, by_node
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.datatypes import F32, Rounding
from sassprobe.sass.kinds import (
    Conversion,
    InstructionKind,
)
from sassprobe.sass.operation import Operation

_FIRST_WITH_F2IP, _FIRST_WITH_F2FP = 86, 80
_WORTH_IF_SCATTERED = 0.2  # of their cycles, since the cure must first bring the values together


def find(code: Inspection) -> Iterator[Finding]:
    yield from to_bytes(code)
    if code.sm >= _FIRST_WITH_F2FP:
        yield from _to_narrow_floats(code)


def absorbed_by_f2ip(code: Inspection, sites: Sequence[Site]) -> set[Site]:
    """The clamps and packs that go with these F2I."""
    absorbed: set[Site] = set()
    for neighbours, is_absorbed in (
        (code.users, clamps_or_packs),
        (code.producers, lambda kind: is_rounding(kind) or is_clamp(kind)),
    ):
        pending = list(sites)
        while pending:
            near = {site for site in neighbours(pending.pop()) if is_absorbed(code[site].kind)}
            pending += near - absorbed
            absorbed |= near
    return absorbed


def _saturates_to_byte(kind: InstructionKind) -> bool:
    return isinstance(kind, Conversion) and kind.result.bits == 8


def to_bytes(code: Inspection) -> Iterator[Finding]:
    sites = code.select(suits_f2ip) if code.sm >= _FIRST_WITH_F2IP else []
    if not code.contains(lambda kind: is_clamp(kind) or narrows_integer(kind)):
        # Then only neighbours count, and those that saturate.
        blocks = by_node(sites)
        sites = [s for some in blocks for s in some if some[1:] or _saturates_to_byte(code[s].kind)]
    alike: dict[tuple[ToByte, Loop | None, int | None], list[Site]] = defaultdict(list)
    for site in sites:
        if form := to_byte(code, site):
            alike[form, code.loop_of(site), None if form.is_clamped else site.node].append(site)
    for (form, loop, _), sites in alike.items():
        count = len(sites)
        if count < 2 and not (form.is_clamped and loop):
            continue
        slow = f"{count} FRND and {count} F2I" if form.rounds_first else f"{count} F2I"
        summary = (
            f"{slow} make {count} byte{'s' if count > 1 else ''}, at 16 values per clock per SM. "
            f"{-(-count // 2)} F2IP would, at 128."
        )
        cure, advice = f"pack_{form.type or 's8'}_{form.rounding}", " ".join(_differences(form))
        finding = code.finding(sites, summary, cure, count * (1 + form.rounds_first), advice)
        steps = {*sites, *absorbed_by_f2ip(code, sites)}
        worth = _WORTH_IF_SCATTERED if _are_stored_apart(code, steps) else 1
        yield finding.wasting(worth * code.workload.cycles(steps))


def _are_stored_apart(code: Inspection, steps: Set[Site]) -> bool:
    """Whether the bytes go to memory one by one, and no two of them side by side."""
    users = {user for step in steps for user in code.users(step)}
    stores = [access for user in users for access in code.body.accesses.at(user) if access.writes]
    places = {(store.base, store.offset) for store in stores if store.size == 1}
    is_one_by_one = bool(stores) and all(store.size == 1 for store in stores)
    return is_one_by_one and not any((base, offset + 1) in places for base, offset in places)


def _differences(form: ToByte) -> Iterator[str]:
    """Where the cure, pasted as it is, would change the results or would not help."""
    if form.is_packed and form.flushes:
        yield (
            "cvt.pack is here already, but -use_fast_math or -ftz makes the conversion flush "
            "denormals, and that form does not fuse. A cvt in inline PTX does, with equal results."
        )
    elif form.is_packed:
        yield "cvt.pack is here already: a negated or constant input keeps it from fusing."
    if not form.type:
        yield (
            "The code does not show whether these bytes are signed. If they are unsigned, write "
            ".u8 where the example has .s8, or values above 127 will saturate."
        )
    least, most = RANGES[form.type or "s8"]
    low, high = max(form.low, least), min(form.high, most)
    if form.has_run_time_bound:
        yield "Keep the clamp with a run-time bound, and apply it to the floats."
    elif not form.is_clamped:
        yield "Unlike the example's, this code does not clamp fully: what wraps will saturate."
    if (low, high) != (least, most):
        yield (
            f"Unlike the example, clamp the floats to [{low:g}, {high:g}] first, which turns NaN "
            "into one of those bounds."
        )
    if form.has_zero_point:
        yield (
            "This code adds an integer after it rounds. Add that to the floats first, after which "
            "a value near a step can round the other way."
        )
    if form.is_long:
        yield "This code converts to 64 bits. If it cuts those to 32, what wraps will saturate."
    if form.directed:
        yield f"Keep the {form.directed}, which the example does not have."


def _packing_cure(kind: InstructionKind) -> str | None:
    """For a conversion of one float that an x2 form would round in the same way."""
    if not isinstance(kind, Conversion) or kind.source != F32:
        return None
    if kind.rounding is not Rounding.NEAREST or kind.flushes or kind.is_relu:
        return None
    # An FP8 conversion is always the packed instruction.
    formats = ("E4M3", "E5M2") if kind.is_packed else ("F16", "BF16")
    return f"pack_{kind.result.name.lower()}" if kind.result.name in formats else None


def _converts_one(operation: Operation) -> bool:
    is_packed = isinstance(operation.kind, Conversion) and operation.kind.is_packed
    return not is_packed or [source.is_zero for source in operation.sources[:2]] == [True, False]


def _to_narrow_floats(code: Inspection) -> Iterator[Finding]:
    alike: dict[tuple[int, str], list[Site]] = defaultdict(list)
    for site in code.select(lambda kind: bool(_packing_cure(kind))):
        if (cure := _packing_cure(code[site].kind)) and _converts_one(code[site]):
            alike[site.node, cure].append(site)
    for (_, cure), in_block in alike.items():
        sites = _independent(code, in_block)
        if len(sites) >= 2:
            name = ".".join(str(code[sites[0]].mnemonic).split(".")[:3])
            summary = (
                f"{len(sites)} {name} convert one value each. {-(-len(sites) // 2)} F2FP would."
            )
            yield code.finding(sites, summary, cure).wasting(code.workload.cycles(sites))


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
