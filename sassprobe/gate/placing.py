"""Giving a finding its source lines, and the advice that their text allows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from sassprobe.lint.findings import Finding, Mention
from sassprobe.lint.source_advice import Surroundings, with_source
from sassprobe.loading.quoting import lines_of
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction, SourceLine

_surroundings = lru_cache(maxsize=256)(Surroundings.of)  # a template's instances share their lines


def placed(finding: Finding, listing: Sequence[Instruction]) -> Finding:
    instructions = [listing[address // INSTRUCTION_BYTES] for address in finding.addresses]
    source = next((i.source for i in instructions if i.source), None)
    calls = tuple(dict.fromkeys(i.callers for i in instructions if i.callers))
    mentions = tuple(_with_lines(mention, listing) for mention in finding.mentions)
    finding = finding._replace(source=source, calls=calls, mentions=mentions)
    texts = [_up_to(line) for line in (source, *(calls[0][-1:] if calls else ())) if line]
    if not (source and texts[0]):
        return finding
    return with_source(finding, [_surroundings(text) for text in texts if text])


def _with_lines(mention: Mention, listing: Sequence[Instruction]) -> Mention:
    sources = (listing[address // INSTRUCTION_BYTES].source for address in mention.addresses)
    counted = Counter(filter(None, sources))
    return mention._replace(lines=tuple(line for line, _ in counted.most_common()))


def _up_to(source: SourceLine) -> tuple[str, ...]:
    lines = lines_of(source.file)
    return tuple(lines[: source.line]) if source.line <= len(lines) else ()
