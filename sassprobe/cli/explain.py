"""The `explain` command."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from sassprobe.catalogue.index import Index
from sassprobe.catalogue.opcode import describe, sass_pattern
from sassprobe.cli import options
from sassprobe.cli.output import emit
from sassprobe.report.formats import json
from sassprobe.report.views.find import near_pattern
from sassprobe.report.views.opcode import content, render
from sassprobe.rules.pattern import Pattern


@click.command()
@click.argument("ptx", nargs=-1, required=True, metavar="PTX|OPCODE")
@options.arch
@click.option("--emit-probe", is_flag=True, help="Write it out as a probe with rules.")
@options.tools
@options.output("text", "json")
@options.verbose
def explain(
    ptx: tuple[str, ...], emit_probe: bool, form: str, output: Path | None, **given: Any
) -> int:
    """Show what PTX becomes, arch by arch, or say what a SASS opcode does.

    PTX is a bare instruction such as cvt.rni.s8.f32, or a few with operands and semicolons, or - to
    read standard input. It exits with 1 if none of the archs supports it. OPCODE is such as F2I.
    """
    text = sys.stdin.read() if ptx == ("-",) else " ".join(ptx)
    if not emit_probe and (pattern := sass_pattern(text.strip())):
        return _explain_opcode(pattern, form, output, given)
    from sassprobe.cli.explain_ptx import explain_ptx  # a look-up loads no compiler

    return explain_ptx(text, emit_probe, form, output, given)


def _explain_opcode(pattern: Pattern, form: str, output: Path | None, given: dict[str, Any]) -> int:
    index, archs = Index.load(), options.arch_set(given)
    description = describe(pattern, archs, index)
    remarks = [] if description.hits else list(near_pattern(pattern, archs, index))
    if form == "json":
        emit(json.document(**content(description), remarks=remarks), output)
    else:
        emit([*render(description, given["verbose"]), *remarks], output)
    return 0
