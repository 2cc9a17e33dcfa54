"""`cycles` and `calibrate`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import options
from sassprobe.cli.output import emit, emit_problems, progress


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.selecting
@options.launch
@options.output("text", "json", "html")
def cycles(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """Predict each loop's cycles without a GPU, and say what bounds them.

    It exits with 2 if a loop cannot be predicted, or if there is none.
    """
    from sassprobe.commands.cycles import predict_cycles
    from sassprobe.report.formats import json
    from sassprobe.report.views.cycles import function_object, render

    selection = options.project_selection(targets, given)
    found, report = predict_cycles(selection, options.toolkit(given), progress)
    if form == "html":
        from sassprobe.report.formats.html import render_cycles

        emit(render_cycles(found), output)
    elif form == "json":
        emit(json.document(tools=report.tools, functions=list(map(function_object, found))), output)
    else:
        emit(render(found), output)
    loops = [loop for predicted in found for loop in predicted.loops]
    is_whole = loops and not any(f.error for f in found) and not any(loop.error for loop in loops)
    return emit_problems(report) or (0 if is_whole else 2)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@options.tools
def calibrate(folder: Path, **given: Any) -> int:
    """Measure the cycle model's numbers on this GPU, and write them to FOLDER/sm_NN.toml.

    It takes a few minutes. To use them, on any machine, set SASSPROBE_TIMING to that folder.
    """
    import statistics

    from sassprobe.loading.calibrations import TIMING_VARIABLE
    from sassprobe.measure import calibration

    folder.mkdir(parents=True, exist_ok=True)
    timing, loops = calibration.calibrate(options.toolkit(given), progress)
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
