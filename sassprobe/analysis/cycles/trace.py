"""What a warp runs in one iteration of a loop, and what its accesses cost. No timing is in it."""

from __future__ import annotations

from statistics import fmean
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.path import Path, path_through
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.isa import banks
from sassprobe.isa.occupancy import WARP
from sassprobe.isa.opcodes import group
from sassprobe.sass.effects import access_bytes
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.operation import Operation

FETCH_LINE = 8  # instructions
_FULL_WARP = (1 << WARP) - 1


class Executed(NamedTuple):
    operation: Operation
    control: int  # its bits
    jumps: bool = False
    target: int = 0  # its place in a line of the instruction cache
    closes: bool = False  # it is the back edge
    wavefronts: float = 0  # in the shared-memory banks, for the mean warp
    ideal: float = 0  # without conflicts
    sectors: float = 0


class Trace(NamedTuple):
    executed: list[Executed]
    addresses: list[int]
    path: Path
    warps: int  # those of one block that run the loop
    unknown: list[int]  # the places in `executed` whose conflicts are not known
    unknown_sectors: int  # how many global accesses are taken as coalesced
    is_left_out: bool  # no thread of such a block runs the loop, so all are taken to


def _warps_in(threads: int) -> int:
    return sum(1 for first in range(0, threads.bit_length(), WARP) if threads >> first & _FULL_WARP)


def _least_wavefronts(operation: Operation) -> int:
    from sassprobe.analysis.access_costs import shared_access  # NumPy is slow to import

    access = shared_access(operation)
    return -(-access.size * access.lanes // banks.ROW_BYTES)


def _wavefronts(body: Body, site: Site, warps: int) -> tuple[float, float] | None:
    from sassprobe.analysis import access_costs

    cases = access_costs.wavefronts(body.lanes, site)
    if not isinstance(cases, list):
        return None
    needed = fmean(sum(cost.needed for cost in case) for case in cases)
    return needed / warps, fmean(sum(cost.ideal for cost in case) for case in cases) / warps


def _sectors(body: Body, site: Site, warps: int) -> float | None:
    from sassprobe.analysis import access_costs

    cases = access_costs.sectors_by_warp(body.lanes, site)
    # Where it rests on a pitch that only the run knows, that is taken as aligned.
    return min(map(sum, cases)) / warps if isinstance(cases, list) else None


def _rows(body: Body, site: Site) -> int:
    """How many a warp touches, if its address is lost in a product with a run-time pitch."""
    from sassprobe.analysis import access_costs
    from sassprobe.analysis.lanes.domain import Strided

    address = access_costs.global_address(body.lanes, site)
    multiples = address.multiples if isinstance(address, Strided) else None
    return 0 if multiples is None else len(set(multiples[0, :WARP].tolist()))


def least_sectors(operation: Operation) -> float:
    return WARP * access_bytes(operation.mnemonic) / banks.SECTOR_BYTES


def executed_at(body: Body, site: Site, warps: int) -> tuple[Executed, set[str]]:
    """With the figures that are not known, and so taken at their best. `warps` may run it."""
    operation, unknown = body.operations[site.number], set()
    one = Executed(operation, body.controls[site.number] if body.controls else 0)
    if operation.opcode in group("lane_shared") and not operation.never_runs:
        if (found := _wavefronts(body, site, warps) if warps else None) is None:
            unknown.add("conflicts")
        needed, ideal = found or (_least_wavefronts(operation),) * 2
        one = one._replace(wavefronts=needed, ideal=ideal)
    if operation.opcode in group("lane_global") and not operation.never_runs:
        if (sectors := _sectors(body, site, warps) if warps else None) is None:
            unknown.add("sectors")
            # Each row is a line of its own, and takes a turn of its own.
            rows = _rows(body, site) if warps else 0
            sectors, turns = max(rows, least_sectors(operation)), max(rows, one.wavefronts)
            one = one._replace(wavefronts=turns, ideal=one.ideal + turns - one.wavefronts)
        one = one._replace(sectors=sectors)
    return one, unknown


def trace_of(body: Body, loop: Loop) -> Trace:
    if body.controls is None:
        raise InputError(
            "the listing has no control bits, so its cycles are not known; "
            "use the binary, or a listing with its hex"
        )
    path = path_through(body, loop)
    running = _warps_in(body.lanes.entering(path.nodes[0]))
    executed: list[Executed] = []
    addresses, unknown, unknown_sectors = [], [], 0
    for node, successor in zip(path.nodes, [*path.nodes[1:], path.nodes[0]], strict=True):
        for number in body.graph.spans[node]:
            one, lacking = executed_at(body, Site(node, number), running)
            if "conflicts" in lacking:
                unknown.append(len(executed))
            unknown_sectors += "sectors" in lacking
            executed.append(one)
            addresses.append(number * INSTRUCTION_BYTES)
        if body.graph.is_jump(node, successor):
            target = body.graph.spans[successor].start % FETCH_LINE
            closes = successor == path.nodes[0]
            executed[-1] = executed[-1]._replace(jumps=True, target=target, closes=closes)
    warps = running or -(-body.block.threads // WARP)
    return Trace(executed, addresses, path, warps, unknown, unknown_sectors, not running)
