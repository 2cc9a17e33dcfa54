"""Which old file or function is the same as which new one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import product

from sassprobe.compare.profile import Profile
from sassprobe.compare.regressions import Tolerance, regressions
from sassprobe.isa.arch import Arch

_NEIGHBOURS = 24  # namesakes that are compared each with each; more are sorted and taken in turns


def pair_files(
    recorded: Sequence[str], current: Sequence[str]
) -> list[tuple[list[str], list[str]]]:
    """Files pair by path, then by name, since builds move. Whatever is left is pooled."""
    old, new = list(recorded), list(current)
    groups = []
    for key in (str, os.path.realpath, os.path.basename):
        olds: dict[str, list[str]] = {}
        news: dict[str, list[str]] = {}
        for paths, table in ((old, olds), (new, news)):
            for path in paths:
                table.setdefault(key(path), []).append(path)
        groups += [(olds[name], news[name]) for name in news if name in olds]
        old = [path for path in old if key(path) not in news]
        new = [path for path in new if key(path) not in olds]
    return [*groups, (old, new)] if new else [*groups, *(([path], []) for path in old)]


def pair_up(
    olds: Sequence[Profile], news: Sequence[Profile], arch: Arch, tolerance: Tolerance
) -> list[int]:
    """The index of an old profile for each new one of the same name, one to one where possible.

    Otherwise a good copy could get as bad as its worst namesake unnoticed.
    """
    if len(olds) == 1:
        return [0] * len(news)

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        after, before = news[pair[0]], olds[pair[1]]
        worse = regressions(before, after, arch, tolerance)
        return len(worse), len(regressions(after, before, arch, tolerance))

    unpaired: dict[str, list[int]] = {}
    for old in reversed(range(len(olds))):
        unpaired.setdefault(repr(olds[old]), []).append(old)
    twins = {repr(profile): old for old, profile in enumerate(olds)}
    chosen = {new: same.pop() for new, p in enumerate(news) if (same := unpaired.get(repr(p)))}

    free = sorted((old for same in unpaired.values() for old in same), key=lambda n: _rank(olds[n]))
    rest = sorted((n for n in range(len(news)) if n not in chosen), key=lambda n: _rank(news[n]))
    taken = set()
    for start in range(0, len(rest), _NEIGHBOURS):
        near = slice(start, start + _NEIGHBOURS)
        for new, old in sorted(product(rest[near], free[near]), key=cost):
            if new not in chosen and old not in taken:
                chosen[new] = old
                taken.add(old)

    # A new namesake beyond the old ones' number is held to whichever it is most like.
    distinct = sorted(twins.values(), key=lambda old: _rank(olds[old]))
    spread = distinct[:: len(distinct) // _NEIGHBOURS + 1]
    for new in set(rest) - chosen.keys():
        likely = [twins[repr(news[new])]] if repr(news[new]) in twins else spread
        chosen[new] = min(product([new], likely), key=cost)[1]
    return [chosen[new] for new in range(len(news))]


def _rank(profile: Profile) -> tuple[object, ...]:
    """Sorts like code together: by what it does, and then by what it takes."""
    kinds = (sorted(each.items()) for each in (profile.tensor, profile.packed, profile.accesses))
    sizes = (profile.shared, profile.stack, profile.spills, profile.registers)
    return (*kinds, profile.fp64, profile.generic, profile.calls, *(size or 0 for size in sizes))
