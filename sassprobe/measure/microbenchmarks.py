"""The loops of microbenchmarks.toml, as PTX statements."""

from __future__ import annotations

import random
import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe import _toml

WARPS = (4, 8, 16)
_FIRST_MIXED_SM = 80  # older ones lack some of the statements
_SHARED_STEP, _SHARED_STEPS, _GLOBAL_STEP = 512, 24, 8192  # between offsets


class Microbenchmark(NamedTuple):
    body: Sequence[str]
    setup: str = ""
    finish: str = ""
    fits: Sequence[str] = ()  # the numbers that are taken from it
    warps: Sequence[int] = WARPS  # the timings that count


@cache
def _table() -> dict[str, Any]:
    return _toml.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def _spelt_out(text: str) -> str:
    macros = _table()["macros"]
    text = re.sub(r"\b[A-Z_]{3,}\b", lambda word: macros.get(word[0], word[0]), text)
    text = re.sub(r"(\d+) \* ([^;]*;)", lambda repeat: repeat[2] * int(repeat[1]), text)

    def registers(span: re.Match[str]) -> str:
        return ", ".join(f"{span[1]}{n}" for n in range(int(span[2]), int(span[3]) + 1))

    return re.sub(r"\b([rd])(\d+):(\d+)", registers, text)


def _filled(
    text: str, number: int, words: Sequence[int], pairs: Sequence[int], sum_: int, fragment: int
) -> str:
    names = {name: f"r{n}" for name, n in zip("XYZ", words, strict=True)}
    names |= {name: f"d{n}" for name, n in zip("UVW", pairs, strict=True)}
    names |= {f"C{n}": f"r{100 + 4 * sum_ + n}" for n in range(4)}
    fragments = enumerate(("A0", "A1", "A2", "A3", "B0", "B1"))
    names |= {name: f"r{140 + 6 * fragment + n}" for n, name in fragments}
    names |= {"O": str(number % _SHARED_STEPS * _SHARED_STEP), "I": str(8 * number)}
    return re.sub(r"\b[A-Z]\d?\b", lambda name: names.get(name[0], name[0]), _spelt_out(text))


def _directed(entry: Mapping[str, Any]) -> Microbenchmark:
    chains = entry.get("chains", 8)

    def statement(number: int) -> str:
        chain = number % chains
        other = chains + 1 - chain % 2  # so that ptxas can keep the two in different banks
        registers = chain, other, 2 * chains + chain
        return _filled(entry["body"], number, registers, registers, chain, 0)

    before, after, setup, finish = (
        _spelt_out(entry.get(part, "")) for part in ("before", "after", "setup", "finish")
    )
    body = [before, *map(statement, range(entry.get("times", 64))), after]
    for name, step in (("G", _GLOBAL_STEP), ("O", _SHARED_STEP)):
        offsets = map(str, count(0, step))
        body = [re.sub(rf"\b{name}\b", lambda _: next(offsets), line) for line in body]  # noqa: B023
    return Microbenchmark(body, setup, finish, entry["fits"].split(), entry.get("warps", WARPS))


def mix(seed: int) -> Microbenchmark:
    """A few kinds of statement, in random shares, on random registers."""
    table, draw = _table()["mixes"], random.Random(seed)
    kinds = draw.sample(table["arithmetic"], draw.randint(1, 5))
    if draw.random() < 0.5:
        kinds.append(draw.choice(table["arithmetic"][:4]))
    weights = [draw.uniform(0.2, 1) for _ in kinds]
    for family, chance in (("slow", 0.35), ("shared", 0.45), ("tensor", 0.25)):
        if draw.random() < chance:
            chosen = draw.sample(table[family], draw.randint(1, 2))
            kinds += chosen
            weights += [draw.uniform(0.05, 0.6) for _ in chosen]
    chains, length = draw.choice((4, 8, 8, 16, 24)), draw.choice((16, 24, 32, 48, 64, 96, 160))

    def statement(number: int, kind: str) -> str:
        sum_, fragment = draw.randrange(4), draw.randrange(2)
        words, pairs = draw.sample(range(chains), 3), draw.sample(range(6), 3)
        return _filled(kind, number, words, pairs, sum_, fragment)

    body = [statement(*pair) for pair in enumerate(draw.choices(kinds, weights, k=length))]
    return Microbenchmark(body, fits=table["fits"].split())


def microbenchmarks(sm: int) -> dict[str, Microbenchmark]:
    loops = {
        name: _directed(entry)
        for name, entry in _table()["loops"].items()
        if entry.get("since", 0) <= sm and entry.get("only", sm) == sm
    }
    seeds = range(_table()["mixes"]["count"] if sm >= _FIRST_MIXED_SM else 0)
    return loops | {f"mix_{seed}": mix(seed) for seed in seeds}
