"""Which files of a project are meant to hold directives."""

from __future__ import annotations

import re
from difflib import get_close_matches
from pathlib import Path

from sassprobe._files import read_text
from sassprobe.errors import InputError
from sassprobe.probe.directives import KEYWORDS, LOOKALIKE, MISSPELT_PREFIX

CUDA_SUFFIXES = (".cu", ".cuh", ".ptx")
HOST_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inl", ".cc", ".cpp", ".cxx")  # may hold CUDA too

# A header may have any ending but these. They quote directives, or are an editor's or a build's
# copy of a source.
_NOT_A_HEADER = re.compile(
    r"(?:\.(?:md|mdx|markdown|rst|adoc|txt|tex|org|html?|xml|svg|ipynb|jsonl?|sarif|ya?ml|toml|cfg"
    r"|ini|csv|log|out|py[ciwx]?|sh|bash|cmake|mk|[jt]s|rs|go|jl|s[ac]ss|patch|diff|orig|rej|bak"
    r"|old|save|sw[op]|tmp|in|j2|jinja2?|ii?|entry)|[~#]|^(?:readme|changelog|makefile|metadata"
    r"|pkg-info))$",
    re.I,
)
_LARGEST_HEADER = 16 << 20
_HINT = re.compile(rb"(?i)[/*][/*!#@\s]*(?:sass|[as]{2,5}\s*:)")
_COMMENT = re.compile(r"(?://|/\*|^\s*\*).*", re.M)
_PREFIXED_WORD = re.compile(rf"[/*!\s]*(?:sass\s*:|{MISSPELT_PREFIX})\s*(\w+)", re.I)


def is_header(path: Path) -> bool:
    return path.suffix.lower() not in (".cu", ".ptx", ".cc", ".cpp", ".cxx")


def mentions_directives(path: Path) -> bool:
    """It errs towards yes, so that a misspelt directive still gets its error."""
    suffix = path.suffix.lower()
    if suffix in CUDA_SUFFIXES:
        return any(map(LOOKALIKE.match, _COMMENT.findall(read_text(path))))
    if suffix not in HOST_SUFFIXES and not _may_be_a_header(path):
        return False
    return _has_keywords(read_text(path))


def header_has_directives(path: Path) -> bool:
    """For one that a source includes, whatever its name. A library has thousands."""
    return bool(_HINT.search(path.read_bytes())) and _has_keywords(read_text(path))


def _has_keywords(text: str) -> bool:
    # Other people's headers have comments such as "SASS: this becomes one LDG".
    for comment in _COMMENT.findall(text):
        match = _PREFIXED_WORD.match(comment)
        is_prefixed = match and LOOKALIKE.match(comment) and not re.match(r"//\s+//", comment)
        if match and is_prefixed and get_close_matches(match[1].lower(), KEYWORDS, cutoff=0.75):
            return True
    return False


def _may_be_a_header(path: Path) -> bool:
    if _NOT_A_HEADER.search(path.name):
        return False
    try:
        with path.open("rb") as file:
            return path.stat().st_size <= _LARGEST_HEADER and b"\0" not in file.read(1024)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
