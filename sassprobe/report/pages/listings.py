"""Listings as a page holds them, and how many it has room for."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

from sassprobe.commands.show import Listing
from sassprobe.report.views.show import innermost_loops, loop_text
from sassprobe.sass.function import Function
from sassprobe.sass.names import signature

_Value = TypeVar("_Value", bound=Hashable)

# A large library has gigabytes of listings, and each cubin takes a run of the disassembler.
LISTED_INSTRUCTIONS, _LISTED_CUBINS = 300_000, 400
_LONGEST_SOURCE = 300


class Pool(dict[_Value, int]):
    """Each distinct value is stored once, and referred to by its number."""

    def __missing__(self, value: _Value) -> int:
        self[value] = len(self)
        return self[value]


def within_room(functions: Iterable[Function]) -> list[Function]:
    """The functions whose listings fit on a page. The first have the first claim."""
    chosen: list[Function] = []
    cubins: set[object] = set()
    room = LISTED_INSTRUCTIONS
    for function in functions:
        size = function.code.size_bound()
        if size <= room and (function.unit in cubins or len(cubins) < _LISTED_CUBINS):
            chosen.append(function)
            cubins.add(function.unit)
            room -= size
    return chosen


def function_data(function: Function, target: str, strings: Pool[str]) -> dict[str, Any]:
    return {
        "signature": strings[signature(function.symbol)],
        "file": strings[f"{target} ({function.part})" if function.part else target],
        "arch": str(function.arch),
    }


def listing_data(listing: Listing, strings: Pool[str]) -> dict[str, Any]:
    """A line is its address, its depth in loops, and its instruction, place and source text."""
    lines, loops, source_text = [], innermost_loops(listing), ""
    previous = None
    for instruction, text, _ in listing.lines:
        address, source = instruction.address, instruction.source
        if source != previous:  # the listing has the text only where it changes
            source_text, previous = text[:_LONGEST_SOURCE], source
        place = f"{os.path.basename(source.file)}:{source.line}" if source else ""
        depth = loops[address].depth if address in loops else 0
        lines.append(
            [address, depth, strings[str(instruction)], strings[place], strings[source_text]]
        )
    titles = [[loop.address, loop.depth, loop_text(loop)] for loop in listing.loops or ()]
    return {"lines": lines, "loops": titles}
