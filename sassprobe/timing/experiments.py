"""The launches of mechanisms.cu that `calibrate` times. Each shows one number of a device."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sassprobe.rules.launches import Spelled, parse_launch
from sassprobe.timing.devices import Target

_SMALL, _LARGE = 1 << 19, 1 << 27  # words, which any L2 holds, and which are many times any


class Experiment(NamedTuple):
    fits: str  # one of a device's `Mechanisms`
    kernel: str
    grid: int
    block: int
    arguments: str

    @property
    def name(self) -> str:
        return f"{self.kernel} | {self.grid} | {self.block} | {self.arguments}"

    @property
    def launch(self) -> Spelled:
        given = {"grid": str(self.grid), "block": str(self.block), "args": self.arguments}
        launch = parse_launch(given, Path())
        assert isinstance(launch, Spelled)
        return launch


def sweep(words: int, run: int, stride: int, trips: int) -> str:
    """The arguments of a kernel that visits single words. mechanisms.cu says what they mean."""
    return f"f32[{words}], {words - 1}, {run}, {stride}, {trips}"


def wide_sweep(words: int, trips: int) -> str:
    """Four words at a time, in order. `copies` writes as many again after them."""
    return f"f32[{2 * words}], {words // 4 - 1}, 0, 1, {trips}"


def chain(words: int, stride: int, trips: int) -> str:
    return f"u32[{words}]=0, {words - 1}, {stride}, {trips}"


def experiments(target: Target) -> Iterator[Experiment]:
    """In the order in which they are fitted."""
    sms, streaming = target.model.sm_count, _LARGE // 4096
    full = 8 * sms  # blocks of 256 threads
    beyond = 1 << (target.l2_bytes // 4).bit_length()  # words that just overflow L2
    rows = [
        ("launch_microseconds", "nothing", 1, 32, ""),
        ("block_cycles", "nothing", 65536, 32, ""),
        ("l1_latency", "chain", 1, 32, chain(1024, 288, 8192)),
        ("turnover_cycles", "chain", 8192, 1024, chain(1024, 288, 1)),
        ("turnover_cycles", "chain", 16384, 1024, chain(1 << 24, 1 << 24, 1)),
        ("l1_lines", "cached_loads", full, 256, sweep(8192, 0, 33, 256)),
        ("dram_latency", "chain", 1, 32, chain(_LARGE, 4128, 2048)),
        ("dram_spread", "wide_loads", sms, 64, wide_sweep(_LARGE, 992)),
        ("knee", "chain", 2 * sms, 1024, chain(_LARGE, 2048 * sms, 240)),
        ("knee", "wide_loads", sms, 256, wide_sweep(_LARGE, 248)),
        ("knee", "copies", sms, 256, wide_sweep(_LARGE, 124)),
        ("dram_share", "wide_loads", streaming, 256, wide_sweep(_LARGE, 4)),
        ("dram_mixed_share", "copies", streaming, 256, wide_sweep(_LARGE, 4)),
        ("kept_dirty_share", "copies", beyond // 8192, 256, wide_sweep(beyond // 2, 4)),
        ("dram_line_bytes", "loads", full, 256, sweep(_LARGE, 0, 0, 32)),
        ("l2_share", "loads", full, 256, sweep(beyond, 0, 0, 32)),
        ("l2_read_bytes", "wide_loads", full, 256, wide_sweep(beyond // 8, 256)),
        ("l2_write_bytes", "wide_stores", full, 256, wide_sweep(_SMALL, 256)),
        ("l2_read_requests", "loads", full, 256, sweep(_SMALL, 0, 0, 32)),
        ("l2_write_requests", "stores", full, 256, sweep(_SMALL, 0, 0, 32)),
        ("port_read_bytes", "wide_loads", 1, 1024, wide_sweep(1 << 18, 1024)),
        ("port_write_bytes", "wide_stores", 1, 1024, wide_sweep(1 << 18, 1024)),
        ("atomic_sector_cycles", "float_atomics", full, 256, sweep(_SMALL, 5, 0, 128)),
        ("atomic_request_cycles", "float_atomics", full, 256, sweep(_SMALL, 0, 0, 32)),
        ("slice_turn_cycles", "integer_atomics", full, 256, sweep(1, 0, 1, 2)),
        ("float_turn_cycles", "float_atomics", full, 256, sweep(8, 0, 1, 2)),
    ]
    return map(Experiment._make, rows)
