"""The `calibrate` command."""

from __future__ import annotations

import statistics
from pathlib import Path
from typing import Any

import click

from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit, progress
from sassprobe.loading.calibrations import TIMING_VARIABLE
from sassprobe.measure import calibration


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@options.tools
def calibrate(folder: Path, **given: Any) -> int:
    """Measure the cycle model's numbers on this GPU, and write them to FOLDER/sm_NN.toml.

    It takes a few minutes. To use them, on any machine, set SASSPROBE_TIMING to that folder.
    """
    folder.mkdir(parents=True, exist_ok=True)
    timing, loops = calibration.calibrate(arguments.toolkit(given), progress)
    file = folder / f"sm_{timing.sm}.toml"
    emit(calibration.lines_of(timing), file)
    errors = calibration.errors_of(loops, timing)
    emit(
        [
            f"Wrote {file} for {timing.measured_on}.",
            f"On the {len(errors)} timings that it is fitted to, the median error is "
            f"{statistics.median(errors):.1%} and the mean {statistics.fmean(errors):.1%}.",
            f"To use it, set {TIMING_VARIABLE} to {folder.resolve()}",
        ]
    )
    return 0
