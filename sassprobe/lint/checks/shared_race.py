"""A shared read and write by different warps with no barrier between, where the addresses prove it.

Warps run in any order, so the read may see the old value or the new. This takes in a loop that
lacks its second barrier, and a wait for cp.async that no barrier follows.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.cfg import reach
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site, opposite
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.events import Events
from sassprobe.lint.findings import AssumedBlock, Finding, Remark, Skip
from sassprobe.lint.footprints import Footprint, Footprints
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.launch import Block

_READS, _WRITES = ("LDS", "LDSM"), ("STS", "STSM", "LDGSTS")
# Any of these may be how the warps take turns.
_ORDERING = ("BAR", "SYNCS", "ARRIVES", "UCGABAR_WAIT", "ATOMS", "MEMBAR", "NANOSLEEP")
_WITHIN_WARP = ("WARPSYNC", "NOP")  # what __syncwarp becomes
_RESERVED, _FIRST_WITH_RESERVED = 1024, 90  # bytes below a kernel's own
_LINES = [Block(threads) for threads in (64, 128, 256, 512, 1024)]
_PLANES = [Block(16, 16), Block(32, 8), Block(32, 32)]
_FEW_ACCESSES = 300  # for which other blocks are tried
_PADDING = 16  # bytes that the stores may leave over


def find(code: Inspection) -> Iterator[Remark]:
    if code.has("STS", "STSM", "LDGSTS") and code.body.assumed_block:
        yield AssumedBlock(code.body.assumed_block)
    if not (code.has(*_READS) and code.has(*_WRITES) and code.function.is_kernel):
        return
    # Without a known block, code that orders only a warp may be meant for just one.
    search = _Search(code, _ORDERING if code.body.given_block else (*_ORDERING, *_WITHIN_WARP))
    if not search.has_pairs():
        return
    if code.function.launch.block or code.function.resources.required_block:
        yield from search.races()
        return
    # A wrong block makes races of its own, and a launch bound is only the most that it can be.
    if code.body.given_block and search.fills_its_memory():
        yield from search.races()
        return
    is_flat = code.body.block.y == 1
    is_worth_trying = search.is_small and code.function.resources.shared
    for block in (_LINES if is_flat else _PLANES) if is_worth_trying else ():
        if (other := search.with_block(block)).fills_its_memory():
            advice = f"This is for a block of {block}, the smallest that fills its shared memory."
            yield from (_advised(each, advice) for each in other.races())
            return
    seen = list(search.races())
    if any(isinstance(each, Finding) for each in seen):
        two_warps = search.with_block(_LINES[0])
        is_plausible = is_flat and search.fits() and not two_warps.has_colliding_stores()
        seen = [each for each in two_warps.races() if is_plausible and isinstance(each, Finding)]
        yield Skip("whether its warps race depends on the block")
    yield from seen


def _advised(seen: Finding | Skip, advice: str) -> Finding | Skip:
    return seen._replace(advice=advice) if isinstance(seen, Finding) else seen


class _Search:
    def __init__(self, code: Inspection, ordering: tuple[str, ...]) -> None:
        self._code, self._ordering = code, ordering
        self._reads = Events(code, *_READS, *ordering)
        self._writes = Events(code, *_WRITES, *ordering)
        self._waits = Events(code, "DEPBAR")
        self._unordered: dict[object, list[Site]] = {}
        self._accesses = set(code.sites(*_READS, *_WRITES))
        self._always, self._on_first_trip = Footprints(code), Footprints(code, code.body.first_trip)
        self._at_most = Footprints(code, everyone=True)
        self._on_second_trip: dict[Loop, Footprints] = {}

    def with_block(self, block: Block) -> _Search:
        return _Search(Inspection(self._code.body.with_block(block)), self._ordering)

    @property
    def is_small(self) -> bool:
        return len(self._accesses) <= _FEW_ACCESSES

    def has_pairs(self) -> bool:
        """Whether any access follows one of the other kind with no barrier."""
        return any(self._following(first, self._when_done(first)) for first in self._accesses)

    def _known(self, *opcodes: str) -> list[Footprint]:
        footprints = map(self._always.__getitem__, self._code.sites(*opcodes))
        return [each for each in footprints if each and each.mask]

    def _room(self, footprints: list[Footprint]) -> int:
        """What these leave at the end of the kernel's static shared memory."""
        start = _RESERVED if self._code.sm >= _FIRST_WITH_RESERVED else 0
        end = start + (self._code.function.resources.shared or 0)
        return end - max((each.high for each in footprints), default=start)

    def fits(self) -> bool:
        is_dynamic = not self._code.function.resources.shared
        return is_dynamic or self._room(self._known(*_READS, *_WRITES)) >= 0

    def has_colliding_stores(self) -> bool:
        """Whether warps store rows over one another, as in a block of the wrong shape."""
        return any(
            each.mask.bit_count() > WARP
            and sum(warp.bit_count() for warp in each.by_warp) > each.mask.bit_count()
            for each in self._known(*_WRITES)
        )

    def fills_its_memory(self) -> bool:
        size = self._code.function.resources.shared
        if not size or not 0 <= self._room(self._known(*_WRITES)) <= min(_PADDING, size // 4):
            return False
        return self.fits() and not self.has_colliding_stores()

    def _orders(self, site: Site) -> bool:
        return self._code[site].opcode in self._ordering

    def races(self) -> Iterator[Finding | Skip]:
        code = self._code
        reported: set[Site] = set()
        for first in sorted(self._accesses):
            is_read, starts = code[first].opcode in _READS, self._when_done(first)
            doubt = ""
            for second in self._following(first, starts):
                read, write = (first, second) if is_read else (second, first)
                if read in reported:
                    continue
                earlier, later = self._at_most[first], self._at_most[second]
                if earlier and later and not earlier.overlaps(later):
                    continue
                earlier, later = self._always[first], self._always[second]
                if not (earlier and later):
                    doubt = f"the address of {at(first)} or {at(second)} depends on the run"
                    earlier, later = self._on_early_trips(first, second)
                if not (earlier and later):
                    break
                wanted, written = (earlier, later) if is_read else (later, earlier)
                if not wanted.reads_from_other_warps(written):
                    continue
                if any(self._may_be_ordered(start, second) for start in starts):
                    doubt = f"whether a barrier follows {at(first)} depends on the run"
                    break
                reported.add(read)
                summary = (
                    f"One warp's {code[read].opcode} at {at(read)} reads a word that another's "
                    f"{code[write].opcode} at {at(write)} "
                    f"{'then overwrites' if is_read else 'writes'}, with no barrier between."
                )
                yield code.finding([second, first], summary, "barrier_between")
            if doubt:
                yield Skip(doubt)

    def _following(self, first: Site, starts: list[Site]) -> list[Site]:
        """The accesses of the other kind that no barrier need come before."""
        events = self._writes if self._code[first].opcode in _READS else self._reads
        key = events, *map(events.after, starts)
        if key not in self._unordered:
            reached = events.until(starts, self._orders)
            self._unordered[key] = [site for site in reached if site in self._accesses]
        return self._unordered[key]

    def _when_done(self, access: Site) -> list[Site]:
        """A barrier counts for a cp.async only after a wait."""

        def is_wait(site: Site) -> bool:
            operation = self._code[site]
            return operation.opcode == "DEPBAR" and operation.operands[0].text == "SB0"

        if self._code[access].opcode != "LDGSTS":
            return [access]
        return list(filter(is_wait, self._waits.until([access], is_wait)))

    def _on_early_trips(
        self, first: Site, second: Site
    ) -> tuple[Footprint | None, Footprint | None]:
        """Where they go on trips between which no barrier comes."""
        body = self._code.body
        inner = body.forest.innermost.get(first.node)
        loops = list(inner.outwards()) if inner else []
        left = [loop for loop in loops if second.node not in loop.nodes]
        barriers = self._code.sites(*self._ordering) if left else ()
        if any(node in left[-1].nodes for node, _ in barriers):
            return None, None
        earlier, common = self._on_first_trip[first], loops[len(left) :]
        if not common or not earlier or self._is_on_one_trip(first, second, common[0]):
            return earlier, self._on_first_trip[second]
        loop = common[0]
        if self._is_on_one_trip(second, first, loop):
            if loop not in self._on_second_trip:
                self._on_second_trip[loop] = Footprints(self._code, body.second_trip(loop))
            return earlier, self._on_second_trip[loop][second]
        return None, None

    def _is_on_one_trip(self, earlier: Site, later: Site, loop: Loop) -> bool:
        if earlier.node == later.node:
            return earlier < later
        graph = self._code.body.graph
        barred = {*loop.headers, *(outside for _, outside in loop.exits)}
        return later.node in reach(graph.successors[earlier.node], graph.successors, barred)

    def _may_be_ordered(self, first: Site, second: Site) -> bool:
        """Whether a barrier lies on some path between them, or only one of the two runs."""
        body = self._code.body
        guard = body.ssa.guard(first)
        if guard and body.ssa.guard(second) == opposite(guard):
            return bool(body.lanes.predicate(first, self._code[first].guard).open)

        def passed(site: Site, is_ordered: bool) -> bool | None:
            return None if site in (first, second) else is_ordered or self._orders(site)

        opcodes = self._code[first].opcode, self._code[second].opcode
        events = Events(self._code, *opcodes, *self._ordering)
        return (second, True) in events.walk([first], False, passed)


CHECK = Check("shared-race", Severity.WRONG, __doc__, find)
