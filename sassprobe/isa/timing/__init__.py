"""The pipes, rates and latencies of each arch: one data file for each, and this reader."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from sassprobe.isa.tables import read_table

FORMAT = 1
PIPES = ("none", "fma_heavy", "fma_lite", "alu", "fp64", "tensor", "uniform", "wgmma", "xu", "adu")
_FOLDER = Path(__file__).parent
_REFERENCE = 90  # the arch that has every number, but for the optional ones
# An arch names one of these only where it differs from the number that otherwise stands for it.
_OPTIONAL = {
    "exponential_interval": "special_interval",
    "exponential_latency": "special_latency",
    **{f"mma_{kind}_least": "mma_least" for kind in ("fp16", "tf32", "int8", "fp8")},
}
_SHARES_PIPE = {"exponential": "special"}


class Mechanism(Enum):
    MATH = "math"
    FREE = "free"
    CONTROL = "control"
    MMA = "mma"
    WGMMA = "wgmma"
    QUEUED = "queued"
    SHARED = "shared"
    GLOBAL = "global"
    COPY = "copy"
    COMMIT = "commit"
    BARRIER = "barrier"


@dataclass(frozen=True, eq=False)
class Timing:
    sm: int
    pipes: Mapping[str, str]  # of each class; "a|b" is either of two, and "a+b" both
    numbers: Mapping[str, float]
    sources: Mapping[str, str]  # of each number
    measured_on: str = ""  # the GPU, if it is calibrated

    def number(self, name: str) -> float:
        """0 if the class has no such number, as a barrier has no interval."""
        return self.numbers.get(name if name in self.numbers else _OPTIONAL.get(name, name), 0)

    def pipe_of(self, class_name: str) -> str | None:
        return self.pipes.get(_SHARES_PIPE.get(class_name, class_name))


@cache
def _patterns() -> dict[str, list[tuple[frozenset[str], str, Mechanism]]]:
    patterns: dict[str, list[tuple[frozenset[str], str, Mechanism]]] = {}
    for mechanism, classes in read_table("timing/classes").items():
        for name, members in classes.items():
            for opcode, *modifiers in (member.split(".") for member in members.split()):
                entry = frozenset(modifiers), name, Mechanism(mechanism)
                patterns.setdefault(opcode, []).append(entry)
    return patterns


@cache
def class_of(opcode: str, modifiers: tuple[str, ...]) -> tuple[str, Mechanism] | None:
    matching = [entry for entry in _patterns().get(opcode, ()) if entry[0].issubset(modifiers)]
    return max(matching, key=lambda entry: len(entry[0]))[1:] if matching else None


@cache
def shipped(sm: int) -> Timing:
    """What a file leaves out is Hopper's, or that of the arch that it is `like`.

    An arch with no file takes the nearest before it.
    """
    known = sorted(int(path.stem[3:]) for path in _FOLDER.glob("sm_*.toml"))
    nearest = max((number for number in known if number <= sm), default=known[0])
    table = read_table(f"timing/sm_{nearest}")
    if sm == _REFERENCE:
        return laid_over(None, sm, table)
    if "like" in table:
        return laid_over(shipped(table["like"]), sm, table)
    hopper = shipped(_REFERENCE)
    borrowed = Timing(sm, hopper.pipes, hopper.numbers, dict.fromkeys(hopper.numbers, "Hopper's"))
    return laid_over(borrowed, sm, table) if nearest != _REFERENCE else borrowed


def laid_over(base: Timing | None, sm: int, table: Mapping[str, Any]) -> Timing:
    if table["format"] > FORMAT:
        raise ValueError("a newer sassprobe wrote it")
    pipes = {**(base.pipes if base else {}), **table.get("pipes", {})}
    numbers, sources = (dict(base.numbers), dict(base.sources)) if base else ({}, {})
    for group in table["numbers"]:
        for name, value in group["values"].items():
            if base and name not in base.numbers and name not in _OPTIONAL:
                raise ValueError(f"there is no number called {name}")
            if not 0 <= value < 1e6 or (value < 1 and name.endswith(("_rate", "_queue"))):
                raise ValueError(f"{name} cannot be {value}")
            numbers[name], sources[name] = value, group["source"]
    named = {pipe for text in pipes.values() for pipe in re.split("[|+]", text)}
    if unknown := named - set(PIPES):
        raise ValueError(f"there is no pipe called {min(unknown)}")
    return Timing(sm, pipes, numbers, sources, str(table.get("measured_on", "")))
