"""A read of global memory that can run before the grid-dependency wait.

With programmatic dependent launch, the kernel before may still be writing. Copies, texture fetches
and atomics whose result is used are reads too. The compiler moves a load through a const
__restrict__ pointer above the wait. If nothing earlier writes what is loaded, as with weights,
waive it. It is only a hint where a flag chooses to read one scalar through a pointer, as a GEMM
does for a beta in device memory.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from sassprobe.analysis.cfg import ENTRY, beyond, reach
from sassprobe.analysis.pointers import space_of
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.lint.findings import AssumedBlock, Remark, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.kind_tests import loads
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.events import UNSEEN_CALL, makes_generic_pointers, unseen_calls
from sassprobe.lint.sync.masks import whole_warps
from sassprobe.sass.kinds import (
    Access,
    Arithmetic,
    Barrier,
    Comparison,
    Copy,
    GridDependency,
    MBarrier,
    Move,
    Scope,
    Space,
)
from sassprobe.sass.operands import is_predicate
from sassprobe.sass.operation import Operation

_MAY_BE_GLOBAL = Space.GLOBAL, Space.TEXTURE, Space.GENERIC
_DEPENDS = "the run decides whether a wait comes before a load"
_FOR_EVERY_WARP = "Have every thread wait, or put __syncthreads() between the wait and the load."
_OPTIONAL = "it reads one scalar, and only in a mode that a flag chooses"


def find(code: Inspection) -> Iterator[Remark]:
    waits = _every_site(code, GridDependency(waits=True))
    if not waits:
        return
    paths = _Paths(code, waits)
    if any(paths.is_unprotected(site) for site in unseen_calls(code)):
        yield Skip(UNSEEN_CALL)
    for first in code.sites_of_kind(Access, Copy):
        if _reads_global(code[first]):
            sites = filter(paths.is_unprotected, code.body.ssa.sites(first.number))
            if load := next(sites, None):
                yield from _judge(code, paths, load)


def _every_site(code: Inspection, kind: GridDependency) -> list[Site]:
    """With one for each call of a subroutine."""
    numbers = (
        site.number for site in code.sites_of_kind(GridDependency) if code[site].kind == kind
    )
    return [site for number in numbers for site in code.body.ssa.sites(number)]


def _reads_global(operation: Operation) -> bool:
    kind = operation.kind
    if isinstance(kind, Access):
        has_result = operation.writes != ()
        return kind.reads and kind.space in _MAY_BE_GLOBAL and has_result
    return isinstance(kind, Copy) and kind.source is Space.GLOBAL


class _Paths:
    def __init__(self, code: Inspection, waits: list[Site]) -> None:
        self.waits, self._code = waits, code
        self._successors = successors = code.body.graph.usual_successors
        self._first_waits = {w.node: w.number for w in reversed(waits) if not code[w].guard}
        before = reach([ENTRY], successors, self._first_waits.keys())
        self._entered = before.union(*(successors[node] for node in before))
        self._before: dict[int, set[int]] = {}
        self._beyond: dict[int, set[int]] = {}

    def is_unprotected(self, site: Site) -> bool:
        """Whether some path reaches it without a wait that every thread on that path runs."""
        first_wait = self._first_waits.get(site.node, site.number + 1)
        return site.node in self._entered and site.number < first_wait

    def leads(self, earlier: Site, later: Site) -> bool:
        """Whether one can run before the other, on one trip of the loops around them."""
        if earlier.node == later.node:
            return earlier.number < later.number
        position = self._code.body.forest.position
        if position[earlier.node] > position[later.node]:
            return False
        if later in self.waits:  # there are few waits, and may be many loads
            if later.node not in self._before:
                predecessors = self._code.body.graph.predecessors
                self._before[later.node] = beyond([later.node], predecessors)
            return earlier.node in self._before[later.node]
        if earlier.node not in self._beyond:
            self._beyond[earlier.node] = beyond([earlier.node], self._successors)
        return later.node in self._beyond[earlier.node]


def _judge(code: Inspection, paths: _Paths, load: Site) -> Iterator[Remark]:
    kind, name = code[load].kind, code[load].mnemonic
    earlier = [wait for wait in paths.waits if paths.leads(wait, load)]
    later = [wait for wait in paths.waits if paths.leads(load, wait)]
    space = _space_of(code, load)
    if space is Space.SHARED:
        return
    if space is None:
        yield Skip("a generic load before the wait may not be of global memory")
    elif earlier:
        yield from _past_a_partial_wait(code, paths, earlier, load)
    elif later:
        summary = f"{name} runs before the wait at {at(later[0])}."
        if isinstance(kind, Access) and kind.is_read_only:
            summary += " It is a read-only load, which the compiler may have moved there."
        finding = code.finding([load], summary, "load_after_wait")
        yield finding.as_hint(_OPTIONAL if _is_an_optional_scalar(code, load, later[0]) else "")
    else:
        yield Skip("some threads load and never wait, and may rely on others that do")


def _is_an_optional_scalar(code: Inspection, load: Site, wait: Site) -> bool:
    """Whether one parameter is its address, and another decides if it runs before the wait."""
    graph, dominators, chooser = code.body.graph, code.body.dominators, load
    if not code[load].guard:
        above = dominators.parent[load.node]
        if dominators.dominates(load.node, wait.node) or graph.predecessors[load.node] != [above]:
            return False
        chooser = Site(above, graph.spans[above][-1])

    def deciding(site: Site) -> Iterable[int]:
        reads = code[site].reads or ()
        return filter(is_predicate, reads) if site == chooser else reads

    with suppress(InputError):  # the finding stands without its data flow
        pointer = _parameters_in(code, code.slice(load, code.numbers_read))
        flags = _parameters_in(code, code.slice(chooser, deciding))
        return bool(pointer and flags) and pointer.isdisjoint(flags)
    return False


def _parameters_in(code: Inspection, steps: Iterable[tuple[Site, Site]]) -> set[int]:
    """The offsets of those that a slice reads. There are none if it has any other input."""
    offsets: set[int] = set()
    for _, producer in steps:
        kind = code[producer].kind
        if not (isinstance(kind, Arithmetic | Comparison | Move) or loads(kind, Space.CONSTANT)):
            return set()
        offsets.update(int(o.value) for o in code[producer].sources if code.is_parameter(o))
    return offsets


def _space_of(code: Inspection, load: Site) -> Space | None:
    """None if a generic pointer may lead to several."""
    kind = code[load].kind
    if not isinstance(kind, Access) or kind.space is not Space.GENERIC:
        return Space.GLOBAL
    if not (makes_generic_pointers(code) or code.function.resources.stack):
        return Space.GLOBAL
    return space_of(code.pointers.roots(code.body.accesses.at(load)[0]))


def _past_a_partial_wait(
    code: Inspection, paths: _Paths, waits: list[Site], load: Site
) -> Iterator[Remark]:
    """A wait holds its whole warp, and through a barrier the whole block."""
    body = code.body
    if not all(_is_chosen_by_thread(code, wait, load) for wait in waits):
        yield Skip(_DEPENDS)
        return
    waiting = 0
    for wait in waits:
        waiting |= whole_warps(body.lanes.running(wait))
    between = [
        site
        for site in code.sites_of_kind(Barrier, MBarrier)
        if paths.leads(site, load) and any(paths.leads(wait, site) for wait in waits)
    ]
    if waiting and any(_holds_the_block(code, barrier, load) for barrier in between):
        return
    idle = body.lanes.running(load) & ~waiting
    if idle and not between and body.lanes.surely_running(load) & idle:
        summary = f"{code[load].mnemonic} is run by warps that skip the wait at {at(waits[0])}."
        yield code.finding([load], summary, "load_after_wait", advice=_FOR_EVERY_WARP)
        yield from map(AssumedBlock, filter(None, [body.assumed_block]))
    elif idle or body.assumed_block:
        yield Skip(_DEPENDS)


def _is_chosen_by_thread(code: Inspection, wait: Site, load: Site) -> bool:
    """Whether it is known which of the threads that come to the load have run this wait."""
    body, node = code.body, wait.node
    if body.lanes.predicate(wait, code[wait].guard).open:
        return False
    while not body.dominators.dominates(node, load.node):
        above = body.dominators.parent[node]
        if body.graph.predecessors[node] != [above]:
            return False
        if len(body.graph.usual_successors[above]) > 1 and body.lanes.taken(above).open:
            return False
        node = above
    return True


def _holds_the_block(code: Inspection, site: Site, load: Site) -> bool:
    operation = code[site]
    if operation.kind != Barrier(Scope.BLOCK) or operation.guard or operation.barrier.threads:
        return False
    return code.body.dominators.dominates(site.node, load.node)


CHECK = Check("load-before-wait", Severity.WRONG, __doc__, find)
