"""The work that a stretch of code does, and how much more of it another does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median_high, median_low
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.pointers import Pointers, Roots
from sassprobe.analysis.roles import tensor_work
from sassprobe.analysis.ssa import Site, Written
from sassprobe.errors import InputError
from sassprobe.sass.datatypes import F32, F64
from sassprobe.sass.kinds import Access, Arithmetic, Copy, Mma, Operator, Space
from sassprobe.sass.operands import Kind, is_predicate
from sassprobe.sass.operation import Operation

# The part of each measure that is read at addresses which the data chooses.
_LOOKUPS = {"loaded": "global lookups", "shared": "shared lookups"}
_REAL_OPERATORS = (Operator.ADD, Operator.MULTIPLY, Operator.MULTIPLY_ADD)
# What unrolling and vectorising multiply along with the results, the most telling first.
_SIGNS = {
    "step": "the counter's step",
    "streamed": "bytes from one buffer",
    "shared": "bytes from shared memory",
    "real": "floating-point operations",
    "tensor": "tensor products",
}
MEASURES = ("stored", "stores", "atomics", *_SIGNS)


class Growth(NamedTuple):
    ratio: float
    evidence: str  # the measure behind it, with both figures


def work_in(body: Body, sites: Iterable[Site]) -> Counter[str]:
    """For one thread that runs those in order. "streamed" is the most bytes from any one buffer."""
    work, by_buffer = Counter[str](), Counter[Roots | None]()
    pointers = Pointers(body.ssa, body.function.arch)
    from_memory: set[int] = set()  # the registers whose values follow from these loads
    for site in sites:
        operation = body.operations[site.number]
        measure, amount = _work_of(operation)
        work[measure] += amount
        work["stores"] += measure == "stored"
        follows = not from_memory.isdisjoint(operation.reads or ())
        if measure in _LOOKUPS and _is_lookup(operation, from_memory):
            work[_LOOKUPS[measure]] += amount
        elif measure == "loaded":
            by_buffer[_buffer(body, pointers, site)] += amount
        if follows or measure in _LOOKUPS:
            from_memory.update(operation.writes or ())
        elif not operation.guard:
            from_memory.difference_update(operation.writes or ())
    work["streamed"] = max(by_buffer.values(), default=0)
    return +work


def _buffer(body: Body, pointers: Pointers, load: Site) -> Roots | None:
    try:
        return pointers.roots(body.accesses.at(load)[-1])
    except InputError:
        return None


def without_lookups(work: Mapping[str, float]) -> dict[str, float]:
    """Reading a table is a way to do the work, and not more of it."""
    direct = {m: work[m] - work[lookups] for m, lookups in _LOOKUPS.items() if lookups in work}
    return {measure: amount for measure, amount in {**work, **direct}.items() if amount}


def growth(before: Mapping[str, float], after: Mapping[str, float]) -> Growth:
    """How many times as many results the second produces. More loads alone are no more work."""

    def of(measure: str, words: str) -> Growth | None:
        if not (before.get(measure) and after.get(measure)):
            return None
        figures = f"{words}: {before[measure]:,g} -> {after[measure]:,g}"
        return Growth(after[measure] / before[measure], figures)

    signs = list(filter(None, (of(measure, words) for measure, words in _SIGNS.items())))
    stored, stores = of("stored", "bytes stored"), of("stores", "stores")
    if not (stored and stores):
        return of("tensor", _SIGNS["tensor"]) or _agreed(signs) or Growth(1, "one pass of each")
    # Wider stores hold more results, or the same ones in a wider type. The other measures tell.
    agreed = _agreed([stored, *signs]) or stored
    low, high = sorted((stores, stored), key=_ratio)
    results = min(high, max(low, agreed, key=_ratio), key=_ratio)
    if stored.ratio == results.ratio:
        results = stored
    # A store that was added or removed leaves all other measures as they were.
    if signs and results.ratio != 1:
        extreme = (max if results.ratio > 1 else min)(signs, key=_ratio)
        if (extreme.ratio - 1) * (results.ratio - 1) <= 0:
            return Growth(1, f"{results.evidence}, from no more and no less input")
        return min(results, extreme, key=_distance_from_one)
    return results


def _ratio(found: Growth) -> float:
    return found.ratio


def _distance_from_one(found: Growth) -> float:
    return max(found.ratio, 1 / found.ratio)


def _agreed(signs: list[Growth]) -> Growth | None:
    """The median. Unrolling multiplies all measures alike; an edit, only some."""
    if not signs:
        return None
    ratios = [sign.ratio for sign in signs]
    middle = (sign for sign in signs if sign.ratio in (median_low(ratios), median_high(ratios)))
    return min(middle, key=_distance_from_one)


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
        case Access(space=Space.SHARED, reads=True, bytes=size):
            return "shared", size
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
