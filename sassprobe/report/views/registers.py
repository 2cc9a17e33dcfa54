"""`show --registers`, for people and for programs."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from sassprobe.commands.show import Listing
from sassprobe.report.common import plural, table
from sassprobe.sass.instruction import INSTRUCTION_BYTES, SourceLine

_BAR = 20


def _place(source: SourceLine) -> str:
    return f"{os.path.basename(source.file)}:{source.line}"


def _source_at(listing: Listing, address: int) -> SourceLine | None:
    return listing.lines[address // INSTRUCTION_BYTES].instruction.source


def summary_lines(listing: Listing) -> Iterator[str]:
    use = listing.registers
    assert use
    if use.peak is None:
        yield f"  the live registers are not known: {use.unknown}"
        return
    most, source = use.live[use.peak], _source_at(listing, use.peak)
    where = f", {_place(source)}" if source else ""
    yield f"  at most {plural(most, 'live register')}, first at {use.peak:#06x}{where}"
    if use.spills is None:
        yield "  what is spilled is not known: only cubins of CUDA 12.9 and later mark spills"
    elif words := len({slot for spill in use.spills for slot in spill.slots}):
        is_reused = sum(line.spilled for line in use.lines) > words
        in_turn = ", and some serve several lines in turn" if is_reused else ""
        yield f"  {plural(words, 'word')} of the stack hold spilled values{in_turn}"
    if not use.lines:
        yield "  it has no source lines; build it with -lineinfo to get them"
        return
    rows = [
        (
            str(line.live),
            "#" * round(_BAR * line.live / max(most, 1)),
            str(line.spilled or ""),
            _place(line.source),
            line.text[:80],
        )
        for line in use.lines
    ]
    heads = ("live", "", "spilled" if use.spills else "", "", "")
    yield from (f"    {row}".rstrip() for row in table([heads, *rows], right=[0, 2]))


def notes(listing: Listing) -> dict[int, str]:
    """For each instruction's address."""
    use = listing.registers
    said = {address: f"{count:3} live" for address, count in use.live.items()} if use else {}
    for spill in (use and use.spills) or ():
        said[spill.definition] += f", spilled at {spill.stores[0]:#06x}"
    return said


def use_object(listing: Listing) -> dict[str, Any]:
    use = listing.registers
    assert use

    def placed(address: int) -> dict[str, Any]:
        source = _source_at(listing, address)
        return {"address": address, "source": str(source) if source else None}

    spills = [{**placed(spill.definition), "stores": spill.stores} for spill in use.spills or ()]
    return {
        "peak": None if use.peak is None else {"live": use.live[use.peak], **placed(use.peak)},
        "lines": [
            {"source": str(line.source), "live": line.live, "spilled": line.spilled}
            for line in use.lines
        ],
        "spilled": None if use.spills is None else spills,
        "unknown": use.unknown or None,
    }
