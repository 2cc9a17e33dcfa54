"""One `equals`, `faster` or `run` on one compiled function."""

from __future__ import annotations

from dataclasses import dataclass

from sassprobe.backends.device import Device
from sassprobe.probe.build import Build
from sassprobe.probe.directives import Probe
from sassprobe.probe.harness import (
    Subject,
)
from sassprobe.results import Origin, Result, Status
from sassprobe.rules.steps import GpuStep
from sassprobe.sass.function import Function


@dataclass(frozen=True, eq=False)
class Step:
    target: str
    function: Function
    probe: Probe
    build: Build
    assertion: GpuStep
    origin: Origin

    @property
    def subject(self) -> Subject:
        return Subject(self.function, self.probe)

    @property
    def cubin(self) -> bytes:
        symbol = self.function.symbol
        return next(image for image, held in self.build.origins.items() if symbol in held).read()

    def runs_on(self, device: Device | str) -> bool:
        return isinstance(device, Device) and self.function.arch.runs_on(device.sm)

    def result(self, status: Status, message: str, applies: bool = True) -> Result:
        return Result(
            self.target,
            self.assertion,
            status,
            self.function,
            self.origin,
            message=message,
            applies=applies,
        )
