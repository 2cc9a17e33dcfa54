"""From the paths that a user names to the files that hold code."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sassprobe._files import decode, display_path
from sassprobe.binary.containers import is_binary, must_be_binary
from sassprobe.binary.region import Region
from sassprobe.errors import InputError, did_you_mean
from sassprobe.probe.directives import HOST_SUFFIXES, mentions_directives
from sassprobe.sass.listing import looks_like_listing

SOURCE, BINARY, LISTING = "source", "binary", "listing"
SOURCE_SUFFIXES = (".cu", ".cuh", ".ptx", *HOST_SUFFIXES)
_LISTING_SUFFIXES = (".sass", ".txt", ".lst", ".asm", ".s", ".dump")
_HISTORIES = (".git", ".hg", ".svn")  # other hidden folders hold builds, such as libtool's .libs
_HEAD = 1 << 14


class TargetFile(NamedTuple):
    path: Path
    kind: str
    was_named: bool  # and not just found in a folder
    data: bytes | None = None  # for code that is in no file

    @property
    def label(self) -> str:
        return display_path(self.path) if self.data is None else str(self.path)

    @classmethod
    def of_bytes(cls, data: bytes) -> TargetFile:
        is_text = not is_binary(data) and looks_like_listing(decode(data[:_HEAD]))
        return cls(Path("<bytes>"), LISTING if is_text else BINARY, True, data)

    def region(self) -> Region:
        return Region.of_file(self.path) if self.data is None else Region.of_bytes(self.data)


def expand(target: str | Path, only_probes: bool) -> list[TargetFile]:
    """With `only_probes`, a folder stands for just its files with directives."""
    path = Path(target)
    if os.path.isdir(path):
        files = list(_in_folder(path, only_probes))
        if not files:
            what = (
                "file with `// sass:` lines (for binaries, add --rule)" if only_probes else "code"
            )
            raise InputError(f"nothing to check: the folder {display_path(path)} holds no {what}")
        return files
    if os.path.isfile(path):
        return [TargetFile(path, _kind(path, was_named=True) or BINARY, True)]
    if os.path.exists(path):
        raise InputError(f"{target} is not a regular file; save it to one first")
    matches = sorted(glob.glob(str(target), recursive=True)) if "\0" not in str(target) else []
    if not matches:
        siblings = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        hint = did_you_mean(path.name, siblings)
        raise InputError(f"there is no {display_path(path)}{hint} If it is built, build it first")
    return [file for match in matches for file in expand(match, only_probes)]


def takes_in(target: Path, file: str) -> bool:
    """Whether a file, folder or glob stands for this absolute path, which need not exist."""
    return bool(_reach(os.path.abspath(target)).match(file))


@lru_cache(maxsize=256)  # a baseline asks once for each of its functions
def _reach(target: str) -> re.Pattern[str]:
    pieces = re.split(r"(\*\*/?|\*|\?)", target)
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pattern = "".join(wildcards.get(piece) or re.escape(piece) for piece in pieces)
    return re.compile(f"{pattern.rstrip('/')}(?:/|$)", re.S)


def _kind(path: Path, was_named: bool) -> str | None:
    head = Region.of_file(path).peek(0, _HEAD)
    suffix = path.suffix.lower()
    if is_binary(head) or must_be_binary(path.name, head):
        return BINARY
    if suffix in SOURCE_SUFFIXES:
        return SOURCE
    if (was_named or suffix in _LISTING_SUFFIXES) and looks_like_listing(decode(head)):
        return LISTING
    return LISTING if suffix == ".sass" and was_named else None


def _in_folder(folder: Path, only_probes: bool) -> Iterator[TargetFile]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") if only_probes else name in _HISTORIES)
            and os.path.realpath(os.path.join(parent, name)) not in seen
            and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        )
        for path in sorted(
            (Path(parent, name) for name in names), key=lambda p: (p.is_symlink(), p)
        ):
            is_source = path.suffix.lower() in SOURCE_SUFFIXES
            real = os.path.realpath(path)
            if real in seen or not path.is_file() or (only_probes and not is_source):
                continue
            seen.add(real)
            kind = _kind(path, was_named=False)
            # A header cannot stand alone, and a JIT cache keeps PTX beside what it became.
            is_header = path.suffix.lower() in (".cuh", *HOST_SUFFIXES)
            needs_directives = only_probes or is_header or f"{path.stem}.cubin" in names
            if kind == SOURCE and needs_directives and not mentions_directives(path):
                continue
            if kind:
                yield TargetFile(path, kind, False)
