"""Whether a rule holds for a function."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from sassprobe.analysis.flow import Flow, Region
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import FLOW, renamed
from sassprobe.rules.grammar import Rule, Scope
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.function import Code, Function
from sassprobe.sass.instruction import SYSTEM_CALLS, UNNAMED, Instruction
from sassprobe.sass.names import qualified_name

_WHY_UNKNOWN = {
    "spills": "it uses local memory, and only CUDA 12.9 and later mark which accesses are spills; "
    "use `limit stack` or `forbid @local`",
    "stack": "its stack size is not known (a listing, recursion, or a callee not yet linked); "
    "check the linked binary, or use `forbid @local`",
}
# ptxas's helpers for a diverged warp, which repeat the function's own work.
_WARP_HELPER = re.compile(r"__cuda_\w*(?:sync|barrier)")


class Verdict(NamedTuple):
    holds: bool
    found: int
    vacuous: str = ""  # why it fails although nothing offends
    caution: str = ""  # why a pass may not mean what it seems to


class _AbsentAnchor(Exception):
    pass


def evaluate(rule: Rule, function: Function) -> Verdict:
    """Raises InputError where the input cannot answer the rule."""
    code, pattern = function.code, rule.pattern
    if pattern is None:
        return _limit(rule, function)
    if rule.scope or pattern.has_operands or (rule.required and rule.required.has_operands):
        try:
            matched = matches(rule, code)
        except _AbsentAnchor as absent:
            return Verdict(False, 0, f"there is no {absent}")
        total, moves = len(matched), sum(i.mnemonic.is_move for i in matched)
        found = len(_exceptions(rule, matched))
    else:
        census = {m: n for m, n in code.census(pattern.opcodes).items() if pattern.admits(m)}
        total, moves = sum(census.values()), sum(n for m, n in census.items() if m.is_move)
        found = total - rule.required.tally(census) if rule.required else total
    if rule.required and not total:
        return Verdict(False, 0, f"there is no {pattern} {rule.scope or ''}".rstrip())
    holds = rule.bound.holds(found)
    return Verdict(holds, found, "", _caution(rule, function, found, moves) if holds else "")


def _limit(rule: Rule, function: Function) -> Verdict:
    metric = rule.metric or ""
    value = function.metric(metric)
    if value is None:
        raise InputError(
            _WHY_UNKNOWN.get(metric, f"the input does not give its {metric}; check the binary")
        )
    return Verdict(rule.bound.holds(value), value)


def _caution(rule: Rule, function: Function, found: int, moves: int) -> str:
    pattern = rule.pattern
    assert pattern
    if found == 0:
        return _renaming(pattern, function.arch.number) or _misordered(pattern, function.code)
    asks_for_moves = pattern.has_operands or "MOV" in pattern.canonical.upper()
    if moves and not asks_for_moves and not rule.bound.holds(found - moves):
        return "holds only by counting instructions that just move a value; a class skips those"
    return ""


def unseen_callees(rule: Rule, function: Function, is_checked: Callable[[str], bool]) -> str:
    """A caution for a ban on a function whose callees were compiled apart from it."""
    if rule.verb not in ("forbid", "every"):
        return ""
    named = set(function.callees) - {UNNAMED, *SYSTEM_CALLS}
    unseen = (c for c in named if not is_checked(c) and not _WARP_HELPER.match(c))
    names = ", ".join(sorted(set(map(qualified_name, unseen))))
    return f"does not see inside {names}, which {function.name} calls" if names else ""


def _misordered(pattern: Pattern, code: Code) -> str:
    """A ban that misses what it seems to name."""
    if not pattern.has_modifiers:
        return ""
    if near := next(filter(pattern.admits_in_another_order, code.census(pattern.opcodes)), None):
        return f"does not match {near}, whose modifiers come in another order"
    if re.search(r"\b(?:LD|ST)[GSL]?(?:\.\w+)*\.32\b", pattern.canonical):
        return "cannot fail: a 32-bit access has no modifier for its width"
    return ""


@lru_cache(maxsize=4096)
def _renaming(pattern: Pattern, sm: int) -> str:
    for opcode in sorted(pattern.opcodes.globs):
        other = renamed(opcode, sm)
        if other and other not in pattern.opcodes:
            return f"cannot fail on sm_{sm}, where {opcode} is called {other}"
    return ""


def matches(rule: Rule, code: Code) -> list[Instruction]:
    """The instructions that the rule's first pattern matches within its scope."""
    assert rule.pattern
    found = rule.pattern.find(code, operands=bool(rule.required and rule.required.has_operands))
    if rule.scope is None:
        return found
    anchors = [_anchor(pattern, code) for pattern in rule.scope.anchors]
    if not found:
        return found
    within = _region(rule.scope, anchors, code)
    return [instruction for instruction in found if within(instruction.address)]


def offenders(rule: Rule, code: Code) -> list[Instruction]:
    """The instructions that `found` counts."""
    try:
        return _exceptions(rule, matches(rule, code)) if rule.pattern else []
    except _AbsentAnchor:
        return []


def _exceptions(rule: Rule, matched: list[Instruction]) -> list[Instruction]:
    required = rule.required
    return [i for i in matched if not required.matches(i)] if required else matched


def _anchor(pattern: Pattern, code: Code) -> list[Instruction]:
    found = pattern.find(code)
    if not found:
        raise _AbsentAnchor(pattern)
    return found


@lru_cache(maxsize=4)
def loops(code: Code) -> Region:
    return Flow(code.select(FLOW)).loops()


def _region(scope: Scope, anchors: list[list[Instruction]], code: Code) -> Region:
    if not anchors:
        in_loop = loops(code)
        return in_loop if scope.kind == "in loop" else lambda address: not in_loop(address)
    flow = Flow(code.select(FLOW), [mark for marks in anchors for mark in marks])
    if scope.kind == "between":
        return flow.between(*anchors)
    return flow.before(*anchors) if scope.kind == "before" else flow.after(*anchors)
