"""Handing a system call, such as printf, to the host."""

from __future__ import annotations

from sassprobe.emulator.state import Status, Warp


def call_host(warp: Warp, lanes: int) -> int:
    return Status.CALLS_HOST
