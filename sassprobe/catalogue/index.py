"""The catalogue of probes, and the index of it that `find` searches."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe._files import read_bytes
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.instruction import Instruction, mnemonic_of, parse_text

INDEX_NAME = "index.json"


def catalogue_folder() -> Path:
    """A wheel holds it within the package; a checkout, beside it."""
    package = Path(__file__).parents[1]
    return package / "probes" if (package / "probes").is_dir() else package.parent / "probes"


class Compilation(NamedTuple):
    """What a recipe becomes on some archs."""

    archs: list[str]
    mnemonics: dict[str, int]
    moves: list[str]
    aimed: list[str]  # the mnemonics that its rules expect
    examples: list[str]  # whole instructions, where its rules speak of operands

    def matches(self, pattern: Pattern) -> dict[str, int]:
        if pattern.has_operands:
            return {text: 1 for text in self.examples if pattern.fits(_example(text))}
        found = {m: n for m, n in self.mnemonics.items() if pattern.admits(mnemonic_of(m, False))}
        if "MOV" in pattern.canonical.upper():
            found |= {m: 1 for m in self.moves if pattern.admits(mnemonic_of(m, True))}
        return found


def _example(text: str) -> Instruction:
    instruction = Instruction(0, *parse_text(text))
    is_call = instruction.opcode == "CALL"
    return instruction._replace(callees=instruction.operands[-1:]) if is_call else instruction


class Ptx(NamedTuple):
    arch: str
    lines: list[str]


class Recipe(NamedTuple):
    name: str
    file: str
    about: str
    prelude: list[str]  # the lines that it needs before it
    code: str
    compilations: list[Compilation]
    cost: dict[str, float] | None
    cure: str = ""  # what to do instead, with the names of recipes in backquotes
    ptx: Ptx | None = None  # where its code shows none

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Recipe:
        parts: dict[str, Any] = {
            "compilations": [Compilation(**compilation) for compilation in entry["compilations"]],
            "ptx": Ptx(**entry["ptx"]) if entry["ptx"] else None,
        }
        return cls(**(entry | parts))

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "compilations": [compilation._asdict() for compilation in self.compilations],
            "ptx": self.ptx._asdict() if self.ptx else None,
        }

    @property
    def is_trap(self) -> bool:
        return self.about.startswith("A trap")

    @property
    def cure_names(self) -> list[str]:
        return re.findall(r"`(\w+)`", self.cure)


class Hit(NamedTuple):
    recipe: Recipe
    archs: list[Arch]  # every arch where it gives the pattern
    found: dict[str, int]  # on the first arch that was asked for
    size: int
    is_aimed: bool


class Index(NamedTuple):
    toolkit: str
    gpu: str  # on which the costs were measured
    recipes: list[Recipe]

    @classmethod
    def load(cls) -> Index:
        stored: dict[str, Any] = json.loads(read_bytes(catalogue_folder() / INDEX_NAME))
        return cls(stored["toolkit"], stored["gpu"], list(map(Recipe.from_json, stored["recipes"])))

    @property
    def archs(self) -> list[Arch]:
        names = {
            name
            for recipe in self.recipes
            for compilation in recipe.compilations
            for name in compilation.archs
        }
        return sorted(map(Arch.parse, names))

    def find(self, pattern: Pattern, archs: ArchSet | None = None) -> list[Hit]:
        """Those that aim at the pattern first, and then the smallest."""
        hits = [hit for recipe in self.recipes for hit in _hit(recipe, pattern, archs)]
        return sorted(
            hits,
            key=lambda h: (
                not h.is_aimed,
                h.recipe.is_trap,
                h.size,
                -len(h.archs),
                len(h.recipe.code),
            ),
        )


def serves(arch: Arch, wanted: ArchSet | None) -> bool:
    """What holds for sm_90 is also a recipe for sm_90a."""
    return wanted is None or any(
        span.covers(arch) or (not arch.suffix and span.covers(Arch(arch.number, span.suffix)))
        for span in wanted.ranges
    )


def nearest_hopper(archs: Iterable[Arch]) -> list[Arch]:
    """sm_90 first, since the costs were measured there."""
    return sorted(archs, key=lambda arch: abs(arch.number - 90))


def own_hit(recipe: Recipe, wanted: ArchSet | None) -> Hit | None:
    """A recipe for its own sake: what it is meant to give, and the archs where it gives that."""
    by_arch = {
        Arch.parse(name): compilation
        for compilation in recipe.compilations
        for name in compilation.archs
    }
    chosen = next((by_arch[a] for a in nearest_hopper(by_arch) if serves(a, wanted)), None)
    if chosen is None:
        return None
    work = {name: count for name, count in chosen.mnemonics.items() if not name.startswith("RET")}
    found = {name: count for name, count in work.items() if name in chosen.aimed} or work
    holding = [
        arch
        for arch, compilation in by_arch.items()
        if found.keys() <= compilation.mnemonics.keys()
    ]
    return Hit(recipe, sorted(holding), found, sum(chosen.mnemonics.values()), is_aimed=True)


def _hit(recipe: Recipe, pattern: Pattern, wanted: ArchSet | None) -> Iterator[Hit]:
    holding = {
        Arch.parse(a): compilation
        for compilation in recipe.compilations
        if compilation.matches(pattern)
        for a in compilation.archs
    }
    chosen = [holding[arch] for arch in nearest_hopper(holding) if serves(arch, wanted)]
    if chosen:
        found = chosen[0].matches(pattern)
        is_aimed = pattern.has_operands or not found.keys().isdisjoint(chosen[0].aimed)
        yield Hit(recipe, sorted(holding), found, sum(chosen[0].mnemonics.values()), is_aimed)
