"""What to show for a failed rule: the instructions at fault, or the nearest miss."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from sassprobe.errors import InputError
from sassprobe.isa.opcodes import LOCAL, classes
from sassprobe.rules.evaluate import loops, offenders
from sassprobe.rules.grammar import Rule
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.function import Code, ListedCode
from sassprobe.sass.instruction import Instruction


class Explanation(NamedTuple):
    remark: str  # continues "found N"
    instructions: Sequence[Instruction]


def counted(rule: Rule, code: Code) -> Sequence[Instruction]:
    """The instructions behind what a rule found."""
    if rule.pattern:
        return offenders(rule, code)
    local = code.select(LOCAL) if rule.metric in ("spills", "stack") else ()
    return [instruction for instruction in local if instruction.is_spill] or local


def evidence_for(rule: Rule, code: Code) -> Explanation:
    code = ListedCode(code.listing(), padded=False)
    hits = counted(rule, code)
    if rule.pattern is None:
        return Explanation("", hits)
    remark = _loop_remark(hits, code) if hits and not rule.scope else ""
    if moves := sum(hit.mnemonic.is_move for hit in hits):
        remark += f"; {moves} only move a value" if moves > 1 else "; 1 only moves a value"
    if idle := sum(hit.predicate == "!PT" for hit in hits):
        remark += f"; {idle} under @!PT can never run"
    if not hits or (rule.verb == "expect" and len(hits) < rule.bound.value):
        remark += _miss(rule, rule.pattern, code, len(hits))
    return Explanation(remark, hits)


def _loop_remark(hits: Sequence[Instruction], code: Code) -> str:
    try:
        in_loop = loops(code)
    except InputError:
        return ""
    count = sum(in_loop(hit.address) for hit in hits)
    if count < len(hits):
        return f", {count} in a loop" if count else ""
    return {1: ", in a loop", 2: ", both in a loop"}.get(count, ", all in a loop")


def _miss(rule: Rule, pattern: Pattern, code: Code, found: int) -> str:
    if rule.scope:
        for anchor in rule.scope.anchors:
            if not anchor.count(code):
                return _nearest(anchor, code)
        if elsewhere := pattern.count(code) - found:
            return f"; {elsewhere} outside that scope"
    return _nearest(pattern, code)


def _nearest(pattern: Pattern, code: Code) -> str:
    """The likeliest stand-in: the same opcode first, then a like name from the same class."""
    others = [i for i in code.listing() if not pattern.matches(i)]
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
        + 0.4 * any(k.admits(mnemonic) for k in kin)
        + bool(same_opcode)
        for mnemonic in counts
    }
    best = max(scores, key=scores.__getitem__, default=None)
    return f"; nearest: {best} ({counts[best]})" if best and scores[best] >= 0.55 else ""
