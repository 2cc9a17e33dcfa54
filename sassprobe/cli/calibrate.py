"""The `calibrate` command."""

from __future__ import annotations

import statistics
from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.errors import InputError
from sassprobe.loading.calibrations import TIMING_VARIABLE
from sassprobe.measure import calibration
from sassprobe.timing import calibration as launch_calibration
from sassprobe.timing.devices import calibration_file

_UNKNOWN = "`time` knows only the GPUs of `peak --theory`, and this is not one of them"


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--only", type=click.Choice(["cycles", "time"]), help="Calibrate just that command.")
@options.tools
def calibrate(folder: Path, only: str | None, **given: Any) -> int:
    """Measure the numbers of `cycles` and `time` on this GPU, and write them to FOLDER.

    It takes a few minutes. To use them, on any machine, set SASSPROBE_TIMING to that folder.
    """
    folder.mkdir(parents=True, exist_ok=True)
    toolkit, timing = arguments.toolkit(given), None
    if only != "time":
        timing, loops = calibration.calibrate(toolkit, progress)
        file = folder / f"sm_{timing.sm}.toml"
        emit(calibration.lines_of(timing), file)
        emit(_summary(file, timing.measured_on, calibration.errors_of(loops, timing)))
    if only != "cycles":
        if found := launch_calibration.calibrate(toolkit, timing, progress):
            target, launches = found
            file = folder / calibration_file(target.model)
            emit(launch_calibration.lines_of(target), file)
            errors = launch_calibration.errors_of(launches, target, timing)
            emit(_summary(file, target.name, errors))
        elif only:
            raise InputError(_UNKNOWN)
        else:
            emit([f"Only `cycles` is calibrated: {_UNKNOWN}."])
    emit([f"To use them, set {TIMING_VARIABLE} to {folder.resolve()}"])
    return 0


def _summary(file: Path, device: str, errors: list[float]) -> list[str]:
    return [
        f"Wrote {file} for {device}.",
        f"On the {len(errors)} timings that it is fitted to, the median error is "
        f"{statistics.median(errors):.1%} and the mean {statistics.fmean(errors):.1%}.",
    ]
