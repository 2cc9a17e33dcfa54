"""`show`: a table of functions, and a function's listing beside its source."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from sassprobe.analysis.summaries import Annotations, LoopSummary
from sassprobe.commands.show import Listing, Overview
from sassprobe.report.common import identity_of, plural, printable, table
from sassprobe.report.views import registers
from sassprobe.rules.metrics import RESOURCES
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.names import shorten, signature
from sassprobe.targets.triton_cache import shown_label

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


def mix(histogram: Mapping[Mnemonic, int]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for mnemonic, count in histogram.items():
        counts[_mix_class(mnemonic)] = counts.get(_mix_class(mnemonic), 0) + count
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def mix_text(overview: Overview) -> str:
    """The largest classes, and always those that are worth knowing about even if small."""
    shares = [
        (n, c) for n, c in mix(overview.histogram).items() if n not in ("other", "move", "branch")
    ]
    shown = [s for at, s in enumerate(shares) if at < 4 or s[0] in ("tensor", "fp64", "local")]
    return ", ".join(f"{name} {count}" for name, count in shown)


def _figures(overview: Overview) -> dict[str, str]:
    return {
        name: "?" if value is None else f"{value}+" if name in overview.floors else str(value)
        for name, value in overview.metrics.items()
    }


def loop_title(loop: LoopSummary) -> str:
    """`loop 1.2 (main loop) at 0x0120, gemm.cu:41`"""
    role = "main loop" if loop.is_main else "" if loop.role.value == "loop" else loop.role.value
    source = f", {os.path.basename(loop.source.file)}:{loop.source.line}" if loop.source else ""
    return f"loop {loop.name}{f' ({role})' if role else ''} at {loop.address:#06x}{source}"


def loop_text(loop: LoopSummary) -> str:
    shares = ", ".join(f"{name} {count}" for name, count in mix(loop.histogram).items())
    return f"{loop_title(loop)}: {plural(len(loop.addresses), 'instruction')}: {shares}"


def innermost_loops(listing: Listing) -> dict[int, LoopSummary]:
    return {address: loop for loop in listing.loops or () for address in loop.addresses}


def render_table(overviews: Sequence[Overview]) -> Iterator[str]:
    targets: dict[str, list[Overview]] = {}
    for overview in overviews:
        target = shown_label(overview.target, overview.function.name)
        targets.setdefault(target, []).append(overview)
    for target, in_target in targets.items():
        versions = ", ".join(
            map(str, sorted({o.function.cuda for o in in_target if o.function.cuda}))
        )
        cuda = f"  CUDA {versions}" if versions else ""
        yield printable(f"{target}  {plural(len(in_target), 'function')}{cuda}")
        rows = [["kernel", "arch", *RESOURCES, "mix"]]
        for overview in in_target:
            name, arch = printable(shorten(overview.function.name, 72)), str(overview.function.arch)
            rows.append([name, arch, *_figures(overview).values(), mix_text(overview)])
        yield from (f"  {line}" for line in table(rows, right=range(2, 2 + len(RESOURCES))))


def beside(listing: Listing) -> Iterator[str]:
    """Each instruction's source, where that differs from the previous one's."""
    previous = None
    for instruction, text, _ in listing.lines:
        source = instruction.source
        if source and source != previous:
            yield f"{os.path.basename(source.file)}:{source.line}  {text[:100]}"
        else:
            yield ""
        previous = source


def _loop_lines(listing: Listing) -> Iterator[str]:
    return (printable("  " * loop.depth + loop_text(loop)) for loop in listing.loops or ())


def render_loops(overview: Overview) -> Iterator[str]:
    if overview.listing and overview.listing.loops:
        yield ""
        yield printable(f"{shorten(overview.function.name)}  {overview.function.arch}")
        yield from _loop_lines(overview.listing)


def render_listing(overview: Overview) -> Iterator[str]:
    function, listing = overview.function, overview.listing
    assert listing
    target = shown_label(overview.target, function.name)
    where = f"{target} ({function.part})" if function.part else target
    cuda = f"  CUDA {function.cuda}" if function.cuda else ""
    yield printable(f"{signature(function.symbol)}  {function.arch}{cuda}  {where}")
    yield from about_listing(overview)
    yield from map(printable, instruction_lines(listing))
    yield ""


def figures_text(overview: Overview) -> str:
    return ", ".join(f"{name} {figure}" for name, figure in _figures(overview).items())


def about_listing(overview: Overview) -> Iterator[str]:
    """The indented lines between a function's name and its instructions."""
    function, listing = overview.function, overview.listing
    assert listing
    yield f"  {figures_text(overview)}"
    yield from (f"  ptxas {printable(note)}" for note in function.notes or ())
    if listing.loops is None:
        yield "  loops are not marked: this listing lacks the targets of its indirect branches"
    yield from _loop_lines(listing)
    if notes := listing.annotations:
        how = ", assumed; give the real one with --block" if notes.is_assumed else ""
        yield f"  conflicts and sectors are for a block of {notes.block} threads{how}"
    if listing.registers:
        yield from map(printable, registers.summary_lines(listing))


