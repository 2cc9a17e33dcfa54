"""A shared read and write by different warps with no barrier between, where the addresses prove it.

Warps run in any order, so the read may see the old value or the new. This takes in a loop that
lacks its second barrier, and a wait for cp.async that no barrier follows.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.dataflow import Site, opposite
from sassprobe.lint.events import Events
from sassprobe.lint.findings import Finding, Unknown
from sassprobe.lint.footprints import Footprint, Footprints
from sassprobe.lint.inspection import Inspection, at

_READS, _WRITES = ("LDS", "LDSM"), ("STS", "STSM", "LDGSTS")
# Any of these may be how the warps take turns.
_ORDERING = ("BAR", "SYNCS", "ARRIVES", "UCGABAR_WAIT", "ATOMS", "MEMBAR", "NANOSLEEP")
_WITHIN_WARP = ("WARPSYNC", "NOP")  # what __syncwarp becomes


def find(code: Inspection) -> Iterator[Finding | Unknown]:
    if not (code.has(*_READS) and code.has(*_WRITES) and code.function.is_kernel):
        return
    # Without a known block, code that orders only a warp may be meant for just one.
    ordering = _ORDERING if code.body.given_block else (*_ORDERING, *_WITHIN_WARP)
    events, footprints = Events(code, *_READS, *_WRITES, *ordering), Footprints(code)
    own = set(code.sites(*_READS, *_WRITES))
    reported: set[Site] = set()
    for first in sorted(own):
        is_read = code[first].opcode in _READS
        if not footprints[first]:
            yield Unknown(f"the address of {at(first)} depends on the run")
            continue
        for second in events.until([first], lambda site: code[site].opcode in ordering):
            if second not in own or (code[second].opcode in _READS) == is_read:
                continue
            read, write = (first, second) if is_read else (second, first)
            if read in reported or not _collide(footprints[read], footprints[write]):
                continue
            if _may_be_ordered(code, events, first, second, ordering):
                yield Unknown(f"whether a barrier follows {at(first)} depends on the run")
                break
            reported.add(read)
            summary = (
                f"One warp's {code[read].opcode} at {at(read)} reads a word that another's "
                f"{code[write].opcode} at {at(write)} {'then overwrites' if is_read else 'writes'}"
                ", with no barrier between."
            )
            yield code.finding([second, first], summary, "barrier_between")


def _collide(read: Footprint | None, write: Footprint | None) -> bool:
    """A word that the reading warp writes too is taken to get the same value from all."""
    if not (read and write):
        return False
    return any(read.warps[byte] & ~write.warps[byte] for byte in read.common(write))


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
