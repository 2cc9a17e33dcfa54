"""Finding recipes by words, for those who do not know the opcode."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from sassprobe import _toml
from sassprobe.catalogue.index import Hit, Index, Recipe, own_hit
from sassprobe.isa.arch import ArchSet

_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|e?s|e)$")


@cache
def _table() -> dict[str, Any]:
    return _toml.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))


@cache
def _first_synonyms() -> dict[str, str]:
    groups = (group.split() for group in _table()["synonyms"])
    return {_ENDING.sub("", word): group[0] for group in groups for word in group}


@cache
def _meaning(word: str) -> str:
    """The same for all forms and synonyms of a word."""
    stem = _ENDING.sub("", word)
    return _first_synonyms().get(stem, stem)


def words_of(text: str) -> list[str]:
    ignored = _table()["ignored"].split()
    return [word for word in re.findall(r"[a-z0-9]+", text.lower()) if word not in ignored]


def _texts(recipe: Recipe) -> list[tuple[int, str]]:
    """Where a word may stand, each with how much it counts there."""
    opcodes = {
        name.partition(".")[0] for compilation in recipe.compilations for name in compilation.aimed
    }
    calls = re.findall(r"\b__(\w+)\(", recipe.code)  # intrinsics
    return [
        (4, recipe.name),
        (2, recipe.about),
        (1, " ".join([recipe.file.removesuffix(".cu"), *opcodes, *calls])),
    ]


def _score(recipe: Recipe, wanted: Sequence[str]) -> tuple[int, int] | None:
    """How much the words count in their best places, and in all. None unless it has each."""
    places = [(weight, set(map(_meaning, words_of(text)))) for weight, text in _texts(recipe)]
    weights = [[weight for weight, held in places if _meaning(word) in held] for word in wanted]
    if not weights or not all(weights):
        return None
    return sum(map(max, weights)), sum(map(sum, weights))


def vocabulary(index: Index) -> set[str]:
    texts = [text for recipe in index.recipes for _, text in _texts(recipe)]
    return set(words_of(" ".join([*texts, *_table()["synonyms"]])))


def unknown_words(words: Sequence[str], index: Index) -> list[str]:
    known = set(map(_meaning, vocabulary(index)))
    return [word for word in words if _meaning(word) not in known]


def search(text: str, archs: ArchSet | None, index: Index) -> list[Hit]:
    """The recipe of that name; else those with every word, the best and smallest first."""
    words = words_of(text)
    named = [recipe for recipe in index.recipes if recipe.name == text]
    scored = []
    for recipe in named or index.recipes:
        if (score := _score(recipe, words)) and (hit := own_hit(recipe, archs)):
            scored.append(((*score, -hit.size, -len(recipe.name)), hit))
    return [hit for _, hit in sorted(scored, key=lambda pair: pair[0], reverse=True)]
