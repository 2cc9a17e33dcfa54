"""The memory of a known launch: each address is in a known buffer, whose contents are terms."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from sassprobe.emulator.launch import Launch
from sassprobe.emulator.memory import Allocation
from sassprobe.emulator.runtime.addressing import IN_WINDOW
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import Expr, Op, const
from sassprobe.prover.code import Row
from sassprobe.prover.memory import Memory, Region, Request
from sassprobe.prover.run import Run
from sassprobe.prover.samples import value_in
from sassprobe.sass.kinds import Space
from sassprobe.semantics.meaning import Special

Contents = Mapping[Allocation, Callable[[int], Expr]]  # a word of each that varies, by its number


def stored_word(allocation: Allocation, number: int) -> Expr:
    return const(int.from_bytes(allocation.contents[4 * number : 4 * number + 4], "little"))


class Buffers(Memory):
    def __init__(
        self, run: Run, launch: Launch, window: Callable[[Special], Expr], contents: Contents
    ) -> None:
        super().__init__(run, launch, window)
        self._contents = contents
        self.regions: dict[Allocation, Region] = {}
        self._places: dict[tuple[Space, Expr, bool], tuple[Region, Expr]] = {}  # known addresses
        self._read_only = launch.temporaries[0], launch.module.user_bank
        self._nowhere = self.shared = Region(run, 0, const)

    def region(self, allocation: Allocation) -> Region:
        if allocation not in self.regions:
            first = self._contents.get(allocation) or (lambda n: stored_word(allocation, n))
            self.regions[allocation] = Region(self.run, len(allocation.contents), first)
        return self.regions[allocation]

    def locate(self, request: Request, writes: bool) -> tuple[Region, Expr]:
        """Its region, and its offset there."""
        key = request.space, request.address, writes
        if request.address.op is not Op.CONST:
            return self._located(request, writes)
        if key not in self._places:
            self._places[key] = self._located(request, writes)
        region, offset = self._places[key]
        return self.shared if request.space is Space.SHARED else region, offset

    def _located(self, request: Request, writes: bool) -> tuple[Region, Expr]:
        address = request.address
        if request.space is Space.SHARED:
            return self.shared, address & IN_WINDOW
        if request.space is not Space.GLOBAL:
            raise Unfinished(f"the prover cannot follow accesses to {request.space.value} memory")
        if address.op is Op.CONST:
            typical = address.detail
        else:  # for any other input, it must stay in the same buffer
            samples = self.run.decider.samples
            sample = samples.witness(self.run.conditions.truth(request.condition))
            typical = value_in(samples[address], sample or 0)
        allocation = self.launch.module.memory.nearest(typical)
        if allocation is None or (writes and allocation in self._read_only):
            return self._nowhere, address
        return self.region(allocation), address - allocation.address

    def load_visible(self, request: Request) -> Row:
        region, offset = self.locate(request, writes=False)
        return region.load(offset, request)

    def store_visible(self, request: Request, words: Row) -> None:
        region, offset = self.locate(request, writes=True)
        region.store(offset, request, words)
