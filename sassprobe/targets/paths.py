"""The one matcher of paths, for targets, gates, waivers and baselines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from sassprobe._files import display_path

_Item = TypeVar("_Item")
_WILDCARD = re.compile(r"[*?\[]")


def spellings(path: str | Path) -> tuple[str, ...]:
    """A path is the same place as it was written, and with its links followed."""
    if "\0" in str(path):
        return (str(path),)
    folder, name = os.path.split(os.path.abspath(path))
    with_real_folder = os.path.join(os.path.realpath(folder), name)
    return tuple(dict.fromkeys((os.path.abspath(path), with_real_folder, os.path.realpath(path))))


@dataclass(frozen=True)
class Place:
    """A file, a folder with all that is in it, or a glob for those."""

    base: Path  # taken letter for letter
    glob: str = ""  # below `base`

    @classmethod
    def parse(cls, text: str | os.PathLike[str], folder: Path) -> Place:
        """A name that exists is never a glob, and neither is `folder`."""
        parts = Path(text).parts
        for count, part in enumerate(parts):
            if _WILDCARD.search(part) and not os.path.lexists(folder.joinpath(*parts[: count + 1])):
                return cls(folder.joinpath(*parts[:count]), "/".join(parts[count:]))
        return cls(folder / text)

    @property
    def path(self) -> Path:
        return self.base / self.glob

    @property
    def label(self) -> str:
        return display_path(self.path)

    @cached_property
    def bases(self) -> tuple[str, ...]:
        return spellings(self.base)

    def matches(self) -> list[Path]:
        """What the glob finds on the disk."""
        from wcmatch import glob

        if "\0" in str(self.path):
            return []
        found = glob.glob(self.glob, flags=glob.GLOBSTAR | glob.FOLLOW, root_dir=self.base)
        return [self.base / name for name in sorted(found)]

    def takes_in_below(self, parts: tuple[str, ...]) -> bool:
        if not self.glob:
            return True
        from wcmatch import glob

        starts = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
        return bool(glob.globfilter(starts, self.glob, flags=glob.GLOBSTAR))


def _splits(path: str | Path) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each folder above a path, and the path itself, with the parts that follow."""
    for spelling in spellings(path):
        parts = tuple(spelling.split("/")[1:])
        for count in range(len(parts) + 1):
            yield "/" + "/".join(parts[:count]), parts[count:]


class PlaceIndex(Generic[_Item]):
    """Finds the places that take in a path, without trying each one."""

    def __init__(self, entries: Iterable[tuple[Place, _Item]]) -> None:
        self._by_base: dict[str, dict[Place, list[_Item]]] = {}
        for place, item in entries:
            for base in place.bases:
                self._by_base.setdefault(base, {}).setdefault(place, []).append(item)
        self._known: dict[str | Path, list[_Item]] = {}

    def lookup(self, path: str | Path) -> list[_Item]:
        if path not in self._known:
            found = (
                item
                for base, rest in _splits(path)
                for place, items in self._by_base.get(base, {}).items()
                if place.takes_in_below(rest)
                for item in items
            )
            self._known[path] = list(dict.fromkeys(found))
        return self._known[path]
