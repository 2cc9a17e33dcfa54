"""The main loop's cycles and work, and how two main loops compare."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from statistics import median_high, median_low

from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.prediction import LoopModel
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.roles import tensor_work
from sassprobe.analysis.ssa import Site, Written
from sassprobe.compare.profile import Profile
from sassprobe.isa.timing import Timing
from sassprobe.sass.datatypes import F32, F64
from sassprobe.sass.kinds import Access, Arithmetic, Copy, Mma, Operator, Space
from sassprobe.sass.operands import Kind, is_predicate
from sassprobe.sass.operation import Operation

UNKNOWN = {"unknown": 1.0}  # the figures of a main loop whose cycles cannot be predicted
_UNCALIBRATED = "?"  # ends the digest of such timings
_TRAFFIC = {"tensor", "loaded", "stored"}
_WORK = {*_TRAFFIC, "shared", "real"}
# The part of each measure that is read at addresses which the data chooses.
_LOOKUPS = {"loaded": "global lookups", "shared": "shared lookups"}
_REAL_OPERATORS = (Operator.ADD, Operator.MULTIPLY, Operator.MULTIPLY_ADD)


@cache
def timing_digest(timing: Timing) -> str:
    numbers = sorted((*timing.numbers.items(), *timing.pipes.items()))
    digest = f"{zlib.crc32(ascii(numbers).encode()):08x}"
    return digest if timing.measured_on else digest + _UNCALIBRATED


def is_calibrated(profile: Profile) -> bool:
    return not profile.timing.endswith(_UNCALIBRATED)


def figures_of(body: Body, loop: Loop) -> dict[str, float]:
    model = LoopModel(body, loop)
    work = _work_in(executed.operation for executed in model.trace.executed)
    work["step"] = _counter_step(body, loop)
    work["depth"], work["loops"] = len(list(loop.outwards())), len(body.loops.innermost)
    return {"cycles": round(model.cycles()), "warps": model.warps, **+work}


def _work_in(iteration: Iterable[Operation]) -> Counter[str]:
    work = Counter[str]()
    from_memory: set[int] = set()  # the registers whose values follow from this iteration's loads
    for operation in iteration:
        measure, amount = _work_of(operation)
        work[measure] += amount
        follows = not from_memory.isdisjoint(operation.reads or ())
        if measure in _LOOKUPS and _is_lookup(operation, from_memory):
            work[_LOOKUPS[measure]] += amount
        if follows or measure in _LOOKUPS:
            from_memory.update(operation.writes or ())
        elif not operation.guard:
            from_memory.difference_update(operation.writes or ())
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
        case Access(space=Space.SHARED, reads=True, bytes=size):
            return "shared", size
        case Arithmetic(operator=operator, type=of) if operator in _REAL_OPERATORS:
            return "real", of in (F32, F64)
    return "", 0


def _counter_step(body: Body, loop: Loop) -> int:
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


def slowdown(old: Profile, new: Profile) -> float | None:
    """The new main loop's cycles over the old one's, for the same work. None if that is unknown."""
    if "cycles" not in old.loop or "cycles" not in new.loop or old.timing != new.timing:
        return None
    before, after = old.loop, new.loop
    if (work := _work_ratio(before, after)) is None:
        return None
    ratio = (after["cycles"] / after["warps"]) / work / (before["cycles"] / before["warps"])
    if "tensor" in before and "tensor" in after:
        return ratio
    # A loop that gains an inner loop seems faster, since the inner one is then the main loop.
    slower, faster = (after, before) if ratio > 1 else (before, after)
    return None if _may_be_inside(faster, slower) else ratio


def _work_ratio(before: Mapping[str, float], after: Mapping[str, float]) -> float | None:
    """Unrolling multiplies all measures of work alike; an edit, only some."""
    if "tensor" in before and "tensor" in after:
        return after["tensor"] / before["tensor"]
    if "depth" in before and "depth" in after:  # format 2 did not tell lookups apart
        before, after = _without_lookups(before), _without_lookups(after)
    old_work, new_work = _WORK & before.keys(), _WORK & after.keys()
    is_only_loop = before.get("loops", 1) == after.get("loops", 1) == 1
    is_as_deep = _levels_inside(before, after) == 0
    if not (old_work <= new_work or new_work <= old_work or (is_only_loop and is_as_deep)):
        return None
    measures = [*_WORK, "step"] if is_as_deep else _WORK
    ratios = [after[m] / before[m] for m in measures if before.get(m) and after.get(m)]
    if not ratios:
        return None if any(m in side for m in (*_WORK, "step") for side in (before, after)) else 1
    return min(median_low(ratios), median_high(ratios), key=lambda ratio: max(ratio, 1 / ratio))


def _without_lookups(loop: Mapping[str, float]) -> dict[str, float]:
    """Reading a table is a way to do the work, and not more of it."""
    streamed = {m: loop[m] - loop[lookups] for m, lookups in _LOOKUPS.items() if lookups in loop}
    return {measure: amount for measure, amount in {**loop, **streamed}.items() if amount}


def _levels_inside(loop: Mapping[str, float], other: Mapping[str, float]) -> float:
    """How much deeper it is nested. Format 2 did not record that."""
    return loop["depth"] - other["depth"] if "depth" in loop and "depth" in other else 0


def _may_be_inside(loop: Mapping[str, float], other: Mapping[str, float]) -> bool:
    """Whether it may be only a part of the other's work, whose trips are not known."""
    if "depth" in loop and "depth" in other:
        has_more_loops = loop.get("loops", 1) > other.get("loops", 1)
        lacks_traffic = bool(_TRAFFIC & other.keys() - loop.keys())
        return _levels_inside(loop, other) > 0 or (has_more_loops and lacks_traffic)
    return loop.get("depth", 1) > 1 and bool(_TRAFFIC & other.keys() - loop.keys())


def why_not_compared(old: Profile, new: Profile) -> str:
    """Empty if neither has a main loop, or if `slowdown` has an answer."""
    if not (old.loop or new.loop) or slowdown(old, new) is not None:
        return ""
    if UNKNOWN in (old.loop, new.loop):
        cause = new.why_unpredicted or old.why_unpredicted
        return "its main loop's cycles cannot be predicted" + (f": {cause}" if cause else "")
    if not (old.loop and new.loop):
        return (
            f"its cycles are not compared, since it {'now has a' if new.loop else 'lost its'} loop"
        )
    if old.timing != new.timing:
        return "its cycles are not compared, since the timings changed; record it again"
    return "its cycles are not compared, since its main loop is now another"


def cycles_text(old: Profile, new: Profile) -> str:
    if "cycles" not in old.loop or "cycles" not in new.loop:
        return ""
    before, after = old.loop, new.loop
    warps = " -> ".join(dict.fromkeys(f"{side['warps']:g}" for side in (before, after)))
    text = f"main loop {before['cycles']:,g} -> {after['cycles']:,g} cycles with {warps} warps"
    if (ratio := slowdown(old, new)) and abs(ratio - 1) >= 0.005:
        text += f": {ratio - 1:+.0%} for the same work"
    return text if is_calibrated(new) else f"{text} (uncalibrated)"
