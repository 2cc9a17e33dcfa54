"""`find`: recipes ready to paste, or what comes near."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from sassprobe.catalogue.find import Findings
from sassprobe.catalogue.index import Hit, Index, serves
from sassprobe.catalogue.words import search, words_of
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.isa.opcodes import known_opcodes, renamed
from sassprobe.rules.pattern import Pattern

_MOST_NAMES = 20
_COSTS = {
    "latency_cycles": "{:.0f} cycles of latency",
    "calls_per_clock_per_sm": "{:.1f} calls per clock per SM",
}


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="// ", subsequent_indent="// ")


def _counted(mnemonics: dict[str, int]) -> str:
    return ", ".join(
        name if count == 1 else f"{count} x {name}" for name, count in mnemonics.items()
    )


def _recipe(hit: Hit, index: Index) -> Iterator[str]:
    recipe = hit.recipe
    yield from recipe.prelude
    yield from _comment(recipe.about)
    if recipe.cure:
        yield from _comment(f"Cure: {recipe.cure}")
    yield from _comment(f"Gives {_counted(hit.found)} on {' '.join(map(str, hit.archs))}.")
    if recipe.cost and Arch(90) in hit.archs:
        costs = ", ".join(_COSTS[name].format(value) for name, value in recipe.cost.items())
        yield f"// On {index.gpu}: {costs}."
    if recipe.ptx:
        yield f"// Its PTX for {recipe.ptx.arch}:"
        yield from (f"//     {line}" for line in recipe.ptx.lines)
    yield f"// From probes/{recipe.file}"
    yield from recipe.code.split("\n")


def render(findings: Findings, index: Index) -> Iterator[str]:
    """All of it is valid CUDA."""
    printed = findings.printed()
    for hit in printed:
        yield from _recipe(hit, index)
        yield ""
    seen = {hit.recipe.name for hit in printed}
    others = [hit.recipe.name for hit in findings.others if hit.recipe.name not in seen]
    if others and not findings.pattern:
        names = others if len(others) <= _MOST_NAMES else [*others[:_MOST_NAMES], "..."]
        yield from _comment(f"Also, each by `sassprobe find NAME`: {', '.join(names)}")
    closing = f"// Compiled with nvcc {index.toolkit}; --verify tries yours."
    if others:
        closing += f" --all prints {len(others)} more."
    yield closing


def remarks(findings: Findings, archs: ArchSet | None, index: Index) -> Iterator[str]:
    """What comes near, if nothing was found or the query may be a misspelt opcode."""
    query = findings.query
    if not findings.shown and findings.pattern:
        yield from near_pattern(findings.pattern, archs, index)
    elif not findings.shown:
        yield from _near_words(query, archs, index)
    elif not findings.pattern and query.isupper():
        close = " or ".join(get_close_matches(query, sorted(known_opcodes()), 3, 0.75))
        if close:
            yield f"{query} is no opcode, so it was read as a word; did you mean {close}?"


def _near_words(query: str, archs: ArchSet | None, index: Index) -> Iterator[str]:
    yield f"no recipe matches {query!r}" + (f" on {archs}" if archs else "")
    if archs and (elsewhere := search(query, None, index)):
        holding = sorted({arch for hit in elsewhere for arch in hit.archs})
        yield f"there are recipes for {' '.join(map(str, holding))}"
        return
    words = words_of(query)
    counts = (f"{word} has {len(search(word, archs, index))}" for word in words)
    if len(words) > 1:
        yield f"a recipe must have every word; alone, {', '.join(counts)}"


def near_pattern(pattern: Pattern, archs: ArchSet | None, index: Index) -> Iterator[str]:
    yield f"no recipe gives {pattern}" + (f" on {archs}" if archs else "")
    if archs and not any(serves(arch, archs) for arch in index.archs):
        yield f"the catalogue is compiled only for {' '.join(map(str, index.archs))}"
    if archs and (elsewhere := index.find(pattern)):
        holding = sorted({arch for hit in elsewhere for arch in hit.archs})
        where = f"there are recipes for {' '.join(map(str, holding))}"
        if holding[0].number > max(span.low for span in archs.ranges):
            where = f"it starts at {holding[0]}; {where}"
        yield where
        for hit in elsewhere[:1]:
            for compilation in hit.recipe.compilations:
                if served := [
                    name for name in compilation.archs if serves(Arch.parse(name), archs)
                ]:
                    work = {
                        name: count
                        for name, count in compilation.mnemonics.items()
                        if not name.startswith("RET")
                    }
                    where = " ".join(served)
                    yield f"on {where} the recipe {hit.recipe.name} gives {_counted(work)}"
        for opcode in sorted(pattern.opcodes.globs):
            if other := renamed(opcode, archs.ranges[0].low):
                yield f"there {opcode} is called {other}"
        return
    known = {name for r in index.recipes for c in r.compilations for name in c.mnemonics}
    same_opcode = sorted(name for name in known if name.partition(".")[0] in pattern.opcodes)
    choices = same_opcode or sorted({name.partition(".")[0] for name in known})
    if close := get_close_matches(pattern.canonical, choices, 5, 0 if same_opcode else 0.5):
        yield f"nearest, with recipes: {', '.join(close)}"


def hit_object(hit: Hit) -> dict[str, Any]:
    recipe = hit.recipe
    return {
        "name": recipe.name,
        "file": f"probes/{recipe.file}",
        "about": recipe.about,
        "code": "\n".join([*recipe.prelude, recipe.code]),
        "archs": list(map(str, hit.archs)),
        "found": hit.found,
        "cost": recipe.cost if Arch(90) in hit.archs else None,
        "ptx": recipe.ptx._asdict() if recipe.ptx else None,
        "cure": recipe.cure or None,
    }


def recipe_objects(findings: Findings) -> list[dict[str, Any]]:
    return [
        hit_object(hit) | {"cures": list(map(hit_object, findings.cures[hit.recipe.name]))}
        for hit in findings.shown
    ]
