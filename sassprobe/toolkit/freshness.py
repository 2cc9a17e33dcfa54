"""Whether a compilation with self-contained flags still stands, without running the compiler.

It does if each file that nvcc says it read is unchanged, and if no folder that may be searched has
gained or lost an entry named like any part of those files' paths. That needs no knowledge of the
order in which headers are searched for. A stale hit would be a false pass.
"""

from __future__ import annotations

import hashlib
import os
import threading
import time
from collections.abc import Hashable, Iterable, Sequence, Set
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

_SETTLED_NS = 2_000_000_000  # a file this old cannot change again within the same timestamp
_DEEPEST = 6  # folders within a searched one; a link can make them endless

_hashes: dict[tuple[object, ...], str] = {}
_looking = threading.Lock()  # or each thread would read the same headers at the same time


class Inputs(NamedTuple):
    hashes: dict[str, str]
    folders: list[str]
    same_named: list[str]


def content_hash(path: str) -> str:
    try:
        stat = os.stat(path)
        key = (path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if key in _hashes:
            return _hashes[key]
        with open(path, "rb", buffering=0) as file:
            value = hashlib.sha256(file.read()).hexdigest()[:32]
    except (OSError, ValueError):
        return ""
    if time.time_ns() - stat.st_ctime_ns > _SETTLED_NS:
        _hashes[key] = value
    return value


@lru_cache(maxsize=1024)
def _entries(folder: str, _state: tuple[int, int]) -> frozenset[str]:
    return frozenset(os.listdir(folder))


def _same_named(folder: str, names: Set[str], depth: int = 0) -> list[str]:
    try:
        stat, now = os.stat(folder), time.time_ns()
        changed = stat.st_ctime_ns if now - stat.st_ctime_ns > _SETTLED_NS else now
        found = sorted(_entries(folder, (stat.st_ino, changed)) & names)
    except OSError:
        return []
    paths = []
    for name in found:
        paths.append(f"{folder}/{name}")
        if depth < _DEEPEST and not name.endswith((".h", ".hpp")):
            paths += _same_named(paths[-1], names, depth + 1)
    return paths


def _survey(files: Iterable[str], folders: Iterable[str]) -> list[str]:
    names = set("/".join(files).split("/"))
    return [path for folder in folders for path in _same_named(folder, names)]


def record(
    source: Path,
    headers: Sequence[str],
    system: Sequence[str],
    toolkit: Sequence[str],
    started_ns: int,
) -> Inputs | None:
    """None if only the preprocessor can tell. `system` are the host compiler's folders."""
    in_project = [path for path in headers if not path.startswith((*system, *toolkit))]
    try:
        # A file that changed meanwhile may have been read in either state.
        if any(os.stat(path).st_ctime_ns > started_ns for path in headers):
            return None
    except OSError:
        return None
    folders = sorted({str(source.parent), *map(os.path.dirname, in_project), *system})
    hashes = {path: content_hash(path) for path in headers}
    return Inputs(hashes, folders, _survey(hashes, folders))


def still_stands(stored: Sequence[Any], standing: set[Hashable]) -> bool:
    """`standing` gathers those that do, which spares their files another look."""
    hashes, folders, same_named = Inputs(*stored)
    whole = tuple(hashes), tuple(hashes.values()), tuple(folders), tuple(same_named)
    with _looking:
        if whole in standing:
            return True
        is_unchanged = all(content_hash(path) == value for path, value in hashes.items())
        if is_unchanged and _survey(hashes, folders) == same_named:
            standing.add(whole)
        return whole in standing
