"""Whether a rule holds for a function."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import (
    EVERYTHING,
    FLOW,
    NAME_NO_RESULT,
    PADDING,
    TENSOR,
    OpcodeSet,
    union,
)
from sassprobe.rules import cautions, metrics, scopes
from sassprobe.rules.assertions import Rule, Where
from sassprobe.rules.cycles import Predicted, cycles_in
from sassprobe.rules.pattern import Doubt, Pattern
from sassprobe.rules.scopes import NamedLoop, Part
from sassprobe.sass.launch import Block

_NOTHING = OpcodeSet()


class Verdict(NamedTuple):
    holds: bool
    found: float
    vacuous: str = ""  # why it fails although nothing offends
    caution: str = ""  # why a pass may not mean what it seems to
    loop: NamedLoop | None = None  # the one that `found` is for
    doubts: tuple[Doubt, ...] = ()  # those that this function does not settle
    cycles: Predicted | None = None
    assumed_block: Block | None = None  # the one that it was judged for, if none was given


class Count(NamedTuple):
    """What a rule finds in one part of a function."""

    found: float
    addresses: Sequence[int] = ()  # of what `found` counts, where they were looked up
    moves: int = 0  # among them
    vacuous: str = ""
    loop: NamedLoop | None = None
    cycles: Predicted | None = None


def opcodes_read(rule: Rule) -> tuple[OpcodeSet, OpcodeSet]:
    """Those that evaluating it reads, and those for whose functions it reads everything."""
    opcodes = [pattern.opcodes for pattern in rule.patterns if pattern is not rule.required]
    whole = [pattern.whole_with for pattern in rule.patterns]
    if rule.pattern and rule.bound.holds(0):
        opcodes.append(cautions.sibling_opcodes(rule.pattern))
    if rule.scopes or rule.metric == "instructions":
        opcodes += [FLOW, PADDING] if rule.scopes else [PADDING]
    if rule.metric == "stack":
        opcodes.append(NAME_NO_RESULT)
    if rule.metric in ("chain", "cycles") or rule.check:
        whole.append(EVERYTHING)
    for scope in rule.scopes:
        if scope.where is Where.IN_LOOP_WITH:
            whole.append(scope.anchors[0].opcodes)
        elif scope.where is Where.IN_MAIN_LOOP:
            needed = _needed(rule)
            whole.append(needed.opcodes if needed else EVERYTHING)
            opcodes.append(TENSOR)
    return union(opcodes), union(whole)


def _needed(rule: Rule) -> Pattern | None:
    """A pattern without which it fails, wherever the main loop is."""
    needs_a_match = rule.pattern and (rule.required or not rule.bound.holds(0))
    return rule.per or (rule.pattern if needs_a_match else None)


def body_for(rule: Rule, body: Body) -> Body:
    return body.with_callees if rule.is_ban else body


def evaluate(rule: Rule, body: Body, named_elsewhere: OpcodeSet = _NOTHING) -> Verdict:
    """Raises InputError where the input cannot answer the rule."""
    seen = body_for(rule, body)
    count = worst_count(rule, seen)
    holds = not count.vacuous and rule.bound.holds(count.found)
    doubts = tuple(doubt for doubt in _doubts(rule) if not doubt.is_settled_by(seen))
    found = round(count.found, 4)
    assumed = seen.assumed_block if count.cycles or _asks_for_lanes(rule, seen) else None
    verdict = Verdict(holds, found, count.vacuous, "", count.loop, doubts, count.cycles, assumed)
    if rule.metric and (holds or rule.bound.comparison in (">", ">=", "==")):
        _require_final_figure(rule, body, count.found)
    if not holds or rule.pattern is None:
        return verdict
    if rule.is_ban:
        cautions.require_full_view(rule, body)
    if count.found == 0:
        caution = cautions.near_miss(rule.pattern, seen, named_elsewhere)
        return verdict._replace(caution=caution) if caution else verdict
    asks_for_moves = rule.pattern.has_operands or "MOV" in rule.pattern.canonical.upper()
    if count.moves and not (asks_for_moves or rule.per or rule.bound.holds(found - count.moves)):
        caution = "holds only by counting instructions that just move a value; a class skips those"
        return verdict._replace(caution=caution)
    return verdict


def _asks_for_lanes(rule: Rule, body: Body) -> bool:
    return any(
        any(map(pattern.admits, body.code.histogram(pattern.opcodes)))
        for pattern in rule.patterns
        if pattern.reads_lanes
    )


def _require_final_figure(rule: Rule, body: Body, floor: float) -> None:
    """A figure that can only rise settles a rule only if rising would change nothing."""
    is_settled = floor > rule.bound.value or (
        rule.bound.comparison == ">=" and rule.bound.holds(floor)
    )
    if not is_settled and (why := metrics.why_only_a_floor(body.function, rule.metric or "")):
        raise InputError(f"{floor} is only the least that it can be: {why}")


@lru_cache(maxsize=4096)
def _doubts(rule: Rule) -> list[Doubt]:
    """A misspelt modifier matches nothing, and with a `!` it matches everything."""
    ends = [scope.anchors[1] for scope in rule.scopes if scope.where is Where.UNTIL]
    may_count_none = rule.bound.holds(0) and not rule.required
    return [
        doubt
        for pattern in rule.patterns
        for doubt in pattern.doubts
        if doubt.is_negated
        or pattern in ends
        or (pattern is rule.pattern and (may_count_none or rule.is_ban))
    ]


def worst_count(rule: Rule, body: Body) -> Count:
    if not rule.scopes and rule.metric != "cycles":
        return _count(rule, body, None)
    find_parts = scopes.whole_loops if rule.metric == "cycles" else scopes.parts
    needed = _needed(rule) if any(s.where is Where.IN_MAIN_LOOP for s in rule.scopes) else None
    if needed and not body.code.histogram(needed.opcodes):
        return Count(0, vacuous=f"there is no {needed}")
    try:
        counts = [_count(rule, body, part) for part in find_parts(rule.scopes, body)]
    except scopes.Absent as absent:
        return Count(0, vacuous=str(absent))

    def badness(count: Count) -> tuple[bool, bool, float]:
        fails = bool(count.vacuous) or not rule.bound.holds(count.found)
        return fails, not count.vacuous, abs(count.found - rule.bound.value) * (1 if fails else -1)

    return max(counts, key=badness)


def count_in_scopes(rule: Rule, body: Body) -> int:
    """Where the scopes choose several loops, in all of them. Raises InputError if in none."""
    assert rule.pattern
    try:
        parts = scopes.parts(rule.scopes, body)
    except scopes.Absent as absent:
        raise InputError(f"{body.function.name}: {absent}") from None
    return len({match.address for part in parts for match in rule.pattern.find(body, part)})


def _count(rule: Rule, body: Body, part: Part | None) -> Count:
    loop = part.loop if part is not None else None
    units = 1
    if rule.per:
        units = rule.per.count(body) if part is None else len(rule.per.find(body, part))
        if not units:
            return Count(0, vacuous=_lack(rule.per, rule), loop=loop)
    if rule.pattern:
        count = _matches(rule, rule.pattern, body, part)
    elif rule.metric == "cycles" and part is not None:
        measured, predicted = cycles_in(part, body, lambda found: rule.bound.holds(found / units))
        count = Count(*measured, cycles=predicted)
    else:
        count = Count(*metrics.measure(rule.metric or "", body, part))
    if rule.per is None:
        return count._replace(loop=loop) if loop else count
    ratio = count.found / units
    return count._replace(found=int(ratio) if ratio.is_integer() else ratio, loop=loop)


def _lack(pattern: Pattern, rule: Rule) -> str:
    return " ".join(["there is no", str(pattern), *map(str, rule.scopes)])


def _matches(rule: Rule, pattern: Pattern, body: Body, part: Part | None) -> Count:
    required = rule.required
    if part is None and pattern.is_by_mnemonic and (required is None or required.is_by_mnemonic):
        histogram = {
            m: n for m, n in body.code.histogram(pattern.opcodes).items() if pattern.admits(m)
        }
        total, moves = sum(histogram.values()), sum(n for m, n in histogram.items() if m.is_move)
        count = Count(total - required.tally(histogram) if required else total, (), moves)
    else:
        matched = [
            i for i in pattern.candidates(body, required) if part is None or i.address in part
        ]
        if not pattern.is_by_mnemonic:
            matched = [instruction for instruction in matched if pattern.matches(instruction, body)]
        hits = [i for i in matched if not required.matches(i, body)] if required else matched
        total, moves = len(matched), sum(hit.mnemonic.is_move for hit in hits)
        count = Count(len(hits), [hit.address for hit in hits], moves)
    return Count(0, vacuous=_lack(pattern, rule)) if required and not total else count
