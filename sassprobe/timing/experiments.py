"""The launches of mechanisms.cu that `calibrate` times. Each shows one number of a device."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sassprobe.rules.launches import Spelled, parse_launch
from sassprobe.timing.devices import Target

_LARGE = 1 << 27  # words, which are many times any L2


class Experiment(NamedTuple):
    fits: str  # one of a device's `Mechanisms`
    kernel: str
    grid: int
    block: int
    arguments: str = ""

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
    sms = target.model.sm_count
    full, cached = 8 * sms, 1 << 19  # blocks of 256 threads; words that any L2 holds
    yield Experiment("launch_microseconds", "nothing", 1, 32)
    yield Experiment("block_cycles", "nothing", 65536, 32)
    yield Experiment("l1_latency", "chain", 1, 32, chain(1024, 288, 8192))
    yield Experiment("dram_latency", "chain", 1, 32, chain(_LARGE, 4128, 2048))
    yield Experiment("dram_share", "wide_loads", _LARGE // 4096, 256, wide_sweep(_LARGE, 4))
    yield Experiment("dram_mixed_share", "copies", _LARGE // 4096, 256, wide_sweep(_LARGE, 4))
    yield Experiment("l2_read_bytes", "wide_loads", full, 256, wide_sweep(cached, 256))
    yield Experiment("l2_write_bytes", "wide_stores", full, 256, wide_sweep(cached, 256))
    yield Experiment("l2_read_requests", "loads", full, 256, sweep(cached, 0, 0, 32))
    yield Experiment("l2_write_requests", "stores", full, 256, sweep(cached, 0, 0, 32))
    yield Experiment("dram_line_bytes", "loads", full, 256, sweep(_LARGE, 0, 0, 32))
    yield Experiment("float_turn_cycles", "float_atomics", full, 256, sweep(8, 0, 1, 2))
