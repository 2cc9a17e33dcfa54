"""`peak`: what the probes of probes/peak measure, beside what the GPU could do in theory."""

from __future__ import annotations

from dataclasses import dataclass, field

from sassprobe.backends.device import Device
from sassprobe.measure.theory import UNITS, Model, Peak, find_model, model_of
from sassprobe.results import PASS, Report


@dataclass(frozen=True)
class Measured:
    instruction: str
    per_second: float
    per_clock: float | None
    clock_mhz: float


@dataclass(frozen=True)
class Row:
    theory: Peak
    measured: Measured | None = None

    @property
    def share(self) -> float | None:
        """Of the theoretical peak: `rate_share` times `clock_share`."""
        return self._of_theory("per_second")

    @property
    def rate_share(self) -> float | None:
        return self._of_theory("per_clock")

    @property
    def clock_share(self) -> float | None:
        return self._of_theory("clock_mhz")

    def _of_theory(self, figure: str) -> float | None:
        measured, theory = getattr(self.measured, figure, None), getattr(self.theory, figure)
        return float(measured / theory) if measured and theory else None


@dataclass
class Peaks:
    model: Model | None
    device: Device | None
    rows: list[Row]
    report: Report = field(default_factory=Report)


def theory(name: str) -> Peaks:
    model = find_model(name)
    return Peaks(model, None, [Row(peak) for peak in model.peaks.values()])


def peaks_of(device: Device, report: Report) -> Peaks:
    """From the check of probes/peak. A kernel whose rules or arithmetic fail gives no figure."""
    unsound = {result.function for result in report.bad}
    measured: dict[str, list[Measured]] = {}
    for result in report.results:
        if result.status == PASS and result.data and result.function not in unsound:
            figures = {name: result.data[name] for name in Measured.__dataclass_fields__}
            measured.setdefault(result.data["unit"], []).append(Measured(**figures))
    model = model_of(device)
    rows = []
    for unit in UNITS:
        peak = (
            model.peaks[unit]
            if model
            else Peak(unit, None, None, None, "this GPU is not in the table")
        )
        rates = sorted(measured.get(unit, ()), key=lambda rate: -rate.per_second)
        rows += [Row(peak, rate) for rate in rates] or [Row(peak)]
    return Peaks(model, device, rows, report)
