"""Small records that lie side by side, and that a warp uses nearly whole, a field at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sassprobe.analysis import access_costs
from sassprobe.analysis.accesses import Access
from sassprobe.analysis.lanes.coordinates import has_stride
from sassprobe.analysis.lanes.values import Value
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.inspection import Inspection
from sassprobe.sass.kinds import Space

LARGEST_RECORD = 64  # bytes


def is_in_used_records(code: Inspection, access: Access, pitch: int) -> bool:
    """`pitch` is the mean of the bytes from one lane to the next. Lanes may share a record."""
    if not 0 < pitch <= LARGEST_RECORD:
        return False
    roots, loop = code.pointers.roots(access), code.loop_of(access.site)
    by_base: dict[object, list[Access]] = defaultdict(list)
    for other in code.accesses(Space.GLOBAL):
        is_beside = other.writes == access.writes and code.loop_of(other.site) is loop
        if other.base == access.base or (is_beside and code.pointers.roots(other) == roots):
            by_base[other.base].append(other)
    # The copies of an unrolled loop have one pattern, which counts once.
    patterns = {_bytes_used(code, fields, pitch) for fields in by_base.values()}
    return 2 * sum(map(len, patterns)) >= WARP * max(pitch, SECTOR_BYTES)


def _bytes_used(code: Inspection, fields: Sequence[Access], pitch: int) -> frozenset[int]:
    """By the first warp, from its lowest. There are none if its lanes lie further apart."""
    address = access_costs.global_address(code.body.in_step, fields[0].site)
    if not isinstance(address, Value) or has_stride(address):
        return frozenset()
    lanes = address.cases[0, :WARP].view(np.int32)
    if abs(int(np.ptp(lanes)) - pitch * (WARP - 1)) > LARGEST_RECORD:
        return frozenset()
    first = min(field.offset for field in fields)
    own = {field.offset - first + byte for field in fields for byte in range(field.size)}
    starts = (lanes - lanes.min()).tolist()
    return frozenset(start + byte for start in starts for byte in own if byte < LARGEST_RECORD)
