"""`explain` and `find`: from PTX to SASS, and back."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from sassprobe.cli import options
from sassprobe.cli.output import emit
from sassprobe.errors import InputError

_MOST_RECIPES = 3


@click.command()
@click.argument("ptx", nargs=-1, required=True, metavar="PTX")
@options.arch
@click.option("--emit-probe", is_flag=True, help="Write it out as a probe with rules.")
@options.tools
@options.output("text", "json")
@options.verbose
def explain(
    ptx: tuple[str, ...], emit_probe: bool, form: str, output: Path | None, **given: Any
) -> int:
    """Show what PTX becomes, arch by arch.

    PTX is a bare instruction such as cvt.rni.s8.f32, or a few with operands and semicolons, or - to
    read standard input. It exits with 1 if none of the archs supports it.
    """
    from sassprobe.catalogue import explain as explaining
    from sassprobe.report.formats import json
    from sassprobe.report.views.explain import content, render

    toolkit = options.toolkit(given)
    text = sys.stdin.read() if ptx == ("-",) else " ".join(ptx)
    found = explaining.explain(text, options.arch_set(given), toolkit)
    if emit_probe:
        emit([explaining.as_probe(found, toolkit)], output)
    elif form == "json":
        emit(json.document(nvcc=str(toolkit.compiler.nvcc), **content(found)), output)
    else:
        emit([*render(found, given["verbose"]), "", f"ptxas {toolkit.compiler.nvcc}"], output)
    return 0 if found.supported else 1


@click.command()
@click.argument("pattern")
@options.arch
@click.option("--all", "everything", is_flag=True, help="Every recipe, not only the best three.")
@click.option("--verify", is_flag=True, help="Compile the recipes again, with your toolkit.")
@options.tools
@options.output("text", "json")
def find(
    pattern: str, everything: bool, verify: bool, form: str, output: Path | None, **given: Any
) -> int:
    """Print PTX that gives this SASS, such as F2IP or LDG.128.

    It exits with 1 if the catalogue has no recipe, or one fails --verify.
    """
    from sassprobe.catalogue.index import Index
    from sassprobe.report.views.find import hit_object, near_misses, render
    from sassprobe.rules.pattern import Pattern

    try:
        wanted = Pattern(pattern.strip())
    except InputError as error:
        advice = ". If it is PTX, `sassprobe explain` gives its SASS" if pattern.islower() else ""
        raise InputError(f"{error}{advice}") from None
    index, archs = Index.load(), options.arch_set(given)
    hits = index.find(wanted, archs)
    shown = (
        hits
        if everything
        else [hit for hit in hits if hit.is_aimed == hits[0].is_aimed][:_MOST_RECIPES]
    )
    remarks, status = ([], 0) if hits else (list(near_misses(wanted, archs, index)), 1)
    if verify and hits:
        from sassprobe.catalogue.indexing import verify as compile_again
        from sassprobe.report.common import statement, subject, summary

        report = compile_again(shown, wanted, archs, options.toolkit(given))
        remarks = [f"{r.status.name} {subject(r)}  {statement(r)}" for r in report.bad]
        remarks, status = [*remarks, f"verified: {summary(report)}"], report.exit_code
    if form == "json":
        from sassprobe.report.formats import json

        recipes = list(map(hit_object, shown))
        emit(json.document(toolkit=index.toolkit, recipes=recipes, remarks=remarks), output)
    elif hits:
        notes = [f"// {line}" for remark in remarks for line in remark.split("\n")]
        emit([*render(shown, len(hits) - len(shown), index), *notes], output)
    else:
        emit(remarks, output)
    return status
