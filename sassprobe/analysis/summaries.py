"""The analyses as plain data, for a listing or the API to hand out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sassprobe.analysis.accesses import COSTS, has_cost
from sassprobe.analysis.body import Body
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.roles import Role
from sassprobe.errors import InputError
from sassprobe.isa.control import Control
from sassprobe.sass.instruction import Instruction, Mnemonic, SourceLine
from sassprobe.sass.launch import Block


class LoopSummary(NamedTuple):
    name: str  # "1.2" is the second loop within the first
    parent: str | None
    role: Role
    is_main: bool
    address: int
    source: SourceLine | None
    addresses: frozenset[int]  # its inner loops' too
    histogram: Counter[Mnemonic]

    @property
    def depth(self) -> int:
        return self.name.count(".") + 1


def named_loops(body: Body) -> Iterator[tuple[str, Loop]]:
    """Each comes before its inner loops, and once however often its subroutine is called."""

    def named(loops: list[Loop], prefix: str) -> Iterator[tuple[str, Loop]]:
        distinct = {(loop.address, len(loop.region)): loop for loop in loops}
        for number, key in enumerate(sorted(distinct), 1):
            yield f"{prefix}{number}", distinct[key]
            yield from named(distinct[key].children, f"{prefix}{number}.")

    return named([loop for loop in body.forest.loops if loop.parent is None], "")


def summarise_loops(body: Body) -> list[LoopSummary]:
    listing = {instruction.address: instruction for instruction in body.code.listing()}
    main = body.loops.main

    def summary(name: str, loop: Loop) -> LoopSummary:
        addresses = frozenset(filter(listing.__contains__, loop.region.addresses()))
        return LoopSummary(
            name,
            name.rpartition(".")[0] or None,
            body.loops.of(loop),
            main is not None
            and (loop.address, len(loop.region)) == (main.address, len(main.region)),
            loop.address,
            listing[loop.closing].source if loop.closing in listing else None,
            addresses,
            Counter(listing[address].mnemonic for address in addresses),
        )

    return [summary(name, loop) for name, loop in named_loops(body)]


class Cost(NamedTuple):
    """An access's conflicts or sectors."""

    name: str
    low: float | None = None
    high: float | None = None
    unknown: str = ""  # why there is no figure

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"{self.name} unknown: {self.unknown}"
        spread = "" if self.low == self.high else f" to {self.high:.3g}"
        return f"{self.name} {self.low:.3g}{spread}"


class Annotations(NamedTuple):
    """By address."""

    controls: dict[int, Control]
    costs: dict[int, list[Cost]]
    block: Block
    is_assumed: bool


def annotations_of(body: Body) -> Annotations:
    listing = body.code.listing()
    controls = {i.address: control for i in listing if (control := body.control(i))}
    costs = {i.address: found for i in listing if (found := costs_of(i, body))}
    return Annotations(controls, costs, body.block, body.given_block is None)


def costs_of(instruction: Instruction, body: Body) -> list[Cost]:
    names = (name for name in COSTS if has_cost(name, instruction.mnemonic))
    costs = (cost_of(name, instruction, body) for name in names)
    return [cost for cost in costs if cost]


def cost_of(name: str, instruction: Instruction, body: Body) -> Cost | None:
    """The worst over the calls of its subroutine. None if no thread runs it."""
    from sassprobe.analysis import access_costs  # NumPy is slow to import

    measure = access_costs.conflicts if name == "conflicts" else access_costs.sectors
    figures = []
    try:
        for site in body.sites(instruction):
            figure = access_costs.measured(measure, body.lanes, site)
            if isinstance(figure, access_costs.Figure):
                figures.append(figure)
            elif figure is not None:
                return Cost(name, unknown=f"the address {figure}")
    except InputError as error:
        return Cost(name, unknown=str(error))
    if not figures:
        return cost_of(name, instruction, body.widest) if body.widest else None
    return Cost(name, max(figure.low for figure in figures), max(figure.high for figure in figures))
