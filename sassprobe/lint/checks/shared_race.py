"""A shared read and write by different warps with no barrier between, where the addresses prove it.

Warps run in any order, so the read may see the old value or the new. This takes in a loop that
lacks its second barrier, and a wait for cp.async that no barrier follows.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sassprobe.analysis.dataflow import Site, opposite
from sassprobe.lint.events import Events
from sassprobe.lint.findings import Finding, Unknown
from sassprobe.lint.footprints import Footprint, Footprints
from sassprobe.lint.inspection import Inspection, at

_READS, _WRITES = ("LDS", "LDSM"), ("STS", "STSM", "LDGSTS")
# Any of these may be how the warps take turns.
_ORDERING = ("BAR", "SYNCS", "ARRIVES", "UCGABAR_WAIT", "ATOMS", "MEMBAR", "NANOSLEEP")
_RESERVED, _FIRST_WITH_RESERVED = 1024, 90  # bytes below a kernel's own
_WITHIN_WARP = ("WARPSYNC", "NOP")  # what __syncwarp becomes


def find(code: Inspection) -> Iterator[Finding | Unknown]:
    if not (code.has(*_READS) and code.has(*_WRITES) and code.function.is_kernel):
        return
    # Without a known block, code that orders only a warp may be meant for just one.
    ordering = _ORDERING if code.body.given_block else (*_ORDERING, *_WITHIN_WARP)
    events, footprints = Events(code, "DEPBAR", *_READS, *_WRITES, *ordering), Footprints(code)
    own = set(code.sites(*_READS, *_WRITES))
    reported: set[Site] = set()
    for first in sorted(own):
        is_read = code[first].opcode in _READS
        starts = _when_done(code, events, first)
        for second in events.until(starts, lambda site: code[site].opcode in ordering):
            if second not in own or (code[second].opcode in _READS) == is_read:
                continue
            read, write = (first, second) if is_read else (second, first)
            if not (written := footprints[write]) or not (wanted := footprints[read]):
                yield Unknown(f"the address of {at(first)} or {at(second)} depends on the run")
                break
            if read in reported or not wanted.reads_from_other_warps(written):
                continue
            if _overflows(code, map(footprints.__getitem__, own)):
                yield Unknown("its shared memory is too small for the assumed block")
                return
            if any(_may_be_ordered(code, events, start, second, ordering) for start in starts):
                yield Unknown(f"whether a barrier follows {at(first)} depends on the run")
                break
            reported.add(read)
            summary = (
                f"One warp's {code[read].opcode} at {at(read)} reads a word that another's "
                f"{code[write].opcode} at {at(write)} {'then overwrites' if is_read else 'writes'}"
                ", with no barrier between."
            )
            yield code.finding([second, first], summary, "barrier_between")


def _when_done(code: Inspection, events: Events, access: Site) -> list[Site]:
    """A barrier counts for a cp.async only after a wait."""

    def is_wait(site: Site) -> bool:
        return code[site].opcode == "DEPBAR" and code[site].operands[0].text == "SB0"

    if code[access].opcode != "LDGSTS":
        return [access]
    return list(filter(is_wait, events.until([access], is_wait)))


def _overflows(code: Inspection, footprints: Iterable[Footprint | None]) -> bool:
    size = code.function.resources.shared
    if code.body.given_block or not size:
        return False
    known = [each for each in footprints if each and each.mask]
    start = _RESERVED if code.sm >= _FIRST_WITH_RESERVED else 0
    return max(each.high for each in known) > start + size


def _may_be_ordered(
    code: Inspection, events: Events, first: Site, second: Site, ordering: tuple[str, ...]
) -> bool:
    """Whether a barrier lies on some path between them, or only one of the two runs."""
    flow = code.body.flow
    guard = flow.guard(*first)
    if guard and flow.guard(*second) == opposite(guard):
        return bool(code.body.lanes.truth(first, code[first].guard).open)

    def passed(site: Site, is_ordered: bool) -> bool | None:
        return None if site in (first, second) else is_ordered or code[site].opcode in ordering

    return (second, True) in events.walk([first], False, passed)
