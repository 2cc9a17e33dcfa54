"""Reading text as people save it, and writing files whole or not at all."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from sassprobe._limits import CUBIN_BYTES
from sassprobe.errors import InputError

# Latin-1 takes any bytes, and no threshold refuses them, so there is always an answer.
_ENCODINGS: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "latin_1"],
    "threshold": math.inf,
    "preemptive_behaviour": False,
}


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or Latin-1, with any line ending."""
    if data.isascii() and b"\0" not in data:  # UTF-16 without a mark has zero bytes
        text = data.decode()
    else:
        from charset_normalizer import from_bytes  # slow to import

        text = str(from_bytes(data, **_ENCODINGS).best())
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def read_bytes(path: Path) -> bytes:
    try:
        CUBIN_BYTES.enforce(path.stat().st_size, str(path))
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    return decode(read_bytes(path))


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """A reader sees the old contents or the new, never a part, even if we are killed."""
    partial = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str | Iterable[str]) -> None:
    chunks = map(encode, [text] if isinstance(text, str) else text)
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(b"".join(chunks))
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path.resolve(), chunks)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def display_path(path: str | Path) -> str:
    """Relative to the working folder, unless it is far from there."""
    return _relative(str(path), os.getcwd())


@lru_cache(maxsize=4096)
def _relative(path: str, folder: str) -> str:
    absolute = os.path.normpath(os.path.join(folder, path))
    relative = os.path.relpath(absolute, folder)
    is_near = not relative.startswith("../../..") and os.path.commonpath([absolute, folder]) != "/"
    return relative if is_near else absolute


def holds_git(folder: Path) -> bool:
    """In a worktree or a submodule, `.git` is a file."""
    return os.path.exists(folder / ".git")


def repository_root() -> Path:
    here = Path.cwd()
    found = next(filter(holds_git, (here, *here.parents)), None)
    return found or Path(os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or here))


def path_from(root: Path, path: str) -> str:
    """Relative to `root` if it lies there, and else absolute."""
    return _below(root, os.path.abspath(path))


@lru_cache(maxsize=4096)
def _below(root: Path, absolute: str) -> str:
    # A build may have reached the repository through a link.
    for spelling in map(Path, (absolute, os.path.realpath(absolute))):
        if spelling.is_relative_to(root):
            return str(spelling.relative_to(root))
    return absolute