def instruction_notes(listing: Listing) -> list[str]:
    """For each instruction: what --registers and --annotate add, or an empty text."""
    live, notes = registers.notes(listing), []
    for line in listing.lines:
        address = line.instruction.address
        parts = live.get(address), _annotation(listing.annotations, address)
        notes.append(" ".join(filter(None, parts)))
    return notes


def instruction_lines(listing: Listing) -> Iterator[str]:
    instructions = [line.instruction for line in listing.lines]
    entries = {i.targets[0]: i.callees[0] for i in instructions if i.targets and i.callees}
    headers: dict[int, list[LoopSummary]] = {}
    for loop in listing.loops or ():
        headers.setdefault(loop.address, []).append(loop)
    loops = innermost_loops(listing)
    deepest = max((loop.depth for loop in loops.values()), default=1)
    width = min(max((len(str(i)) for i in instructions), default=0), _WIDEST_INSTRUCTION)
    notes = instruction_notes(listing)
    notes_width = min(max(map(len, notes), default=0), _WIDEST_INSTRUCTION)

    for instruction, note, source in zip(instructions, notes, beside(listing), strict=True):
        address = instruction.address
        if address in entries:
            yield f"{signature(entries[address])}:"
        yield from (f"  {loop_title(loop)}:" for loop in headers.get(address, ()))
        bars = "|" * (loops[address].depth if address in loops else 0)
        note = f"{note:{notes_width}}  " if notes_width else ""
        yield f"  {address:#06x} {bars:{deepest}} {instruction!s:{width}}  {note}{source}".rstrip()


def _annotation(annotations: Annotations | None, address: int) -> str:
    if annotations is None:
        return ""
    control = annotations.controls.get(address)
    parts = [f"[{control}]" if control else "", *map(str, annotations.costs.get(address, ()))]
    return " ".join(filter(None, parts))


def _loop_object(loop: LoopSummary) -> dict[str, Any]:
    return {
        "name": loop.name,
        "parent": loop.parent,
        "depth": loop.depth,
        "kind": loop.role.value,
        "main": loop.is_main,
        "address": loop.address,
        "source": str(loop.source) if loop.source else None,
        "instructions": len(loop.addresses),
        "mix": mix(loop.histogram),
    }


def _line_objects(listing: Listing) -> Iterator[dict[str, Any]]:
    loops, notes = innermost_loops(listing), listing.annotations
    for instruction, _, _ in listing.lines:
        address, source = instruction.address, instruction.source
        entry: dict[str, Any] = {
            "address": address,
            "text": str(instruction),
            "source": str(source) if source else None,
            "loop": loops[address].name if address in loops else None,
        }
        if listing.registers:
            entry["live"] = listing.registers.live.get(address)
        if notes and address in notes.controls:
            entry["control"] = notes.controls[address]._asdict()
        for cost in notes.costs.get(address, ()) if notes else ():
            entry[cost.name] = {"low": cost.low, "high": cost.high, "unknown": cost.unknown or None}
        yield entry


def function_object(overview: Overview, with_listing: bool) -> dict[str, Any]:
    function = overview.function
    opcodes: dict[str, int] = {}
    for mnemonic, count in sorted(overview.histogram.items()):
        opcodes[mnemonic.opcode] = opcodes.get(mnemonic.opcode, 0) + count
    entry: dict[str, Any] = {
        "target": overview.target,
        **identity_of(function),
        "part": function.part,
        "arch": str(function.arch),
        "cuda": str(function.cuda) if function.cuda else None,
        **overview.metrics,
        "mix": mix(overview.histogram),
        "opcodes": opcodes,
    }
    if listing := overview.listing:
        entry["loops"] = None if listing.loops is None else list(map(_loop_object, listing.loops))
    if listing and with_listing:
        entry["listing"] = list(_line_objects(listing))
        if listing.registers:
            entry["live_registers"] = registers.use_object(listing)
        if notes := listing.annotations:
            entry["block"] = {"shape": list(notes.block), "assumed": notes.is_assumed}
    return entry
