"""What `sanitize` found, in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from sassprobe._files import display_path
from sassprobe.rules.hazards import Hazard, Party
from sassprobe.sass.geometry import index_text
from sassprobe.sass.instruction import SourceLine

_LONGEST_QUOTE = 200


def headline(hazard: Hazard) -> str:
    return f"{hazard.summary} (in {hazard.problem})" if hazard.problem else hazard.summary


def explanation(hazard: Hazard, texts: Mapping[SourceLine, str] | None = None) -> Iterator[str]:
    """Each party, and then the cure. `texts` are the source lines to quote."""
    for party in hazard.parties:
        yield _party(party)
        yield from _quoted(party.sources, texts or {})
    yield hazard.cure


def described(hazards: Sequence[Hazard]) -> str:
    lines = []
    for hazard in hazards:
        lines += [f"{hazard.kind}: {headline(hazard)}", *explanation(hazard)]
    return "\n".join(lines)


def _where(source: SourceLine) -> str:
    return f"{display_path(source.file)}:{source.line}"


def _party(party: Party) -> str:
    who = "a thread"
    if party.thread and party.block:
        who = f"thread {index_text(party.thread)} of block {index_text(party.block)}"
    said = f"{who} {party.verb}"
    if party.sources:
        said += f" at {', called from '.join(map(_where, party.sources))}"
    if party.address is not None:
        said += f" ({party.address:#06x}: {party.instruction})"
    return said


def _quoted(sources: Sequence[SourceLine], texts: Mapping[SourceLine, str]) -> Iterator[str]:
    for source in sources:
        if text := texts.get(source):
            yield f"{source.line:>5} |  {text[:_LONGEST_QUOTE]}"
