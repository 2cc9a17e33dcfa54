"""How a command that is not a check reports what it could not read."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

from sassprobe.cli.output import emit
from sassprobe.errors import SassprobeError
from sassprobe.report.common import printable
from sassprobe.report.formats.problems import render_failure
from sassprobe.report.formats.text import failures
from sassprobe.report.skips import skips
from sassprobe.results import Report, Result


def emit_problems(report: Report) -> int:
    """Returns the exit status."""
    bad = report.bad
    remarks = [
        *(f"SKIP {line}" for line in skips(report)),
        *(f"warning: {warning}" for warning in report.warnings),
    ]
    emit([*map(printable, remarks), *failures(bad)], stream=sys.stderr)
    return 2 if bad else 0


def emit_failure(report: Report, form: str, output: Path | None) -> None:
    """In place of a command's report. Standard error gets the text from `emit_problems`."""
    if output or form != "text":
        emit(render_failure(report, form), output)


def replaces_old_output(command: Callable[..., int]) -> Callable[..., int]:
    """A run that fails must not leave an earlier run's report in its output file."""

    @wraps(command)
    def run(*, form: str, output: Path | None, **given: Any) -> int:
        try:
            return command(form=form, output=output, **given)
        except Exception as error:
            if output and str(output) != "-" and os.path.isfile(output):
                with suppress(OSError, SassprobeError):
                    emit_failure(Report([Result.of_error("", str(error))]), form, output)
            raise

    return run
