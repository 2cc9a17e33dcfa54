"""What a comparison of two pieces of SASS comes to, and the cache of those answers."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe.errors import Unfinished
from sassprobe.prover.solver import BITWUZLA, CVC5, SolverFailed, version_of
from sassprobe.toolkit.cache import Cache, digest

_SOURCES = ("isa", "sass", "ir", "semantics", "binary", "emulator", "backends", "prover")
_SHOWN_INPUTS = 12


class Side(NamedTuple):
    cubin: bytes
    symbol: str  # of a kernel
    name: str  # by which reports call it


class Proved(NamedTuple):
    method: str  # "proof", or "exhaustive" if it tried every input
    limits: tuple[str, ...] = ()  # each continues "It is proved", as "for this launch" does


class Computed(NamedTuple):
    """What one instruction gave for a counterexample."""

    instruction: str
    address: int
    source: str  # its file and line, if the cubin has them
    value: str


class Differs(NamedTuple):
    """The emulator ran both sides on this input, and they differed."""

    inputs: list[str]  # as in "x: 2.5 (0x40200000)", or "argument 1: ..." if it has no name
    output: str  # which one differs, as in "y[5]"; "" for a function's result
    results: tuple[str, str]  # each a value, or a fault
    error: str  # as in "3 ulp"; "" for a fault, or for integers that must be exact
    # The first instruction at which they part, on each side that has one.
    parting: tuple[Computed | None, Computed | None] = (None, None)
    launch: dict[str, Any] | None = None  # see replays.py

    def as_json(self) -> dict[str, Any]:
        parting = [place and place._asdict() for place in self.parting]
        fields = {**self._asdict(), "results": list(self.results), "parting": parting}
        return {key: value for key, value in fields.items() if value is not None}

    def lines(self, names: tuple[str, str]) -> list[str]:
        width, where = max(map(len, names)), f" in {self.output}" if self.output else ""
        lines, more = self.inputs[:_SHOWN_INPUTS], len(self.inputs) - _SHOWN_INPUTS
        lines += [f"and {more:,} more, which the JSON has"] if more > 0 else []
        for name, result in zip(names, self.results, strict=True):
            lines.append(f"{name:{width}} gives {result}{where}")
        if any(self.parting):
            lines.append("they first part at")
        for name, place in zip(names, self.parting, strict=True):
            if place:
                at = ", ".join(filter(None, (f"{place.address:#06x}", Path(place.source).name)))
                gives = place.value and f" = {place.value}"
                lines.append(f"  {name:{width}} `{place.instruction}` ({at}){gives}")
        return lines


class Unknown(NamedTuple):
    reason: str
    is_repeatable: bool = True  # a solver's crash may be the machine's fault


Verdict = Proved | Differs | Unknown


@cache
def _sources_digest() -> bytes:
    hasher, root = hashlib.sha256(), Path(__file__).parents[1]
    for package in _SOURCES:
        for path in sorted((root / package).rglob("*")):
            if path.is_file() and path.suffix != ".pyc":
                hasher.update(path.read_bytes())
    return hasher.digest()


def cached(store: Cache, question: tuple[object, ...], decide: Callable[[], Verdict]) -> Verdict:
    """`question` has all that the verdict depends on."""
    key = digest("verdict", _sources_digest(), version_of(BITWUZLA), version_of(CVC5), *question)
    if entry := store.get(key):
        return _restored(*entry[0])
    try:
        verdict = decide()
    except SolverFailed as error:
        return Unknown(str(error), is_repeatable=False)
    except Unfinished as error:
        verdict = Unknown(str(error))
    except RecursionError:
        verdict = Unknown("its branches nest too deeply")
    store.put(key, [type(verdict).__name__, verdict])
    return verdict


def _restored(kind: str, fields: list[Any]) -> Verdict:
    if kind == "Proved":
        return Proved(fields[0], tuple(fields[1]))
    if kind == "Unknown":
        return Unknown(*fields)
    inputs, output, (ours, theirs), error, parting, launch = fields
    a, b = (place and Computed(*place) for place in parting)
    return Differs(inputs, output, (ours, theirs), error, (a, b), launch)
