"""How often a warp polls an mbarrier is the emulator's doing: a GPU suspends it instead."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sassprobe.sass.kinds import MBarrier, MBarrierAction
from sassprobe.sass.operation import Operation

_LONGEST_RETRY = 8  # instructions

Path = NDArray[np.uint32]  # the pcs that a warp ran
Places = NDArray[np.int64]


def is_poll(operation: Operation) -> bool:
    kind = operation.kind
    return isinstance(kind, MBarrier) and kind.action is MBarrierAction.TEST


def without_retries(path: Path, polls: list[int]) -> Path:
    """As if each wait had ended at its first poll."""
    if not polls:
        return path.copy()
    for pc in polls:
        places = np.flatnonzero(path == pc)
        path = _without(path, places[:-1], places[1:])

    # ptxas puts the retries out of line, so one trip there and back is left.
    landings = np.flatnonzero(path[1:] != path[:-1] + 1) + 1
    away, back = landings[:-1], landings[1:]
    polled = np.cumsum(np.isin(path, polls))
    is_detour = (path[back] == path[away - 1] + 1) & (polled[back - 1] > polled[away - 1])
    return _without(path, away[is_detour], back[is_detour])


def _without(path: Path, starts: Places, ends: Places) -> Path:
    """Those of these stretches that are as short as a retry."""
    lengths, is_kept = ends - starts, np.ones(len(path), bool)
    for offset in range(_LONGEST_RETRY):
        is_kept[starts[(offset < lengths) & (lengths <= _LONGEST_RETRY)] + offset] = False
    return path[is_kept]
