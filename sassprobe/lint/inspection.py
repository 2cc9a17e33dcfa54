"""The questions that several checks ask of a function's analyses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, compress, repeat

from sassprobe.analysis.accesses import Access, sides_of
from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.lanes.activity import Running
from sassprobe.analysis.lanes.threads import PredicateMask
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.pointers import Pointers
from sassprobe.analysis.roles import Role
from sassprobe.analysis.ssa import Definition, Site, Written, is_copy
from sassprobe.errors import InputError
from sassprobe.lint.findings import Finding, Heat
from sassprobe.lint.workload import Workload, global_bytes
from sassprobe.sass import kinds
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import Branch, Flow, InstructionKind, Space, SpaceTest
from sassprobe.sass.operands import Kind, Operand, is_predicate
from sassprobe.sass.operation import Operation

_LONGEST_SLICE = 600  # instructions
_LOOPED_SHARE = 0.25  # of a function's instructions
_MOVING_DATA = kinds.Access, kinds.Copy
KindTest = Callable[[InstructionKind], bool]


class Inspection:
    def __init__(self, body: Body) -> None:
        self.body, self.function, self.sm = body, body.function, body.function.arch.number
        self._accesses: dict[Space, list[Access]] = {}

    def __getitem__(self, site: Site) -> Operation:
        return self.body.operations[site.number]

    def of_kind(self, *classes: type) -> list[Operation]:
        """Wherever they lie. This is quick, since it needs no graph."""
        operations = self.body.operations
        return [operations[number] for number in self._numbers_of_kind(classes)]

    def sites_of_kind(self, *classes: type) -> list[Site]:
        return self._authors_sites(self._numbers_of_kind(classes))

    def _numbers_of_kind(self, classes: tuple[type, ...]) -> list[int]:
        found = compress(self._numbers, map(isinstance, self._kinds, repeat(classes)))
        return sorted(chain.from_iterable(found))

    def _authors_sites(self, numbers: list[int]) -> list[Site]:
        """The first copy of each that is not in a library."""
        if not numbers:
            return []
        operations, copies, library = self.body.operations, self.body.graph.copies, self._library
        sites = []
        for number in numbers:
            for node in () if operations[number].never_runs else copies[number]:
                if node not in library:
                    sites.append(Site(node, number))
                    break
        return sites

    @cached_property
    def _numbers(self) -> list[list[int]]:
        """Those of the instructions of each distinct mnemonic."""
        numbers = defaultdict(list)
        for number, operation in enumerate(self.body.operations):
            numbers[id(operation.kind)].append(number)  # each mnemonic has one such object
        return list(numbers.values())

    @cached_property
    def _kinds(self) -> list[InstructionKind]:
        """Each distinct mnemonic's."""
        return [self.body.operations[numbers[0]].kind for numbers in self._numbers]

    def contains(self, test: KindTest) -> bool:
        """Anywhere in its code. This is quick, since it needs no graph."""
        return any(map(test, self._kinds))

    def numbers_of(self, test: KindTest) -> list[int]:
        """Of all such instructions, in order, also of those in a library's slow paths."""
        return sorted(chain.from_iterable(compress(self._numbers, map(test, self._kinds))))

    def select(self, test: KindTest) -> list[Site]:
        """Those that can run and that the author wrote, unlike a library's slow paths. In order."""
        return self._authors_sites(self.numbers_of(test))

    def accesses(self, space: Space) -> list[Access]:
        """The loads, stores and copies there that `select` would give, without atomics."""
        if space not in self._accesses:
            sites = self.select(partial(_has_side_in, space))
            found = (access for site in sites for access in self.body.accesses.at(site))
            self._accesses[space] = [
                a for a in found if a.space is space and not (a.reads and a.writes)
            ]
        return self._accesses[space]

    def without_space_arms(self, accesses: list[Access]) -> list[Access]:
        """A generic atomic has an arm for each space, which runs only for a pointer to it."""
        graph, dominates = self.body.graph, self.body.dominators.dominates
        users = {user for test in self.sites_of_kind(SpaceTest) for user in self.users(test)}
        arms = [
            side
            for branch in users
            if isinstance(self[branch].kind, Branch)
            for side in graph.successors[branch.node]
            if graph.predecessors[side] == [branch.node]
        ]
        rest = (access for access in accesses if access.site not in users)
        return [a for a in rest if not any(dominates(arm, a.site.node) for arm in arms)]

    @cached_property
    def pointers(self) -> Pointers:
        return Pointers(self.body.ssa, self.function.arch)

    @cached_property
    def workload(self) -> Workload:
        return Workload(self.body, self._slow_paths, self.numbers_of(lambda k: global_bytes(k) > 0))

    def running(self, site: Site) -> Running:
        """Which threads run an instruction, and how many of a warp can do so together."""
        return self.body.lanes.activity.at(site, self.body.lanes)

    def open_conditions(self, site: Site) -> list[PredicateMask]:
        """Those by which the run decides whether a thread gets to an instruction."""
        body, lanes, node = self.body, self.body.lanes, site.node
        conditions = [lanes.predicate(site, self[site].guard)]
        while node != ENTRY:
            parent = body.dominators.parent[node]
            if not lanes.paths.always_follows(node):
                exits = [parent] if body.graph.jump(parent) else []  # which is no branch
                conditions += map(lanes.taken, {*exits, *lanes.paths.branches_above(node)})
            node = parent
        may_run = lanes.running(site)
        return [condition for condition in conditions if condition.open & may_run]

    def is_library(self, node: int) -> bool:
        return node in self._library

    @cached_property
    def _library(self) -> set[int]:
        return self._slow_paths | self.body.graph.in_helpers

    @cached_property
    def _slow_paths(self) -> set[int]:
        """Their loops, and what can be reached only through those."""
        body = self.body
        slow = (loop for loop in body.forest.loops if body.loops.of(loop) is Role.SLOW_PATH)
        nodes = {loop.headers[0] for loop in slow if not body.graph.is_in_helper(loop.headers[0])}
        for node in body.forest.order if nodes else ():
            if body.dominators.parent[node] in nodes:
                nodes.add(node)
        return nodes

    @cached_property
    def calls(self) -> list[tuple[Site, str]]:
        """With each callee's name."""
        sites = self.select(lambda kind: isinstance(kind, Branch) and kind.flow is Flow.CALL)
        jumps = ((site, self.body.graph.jump(site.node)) for site in sites)
        return [(site, name) for site, call in jumps if call for name in call.callees]

    def loop_of(self, site: Site) -> Loop | None:
        """The innermost one that does work."""
        inner = self.body.forest.innermost.get(site.node)
        around = inner.outwards() if inner else ()
        return next((loop for loop in around if self.body.loops.of(loop) is Role.WORK), None)

    def heat(self, site: Site) -> Heat:
        loop = self.loop_of(site)
        if loop is None:
            return Heat.STRAIGHT
        main = self.body.loops.main
        return Heat.MAIN_LOOP if main and site.node in main.nodes else Heat.LOOP

    @cached_property
    def works_in_loops(self) -> bool:
        """Whether its loops are so much of its code that what runs once matters little."""
        if self.body.loops.main is None:
            return False
        graph = self.body.graph
        looped = {number for node in self.body.forest.innermost for number in graph.spans[node]}
        return len(looped) >= _LOOPED_SHARE * len(self.body.operations)

    def finding(
        self,
        sites: Sequence[Site],
        summary: str,
        cure: str,
        weight: float = 0,
        advice: str = "",
        fitting: Mapping[str, str] | None = None,
    ) -> Finding:
        """Without a weight, it weighs as much as it has sites. `fitting` rewrites the cure."""
        hottest = sorted(sites, key=self.heat, reverse=True)
        addresses = tuple(number * INSTRUCTION_BYTES for _, number in hottest)
        heat = self.heat(hottest[0]) if sites else Heat.STRAIGHT
        weight, words = weight or len(sites), tuple((fitting or {}).items())
        return Finding(
            summary, cure, addresses, heat, weight, advice, self.is_triton, fitting=words
        )

    def origin(self, site: Site, operand: Operand, word: int = 0) -> Definition | None:
        """The value that an operand holds, through plain moves."""
        if operand.kind is not Kind.REGISTER or operand.register is None:
            return None
        ssa = self.body.ssa
        definition = ssa.before(site, operand.register + word)
        while isinstance(definition, Written):
            move = ssa.operation(definition.site.number)
            if move.guard or not is_copy(move) or len(move.writes or ()) != 1:
                break
            source = move.sources[-1]
            if source.kind is not Kind.REGISTER or source.register is None or source.sign:
                break
            definition = ssa.before(definition.site, source.register)
        return definition

    def producer(self, site: Site, operand: Operand, word: int = 0) -> Site | None:
        """The last instruction to write an operand, through plain moves, unless paths merge."""
        definition = self.origin(site, operand, word)
        return definition.site if isinstance(definition, Written) else None

    def producers(self, site: Site) -> list[Site]:
        """The `producer` of each source that has one."""
        return list(filter(None, (self.producer(site, source) for source in self[site].sources)))

    def users(self, site: Site) -> Iterator[Site]:
        """Of its result, through moves."""
        found = self.body.ssa.through_moves(site, forwards=True)
        return (user for user in found if not is_copy(self[user]))

    def only_users(self, site: Site, test: Callable[[Site], bool]) -> list[Site]:
        """Its users if they all pass, which is quick to refute."""
        users = []
        for user in self.users(site):
            if not test(user):
                return []
            users.append(user)
        return users

    def slice(
        self, site: Site, registers: Callable[[Site], Iterable[int]]
    ) -> Iterator[tuple[Site, Site]]:
        """Each user and producer behind an instruction. `registers` says which to follow."""
        seen, pending = {site}, [site]
        while pending:
            if len(seen) > _LONGEST_SLICE:
                raise InputError("a value rests on too many instructions to follow")
            user = pending.pop()
            for producer in self.body.ssa.producers(user, list(registers(user))):
                yield user, producer
                if producer not in seen:
                    seen.add(producer)
                    pending.append(producer)

    def numbers_read(self, site: Site) -> list[int]:
        """The registers that an instruction reads, apart from predicates."""
        return [register for register in self[site].reads or () if not is_predicate(register)]

    def is_parameter(self, operand: Operand) -> bool:
        is_in_bank = operand.kind is Kind.CONSTANT and operand.bank == 0
        return is_in_bank and operand.value >= self.function.arch.parameters_offset

    @property
    def is_triton(self) -> bool:
        """Triton gives each kernel a required block, and a name that is not mangled."""
        function = self.function
        return bool(function.resources.required_block) and not function.symbol.startswith("_Z")


def _has_side_in(space: Space, kind: InstructionKind) -> bool:
    return isinstance(kind, _MOVING_DATA) and any(side.space is space for side in sides_of(kind))


def by_node(sites: Iterable[Site]) -> list[list[Site]]:
    nodes = defaultdict(list)
    for site in sites:
        nodes[site.node].append(site)
    return list(nodes.values())


def at(site: Site) -> str:
    return f"{site.number * INSTRUCTION_BYTES:#06x}"
