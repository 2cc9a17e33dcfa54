"""What a cure would make of a function's instructions, so that a simulation can price it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from sassprobe.analysis.cycles.trace import Executed, Trace
from sassprobe.isa.banks import ROW_BYTES, SECTOR_BYTES
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.kinds import Access, Copy
from sassprobe.sass.operation import Operation


class Edit(NamedTuple):
    """Of one instruction. A global access that is gone still moves its bytes, in a wider one."""

    operation: Operation | None  # None if it is gone
    control: int  # its bits
    is_ideal: bool = False  # its access has no conflicts, and takes the fewest sectors


Edits = Mapping[int, Edit]  # by address


def edited(trace: Trace, edits: Edits) -> list[Executed]:
    """The trace's instructions, with the edits made."""
    result: list[Executed] = []
    widened = None  # the place of the last access that takes in those that are gone
    for executed, site in zip(trace.executed, trace.sites, strict=True):
        edit = edits.get(site.address)
        if edit is None:
            result.append(executed)
        elif edit.operation:
            executed = _ideal(executed) if edit.is_ideal else executed
            widened = len(result) if edit.is_ideal else widened
            result.append(executed._replace(operation=edit.operation, control=edit.control))
        elif widened is not None:
            result[widened] = _joined(result[widened], _ideal(executed))
    return result


def _ideal(executed: Executed) -> Executed:
    kind = executed.operation.kind
    if not (executed.sectors and isinstance(kind, Access | Copy) and kind.bytes):
        return executed._replace(wavefronts=executed.ideal)
    least = WARP * kind.bytes
    wavefronts = min(executed.ideal, math.ceil(least / ROW_BYTES))
    sectors = min(executed.sectors, least / SECTOR_BYTES)
    return executed._replace(wavefronts=wavefronts, ideal=wavefronts, sectors=sectors)


def _joined(kept: Executed, gone: Executed) -> Executed:
    wavefronts = kept.wavefronts + gone.wavefronts
    sectors = kept.sectors + gone.sectors
    return kept._replace(wavefronts=wavefronts, ideal=wavefronts, sectors=sectors)
