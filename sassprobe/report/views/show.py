"""`show`: a table of functions, and a function's listing beside its source."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from sassprobe.loading.listings import Listing, Overview
from sassprobe.report.common import plural, printable, table
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.function import METRICS
from sassprobe.sass.instruction import Mnemonic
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
        cuda = f"  CUDA {versions}" if versions else ""
        yield printable(f"{target}  {plural(len(own), 'function')}{cuda}")
        rows = [["kernel", "arch", *METRICS, "mix"]]
        for overview in own:
            name, arch = printable(shorten(overview.function.name, 60)), str(overview.function.arch)
            rows.append([name, arch, *map(_figure, overview.metrics.values()), _mix_text(overview)])
        yield from (f"  {line}" for line in table(rows, right=range(2, 2 + len(METRICS))))


def beside(listing: Listing) -> Iterator[str]:
    """Each instruction's source, where that differs from the previous one's."""
    previous = None
    for instruction, text in listing.lines:
        source = instruction.source
        if source and source != previous:
            yield f"{os.path.basename(source.file)}:{source.line}  {text[:100]}"
        else:
            yield ""
        previous = source


def render_listing(overview: Overview) -> Iterator[str]:
    assert overview.listing
    function, in_loop = overview.function, overview.listing.in_loop
    listing = [line.instruction for line in overview.listing.lines]
    where = f"{overview.target} ({function.part})" if function.part else overview.target
    cuda = f"  CUDA {function.cuda}" if function.cuda else ""
    yield printable(f"{signature(function.symbol)}  {function.arch}{cuda}  {where}")
    yield "  " + ", ".join(f"{name} {_figure(value)}" for name, value in overview.metrics.items())
    yield from (f"  ptxas {printable(note)}" for note in function.notes)
    if in_loop is None:
        yield "  loops are not marked: this listing lacks the targets of its indirect branches"
    elif in_loop:
        yield "  | marks the instructions that are in a loop"
    entries = {i.targets[0]: i.callees[0] for i in listing if i.targets and i.callees}
    width = min(max((len(str(i)) for i in listing), default=0), _WIDEST_INSTRUCTION)
    for instruction, source in zip(listing, beside(overview.listing), strict=True):
        if instruction.address in entries:
            yield printable(f"{signature(entries[instruction.address])}:")
        mark = "|" if in_loop and instruction.address in in_loop else " "
        line = f"  {instruction.address:#06x} {mark} {instruction!s:{width}}  {source}"
        yield printable(line.rstrip())
    yield ""


def function_object(overview: Overview) -> dict[str, Any]:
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
    if overview.listing:
        entry["listing"] = [
            {"address": i.address, "text": str(i), "source": str(i.source) if i.source else None}
            for i, _ in overview.listing.lines
        ]
    return entry
