"""What to show for a failed rule: the instructions at fault, or the nearest miss."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import LOCAL, classes
from sassprobe.rules.assertions import Rule, Where
from sassprobe.rules.evaluate import body_for, worst_count
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.instruction import Instruction


class Explanation(NamedTuple):
    remark: str  # continues "found N"
    instructions: Sequence[Instruction]


def counted(rule: Rule, body: Body) -> Sequence[Instruction]:
    """The instructions behind what a rule found, with their source lines."""
    body = body_for(rule, body)
    listing, pattern, required = body.code.listing(), rule.pattern, rule.required
    if pattern and not rule.scopes:
        matched = pattern.candidates(body, required)
        addresses = {
            i.address
            for i in matched
            if pattern.matches(i, body) and not (required and required.matches(i, body))
        }
    elif rule.metric in ("spills", "stack") and not rule.scopes:
        local = [instruction for instruction in listing if instruction.opcode in LOCAL]
        return [instruction for instruction in local if instruction.is_spill] or local
    else:
        addresses = set(worst_count(rule, body).addresses)
    return [instruction for instruction in listing if instruction.address in addresses]


def evidence_for(rule: Rule, body: Body) -> Explanation:
    hits = counted(rule, body)
    if rule.pattern is None:
        return Explanation("", hits)
    body = body_for(rule, body)
    remark = _loop_remark(hits, body) if hits and not rule.scopes else ""
    moves = sum(hit.mnemonic.is_move for hit in hits)
    if moves and "@move" not in rule.pattern.canonical:
        remark += f"; {moves} only move a value" if moves > 1 else "; 1 only moves a value"
    if idle := sum(hit.predicate == "!PT" for hit in hits):
        remark += f"; {idle} under @!PT can never run"
    if not hits or (rule.verb == "expect" and not rule.per and len(hits) < rule.bound.value):
        remark += _miss(rule, rule.pattern, body, len(hits))
    return Explanation(remark, hits)


def _loop_remark(hits: Sequence[Instruction], body: Body) -> str:
    try:
        count = sum(hit.address in body.in_loops for hit in hits)
    except InputError:
        return ""
    if count < len(hits):
        return f", {count} in a loop" if count else ""
    return {1: ", in a loop", 2: ", both in a loop"}.get(count, ", all in a loop")


def _miss(rule: Rule, pattern: Pattern, body: Body, found: int) -> str:
    def fitting(each: Pattern) -> int:
        return sum(map(each.fits, each.candidates(body)))

    anchors = [a for s in rule.scopes for a in s.anchors[: 1 if s.where is Where.UNTIL else None]]
    for anchor in filter(None, (*anchors, rule.per)):
        if not fitting(anchor):
            return _nearest(anchor, body)
    others = fitting(pattern) - found
    if others and any(alternative.tests for alternative in pattern.written):
        return f"; {others} more without those tests" + (" and that scope" if rule.scopes else "")
    return f"; {others} outside that scope" if others and rule.scopes else _nearest(pattern, body)


def _nearest(pattern: Pattern, body: Body) -> str:
    """The likeliest stand-in: the same opcode first, then a like name from the same class."""
    others = [i for i in body.code.listing() if not pattern.fits(i)]
    same_opcode = [i for i in others if i.opcode in pattern.opcodes and not i.mnemonic.is_move]
    if pattern.has_operands and same_opcode:
        name, count = Counter(map(str, same_opcode)).most_common(1)[0]
        return f"; nearest: {name} ({count})"

    kin = [Pattern(f"@{name}") for name in classes()]
    kin = [k for k in kin if any(opcode in k.opcodes for opcode in pattern.opcodes.globs)]
    wanted = pattern.canonical.split("|")
    counts = Counter(i.mnemonic for i in same_opcode or others if not i.mnemonic.is_move)
    scores = {
        mnemonic: max(SequenceMatcher(None, str(mnemonic), w).ratio() for w in wanted)
        + (0.4 if any(k.admits(mnemonic) for k in kin) else 0)
        + (1 if same_opcode else 0)
        for mnemonic in counts
    }
    best = max(scores, key=scores.__getitem__, default=None)
    return f"; nearest: {best} ({counts[best]})" if best and scores[best] >= 0.55 else ""
