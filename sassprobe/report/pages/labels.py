"""Short names by which a reader can tell functions apart: overloads, and long instances."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from sassprobe.sass.names import base_name, qualified_name, signature

_LONGEST_WHOLE = 80
_TOKEN = re.compile(r"\W*\w+[>)*&]*|\W+")  # a word, with its punctuation


def labels_of(symbols: Iterable[str]) -> dict[str, str]:
    """By symbol. Two of them have the same label only if they have the same signature."""
    signatures = {symbol: signature(symbol) for symbol in symbols}
    distinct = set(signatures.values())
    overloads = Counter(map(qualified_name, distinct))
    labels: dict[str, str] = {}
    too_long: dict[str, list[str]] = {}
    for full in distinct:
        name = qualified_name(full)
        labels[full] = full if overloads[name] > 1 else name
        if len(labels[full]) > _LONGEST_WHOLE:
            too_long.setdefault(base_name(full), []).append(full)
    for base, siblings in too_long.items():
        labels |= _abridged(base, siblings)
    return {symbol: labels[full] for symbol, full in signatures.items()}


def _abridged(base: str, siblings: Iterable[str]) -> dict[str, str]:
    """Each keeps its base name, and the words at which it parts from the others."""
    tokens = {full: _TOKEN.findall(full) for full in siblings}
    kept: dict[str, list[int]] = {full: [] for full in tokens}
    pending = [(list(tokens), 0)]
    while pending:
        group, position = pending.pop()
        branches: dict[str, list[str]] = {}
        for full in group:
            if position < len(tokens[full]):
                branches.setdefault(tokens[full][position], []).append(full)
        for branch in branches.values():
            if len(branch) < len(group):
                for full in branch:
                    kept[full].append(position)
            if len(branch) > 1:
                pending.append((branch, position + 1))
    return {full: _spelt(base, tokens[full], kept[full]) for full in tokens}


def _spelt(base: str, tokens: list[str], positions: list[int]) -> str:
    text, last = "", None
    for position in positions:
        text += tokens[position] if position - 1 == last else f"\u2026{tokens[position]}"
        last = position
    return f"{base}{text}\u2026"
