"""Regressions in how a function moves its data: narrower, no longer asynchronous, less at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from sassprobe.compare.kinds import Regression, Tolerance
from sassprobe.compare.profile import ACCESSES, Profile

# The opcodes that can take over each other's bytes.
_ROUTES = (("LDG", "LDGSTS"), ("LDS", "LDSM"), ("STS", "STSM"))
_SAME_LENGTH = 0.75  # the share of a loop's other instructions that stay when a load is hoisted
_WAITED_FOR = {"copies": "cp.async", "wgmma": "wgmma"}


def _by_width(profile: Profile, opcodes: Sequence[str]) -> dict[int, int]:
    widths: dict[int, int] = {}
    for key, count in profile.accesses.items():
        opcode, _, bits = key.partition(".")
        if opcode in opcodes and count:
            widths[int(bits)] = widths.get(int(bits), 0) + count
    return widths


def bytes_of(profile: Profile, *opcodes: str) -> int:
    return sum(bits * count for bits, count in _by_width(profile, opcodes).items()) // 8


def count_of(profile: Profile, *opcodes: str) -> int:
    return sum(_by_width(profile, opcodes).values())


def _mean(widths: dict[int, int]) -> float:
    return sum(bits * count for bits, count in widths.items()) / sum(widths.values())


def _is_narrower(
    before: dict[int, int], after: dict[int, int], is_global: bool, tolerance: Tolerance
) -> bool:
    if not before or not after:
        return False
    # Narrow accesses must have taken the place of wide ones; losing or adding some is no harm.
    change = {bits: after.get(bits, 0) - before.get(bits, 0) for bits in (*before, *after)}
    replaced = any(
        sum(n for bits, n in change.items() if bits >= wide) < 0
        and sum(n for bits, n in change.items() if bits < wide) > 0
        for wide in before
    )
    lost_widest = max(after) < max(before) and is_global and tolerance.width < 1
    return replaced and (lost_widest or _mean(after) < _mean(before) * (1 - tolerance.width))


def widths(old: Profile, new: Profile, tolerance: Tolerance, across: bool) -> Iterator[Regression]:
    """`across` has bytes followed from one opcode to another, which format 1 could not."""
    routes: list[tuple[str, ...]] = [(opcode,) for opcode in ACCESSES]
    if across:
        routes = [*_ROUTES, ("STG",)]
    narrower, widest = [], 0
    for opcodes in routes:
        before, after = _by_width(old, opcodes), _by_width(new, opcodes)
        if _is_narrower(before, after, opcodes[0] in ("LDG", "STG"), tolerance):
            shown = (
                " + ".join(f"{n} x {bits}" for bits, n in sorted(w.items(), reverse=True))
                for w in (before, after)
            )
            used = (o for o in opcodes if bytes_of(old, o) or bytes_of(new, o))
            narrower.append(f"{'|'.join(used)} {' -> '.join(shown)} bits")
            widest = max(widest, *after)
    if narrower:
        yield Regression("width", widest, "; ".join(narrower))


def lost_copies(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    """Where fewer copies are asynchronous, and more of what could replace them has come."""
    messages, left = [], 0
    for name, before, after, replacements in (
        ("cp.async bytes", bytes_of(old, "LDGSTS"), bytes_of(new, "LDGSTS"), ("LDG",)),
        ("bulk loads", old.bulk.get("in", 0), new.bulk.get("in", 0), ("LDG", "LDGSTS")),
        ("bulk stores", old.bulk.get("out", 0), new.bulk.get("out", 0), ("STG",)),
    ):
        plain = bytes_of(old, *replacements), bytes_of(new, *replacements)
        is_replaced = plain[1] > plain[0] or new.generic > old.generic
        if after < before * (1 - tolerance.copies) and is_replaced:
            by = f"{'|'.join(replacements)} bytes {plain[0]} -> {plain[1]}"
            messages.append(f"{name} {before} -> {after}, and {by}")
            left += after
    if messages:
        yield Regression("async", left, "; ".join(messages))


def shallower(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    fallen = [
        f"{depth:g} -> {new.waits[name]:g} batches of {_WAITED_FOR.get(name, name)}"
        for name, depth in old.waits.items()
        if new.waits.get(name, depth) < depth * (1 - tolerance.wait)
    ]
    if fallen:
        message = f"the streaming loop's waits leave {', '.join(fallen)} in flight"
        yield Regression("wait", int(min(new.waits.values())), message)
    if old.flight and new.flight:
        expected = old.flight - _bytes_no_longer_loaded(old, new)
        if new.flight < expected * (1 - tolerance.flight):
            message = (
                f"the streaming loop has {old.flight} -> {new.flight} bytes of loads in flight"
            )
            yield Regression("flight", new.flight, message)


def _bytes_no_longer_loaded(old: Profile, new: Profile) -> float:
    """By an iteration of the old loop: those of loads that were hoisted, or are not needed now.

    Less unrolling also leaves fewer loads in the loop, but then there is less of its other work.
    """
    before: Mapping[str, float] = old.stream or old.loop
    after: Mapping[str, float] = new.stream if old.stream else new.loop
    if not (before.get("loaded") and after.get("loaded")):
        return 0
    is_main_loop = all(
        side.loop.get("loaded") == work["loaded"] for side, work in ((old, before), (new, after))
    )
    unrolling = _ratio(before, after, "stored")
    if unrolling is None and is_main_loop:
        unrolling = _ratio(old.loop, new.loop, "step") or _ratio(old.loop, new.loop, "real")
    if unrolling is None:
        # Less unrolling would also take loads from the remainder, outside the loop.
        gained = bytes_of(new, "LDG") - after["loaded"] - bytes_of(old, "LDG") + before["loaded"]
        if gained < 0 or (_ratio(before, after, "other") or 0) < _SAME_LENGTH:
            return 0
        unrolling = 1
    return max(0, before["loaded"] - after["loaded"] / unrolling)


def _ratio(before: Mapping[str, float], after: Mapping[str, float], measure: str) -> float | None:
    return after[measure] / before[measure] if before.get(measure) and after.get(measure) else None
