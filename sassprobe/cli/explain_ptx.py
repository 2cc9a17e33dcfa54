"""The half of `explain` that needs a compiler."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from sassprobe.catalogue import explain as explaining
from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit
from sassprobe.report.formats import json
from sassprobe.report.views.explain import content, render


def explain_ptx(
    text: str, emit_probe: bool, form: str, output: Path | None, given: dict[str, Any]
) -> int:
    toolkit = arguments.toolkit(given)
    found = explaining.explain(text, options.arch_set(given), toolkit)
    if emit_probe:
        emit([explaining.as_probe(found, toolkit)], output)
    elif form == "json":
        emit(json.document(nvcc=str(toolkit.compiler.tool), **content(found)), output)
    else:
        emit([*render(found, given["verbose"]), "", f"ptxas {toolkit.compiler.tool}"], output)
    return found.exit_code
