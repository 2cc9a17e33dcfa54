"""`explain`: the SASS for each group of archs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sassprobe.catalogue.explain import Explanation, Outcome
from sassprobe.report.common import plural

_MOST_INSTRUCTIONS = 16


def _verdict(outcome: Outcome) -> str:
    if outcome.error:
        return f"error: {outcome.error}"
    if outcome.unsupported:
        return f"unsupported: {outcome.unsupported}"
    if not outcome.instructions:
        return "no instruction of its own"
    length = plural(len(outcome.instructions), "instruction")
    calls = "".join(f", and {size} in {name}" for name, size in outcome.subroutines.items())
    return f"emulated by {length}{calls}" if outcome.is_emulated else length


def render(explanation: Explanation, verbose: bool) -> Iterator[str]:
    yield from str(explanation.snippet).split("\n")
    for outcome in explanation.outcomes:
        yield ""
        yield f"{' '.join(map(str, outcome.archs))}: {_verdict(outcome)}"
        yield from (f"    ptxas remarks: {remark}" for remark in outcome.remarks)
        shown = outcome.instructions[: None if verbose else _MOST_INSTRUCTIONS]
        yield from (f"    {instruction}" for instruction in shown)
        if hidden := len(outcome.instructions) - len(shown):
            yield f"    ... and {hidden} more; --verbose prints them"


def content(explanation: Explanation) -> dict[str, Any]:
    outcomes = [
        {
            "archs": list(map(str, outcome.archs)),
            "unsupported": outcome.unsupported or None,
            "error": outcome.error or None,
            "emulated": outcome.is_emulated,
            "instructions": list(map(str, outcome.instructions)),
            "remarks": list(outcome.remarks),
            "subroutines": outcome.subroutines,
        }
        for outcome in explanation.outcomes
    ]
    return {"ptx": str(explanation.snippet), "outcomes": outcomes}
