"""What a warp runs in one iteration of a loop, and what its accesses cost. No timing is in it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from sassprobe.analysis import access_costs
from sassprobe.analysis.accesses import Access
from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.cycles.path import Path, warps_in
from sassprobe.analysis.lanes.domain import Strided
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.isa import banks
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import Space
from sassprobe.sass.operation import Operation

FETCH_LINE = 8  # instructions
_MOST_BY_MISALIGNMENT = 2  # times an aligned access's cost


class Executed(NamedTuple):
    operation: Operation
    control: int  # its bits
    jumps: bool = False
    target: int = 0  # its place in a line of the instruction cache
    closes: bool = False  # it is the back edge
    wavefronts: float = 0  # in the shared-memory banks, for the mean warp
    ideal: float = 0  # without conflicts
    sectors: float = 0


class Costed(NamedTuple):
    """An instruction, and which of its costs are not known and so taken at their best."""

    executed: Executed
    lacks_conflicts: bool
    lacks_sectors: bool


class TracedBlock(NamedTuple):
    executed: list[Executed]
    unknown_conflicts: list[int]  # places in `executed`
    unknown_sectors: int


class Trace(NamedTuple):
    executed: list[Executed]
    addresses: list[int]  # a callee that was compiled apart has the address of its call
    sites: list[Site]
    path: Path
    warps: int  # those of one block that run the loop
    unknown_conflicts: list[int]  # places in `executed`
    unknown_sectors: int  # how many global accesses are taken as coalesced


def with_worst_conflicts(executed: Sequence[Executed], places: Collection[int]) -> list[Executed]:
    """As if the accesses at those places had all their lanes in one bank."""
    worst = list(executed)
    for place in places:
        worst[place] = worst[place]._replace(wavefronts=banks.BANKS)
    return worst


def _least_wavefronts(operation: Operation) -> int:
    access = access_costs.shared_access(operation)
    return -(-access.size * access.lanes // banks.ROW_BYTES)


def _wavefronts(body: Body, site: Site, warps: int) -> tuple[float, float] | None:
    cases = access_costs.wavefronts(body.lanes, site)
    if not isinstance(cases, list):
        return None
    needed = [sum(cost.needed for cost in case) for case in cases]
    if _is_open(needed):
        return None
    return fmean(needed) / warps, fmean(sum(cost.ideal for cost in case) for case in cases) / warps


def _sectors(body: Body, site: Site, warps: int) -> float | None:
    cases = access_costs.sectors_by_warp(body.lanes, site)
    if not isinstance(cases, list):
        return None
    # Where it rests on a pitch that only the run knows, that is taken as aligned.
    totals = list(map(sum, cases))
    return None if _is_open(totals) else min(totals) / warps


def _is_open(costs: Sequence[int]) -> bool:
    """Whether the cases differ by more than an alignment explains, as when few lanes may run."""
    return max(costs) > _MOST_BY_MISALIGNMENT * min(costs)


def _rows(body: Body, site: Site) -> int:
    """How many rows a warp touches, if its address has a product with a run-time pitch."""
    address = access_costs.global_address(body.lanes, site)
    multiples = address.multiples if isinstance(address, Strided) else None
    return 0 if multiples is None else len(set(multiples[0, :WARP].tolist()))


def least_sectors(access: Access) -> float:
    return WARP * access.size / banks.SECTOR_BYTES


def costed_at(body: Body, site: Site, warps: int) -> Costed:
    """`warps` of the block may run it."""
    operation = body.operations[site.number]
    executed = Executed(operation, body.controls[site.number] if body.controls else 0)
    lacks_conflicts = lacks_sectors = False
    for access in body.accesses.at(site):
        if access.space is Space.SHARED:
            found = _wavefronts(body, site, warps) if warps else None
            lacks_conflicts = found is None
            needed, ideal = found or (_least_wavefronts(operation),) * 2
            executed = executed._replace(wavefronts=needed, ideal=ideal)
        elif access.space is Space.GLOBAL:
            sectors = _sectors(body, site, warps) if warps else None
            lacks_sectors = sectors is None
            if sectors is None:
                # Each row is a line of its own, and takes a turn of its own.
                rows = _rows(body, site) if warps else 0
                sectors, turns = max(rows, least_sectors(access)), max(rows, executed.wavefronts)
                ideal = executed.ideal + turns - executed.wavefronts
                executed = executed._replace(wavefronts=turns, ideal=ideal)
            executed = executed._replace(sectors=sectors)
    return Costed(executed, lacks_conflicts, lacks_sectors)


class Tracer:
    """It traces the paths of the loop that starts at `header`, and each of their blocks once."""

    def __init__(self, body: Body, header: int, left_out: Collection[int] = ()) -> None:
        """The nodes that are `left_out` take no time."""
        if body.controls is None:
            raise InputError(
                "the listing has no control bits, so its cycles are not known; "
                "use the binary, or a listing with its hex"
            )
        self.body = body
        self.running = len(warps_in(body.lanes.entering(header)))
        self.warps = self.running or -(-body.block.threads // WARP)  # if none runs it, all do
        self._blocks = dict.fromkeys(left_out, TracedBlock([], [], 0))

    def block(self, node: int) -> TracedBlock:
        if node not in self._blocks:
            sites = (Site(node, number) for number in self.body.graph.spans[node])
            costed = [costed_at(self.body, site, self.running) for site in sites]
            self._blocks[node] = TracedBlock(
                [instruction.executed for instruction in costed],
                [place for place, instruction in enumerate(costed) if instruction.lacks_conflicts],
                sum(instruction.lacks_sectors for instruction in costed),
            )
        return self._blocks[node]

    def trace(self, path: Path) -> Trace:
        graph, start = self.body.graph, path.nodes[0]
        end = self.body.function.code.size() * INSTRUCTION_BYTES
        executed: list[Executed] = []
        addresses: list[int] = []
        sites: list[Site] = []
        unknown_conflicts, unknown_sectors = [], 0
        for node, successor in zip(path.nodes, [*path.nodes[1:], start], strict=True):
            block = self.block(node)
            if not block.executed:
                continue
            sites += (Site(node, number) for number in graph.spans[node])
            unknown_conflicts += [len(executed) + place for place in block.unknown_conflicts]
            unknown_sectors += block.unknown_sectors
            executed += block.executed
            for address in graph.addresses(node):
                addresses.append(addresses[-1] if address >= end and addresses else address)
            if successor != ENTRY and graph.is_jump(node, successor):
                target, closes = graph.spans[successor].start % FETCH_LINE, successor == start
                executed[-1] = executed[-1]._replace(jumps=True, target=target, closes=closes)
        return Trace(
            executed, addresses, sites, path, self.warps, unknown_conflicts, unknown_sectors
        )
