"""`diff`: the changes between two builds, what matters most first."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sassprobe.compare.changes import Change, Diff, Row, Skip
from sassprobe.compare.costs import Judged
from sassprobe.compare.times import Timed
from sassprobe.report.common import plural, printable
from sassprobe.report.views.cycles import place_of
from sassprobe.results import Quoted
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.names import family_name, shorten, split_variant

MOST_CHANGES, _MOST_MNEMONICS, _MOST_ROWS = 40, 8, 10
_WIDEST = 56  # an instruction's text, before its source is pushed out of line


def groups_of(diff: Diff, verbose: bool) -> list[list[Change]]:
    """Those that are shown. Each is led by the one that stands for it."""
    is_grouped = len(diff.changes) > MOST_CHANGES and not verbose
    groups: dict[object, list[Change]] = {}
    for number, change in enumerate(diff.changes):
        kinds = tuple(regression.kind for regression in change.worse)
        key = (change.state, kinds, family_name(change.kernel)) if is_grouped else number
        groups.setdefault(key, []).append(change)
    return list(groups.values())[: None if verbose else MOST_CHANGES]


def title_of(group: Sequence[Change]) -> str:
    first, alike = group[0], f"  (and {len(group) - 1:,} alike)" if group[1:] else ""
    return f"{first.state.upper()} {shorten(first.kernel)}  {first.arch}{alike}"


def summary_of(diff: Diff) -> str:
    counts = Counter(change.state for change in diff.changes)
    changed = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    same = plural(diff.unchanged, "function")
    if changed:
        summary = f"{changed}; {same} unchanged"
    else:
        summary = f"the SASS of {same} is unchanged" if diff.losses else f"no change in {same}"
    return f"{summary}; {len(diff.skips):,} skipped" if diff.skips else summary


def doubt_lines(diff: Diff, verbose: bool) -> list[str]:
    """One for each reason why functions that count as unchanged might not be."""
    by_reason: dict[str, list[Skip]] = {}
    for skip in diff.doubts:
        by_reason.setdefault(skip.reason, []).append(skip)
    lines = []
    for reason, skips in by_reason.items():
        shown = skips if verbose else skips[:1]
        alike = f" (and {len(skips) - 1:,} alike)" if len(shown) < len(skips) else ""
        lines += [f"SKIP {shorten(skip.kernel)}  {skip.arch}{alike}: {reason}" for skip in shown]
    return lines if verbose else lines[:MOST_CHANGES]


def _verdict(change: Change) -> Iterator[str]:
    """The launch's time, or else the cycles."""
    kind, text = ("time", str(change.time)) if change.time else ("cycles", change.cycles_text)
    if any(regression.kind == kind for regression in change.worse):
        yield f"worse: {text}"
    elif text and all(trade.price.kind != kind for trade in change.trades):
        yield text


def _mnemonics(change: Change, verbose: bool) -> str:
    more = Counter(change.mnemonics)
    more.subtract(change.addressing)
    is_folded = not verbose and any(more.values())
    counts = dict(more) if is_folded else change.mnemonics
    ranked = sorted(counts.items(), key=lambda item: (-abs(item[1]), item))
    listed = [f"{count:+} {name}" for name, count in ranked if count]
    if not verbose and (rest := listed[_MOST_MNEMONICS:]):
        listed[_MOST_MNEMONICS:] = [f"and {len(rest)} more"]
    if is_folded and (addressing := sum(change.addressing.values())):
        listed.append(f"({addressing:+} for addresses)")
    return "  ".join(listed)


def details(change: Change, verbose: bool) -> Iterator[str]:
    yield from _verdict(change)
    leading = "time" if change.time else "cycles"
    yield from (f"worse: {loss.message}" for loss in change.worse if loss.kind != leading)
    for check, finding in change.reasons:
        where = f" at {place_of(finding.source)}" if finding.source else ""
        yield f"lint: {check}{where}: {finding.summary} For a cure: lint --explain {check}"
    yield from (f"trade: {trade}" for trade in change.trades)
    yield from (f"skipped: {reason}" for reason in change.skipped)
    yield from (f"no slower at this launch: {sign.message}" for sign in change.harmless)
    if change.was:
        yield f"it follows {change.was if verbose else shorten(change.was)}"
    yield from change.context
    if change.better:
        yield f"better: {', '.join(regression.kind for regression in change.better)}"
    if change.metrics:
        yield ", ".join(f"{name} {old} -> {new}" for name, (old, new) in change.metrics.items())
    if change.mnemonics:
        yield _mnemonics(change, verbose)
    if change.operands:
        yield f"{plural(change.operands, 'instruction')} with other operands, or in another order"
    if change.rows == []:
        yield "the same instructions, on other paths"


