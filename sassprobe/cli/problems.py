"""How a command that is not a check reports what it could not read."""

from __future__ import annotations

import sys

from sassprobe.cli.output import emit
from sassprobe.report.common import printable, skips
from sassprobe.report.formats.text import failures
from sassprobe.results import Report


def emit_problems(report: Report) -> int:
    """Returns the exit status."""
    bad = report.bad
    remarks = [
        *(f"SKIP {line}" for line in skips(report)),
        *(f"warning: {warning}" for warning in report.warnings),
    ]
    emit([*map(printable, remarks), *failures(bad)], stream=sys.stderr)
    return 2 if bad else 0
