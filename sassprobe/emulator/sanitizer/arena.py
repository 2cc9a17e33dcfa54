"""The sanitizer's memory, and its table of findings."""

from __future__ import annotations

from sassprobe.emulator.native.language import outlined, size_of
from sassprobe.emulator.runtime.problems import Problem, fail
from sassprobe.emulator.sanitizer.state import (
    FINDING_BYTES,
    LINK_BYTES,
    MOST_FINDINGS,
    Finding,
    Party,
    Sanitizer,
    Watch,
)
from sassprobe.emulator.state import Warp

NO_ROOM = Problem("undefined", "the sanitizer has used {0:,} bytes; raise SASSPROBE_MAX_MEMORY")
# It is tested before each event, and no event needs so much but for a buffer's sectors.
HEADROOM = 1 << 28
_FINDING_HEAD, _PARTY_BYTES = size_of(Finding), size_of(Party)


def has_room(warp: Warp, sanitizer: Sanitizer, size: int) -> bool:
    if sanitizer.used + size + HEADROOM > sanitizer.capacity:
        fail(warp, 0, NO_ROOM, sanitizer.used)
        return False
    return True


def allocate(sanitizer: Sanitizer, size: int) -> int:
    """It is zero, and is never given back."""
    address = sanitizer.arena + sanitizer.used
    sanitizer.used += size + LINK_BYTES - 1 & -LINK_BYTES
    return address


def link_to(sanitizer: Sanitizer, address: int) -> int:
    return (address - sanitizer.arena) // LINK_BYTES


def follow(sanitizer: Sanitizer, link: int) -> int:
    return sanitizer.arena + link * LINK_BYTES


def party_of(finding: Finding, is_later: int) -> Party:
    return Party(finding.address + _FINDING_HEAD + is_later * _PARTY_BYTES)


@outlined
def report(watch: Watch, kind: int, earlier_pc: int, lane: int) -> Finding:
    """The warp's instruction is the later party. The caller fills in a finding that is new.

    There is one for a kind and two pcs. It is null if it is not new, or if there are too many.
    """
    sanitizer = watch.sanitizer
    slot = (earlier_pc * 8191 + watch.pc) * 31 + kind
    while True:
        finding = Finding(sanitizer.findings + slot % (2 * MOST_FINDINGS) * FINDING_BYTES)
        earlier, later = party_of(finding, False), party_of(finding, True)
        if not finding.kind:
            break
        if finding.kind == kind and earlier.pc == earlier_pc and later.pc == watch.pc:
            finding.times += 1
            return Finding(0)
        slot += 1
    if sanitizer.finding_count == MOST_FINDINGS:
        return Finding(0)
    sanitizer.finding_count += 1
    finding.kind, finding.times, earlier.pc = kind, 1, earlier_pc
    later.pc, later.ticket, later.warp = watch.pc, watch.cluster.ticket, watch.number
    later.lane, later.flags = lane, watch.flags
    return finding
