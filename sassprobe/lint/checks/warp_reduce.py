"""A tree of shuffles that one REDUX would do on this arch.

Each of the five shuffles waits for the one before. From sm_80, one instruction gives a whole warp's
sum, minimum, maximum, AND, OR or XOR of 32-bit integers. On sm_100a and its family, one gives the
minimum or maximum of floats too. A tree over part of a warp is not a finding, and nor is one whose
partial results are used, as in a search for the index of a maximum.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Definition, Site
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import computes
from sassprobe.lint.reductions import BITWISE, FIRST_WITH_REDUX, Update, step_of
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.short_loops import values_on_each_trip
from sassprobe.sass.datatypes import F32
from sassprobe.sass.kinds import Collective, Exchange, InstructionKind, Operator, Reduction
from sassprobe.sass.operands import Kind, is_predicate

_FAMILY_WITH_FLOAT_REDUX = range(100, 110)
_LEAST_SHARE = 0.1  # other warps hide much of the shuffles' latency
_DISTANCES = [1, 2, 4, 8, 16]
_WHOLE_WARP = WARP - 1  # a shuffle's last operand, where it has no segments


class _Level(NamedTuple):
    """A shuffle, and the instruction that joins its result to the value that was sent."""

    shuffle: Site
    join: Site
    update: Update


def _is_shuffle(kind: InstructionKind) -> bool:
    return isinstance(kind, Collective) and kind.exchange is Exchange.SHUFFLE


def _shuffles_a_tree(kind: InstructionKind) -> bool:
    return isinstance(kind, Collective) and kind.mode in ("BFLY", "DOWN", "IDX")


def find(code: Inspection) -> Iterator[Finding]:
    if code.sm < FIRST_WITH_REDUX or not code.contains(_shuffles_a_tree):
        return
    shuffles = code.select(_shuffles_a_tree)
    levels = {site: _levels(code, site) for site in shuffles}
    for first in chain.from_iterable(levels.values()):
        tree = _tree(code, first, levels)
        if _mode_of(code, first) == "IDX" and len(tree) < len(_DISTANCES):
            continue  # which spares following its lanes
        if sorted(_distances(code, tree)) == _DISTANCES and _needs_only_the_total(code, tree[-1]):
            steps = [site for level in tree for site in (level.shuffle, level.join)]
            repeats = len(_DISTANCES) // len(tree)  # a tree that is a loop has one level
            cycles = repeats * code.workload.cycles(steps)
            yield _finding(code, tree).wasting(cycles, _LEAST_SHARE)


def _has_redux(code: Inspection, update: Update) -> bool:
    if update.type == F32:
        is_in_family = code.sm in _FAMILY_WITH_FLOAT_REDUX and bool(code.function.arch.suffix)
        return is_in_family and update.reduction in (Reduction.MIN, Reduction.MAX)
    return update.type.is_integer and (update.type.bits, update.type.elements) == (32, 1)


def _levels(code: Inspection, shuffle: Site) -> list[_Level]:
    """Trees over one value share their first shuffle. There are none if it has another use."""
    segments, levels = code[shuffle].sources[2], []
    if segments.kind is not Kind.INTEGER or segments.value != _WHOLE_WARP or code[shuffle].guard:
        return []
    for join in code.users(shuffle):
        if (level := _level(code, shuffle, join)) is None:
            return []
        levels.append(level)
    return levels


def _level(code: Inspection, shuffle: Site, join: Site) -> _Level | None:
    if code[join].guard or len(code[join].writes or ()) != 1:
        return None
    operation, ssa, sent = code[join], code.body.ssa, code[shuffle].sources[0]
    steps = [step_of(operation, position) for position in range(len(operation.sources))]
    takes_a_carry = any(map(is_predicate, operation.reads or ()))
    if takes_a_carry or not any(step and _has_redux(code, step) for step in steps):
        return None
    related = {shuffle, *ssa.through_moves(shuffle, forwards=False)}
    updates: list[Update | None] = []
    for source, step in zip(operation.sources, steps, strict=True):
        if source.kind is Kind.REGISTER and source.register is not None:
            is_sent = code.origin(join, source) == code.origin(shuffle, sent)
            if source.is_absolute and _sends_magnitude(code, shuffle, code.origin(join, source)):
                updates.append(next(filter(None, steps)))
            elif is_sent or not related.isdisjoint(ssa.producers(join, [source.register])):
                updates.append(step)
    update = updates[0] if len(updates) == 2 and updates[0] == updates[1] else None
    return _Level(shuffle, join, update) if update else None


def _sends_magnitude(code: Inspection, shuffle: Site, value: Definition | None) -> bool:
    """The first level of a tree over `fabsf(x)` joins |x| itself, and sends a copy of that."""
    made = code.producer(shuffle, code[shuffle].sources[0])
    if made is None or not computes(code[made].kind, Operator.ADD):
        return False
    terms = [source for source in code[made].sources if not source.is_zero]
    return len(terms) == 1 and terms[0].is_absolute and code.origin(made, terms[0]) == value


def _tree(code: Inspection, first: _Level, levels: dict[Site, list[_Level]]) -> list[_Level]:
    """The levels that follow from this one, while nothing else uses what lies between them."""
    tree = [first]
    while len(tree) < len(_DISTANCES) and _joins_only_two(code, tree[-1]):
        users = list(code.users(tree[-1].join))
        following = next((level for user in users for level in levels.get(user, ())), None)
        if following is None or following in tree or following.update != first.update:
            break
        if levels[following.shuffle][1:]:
            break
        if code[following.shuffle].kind != code[first.shuffle].kind:
            break
        usual = code.body.graph.usual  # ptxas adds a second copy, for a warp that has diverged
        if {user for user in users if user.node in usual} != {following.shuffle, following.join}:
            break
        tree.append(following)
    return tree


def _joins_only_two(code: Inspection, level: _Level) -> bool:
    """Only the last level may take in a third value, such as a running total."""
    join = code[level.join]
    values = sum(not source.is_zero for source in join.sources[:3])
    has_a_factor_of_one = computes(join.kind, Operator.MULTIPLY_ADD)
    return values == (3 if has_a_factor_of_one else 2)


def _distances(code: Inspection, tree: Sequence[_Level]) -> list[int]:
    operands = [code[level.shuffle].sources[1] for level in tree]
    if _mode_of(code, tree[0]) == "IDX":
        return [_butterfly_distance(code, level.shuffle) for level in tree]
    if all(operand.kind is Kind.INTEGER for operand in operands):
        return [int(operand.value) for operand in operands]
    # A loop that starts from warpSize is not unrolled, and has one level that feeds itself.
    (shuffle, join, _), register = tree[0], operands[0].register
    loop = code.body.forest.innermost.get(shuffle.node)
    if tree[1:] or register is None or loop is None or not _joins_only_two(code, tree[0]):
        return []
    usual_nodes = loop.nodes & code.body.graph.usual
    if {user for user in code.users(join) if user.node in usual_nodes} != {shuffle, join}:
        return []
    return values_on_each_trip(code.body, loop, shuffle, register, len(_DISTANCES))


def _mode_of(code: Inspection, level: _Level) -> str | None:
    kind = code[level.shuffle].kind
    assert isinstance(kind, Collective)
    return kind.mode


def _butterfly_distance(code: Inspection, shuffle: Site) -> int:
    """The d of a shuffle that names lane `own ^ d`, or 0 for any other."""
    lanes = code.body.lanes
    named = lanes.operand(shuffle, code[shuffle].sources[1])
    if not (isinstance(named, Value) and named.is_fixed):
        return 0
    distances = set(((named.cases ^ lanes.threads.numbers) % WARP).flat)
    return int(distances.pop()) if len(distances) == 1 else 0


def _needs_only_the_total(code: Inspection, last: _Level) -> bool:
    """Shuffling down gives the total to lane 0, and to each other lane that of the lanes above."""
    if _mode_of(code, last) != "DOWN" or last.update.reduction in (Reduction.ADD, Reduction.XOR):
        return True  # in a sum the other lanes count some values twice, and so are of no use

    def is_for_one_lane(site: Site) -> bool:
        if site in (last.shuffle, last.join):
            return True
        if _is_shuffle(code[site].kind):
            return code[site].sources[1].is_zero
        running = code.running(site)
        return min(running.quota.most, code.body.lanes.threads.most_in_a_warp(running.may)) <= 1

    return bool(code.only_users(last.join, is_for_one_lane))


def _finding(code: Inspection, tree: Sequence[_Level]) -> Finding:
    reduction, of = tree[0].update
    name, shuffles = reduction.value.lower(), [level.shuffle for level in tree]
    what = {"add": "sum", "min": "minimum", "max": "maximum"}.get(name, reduction.value)
    summary = f"Five shuffles in a row find a warp's {what}. One REDUX would."
    if of == F32:
        keeps_nan = "NAN" in code[tree[0].join].modifiers
        fitting = {"max.f32": f"{name}{'.NaN' if keeps_nan else ''}.f32"}
        return code.finding(shuffles, summary, "reduce_floats", fitting=fitting)
    is_unsigned = reduction in BITWISE or (reduction is not Reduction.ADD and not of.is_signed)
    fitting = {
        "int": "unsigned" if is_unsigned else "int",
        "__reduce_max_sync": f"__reduce_{name}_sync",
        "tl.max": {"add": "tl.sum", "min": "tl.min", "xor": "tl.xor_sum"}.get(name, "tl.max"),
    }
    return code.finding(shuffles, summary, "reduce_integers", fitting=fitting)


CHECK = Check("warp-reduce", Severity.SLOW, __doc__, find)
