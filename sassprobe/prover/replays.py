"""A replayed launch as plain data, from which a GPU can repeat it."""

from __future__ import annotations

from typing import Any

import numpy as np

from sassprobe.emulator.memory import Allocation, Memory
from sassprobe.sass.geometry import Geometry

_CHUNK = 16  # bytes; those that are all zeros are left out
_MOST_CHUNKS = 1 << 12


def described(parameters: bytes, geometry: Geometry, memory: Memory) -> dict[str, Any] | None:
    """With the buffers as they are now. None if they hold too much."""
    buffers: dict[Allocation, int] = {}
    pointers = []
    for offset in range(0, len(parameters) - 7, 8):
        address = int.from_bytes(parameters[offset : offset + 8], "little")
        buffer = memory.nearest(address)
        if buffer and 0 <= (within := address - buffer.address) <= len(buffer.contents):
            pointers.append([offset, buffers.setdefault(buffer, len(buffers)), within])
    starts = [np.unique(np.flatnonzero(buffer.contents) // _CHUNK) * _CHUNK for buffer in buffers]
    if sum(map(len, starts)) > _MOST_CHUNKS:
        return None
    return {
        "grid": list(geometry.grid),
        "block": list(geometry.block),
        "shared": geometry.shared,
        "parameters": parameters.hex(),
        "pointers": pointers,  # the offset in the parameters, a buffer, and the offset in that
        "buffers": [
            {
                "name": buffer.name,
                "bytes": len(buffer.contents),
                "chunks": [
                    [at, buffer.contents[at:][:_CHUNK].tobytes().hex()] for at in used.tolist()
                ],
            }
            for buffer, used in zip(buffers, starts, strict=True)
        ],
    }
