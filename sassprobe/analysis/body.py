"""One function's analyses, each made when it is first needed and from the ones before."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Protocol

from sassprobe.analysis.accesses import Accesses
from sassprobe.analysis.asserted_block import asserted_sides, is_failure
from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.cfg import Graph
from sassprobe.analysis.dominators import Dominators
from sassprobe.analysis.loops import Forest
from sassprobe.analysis.paths import Paths
from sassprobe.analysis.regions import Region
from sassprobe.analysis.roles import LoopRoles
from sassprobe.analysis.ssa import Site, Ssa
from sassprobe.errors import InputError
from sassprobe.isa.control import Control
from sassprobe.isa.occupancy import USUAL_BLOCK, WARP
from sassprobe.isa.opcodes import FLOW, OpcodeSet
from sassprobe.sass.calls import JoinedCode, reached_from
from sassprobe.sass.classify import opcodes_of
from sassprobe.sass.function import Code, Function
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction
from sassprobe.sass.kinds import SpecialRead
from sassprobe.sass.launch import MOST_THREADS, Block, Launch
from sassprobe.sass.operation import Operation

if TYPE_CHECKING:
    from sassprobe.analysis.divergence import Divergence
    from sassprobe.analysis.lanes.coordinates import Coordinates
    from sassprobe.analysis.lanes.solver import Lanes
    from sassprobe.analysis.lanes.trips import FirstTrip, OneBlock

_FAILING = OpcodeSet(("BPT", "CALL"))  # a trap, or the call that a failed assertion makes


class Finder(Protocol):
    def find(self, body: Body) -> Sequence[Instruction]: ...


class Body:
    def __init__(self, function: Function, code: Code | None = None) -> None:
        self.function, self.code = function, code or function.code
        self._makes_calls = bool(function.callees) or function.calls_pointers
        self._operations = cache(self.code.operations)  # with no cycle, a body is freed at once
        self._matching: dict[Finder, set[int]] = {}

    @cached_property
    def _calls(self) -> tuple[Body | None, list[str]]:
        """It never holds this body itself, which would then outlive its last use."""
        functions, unseen = reached_from(self.function)
        return Body(self.function, JoinedCode(functions)) if functions[1:] else None, unseen

    @property
    def with_callees(self) -> Body:
        """With those that were compiled apart from it."""
        return (self._calls[0] or self) if self._makes_calls else self

    @property
    def unseen_callees(self) -> list[str]:
        return self._calls[1] if self._makes_calls else []

    def matching(self, finder: Finder) -> set[int]:
        """The addresses of what a pattern finds, which is worked out once."""
        if finder not in self._matching:
            self._matching[finder] = {instruction.address for instruction in finder.find(self)}
        return self._matching[finder]

    def graph_with(self, marks: Iterable[Instruction]) -> Graph:
        return Graph(self.code.select(FLOW), self.code.size() * INSTRUCTION_BYTES, marks)

    @cached_property
    def graph(self) -> Graph:
        return self.graph_with(())

    @cached_property
    def dominators(self) -> Dominators:
        return Dominators(self.graph)

    @cached_property
    def forest(self) -> Forest:
        return Forest(self.graph)

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.graph, self.dominators, self.forest)

    @cached_property
    def in_loops(self) -> Region:
        return Region(self.graph, self.forest.innermost)

    @cached_property
    def loops(self) -> LoopRoles:
        return LoopRoles(self.forest, self.code, self._operations)

    @cached_property
    def operations(self) -> Sequence[Operation]:
        return self._operations()

    @cached_property
    def ssa(self) -> Ssa:
        return Ssa(self.graph, self.dominators, self.operations)

    @cached_property
    def accesses(self) -> Accesses:
        return Accesses(self.ssa)

    def sites(self, instruction: Instruction) -> list[Site]:
        """One for each call of the subroutine that it is in, and none if nothing reaches it."""
        return self.sites_at(instruction.address)

    def sites_at(self, address: int) -> list[Site]:
        self.graph.require_every_call(address)
        return [Site(node, address // INSTRUCTION_BYTES) for node in self.graph.nodes_at(address)]

    @cached_property
    def controls(self) -> Sequence[int] | None:
        return self.code.controls()

    def control(self, instruction: Instruction) -> Control | None:
        if self.controls is None:
            return None
        bits = self.controls[instruction.address // INSTRUCTION_BYTES]
        return Control.of(bits, instruction.opcode)

    @cached_property
    def exact_block(self) -> Block | None:
        """The user's, the source's, the cubin's own record, or the one that the code asserts."""
        if conflict := self.function.block_conflict:
            raise InputError(conflict)
        if block := self.function.launched_block or self.function.resources.required_block:
            return block
        sides = self._asserted_sides
        if sides and all(axis in sides for axis in range(self._axes)):
            return Block(*(sides.get(axis, 1) for axis in range(3)))
        return None

    @cached_property
    def _asserted_sides(self) -> dict[int, int]:
        if not (self.function.is_kernel and any(map(is_failure, self.code.select(_FAILING)))):
            return {}
        try:
            return asserted_sides(self)
        except InputError:  # then the rule that asked will say what cannot be followed
            return {}

    @cached_property
    def given_block(self) -> Block | None:
        """The exact block, or that of the launch bound."""
        if self.exact_block:
            return self.exact_block
        resources = self.function.resources
        # A launch bound counts threads, and so gives the shape only if that is a line.
        return Block(resources.max_threads) if resources.max_threads and self._axes == 1 else None

    @cached_property
    def _axes(self) -> int:
        reads = self.code.select(opcodes_of(SpecialRead))
        names = {instruction.operands[-1] for instruction in reads}
        return 3 if "SR_TID.Z" in names else 2 if "SR_TID.Y" in names else 1

    @cached_property
    def block(self) -> Block:
        """Without a given one, whole warps along x."""
        if self.given_block:
            return self.given_block
        threads = self.function.resources.max_threads or USUAL_BLOCK
        width = self._asserted_sides.get(0, WARP)
        rows = max(1, threads // width)
        if self._axes == 3 and rows % 2 == 0:
            return Block(width, rows // 2, 2)
        return Block(width, rows) if self._axes > 1 else Block(threads)

    @property
    def assumed_block(self) -> Block | None:
        """The block that lanes are worked out for, if that is only a guess."""
        return None if self.given_block else self.block

    @property
    def _assumptions(self) -> Assumption:
        return Assumption.NONE if self.given_block else Assumption.BLOCK

    @cached_property
    def lanes(self) -> Lanes:
        return self.lanes_of(self.block, self._assumptions)

    @cached_property
    def other_lanes(self) -> list[Lanes]:
        """For shapes that are as likely as the assumed one."""
        if self.given_block or self._axes == 1 or 0 in self._asserted_sides:
            return []
        return [self.lanes_of(Block(16, 16), Assumption.BLOCK)]

    @cached_property
    def widest(self) -> Body | None:
        """With the largest block that it can have, if the assumed one may leave code out."""
        if self.given_block or self.function.resources.max_threads:
            return None
        block = Block(MOST_THREADS) if self._axes == 1 else Block(WARP, MOST_THREADS // WARP)
        return self.with_block(block)

    def with_block(self, block: Block) -> Body:
        body = Body(
            replace(self.function, launch=Launch(block).over(self.function.launch)), self.code
        )
        body.graph, body.dominators, body.forest = self.graph, self.dominators, self.forest
        body.paths, body.ssa, body.accesses = self.paths, self.ssa, self.accesses
        body.exact_block = block  # a trial, which need not fit its launch bound
        return body

    @cached_property
    def first_trip(self) -> FirstTrip:
        from sassprobe.analysis.lanes.trips import FirstTrip

        return FirstTrip(self.ssa, self.paths, self.block, self.function, self._assumptions)

    @cached_property
    def in_step(self) -> Coordinates:
        from sassprobe.analysis.lanes.coordinates import Coordinates

        return Coordinates(self.ssa, self.paths, self.block, self.function, self._assumptions)

    @cached_property
    def sampled_blocks(self) -> list[OneBlock]:
        """The first and the middle block of the user's launch, if there is one."""
        from sassprobe.analysis.lanes.trips import OneBlock

        if (arguments := self.function.launch.arguments) is None:
            return []
        indices = dict.fromkeys([(0, 0, 0), tuple((side - 1) // 2 for side in arguments.grid)])
        parts = self.ssa, self.paths, self.block, self.function
        return [OneBlock(*parts, self._assumptions).at_index(index) for index in indices]

    def lanes_of(self, block: Block, assumptions: Assumption = Assumption.NONE) -> Lanes:
        from sassprobe.analysis.lanes.solver import Lanes  # NumPy is slow to import

        return Lanes(self.ssa, self.paths, block, self.function, assumptions)

    @cached_property
    def divergence(self) -> Divergence:
        from sassprobe.analysis.divergence import Divergence

        return Divergence(self.lanes)
