"""`show`: a table of functions, and a function's listing beside its source."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from sassprobe.analysis.flow import Region
from sassprobe.errors import InputError
from sassprobe.load.survey import Overview
from sassprobe.report.common import plural, printable, source_text, table
from sassprobe.rules.evaluate import loops
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.function import METRICS, Function, ListedCode
from sassprobe.sass.instruction import Instruction, Mnemonic
from sassprobe.sass.names import shorten, signature

# An instruction counts in the first that it is in.
_MIX = (
    "tensor",
    "fp64",
    "fp32",
    "fp16",
    "convert",
    "special",
    "local",
    "atomic",
    "async",
    "load",
    "store",
    "int",
    "move",
    "branch",
)
_WIDEST_INSTRUCTION = 64


@cache
def _mix_class(mnemonic: Mnemonic) -> str:
    return next((name for name in _MIX if Pattern(f"@{name}").admits(mnemonic)), "other")


def mix(overview: Overview) -> dict[str, int]:
    counts: dict[str, int] = {}
    for mnemonic, count in overview.census.items():
        counts[_mix_class(mnemonic)] = counts.get(_mix_class(mnemonic), 0) + count
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _mix_text(overview: Overview) -> str:
    """The largest classes, and always those that are worth knowing about even if small."""
    shares = [(n, c) for n, c in mix(overview).items() if n not in ("other", "move", "branch")]
    shown = [s for at, s in enumerate(shares) if at < 4 or s[0] in ("tensor", "fp64", "local")]
    return ", ".join(f"{name} {count}" for name, count in shown)


def _figure(value: int | None) -> str:
    return "?" if value is None else str(value)


def render_table(overviews: Sequence[Overview]) -> Iterator[str]:
    targets: dict[str, list[Overview]] = {}
    for overview in overviews:
        targets.setdefault(overview.target, []).append(overview)
    for target, own in targets.items():
        versions = ", ".join(map(str, sorted({o.function.cuda for o in own if o.function.cuda})))
        yield printable(
            f"{target}  {plural(len(own), 'function')}" + f"  CUDA {versions}" * bool(versions)
        )
        rows = [["kernel", "arch", *METRICS, "mix"]]
        for overview in own:
            name, arch = printable(shorten(overview.function.name, 60)), str(overview.function.arch)
            rows.append([name, arch, *map(_figure, overview.metrics.values()), _mix_text(overview)])
        yield from (f"  {line}" for line in table(rows, right=range(2, 2 + len(METRICS))))


class ListedLine(NamedTuple):
    instruction: Instruction
    in_loop: bool | None  # None where the control flow is not known
    beside: str  # its source, where that differs from the previous instruction's


def listed_lines(function: Function) -> list[ListedLine]:
    listing = function.code.listing()
    try:
        in_loop: Region | None = loops(ListedCode(listing, padded=False))
    except InputError:
        in_loop = None
    lines, previous = [], None
    for instruction in listing:
        source, beside = instruction.source, ""
        if source and source != previous:
            beside = f"{os.path.basename(source.file)}:{source.line}  {source_text(source)[:100]}"
        previous = source
        lines.append(
            ListedLine(instruction, in_loop(instruction.address) if in_loop else None, beside)
        )
    return lines


def render_listing(overview: Overview) -> Iterator[str]:
    function, listing = overview.function, overview.function.code.listing()
    where = f"{overview.target} ({function.part})" if function.part else overview.target
    cuda = f"  CUDA {function.cuda}" if function.cuda else ""
    yield printable(f"{signature(function.symbol)}  {function.arch}{cuda}  {where}")
    yield "  " + ", ".join(f"{name} {_figure(value)}" for name, value in overview.metrics.items())
    yield from (f"  ptxas {printable(note)}" for note in function.notes)
    lines = listed_lines(function)
    if any(line.in_loop is None for line in lines):
        yield "  loops are not marked: this listing lacks the targets of its indirect branches"
    elif any(line.in_loop for line in lines):
        yield "  | marks the instructions that are in a loop"
    entries = {i.targets[0]: i.callees[0] for i in listing if i.targets and i.callees}
    width = min(max((len(str(i)) for i in listing), default=0), _WIDEST_INSTRUCTION)
    for instruction, in_loop, beside in lines:
        if instruction.address in entries:
            yield printable(f"{signature(entries[instruction.address])}:")
        line = (
            f"  {instruction.address:#06x} {'|' if in_loop else ' '} {instruction!s:{width}}  "
            f"{beside}"
        )
        yield printable(line.rstrip())
    yield ""


def function_object(overview: Overview, with_listing: bool) -> dict[str, Any]:
    function = overview.function
    opcodes: dict[str, int] = {}
    for mnemonic, count in sorted(overview.census.items()):
        opcodes[mnemonic.opcode] = opcodes.get(mnemonic.opcode, 0) + count
    entry: dict[str, Any] = {
        "target": overview.target,
        "kernel": function.name,
        "symbol": function.symbol,
        "part": function.part,
        "arch": str(function.arch),
        "cuda": str(function.cuda) if function.cuda else None,
        **overview.metrics,
        "mix": mix(overview),
        "opcodes": opcodes,
    }
    if with_listing:
        entry["listing"] = [
            {"address": i.address, "text": str(i), "source": str(i.source) if i.source else None}
            for i in function.code.listing()
        ]
    return entry
