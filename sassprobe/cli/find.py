"""The `find` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sassprobe.catalogue import find as finding
from sassprobe.catalogue.index import Index
from sassprobe.cli import options
from sassprobe.cli.output import emit
from sassprobe.report.views import find as view


@click.command()
@click.argument("query", nargs=-1, required=True, metavar="PATTERN|WORDS")
@options.arch
@click.option("--all", "everything", is_flag=True, help="Every recipe, not only the best three.")
@click.option("--verify", is_flag=True, help="Compile the recipes again, with your toolkit.")
@options.tools
@options.output("text", "json")
def find(
    query: tuple[str, ...],
    everything: bool,
    verify: bool,
    form: str,
    output: Path | None,
    **given: Any,
) -> int:
    """Print the CUDA and PTX that give some SASS, or that do some job.

    PATTERN is such as F2IP or LDG.128. WORDS are such as int8, division or pack half, or a recipe's
    name. It exits with 1 if the catalogue has no recipe, or one fails --verify.
    """
    index, archs = Index.load(), options.arch_set(given)
    findings = finding.find(" ".join(query), archs, everything, index)
    remarks = list(view.remarks(findings, archs, index))
    status = 0 if findings.shown else 1
    if verify and findings.shown:
        from sassprobe.cli.find_verify import verify_recipes  # a look-up loads no compiler

        verified, status = verify_recipes(findings, given)
        remarks += verified
    if form == "json":
        from sassprobe.report.formats import json  # it brings in all that a check reports

        recipes = view.recipe_objects(findings)
        emit(json.document(toolkit=index.toolkit, recipes=recipes, remarks=remarks), output)
    elif findings.shown:
        notes = [f"// {line}" for remark in remarks for line in remark.split("\n")]
        emit([*view.render(findings, index), *notes], output)
    else:
        emit(remarks, output)
    return status
