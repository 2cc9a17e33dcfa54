"""`bench` and `peak`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.cli import options
from sassprobe.cli.output import emit, emit_problems, progress


@click.command(cls=options.CompilingCommand)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options.selecting
@options.output("text", "json", "html")
def bench(targets: tuple[str, ...], form: str, output: Path | None, **given: Any) -> int:
    """Measure the latency and throughput of __device__ probes on the GPU.

    A loop that lost the probe's instructions gives no figure, and the exit status 2.
    """
    from sassprobe.measure.bench import bench as measure
    from sassprobe.report.formats import html, json
    from sassprobe.report.views.bench import content, render

    found = measure(options.project_selection(targets, given), options.toolkit(given), progress)
    forms = {
        "text": render,
        "json": lambda b: json.document(**content(b)),
        "html": html.render_bench,
    }
    emit(forms[form](found), output)
    emit_problems(found.report)
    return found.exit_code


@click.command()
@click.option(
    "--theory", metavar="MODEL", help="Only the theory, for a GPU such as H100. Needs none."
)
@options.tools
@options.output("text", "json", "html")
def peak(theory: str | None, form: str, output: Path | None, **given: Any) -> int:
    """Measure the GPU's peak rates, beside theory, and explain each gap."""
    from sassprobe.catalogue.peak import measure_peaks
    from sassprobe.measure import peak as peaks
    from sassprobe.report.formats import html, json
    from sassprobe.report.views.peak import content, render
    from sassprobe.results import Report

    found = (
        measure_peaks(options.toolkit(given), progress) if theory is None else peaks.theory(theory)
    )
    forms = {
        "text": render,
        "json": lambda p: json.document(**content(p)),
        "html": html.render_peak,
    }
    emit(forms[form](found), output)
    bad = Report(found.report.bad)
    return found.report.exit_code if emit_problems(bad) else 0
