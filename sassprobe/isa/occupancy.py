"""How many warps of a kernel fit on one SM."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from sassprobe import _toml

_REGISTERS_PER_SCHEDULER, _SCHEDULERS = 16384, 4
_REGISTER_STEP = 8
USUAL_BLOCK = 128  # threads, where a kernel has no launch bound


@cache
def _limits(sm: int) -> dict[str, int]:
    table = _toml.loads(Path(__file__).with_name("occupancy.toml").read_text("utf-8"))
    row: dict[str, int] = table[
        max((key for key in table if int(key) <= sm), key=int, default="50")
    ]
    return row


def resident_warps(sm: int, registers: int, max_threads: int | None = None, shared: int = 0) -> int:
    limits = _limits(sm)
    allocated = -(-max(registers, 1) // _REGISTER_STEP) * _REGISTER_STEP
    warps = min(limits["warps"], _REGISTERS_PER_SCHEDULER // (32 * allocated) * _SCHEDULERS)
    block_warps = -(-(max_threads or USUAL_BLOCK) // 32)
    blocks = min(warps // block_warps, limits["blocks"])
    if shared:
        reserved = 1024 if sm >= 80 else 0
        blocks = min(blocks, limits["shared"] * 1024 // (shared + reserved))
    return blocks * block_warps
