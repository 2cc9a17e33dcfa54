"""`find`: reading a query as a pattern or as words, and choosing the recipes to show."""

from __future__ import annotations

import re
from typing import NamedTuple

from sassprobe.catalogue import words
from sassprobe.catalogue.index import Hit, Index, own_hit
from sassprobe.errors import InputError, did_you_mean
from sassprobe.isa.arch import ArchSet
from sassprobe.isa.opcodes import known_opcodes
from sassprobe.rules.pattern import Pattern

_MOST_RECIPES = 3
_WORDS = re.compile(r"[\w\s,-]*", re.A)


class Findings(NamedTuple):
    query: str
    pattern: Pattern | None  # None if the query is words
    shown: list[Hit]
    others: list[Hit]
    cures: dict[str, list[Hit]]  # for the name of each shown recipe

    def printed(self) -> list[Hit]:
        """Each trap is followed by its cures. None comes twice, so that it all compiles."""
        hits = {hit.recipe.name: hit for hit in self.shown}
        ordered: dict[str, Hit] = {}
        for hit in self.shown:
            for related in (hit, *self.cures[hit.recipe.name]):
                ordered.setdefault(related.recipe.name, hits.get(related.recipe.name, related))
        return list(ordered.values())


def find(query: str, archs: ArchSet | None, everything: bool, index: Index) -> Findings:
    query = query.strip()
    pattern = _as_pattern(query)
    if pattern:
        hits = index.find(pattern, archs)
    else:
        hits = words.search(query, archs, index)
        if not hits:
            _require_known_words(query, index)
    shown = hits
    if not everything:
        shown = [hit for hit in hits if hit.is_aimed == hits[0].is_aimed][:_MOST_RECIPES]
    cures = {hit.recipe.name: _cures(hit, archs, index) for hit in shown}
    return Findings(query, pattern, shown, [hit for hit in hits if hit not in shown], cures)


def _as_pattern(query: str) -> Pattern | None:
    """A word that is also an opcode, such as `vote`, is the opcode."""
    try:
        return Pattern(query)
    except InputError as error:
        if _WORDS.fullmatch(query):
            return None
        advice = ". If it is PTX, `sassprobe explain` gives its SASS" if query.islower() else ""
        raise InputError(f"{error}{advice}") from None


def _require_known_words(query: str, index: Index) -> None:
    asked = words.words_of(query)
    if not asked:
        raise InputError("there is nothing to look for; give an opcode such as F2IP, or words")
    if not (unknown := words.unknown_words(asked, index)):
        return
    known = words.vocabulary(index) - {opcode.lower() for opcode in known_opcodes()}
    message = f"no recipe has the word {unknown[0]!r}{did_you_mean(unknown[0], known)}"
    if len(query.split()) == 1:
        hint = did_you_mean(query.upper(), known_opcodes())
        as_opcode = f"has an opcode {query.upper()}{hint}"
        message = f"{message} No arch {as_opcode}" if query.islower() else f"no arch {as_opcode}"
    raise InputError(message)


def _cures(trap: Hit, archs: ArchSet | None, index: Index) -> list[Hit]:
    recipes = {recipe.name: recipe for recipe in index.recipes}
    return [hit for name in trap.recipe.cure_names if (hit := own_hit(recipes[name], archs))]
