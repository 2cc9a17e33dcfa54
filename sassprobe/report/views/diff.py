"""`diff`: the changes between two builds, what matters most first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sassprobe.compare.diff import Change, Diff
from sassprobe.report.common import plural, printable
from sassprobe.sass.names import family_name, shorten

_MOST_CHANGES, _MOST_MNEMONICS = 40, 8


def render(diff: Diff, verbose: bool = False) -> Iterator[str]:
    is_grouped = len(diff.changes) > _MOST_CHANGES and not verbose
    groups: dict[object, list[Change]] = {}
    for number, change in enumerate(diff.changes):
        kinds = tuple(regression.kind for regression in change.worse)
        key = (change.state, kinds, family_name(change.kernel)) if is_grouped else number
        groups.setdefault(key, []).append(change)
    shown = list(groups.values())[: None if verbose else _MOST_CHANGES]
    for first, *others in shown:
        alike = f"  (and {len(others):,} alike)" if others else ""
        yield printable(f"{first.state.upper()} {shorten(first.kernel)}  {first.arch}{alike}")
        yield from (f"  {printable(line)}" for line in _details(first))
    if hidden := len(diff.changes) - sum(map(len, shown)):
        yield f"... and {hidden:,} more; --verbose lists all."
    counts = Counter(change.state for change in diff.changes)
    changed = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    same = plural(diff.unchanged, "function")
    yield f"{changed}; {same} unchanged" if changed else f"no change in {same}"


def _details(change: Change) -> Iterator[str]:
    yield from (f"worse: {regression.message}" for regression in change.worse)
    if change.better:
        yield f"better: {', '.join(regression.kind for regression in change.better)}"
    if change.metrics:
        yield ", ".join(f"{name} {old} -> {new}" for name, (old, new) in change.metrics.items())
    if change.mnemonics:
        listed = [f"{more:+} {name}" for name, more in change.mnemonics.items()]
        rest = len(listed) - _MOST_MNEMONICS
        yield "  ".join(listed[:_MOST_MNEMONICS]) + (f"  and {rest} more" if rest > 0 else "")
    if change.operands:
        yield f"{plural(change.operands, 'instruction')} with other operands"


def change_object(change: Change) -> dict[str, Any]:
    return {
        "kernel": change.kernel,
        "arch": str(change.arch),
        "state": change.state,
        "worse": {regression.kind: regression.message for regression in change.worse},
        "better": [regression.kind for regression in change.better],
        "metrics": change.metrics,
        "mnemonics": change.mnemonics,
        "operands": change.operands,
    }
