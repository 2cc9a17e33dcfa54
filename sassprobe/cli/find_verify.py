"""`find --verify`, the half of `find` that needs a compiler."""

from __future__ import annotations

from typing import Any

from sassprobe.catalogue.find import Findings
from sassprobe.catalogue.indexing import verify
from sassprobe.cli import arguments, options
from sassprobe.report.common import statement, subject, summary


def verify_recipes(findings: Findings, given: dict[str, Any]) -> tuple[list[str], int]:
    """Compiles the recipes again. Returns the remarks to print and the exit status."""
    report = verify(findings, options.arch_set(given), arguments.toolkit(given))
    remarks = [f"{r.status.name} {subject(r)}  {statement(r)}" for r in report.bad]
    return [*remarks, f"verified: {summary(report)}"], report.exit_code
