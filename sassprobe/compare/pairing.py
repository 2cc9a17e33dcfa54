"""Which old file or function is the same as which new one."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import product

from sassprobe.compare.figures import code_of, home_of
from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.profile import Profile
from sassprobe.compare.regressions import regressions
from sassprobe.isa.arch import Arch
from sassprobe.loading.requests import Loaded
from sassprobe.sass.names import qualified_name, signature, template_name, with_new_parameters

_NEIGHBOURS = 24  # duplicates that are compared each with each; more are sorted and taken in turns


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


def successors(olds: Iterable[str], news: Iterable[str]) -> dict[str, str]:
    """The old signature of each new one that has only other parameters or template arguments."""
    before, after = set(olds), set(news)
    found = with_new_parameters(before, after)
    families: dict[str, tuple[list[str], list[str]]] = {}
    for name in sorted((before ^ after) - {*found, *found.values()}):
        families.setdefault(template_name(name), ([], []))[name in after].append(name)
    for gone, come in families.values():
        for start in range(0, min(len(gone), len(come)), _NEIGHBOURS):
            near, taken = slice(start, start + _NEIGHBOURS), set()
            for old, new in sorted(product(gone[near], come[near]), key=_unlikeness):
                if new not in found and old not in taken:
                    found[new] = old
                    taken.add(old)
    return found


def _unlikeness(names: tuple[str, str]) -> tuple[float, float]:
    """Types count before numbers: `k<half, 4>` follows `k<half, 2>`, and not `k<float, 4>`."""

    def likeness(pattern: str) -> float:
        old, new = (re.findall(pattern, name) for name in names)
        return SequenceMatcher(None, old, new).ratio()

    return -likeness(r"\b[^\W\d]\w*"), -likeness(r"\b\d+")


def is_retuned(old: str, new: str) -> bool:
    return qualified_name(old) != qualified_name(new)


def pair_up(
    olds: Sequence[Profile], news: Sequence[Profile], arch: Arch, tolerance: Tolerance
) -> list[int]:
    """The index of an old profile for each new one of the same name, one to one where possible.

    Otherwise a good copy could get as bad as its worst duplicate unnoticed.
    """
    if len(olds) == 1:
        return [0] * len(news)
    chosen = _by_identity(olds, news)
    free = sorted(set(range(len(olds))) - set(chosen.values())) or list(range(len(olds)))
    rest = [new for new in range(len(news)) if new not in chosen]
    likest = _by_likeness([olds[n] for n in free], [news[n] for n in rest], arch, tolerance)
    chosen.update((new, free[old]) for new, old in zip(rest, likest, strict=True))
    return [chosen[new] for new in range(len(news))]


def pair_functions(
    olds: Sequence[Loaded], news: Sequence[Loaded], tolerance: Tolerance
) -> list[tuple[Loaded | None, Loaded | None]]:
    """One to one, from what is known without decoding."""
    sides: dict[tuple[str, Arch], tuple[list[Loaded], list[Loaded]]] = {}
    for side, functions in enumerate((olds, news)):
        for loaded in functions:
            key = signature(loaded.function.symbol), loaded.function.arch
            sides.setdefault(key, ([], []))[side].append(loaded)
    for arch in {arch for _, arch in sides}:
        names = (
            [n for (n, a), both in sides.items() if a == arch and both[side]] for side in (0, 1)
        )
        for new, old in successors(*names).items():
            sides[new, arch][0].extend(sides.pop((old, arch))[0])

    def outline(loaded: Loaded) -> Profile:
        function, (registers, stack, shared, *_) = loaded.function, loaded.function.resources
        home = home_of(function)
        home[0] = f"{os.path.basename(loaded.request.label)} {home[0]}" if has_files else home[0]
        return Profile(registers, stack, 0, shared, home=home, code=code_of(function))

    has_files = len({loaded.request for loaded in olds}) > 1
    pairs: list[tuple[Loaded | None, Loaded | None]] = []
    for (_, arch), (before, after) in sides.items():
        if len(before) == 1 and len(after) == 1:
            partners = [0]
        elif before:
            partners = pair_up(
                list(map(outline, before)), list(map(outline, after)), arch, tolerance
            )
        else:
            partners = [-1] * len(after)
        pairs += (
            (before[n] if n >= 0 else None, new) for n, new in zip(partners, after, strict=True)
        )
        taken = set(partners)
        pairs += ((old, None) for number, old in enumerate(before) if number not in taken)
    return pairs


def _by_identity(olds: Sequence[Profile], news: Sequence[Profile]) -> dict[int, int]:
    """By where each comes from, which a fault does not change; then by its code and its place."""
    chosen: dict[int, int] = {}
    if not all(profile.home for profile in (*olds, *news)):
        return chosen
    keys: list[tuple[Callable[[Profile], object], bool]] = [
        (lambda profile: profile.home[0], True),
        (lambda profile: tuple(profile.home[:2]), True),
        (lambda profile: profile.home[1], True),
        (lambda profile: (profile.home[0], profile.code), False),
        (lambda profile: profile.code, False),
        (lambda profile: tuple(profile.home[::2]), True),
    ]
    for key, must_be_unique in keys:
        sides: dict[object, tuple[list[int], list[int]]] = {}
        taken = set(chosen.values())
        for side, (profiles, done) in enumerate(((olds, taken), (news, chosen))):
            for number, profile in enumerate(profiles):
                if number not in done and (must_be_unique or profile.code):
                    sides.setdefault(key(profile), ([], []))[side].append(number)
        for before, after in sides.values():
            if not must_be_unique or len(before) == len(after) == 1:
                chosen.update(zip(after, before, strict=False))
    return chosen


def _by_likeness(
    olds: Sequence[Profile], news: Sequence[Profile], arch: Arch, tolerance: Tolerance
) -> list[int]:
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

    # A new duplicate beyond the old ones' number is held to whichever it is most like.
    distinct = sorted(twins.values(), key=lambda old: _rank(olds[old]))
    sample = distinct[:: len(distinct) // _NEIGHBOURS + 1]
    for new in set(rest) - chosen.keys():
        likely = [twins[repr(news[new])]] if repr(news[new]) in twins else sample
        chosen[new] = min(product([new], likely), key=cost)[1]
    return [chosen[new] for new in range(len(news))]


def _rank(profile: Profile) -> tuple[object, ...]:
    """Sorts like code together: by what it does, and then by what it takes."""
    kinds = (sorted(table.items()) for table in (profile.tensor, profile.packed, profile.accesses))
    sizes = (profile.shared, profile.stack, profile.spills, profile.registers)
    return (*kinds, profile.fp64, profile.generic, profile.calls, *(size or 0 for size in sizes))
