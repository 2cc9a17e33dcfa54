"""A GPU as the model of a launch sees it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial
from importlib import resources
from typing import Any, NamedTuple

from sassprobe import _toml
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch
from sassprobe.loading.calibrations import read_calibration
from sassprobe.measure.theory import Model, find_model

FORMAT = 1  # of the files that `calibrate` writes


class Mechanisms(NamedTuple):
    """Rates are for one SM in one cycle, and latencies are in cycles."""

    launch_microseconds: float  # of an empty kernel, between two events
    block_cycles: float  # between the starts of two blocks on an SM
    turnover_cycles: float  # from a block's end to the start of the one that takes its place
    l1_latency: float
    l1_lines: float  # whose tags it looks up
    l2_share: float  # of its size, that holds data which all SMs read
    l2_read_bytes: float  # when all SMs ask at once
    l2_read_requests: float
    l2_write_bytes: float
    l2_write_requests: float
    port_read_bytes: float  # between one SM and L2, when the others are idle
    port_write_bytes: float
    atomic_request_cycles: float  # when all SMs spread their atomics
    atomic_sector_cycles: float
    slice_turn_cycles: float  # between atomics in one slice of L2
    float_turn_cycles: float  # between floating-point atomics on one sector
    dram_latency: float
    dram_spread: float  # what the slowest of n lines takes longer, for each factor of e in n
    dram_share: float  # of the peak rate, if it only reads or only writes
    dram_mixed_share: float  # if it does both alike
    dram_line_bytes: float  # the least that it costs to touch a line
    kept_dirty_share: float  # of L2, whose writes need not reach DRAM before the launch ends
    knee: float  # how sharply the time turns from the SMs' to the memory system's


class Target(NamedTuple):
    model: Model
    clock_mhz: float
    dram_bytes_per_second: float
    l1_bytes: int  # with shared memory
    l2_bytes: int
    mechanisms: Mechanisms
    is_calibrated: bool  # or else the mechanisms are another chip's

    @property
    def name(self) -> str:
        return self.model.name

    def runs(self, arch: Arch) -> bool:
        return arch.runs_on(self.model.sm)

    def require_runs(self, arch: Arch) -> None:
        if not self.runs(arch):
            raise InputError(f"the {self.name} cannot run {arch}; it needs sm_{self.model.sm}")


@cache
def _table() -> dict[str, Any]:
    text = resources.files("sassprobe.timing").joinpath("devices.toml").read_text(encoding="utf-8")
    return _toml.loads(text)


def calibration_file(model: Model) -> str:
    return f"{model.name.lower().replace(' ', '-')}.toml"


def shipped_target(model: Model) -> Target:
    table = _table()
    clock, bandwidth = model.peaks["fp32"].clock_mhz, model.peaks["memory"].per_second
    assert clock and bandwidth
    return Target(
        model,
        clock,
        bandwidth,
        table["l1_kib"][str(model.sm)] << 10,
        table["l2_mib"][model.name] << 20,
        Mechanisms(**table["mechanisms"]),
        model.name in table["calibrated"],
    )


def find_target(name: str) -> Target:
    """The names are those of `peak --theory`. What `calibrate` wrote replaces what is shipped."""
    target = shipped_target(find_model(name))
    return read_calibration(calibration_file(target.model), partial(_laid_over, target)) or target


def _laid_over(target: Target, table: Mapping[str, Any]) -> Target:
    if table["format"] > FORMAT:
        raise ValueError("a newer sassprobe wrote it")
    for name, value in {"clock_mhz": table["clock_mhz"], **table["mechanisms"]}.items():
        if name not in (*Mechanisms._fields, "clock_mhz"):
            raise ValueError(f"there is no number called {name}")
        if not 0 < value < 1e6:
            raise ValueError(f"{name} cannot be {value}")
    mechanisms = target.mechanisms._replace(**table["mechanisms"])
    return target._replace(clock_mhz=table["clock_mhz"], mechanisms=mechanisms, is_calibrated=True)