def shown_rows(change: Change, verbose: bool) -> list[Row]:
    return change.rows or [] if verbose else change.telling_rows[:_MOST_ROWS]


def beside(quoted: Quoted) -> str:
    source = quoted.instruction.source
    return f"{os.path.basename(source.file)}:{source.line}  {quoted.source_text}" if source else ""


def text_of(instruction: Instruction) -> str:
    """With the bits of a NaN, which the disassembler leaves out."""
    bits = instruction.immediate
    return str(instruction) if bits is None else f"{instruction} ({bits:#010x})"


def row_lines(change: Change, verbose: bool) -> Iterator[str]:
    """As in a patch: each starts with -, + or a space."""
    rows = shown_rows(change, verbose)
    texts = (text_of(side.instruction) for row in rows for side in (row.old, row.new) if side)
    width = min(_WIDEST, max(map(len, texts), default=0))
    has_main, part, last_source = any(row.in_main_loop for row in rows), None, ""
    for row in rows:
        if has_main and row.in_main_loop is not part:
            part = row.in_main_loop
            yield "  in the main loop" if part else "  elsewhere"
        for sign, side in (("-", row.old), ("+", row.new)):
            if side:
                source = "" if beside(side) == last_source else beside(side)[:100]
                instruction, last_source = side.instruction, beside(side)
                text = text_of(instruction).ljust(width)
                yield f"{sign} {instruction.address:#06x}  {text}  {source}".rstrip()
    if more := len(change.rows or ()) - len(rows):
        yield f"  ... and {more:,} more, with moves and address arithmetic; --verbose lists all"


def render(diff: Diff, verbose: bool = False) -> Iterator[str]:
    yield from (f"WORSE {loss.message}" for loss in diff.losses)
    groups = groups_of(diff, verbose)
    for group in groups:
        yield printable(title_of(group))
        yield from (f"  {printable(line)}" for line in details(group[0], verbose))
        yield from (f"  {printable(line)}" for line in row_lines(group[0], verbose))
    if hidden := len(diff.changes) - sum(map(len, groups)):
        yield f"... and {hidden:,} more; --verbose lists all."
    yield from map(printable, doubt_lines(diff, verbose))
    yield summary_of(diff)


def _side_object(quoted: Quoted | None) -> dict[str, Any] | None:
    if quoted is None:
        return None
    instruction = quoted.instruction
    source = place_of(instruction.source) or None
    return {"address": instruction.address, "text": text_of(instruction), "source": source}


def diff_object(diff: Diff) -> dict[str, Any]:
    return {
        "changes": list(map(_change_object, diff.changes)),
        "unchanged": diff.unchanged,
        "worse": {loss.kind: loss.message for loss in diff.losses},
        "skipped": [{**skip._asdict(), "arch": str(skip.arch)} for skip in diff.skips],
    }


def _part_object(part: Judged) -> dict[str, Any]:
    return {
        "name": part.name,
        "cycles": list(map(round, part.cycles)),
        "warps": part.warps,
        "slowdown": round(part.ratio, 3),
        "work": part.work,
        "worse": part.is_worse,
    }


def _time_object(timed: Timed) -> dict[str, Any]:
    return {
        "device": timed.device,
        "problem": timed.problem or None,
        "microseconds": timed.microseconds,
        "slowdown": round(timed.ratio, 3),
        "bounds": timed.bounds,
        "calibrated": timed.is_calibrated,
    }


def _change_object(change: Change) -> dict[str, Any]:
    rows = [
        {
            "old": _side_object(row.old),
            "new": _side_object(row.new),
            "main_loop": row.in_main_loop,
            "rewired": row.is_rewired,
            "addressing": row.is_addressing,
        }
        for row in change.rows or ()
    ]
    kernel, variant = split_variant(change.kernel)
    return {
        "kernel": kernel,
        "variant": variant or None,
        "arch": str(change.arch),
        "state": change.state,
        "was": change.was or None,
        "worse": {regression.kind: regression.message for regression in change.worse},
        "better": [regression.kind for regression in change.better],
        "trades": {trade.price.kind: str(trade) for trade in change.trades},
        "context": change.context,
        "skipped": change.skipped,
        "metrics": change.metrics,
        "mnemonics": change.mnemonics,
        "operands": change.operands,
        "cycles": change.cycles,
        "parts": list(map(_part_object, change.parts)),
        "time": change.time and _time_object(change.time),
        "harmless": {sign.kind: sign.message for sign in change.harmless},
        "slowdown": change.slowdown and round(change.slowdown, 3),
        "instructions": None if change.rows is None else rows,
    }
