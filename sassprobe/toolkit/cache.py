"""The tools' answers, stored by the hash of everything that went into them.

Entries are written whole and carry a checksum, so a kill, a concurrent run or a damaged disk
costs a miss and nothing more. The least recently used go first when the cache is full.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import tempfile
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import zstandard

from sassprobe._files import replace_file
from sassprobe._limits import CACHE_BYTES

_LAYOUT = b"4"  # part of every key; changing what an entry holds must change it
_ENTRY_NAME = re.compile(r"\.?[0-9a-f]{64}\.entry(?:\.\w+\.tmp)?")


def digest(*parts: object) -> str:
    hasher = hashlib.sha256(_LAYOUT)
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        hasher.update(len(data).to_bytes(8, "little"))
        hasher.update(data)
    return hasher.hexdigest()


@cache
def own_sources(parts: tuple[str, ...]) -> str:
    """A digest of these packages of sassprobe, and of its top-level files."""
    package = Path(__file__).parents[1]
    files = [*package.glob("*.py"), *(f for part in parts for f in (package / part).rglob("*.*"))]
    return digest(*(file.read_bytes() for file in sorted(files) if "__pycache__" not in file.parts))


def _usable(folder: Path, private: bool = False) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        ours = not private or folder.lstat().st_uid == os.getuid()
    except OSError:
        return False
    return ours and os.access(folder, os.W_OK | os.X_OK)


def _default_folder() -> Path | None:
    if chosen := os.environ.get("SASSPROBE_CACHE_DIR"):
        folder = Path(chosen).absolute()
    else:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = Path(home, "sassprobe")
    if folder.is_absolute() and _usable(folder):
        return folder
    fallback = Path(tempfile.gettempdir(), f"sassprobe-cache-{os.getuid()}")
    return fallback if _usable(fallback, private=True) else None


class Cache:
    def __init__(self) -> None:
        self.folder = _default_folder()
        self._capacity = CACHE_BYTES.value
        self._room = 0  # what may be written before the size is measured again
        self._lock = threading.Lock()
        self._standing: set[Hashable] | None = None

    @contextmanager
    def one_look(self) -> Iterator[None]:
        """Meanwhile, headers that many compilations share are found unchanged just once."""
        self._standing = set()
        try:
            yield
        finally:
            self._standing = None

    @property
    def standing(self) -> set[Hashable]:
        """The inputs that were found unchanged. Outside `one_look`, none is remembered."""
        return set() if self._standing is None else self._standing

    def get(self, key: str) -> tuple[Any, bytes] | None:
        if self.folder is None:
            return None
        path = self.folder / f"{key}.entry"
        try:
            stored = path.read_bytes()
            if stored[:64] != digest(key, stored[64:]).encode():
                return None
            header, _, payload = zstandard.decompress(stored[64:]).partition(b"\n")
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        return json.loads(header), payload

    def put(self, key: str, header: Any, payload: bytes = b"") -> None:
        if self.folder is None:
            return
        body = zstandard.compress(json.dumps(header).encode() + b"\n" + payload, 1)
        with suppress(OSError):  # a full disk only makes the next run slower
            replace_file(self.folder / f"{key}.entry", [digest(key, body).encode(), body])
            with self._lock:
                self._room -= len(body) + 64
                if self._room < 0:
                    self._room = min(self._trim(self.folder), self._capacity // 16)

    def _trim(self, folder: Path) -> int:
        """Returns the room that is left. Files that are not ours are never touched."""
        entries = []
        for entry in list(os.scandir(folder)):
            if _ENTRY_NAME.fullmatch(entry.name):
                with suppress(OSError):
                    entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        total = sum(size for _, size, _ in entries)
        if total > self._capacity:
            for _, size, path in sorted(entries):
                if total <= self._capacity * 0.8:
                    break
                with suppress(OSError):
                    os.unlink(path)
                total -= size
        return self._capacity - total
