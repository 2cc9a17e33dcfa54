"""The work that a stretch of code does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sassprobe.analysis import accesses
from sassprobe.analysis.body import Body
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.pointers import Pointers, Roots
from sassprobe.analysis.roles import tensor_work
from sassprobe.analysis.ssa import Site, Written
from sassprobe.sass.datatypes import F32, F64
from sassprobe.sass.kinds import Access, Arithmetic, Copy, Mma, Operator, Space
from sassprobe.sass.operands import Kind, is_predicate
from sassprobe.sass.operation import Operation

_REAL_OPERATORS = (Operator.ADD, Operator.MULTIPLY, Operator.MULTIPLY_ADD)
# For one thread: bytes to global memory and their stores, atomics, the most bytes from one buffer,
# bytes from shared memory and to it, floating-point operations, and tensor products.
AMOUNTS = ("stored", "stores", "atomics", "streamed", "shared", "staged", "real", "tensor")


class Buffer(NamedTuple):
    roots: Roots
    is_read: bool


class Work(NamedTuple):
    """Reading a table is a way to do the work, and not more of it. Only `total` has lookups."""

    total: Counter[str]
    direct: Counter[str]
    accesses: dict[Buffer, list[accesses.Access]]  # to global memory


def work_in(body: Body, sites: Iterable[Site]) -> Work:
    """For one thread that runs those in order."""
    work, pointers = Work(Counter(), Counter(), {}), Pointers(body.ssa, body.function.arch)
    from_memory: set[int] = set()  # the registers whose values follow from these loads
    for site in sites:
        operation = body.operations[site.number]
        measure, amount = _work_of(operation)
        is_load = measure in ("loaded", "shared")
        work.total[measure] += amount
        if not (is_load and _is_lookup(operation, from_memory)):
            work.direct[measure] += amount
            work.direct["stores"] += measure == "stored"
            if measure in ("loaded", "stored"):
                access = body.accesses.at(site)[-1]
                work.accesses.setdefault(Buffer(pointers.roots(access), is_load), []).append(access)
        if is_load or not from_memory.isdisjoint(operation.reads or ()):
            from_memory.update(operation.writes or ())
        elif not operation.guard:
            from_memory.difference_update(operation.writes or ())
    loads = (same for buffer, same in work.accesses.items() if buffer.is_read)
    work.direct["streamed"] = max((sum(load.size for load in same) for same in loads), default=0)
    return work


def _is_lookup(load: Operation, from_memory: set[int]) -> bool:
    return any(term.register in from_memory for place in load.addresses for term in place.terms)


def _work_of(operation: Operation) -> tuple[str, int]:
    match None if operation.never_runs else operation.kind:
        case Mma():
            return "tensor", tensor_work(operation.mnemonic)
        case Access(atomic=atomic) if atomic:
            return "atomics", 1
        case Access(space=Space.GLOBAL, reads=reads, bytes=size):
            return "loaded" if reads else "stored", size
        case Copy(source=Space.GLOBAL, bytes=size) if size:
            return "loaded", size
        case Access(space=Space.SHARED, reads=reads, bytes=size):
            return "shared" if reads else "staged", size
        case Arithmetic(operator=operator, type=of) if operator in _REAL_OPERATORS:
            return "real", of in (F32, F64)
    return "", 0


def counter_step(body: Body, loop: Loop) -> int:
    """What an iteration adds to the counter that its last branch tests. 0 if that is not plain."""
    ssa = body.ssa

    def producers(site: Site) -> list[Site]:
        operation = ssa.operation(site.number)
        if not all(map(is_predicate, operation.writes or ())):
            return []
        definitions = (ssa.before(site, register) for register in operation.reads or ())
        return [d.site for d in definitions if isinstance(d, Written) and d.node in loop.nodes]

    pending = body.sites_at(loop.closing)[:1]
    for _ in range(4):  # the branch, perhaps a copy of its predicate, the test, the addition
        if steps := [step for site in pending if (step := _step_of(ssa.operation(site.number)))]:
            return steps[0]
        pending = [producer for site in pending for producer in producers(site)]
    return 0


def _step_of(operation: Operation) -> int:
    kind = operation.kind
    if not isinstance(kind, Arithmetic) or kind.operator is not Operator.ADD or kind.shifts_first:
        return 0
    constants = [int(o.value) % 2**32 for o in operation.sources if o.kind is Kind.INTEGER]
    return min(constants[0], 2**32 - constants[0]) if len(constants) == 1 else 0
