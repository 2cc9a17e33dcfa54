"""From the places that a user names to the files that hold code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sassprobe._files import decode, display_path
from sassprobe.binary.containers import is_binary, must_be_binary
from sassprobe.binary.region import Region
from sassprobe.build.compile_commands import CompileCommands
from sassprobe.errors import InputError, did_you_mean
from sassprobe.probe.sources import (
    CUDA_SUFFIXES,
    HOST_SUFFIXES,
    header_has_directives,
    mentions_directives,
)
from sassprobe.targets.paths import Place
from sassprobe.targets.triton_cache import Variant, variant_beside
from sassprobe.toolkit.flags import include_folders

_LISTING_SUFFIXES = (".sass", ".txt", ".lst", ".asm", ".s", ".dump")
_HISTORIES = (".git", ".hg", ".svn")  # other hidden folders hold builds, such as libtool's .libs
_HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".tpp")
_HEAD = 1 << 14


class Kind(Enum):
    SOURCE = auto()
    BINARY = auto()
    LISTING = auto()


class Found(Enum):
    """How a file came to be a target. The less directly, the less it must hold."""

    BY_NAME = auto()
    BY_GLOB = auto()
    IN_FOLDER = auto()
    FOR_HEADERS = auto()  # a source that matters only if it includes a header with directives


@dataclass(frozen=True)
class TargetFile:
    path: Path
    kind: Kind
    found: Found
    data: bytes | None = None  # for a binary or a listing that is in no file
    text: str | None = None  # for such a source
    given_variant: Variant | None = None

    @cached_property
    def label(self) -> str:
        is_a_file = self.data is None and self.text is None
        return display_path(self.path) if is_a_file else str(self.path)

    @cached_property
    def identity(self) -> bytes | str:
        return self.data or os.path.realpath(self.path)

    @cached_property
    def variant(self) -> Variant | None:
        if self.given_variant or self.data or self.path.suffix != ".cubin":
            return self.given_variant
        return variant_beside(self.path)

    @classmethod
    def of_bytes(cls, data: bytes) -> TargetFile:
        is_text = not is_binary(data) and looks_like_listing(decode(data[:_HEAD]))
        return cls(Path("<bytes>"), Kind.LISTING if is_text else Kind.BINARY, Found.BY_NAME, data)

    def region(self) -> Region:
        return Region.of_file(self.path) if self.data is None else Region.of_bytes(self.data)


class Files(NamedTuple):
    """Some files that count as one target."""

    label: str
    files: tuple[TargetFile, ...]


Target = Place | TargetFile | Files
NO_DIRECTIVES = "file with `// sass:` lines (for binaries, add --rule)"


def for_headers(path: Path) -> TargetFile:
    return TargetFile(path, Kind.SOURCE, Found.FOR_HEADERS)


def cuda_sources_in(place: Path) -> Iterator[Path]:
    paths = (path for path, _ in _walk(place, skips_hidden=True)) if place.is_dir() else [place]
    return (path for path in paths if path.suffix == ".cu")


def files_of_build(build: CompileCommands, only_probes: bool) -> Files:
    """Its CUDA sources, and the headers with directives beside them or in its `-I` folders."""
    files, folders = [], set[str]()
    for commands in build.by_source.values():
        path, by_nvcc = commands[0].source, [command for command in commands if command.is_nvcc]
        has_directives = os.path.isfile(path) and mentions_directives(path)
        if has_directives or (not only_probes and (by_nvcc or path.suffix == ".cu")):
            files.append(TargetFile(path, Kind.SOURCE, Found.IN_FOLDER))
        elif by_nvcc:
            files.append(for_headers(path))
        for command in by_nvcc:
            with suppress(InputError):  # it is reported with its source
                folders.update((str(path.parent), *include_folders(command.flags.others)))
    outermost = (f for f in folders if not any(str(up) in folders for up in Path(f).parents))
    for folder in filter(os.path.isdir, sorted(outermost)):
        files += (
            TargetFile(path, Kind.SOURCE, Found.IN_FOLDER)
            for path, _ in _walk(Path(folder), skips_hidden=True)
            if path.suffix.lower() in _HEADER_SUFFIXES and header_has_directives(path)
            if not build.is_a_system_header(path)
        )
    if not files:
        raise InputError(f"nothing to check: {build.label} has no CUDA source")
    unique: dict[object, TargetFile] = {}
    for file in files:
        unique.setdefault(file.identity, file)
    return Files(build.label, tuple(unique.values()))


def expand(target: Target, only_probes: bool) -> list[TargetFile]:
    """With `only_probes`, a folder or a glob stands for just its files with directives."""
    if isinstance(target, TargetFile):
        return [target]
    if isinstance(target, Files):
        return list(target.files)
    path = target.path
    if os.path.isfile(path):
        return [TargetFile(path, _kind(path, Found.BY_NAME) or Kind.BINARY, Found.BY_NAME)]
    if os.path.isdir(path):
        what, files = "the folder ", list(_in_folder(path, only_probes))
    elif os.path.exists(path):
        raise InputError(f"{target.label} is not a regular file; save it to one first")
    elif matches := target.matches() if target.glob else []:
        what = ""
        files = [file for match in matches for file in _matched(match, only_probes)]
    else:
        siblings = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        hint = did_you_mean(path.name, siblings)
        raise InputError(f"there is no {target.label}{hint} If it is built, build it first")
    if not files:
        lack = NO_DIRECTIVES if only_probes else "code"
        raise InputError(f"nothing to check: {what}{target.label} holds no {lack}")
    return list({file.identity: file for file in files}.values())


def _matched(path: Path, only_probes: bool) -> Iterator[TargetFile]:
    if path.is_dir():
        yield from _in_folder(path, only_probes)
    elif not path.is_file():
        raise InputError(f"{display_path(path)} is a broken link, or not a regular file")
    elif kind := _kind(path, Found.BY_GLOB):
        if not only_probes or kind is not Kind.SOURCE or mentions_directives(path):
            yield TargetFile(path, kind, Found.BY_GLOB)
        elif path.suffix == ".cu":
            yield for_headers(path)


def looks_like_listing(head: str) -> bool:
    return bool(re.search(r"code for sm_\d|Fatbin \w+ code:|\.headerflags|\.elftype", head))


def _kind(path: Path, found: Found) -> Kind | None:
    head = Region.of_file(path).peek(0, _HEAD)
    suffix = path.suffix.lower()
    if is_binary(head) or must_be_binary(path.name, head):
        return Kind.BINARY
    if suffix in CUDA_SUFFIXES or suffix in HOST_SUFFIXES:
        return Kind.SOURCE
    was_pointed_at = found is not Found.IN_FOLDER
    if (was_pointed_at or suffix in _LISTING_SUFFIXES) and looks_like_listing(decode(head)):
        return Kind.LISTING
    if was_pointed_at and suffix == ".sass":
        return Kind.LISTING
    return Kind.SOURCE if mentions_directives(path) else None


def _in_folder(folder: Path, only_probes: bool) -> Iterator[TargetFile]:
    for path, neighbours in _walk(folder, skips_hidden=only_probes):
        if only_probes:
            if mentions_directives(path):
                yield TargetFile(path, Kind.SOURCE, Found.IN_FOLDER)
            elif path.suffix == ".cu":
                yield for_headers(path)
        elif kind := _kind(path, Found.IN_FOLDER):
            # A header cannot stand alone, and a JIT cache keeps PTX beside what it became.
            is_header = path.suffix.lower() not in (".cu", ".ptx")
            stands_alone = not is_header and f"{path.stem}.cubin" not in neighbours
            if kind is not Kind.SOURCE or stands_alone or mentions_directives(path):
                yield TargetFile(path, kind, Found.IN_FOLDER)


def _walk(folder: Path, skips_hidden: bool) -> Iterator[tuple[Path, set[str]]]:
    """Each file once, however many links lead to it, with the names beside it."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") if skips_hidden else name in _HISTORIES)
            and os.path.realpath(os.path.join(parent, name)) not in seen
            and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        )
        neighbours = set(names)
        paths = (Path(parent, name) for name in names)
        for path in sorted(paths, key=lambda path: (path.is_symlink(), path)):
            real = os.path.realpath(path)
            if real not in seen and path.is_file():
                seen.add(real)
                yield path, neighbours
