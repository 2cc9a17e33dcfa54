"""Finding the entries of a Triton cache that their sources no longer give. Triton removes none."""

from __future__ import annotations

import ast
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sassprobe._files import display_path, read_text
from sassprobe.targets.triton_cache import Variant

Entry = tuple[Path, Variant]  # a cubin, and Triton's record of it


class _Outline(NamedTuple):
    """What a Python source holds today."""

    functions: set[str]
    positions: set[tuple[int, int]]  # each line and column that Triton's IR could point to
    renames_kernels: bool


def stale_kernels(entries: Sequence[Entry], is_old: bool) -> Iterator[str]:
    """A message for each source that has stale entries.

    The old side of a diff is not held to today's text. It is stale only if it mixes versions.
    """
    entries = [(cubin, variant) for cubin, variant in entries if os.path.isfile(cubin)]
    recompiled = {
        source
        for cubin, variant in entries
        for source in filter(os.path.isfile, variant.sources)
        if not _is_older(cubin, source)
    }
    live_folders = {os.path.dirname(source) for source in recompiled}
    outline = cache(_outline)
    stale: defaultdict[str, set[str]] = defaultdict(set)
    for cubin, variant in entries:
        is_a_copy = _is_a_copy(cubin)  # then the times of its files may be those of the copying
        doubted = []
        for source in variant.sources:
            if not os.path.isfile(source):
                # It was renamed or removed, unless it only ever was in a notebook or elsewhere.
                if os.path.dirname(source) in live_folders:
                    stale[source].add(variant.name)
            elif _is_older(cubin, source) and source in recompiled:
                stale[source].add(variant.name)
            elif not is_old and (is_a_copy or _is_older(cubin, source)):
                doubted.append(source)
        for source in doubted:
            positions = {(line, column) for file, line, column in variant.places if file == source}
            if not positions <= outline(source).positions:
                stale[source].add(variant.name)
        if doubted and all(map(os.path.isfile, variant.sources)):
            outlines = map(outline, variant.sources)
            if not any(variant.name in o.functions or o.renames_kernels for o in outlines):
                stale[doubted[0]].add(variant.name)
    for source, names in stale.items():
        yield (
            f"some entries of {', '.join(sorted(names))} were compiled before "
            f"{display_path(source)} changed, and may be stale; empty the cache, and compile again"
        )


def _is_older(cubin: Path, source: str) -> bool:
    return os.stat(cubin).st_mtime_ns < os.stat(source).st_mtime_ns


def _is_a_copy(cubin: Path) -> bool:
    """Triton records where it wrote each file of an entry."""
    try:
        group = json.loads(cubin.with_name(f"__grp__{cubin.stem}.json").read_bytes())
        written: str = os.path.normpath(group["child_paths"][cubin.name])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return True
    if os.path.isabs(written):
        return os.path.realpath(written) != os.path.realpath(cubin)
    return not os.path.abspath(cubin).endswith(f"/{written}")


def _outline(source: str) -> _Outline:
    try:
        nodes = list(ast.walk(ast.parse(read_text(Path(source)))))
    except (SyntaxError, ValueError, RecursionError):
        nodes = []  # no kernel was compiled from this text
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    positions: set[tuple[int, int]] = set()
    for function in functions:
        for node in ast.walk(function):
            if isinstance(node, ast.expr | ast.stmt | ast.arg | ast.keyword):
                # Newer releases count columns from 1, and older ones from the function's `def`.
                columns = node.col_offset + 1, node.col_offset - function.col_offset
                positions.update((node.lineno, column) for column in columns)
    has_repr = any(isinstance(node, ast.keyword) and node.arg == "repr" for node in nodes)
    return _Outline({function.name for function in functions}, positions, has_repr)
