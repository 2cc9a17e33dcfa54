"""Telling an observer, such as the sanitizer, what the runtime does."""

from __future__ import annotations

from sassprobe.emulator.native.language import call
from sassprobe.emulator.state import Warp


def notify(warp: Warp, event: int, number: int = 0) -> bool:
    """False if the observer has reported a fault."""
    observer = warp.launch.observer
    return not observer or call(observer, warp, event, number) != 0
