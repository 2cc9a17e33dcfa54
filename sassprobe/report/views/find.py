"""`find`: recipes ready to paste, or what comes near."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from sassprobe.catalogue.index import Hit, Index, serves
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.isa.opcodes import renamed
from sassprobe.rules.pattern import Pattern


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="// ", subsequent_indent="// ")


def _counted(mnemonics: dict[str, int]) -> str:
    return ", ".join(
        name if count == 1 else f"{count} x {name}" for name, count in mnemonics.items()
    )


def render(hits: Sequence[Hit], more: int, index: Index) -> Iterator[str]:
    """All of it is valid CUDA."""
    for hit in hits:
        recipe = hit.recipe
        yield from recipe.prelude
        yield from _comment(recipe.about)
        yield from _comment(f"Gives {_counted(hit.found)} on {' '.join(map(str, hit.archs))}.")
        if recipe.cost and Arch(90) in hit.archs:
            forms = {
                "latency_cycles": "{:.0f} cycles of latency",
                "calls_per_clock_per_sm": "{:.1f} calls per clock per SM",
            }
            yield (
                f"// On {index.gpu}: "
                f"{', '.join(forms[k].format(v) for k, v in recipe.cost.items())}."
            )
        yield f"// From probes/{recipe.file}"
        yield from recipe.code.split("\n")
        yield ""
    yield (
        f"// Compiled with nvcc {index.toolkit}; --verify tries yours."
        + f" --all prints {more} more." * bool(more)
    )


def near_misses(pattern: Pattern, archs: ArchSet | None, index: Index) -> Iterator[str]:
    yield f"no recipe gives {pattern}" + (f" on {archs}" if archs else "")
    if archs and not any(serves(arch, archs) for arch in index.archs):
        yield f"the catalogue is compiled only for {' '.join(map(str, index.archs))}"
    if archs and (elsewhere := index.find(pattern)):
        holding = sorted({arch for hit in elsewhere for arch in hit.archs})
        is_later = holding[0].number > max(span.low for span in archs.ranges)
        yield (
            f"it starts at {holding[0]}; " * is_later
            + f"there are recipes for {' '.join(map(str, holding))}"
        )
        for hit in elsewhere[:1]:
            for each in hit.recipe.compilations:
                if own := [name for name in each.archs if serves(Arch.parse(name), archs)]:
                    work = {
                        name: count
                        for name, count in each.mnemonics.items()
                        if not name.startswith("RET")
                    }
                    yield f"on {' '.join(own)} the recipe {hit.recipe.name} gives {_counted(work)}"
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
    }
