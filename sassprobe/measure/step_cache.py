"""The answers of steps that ran on the CPU, stored by all that went into them.

A Python function could read anything, so its step is stored only if its text rules that out.
"""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from sassprobe import _limits
from sassprobe.backends.jobs import Answer, Job
from sassprobe.results import ERROR, Status
from sassprobe.rules.launches import PythonFunction
from sassprobe.toolkit.cache import digest, own_sources
from sassprobe.toolkit.discover import Toolkit

_OUR_PARTS = (
    "isa",
    "sass",
    "ir",
    "semantics",
    "analysis",
    "binary",
    "emulator",
    "backends",
    "prover",
    "measure",
    "verify",
)
_OUR_LIMITS = (
    *(_limits.EMULATED_BYTES, _limits.BLOCK_INSTRUCTIONS, _limits.LAUNCH_INSTRUCTIONS),
    *(_limits.STEP_INSTRUCTIONS, _limits.SWEEP_INSTRUCTIONS, _limits.SANITIZED_INSTRUCTIONS),
    *(_limits.PROOF_WORK, _limits.SHORT_PROOF_WORK),
)
_PURE_MODULES = {
    *("__future__", "cmath", "collections", "dataclasses", "decimal", "enum", "fractions"),
    *("functools", "itertools", "math", "operator", "struct", "time", "typing", "sassprobe"),
    *("numpy", "ml_dtypes", "gguf", "mpmath"),
}
_IMPURE_NAMES = {
    *("open", "input", "eval", "exec", "compile", "getattr", "__import__", "__builtins__"),
    *("load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "open_memmap"),
    *("save", "savez", "savez_compressed", "savetxt", "tofile", "ctypeslib", "GGUFReader"),
}
_SEEDED = {"default_rng", "RandomState"}


class StepCache:
    def __init__(self, toolkit: Toolkit) -> None:
        self._store = toolkit.cache
        disassemblers = [tool.identity for tool in toolkit.disassemblers]
        limits = [limit.value for limit in _OUR_LIMITS]
        self._common = digest(
            own_sources(_OUR_PARTS), disassemblers, limits, sys.version, _library("numpy")
        )
        self._of_files: dict[Path, str | None] = {}

    def key_of(self, job: Job) -> str | None:
        assert isinstance(job, tuple)
        files = [field.file for field in job if isinstance(field, PythonFunction)]
        for file in files:
            if file not in self._of_files:
                self._of_files[file] = python_digest(file)
        sources = [self._of_files[file] for file in files]
        return None if None in sources else digest("step", self._common, sources, *job)

    def get(self, key: str | None) -> Answer | None:
        if not (key and (stored := self._store.get(key))):
            return None
        status, message, data, needs_gpu = stored[0]
        return Answer(Status(status), message, data, needs_gpu=needs_gpu)

    def put(self, key: str | None, answer: Answer) -> None:
        if key and answer.is_repeatable and answer.status is not ERROR:
            stored = answer.status.value, answer.message, answer.data, answer.needs_gpu
            self._store.put(key, stored)


def _library(name: str) -> object:
    """What changes when it is installed, removed or upgraded."""
    spec = find_spec(name) if name not in sys.stdlib_module_names else None
    return spec and spec.origin and (spec.origin, os.stat(spec.origin).st_mtime_ns)


def python_digest(file: Path) -> str | None:
    """Of a file and what it imports. None if it may read more, or draw unseeded numbers."""
    files, parts = [file], list[object]()
    for path in files:  # which grows meanwhile
        try:
            source = path.read_bytes()
            nodes = list(ast.walk(ast.parse(source)))
        except (OSError, SyntaxError, ValueError, RecursionError):
            return None
        if not _IMPURE_NAMES.isdisjoint(_names(nodes)) or _draws_unseeded(nodes):
            return None
        parts.append(source)
        for module in sorted({name.partition(".")[0] for name in _imports(nodes)}):
            if (sibling := file.with_name(f"{module}.py")).is_file():
                files += {sibling} - set(files)
            elif module in _PURE_MODULES:
                parts.append(_library(module))
            else:
                return None
    return digest(*parts)


def _imports(nodes: Iterable[ast.AST]) -> Iterable[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _name_of(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _names(nodes: list[ast.AST]) -> set[str]:
    return {*map(_name_of, nodes), *(name.rpartition(".")[2] for name in _imports(nodes))}


def _draws_unseeded(nodes: list[ast.AST]) -> bool:
    """Whether `numpy.random` is used in any way but `random.default_rng(SEED)` or a type's name."""
    if any("random" in name.split(".") for name in _imports(nodes)):
        return True
    calls = (n for n in nodes if isinstance(n, ast.Call) and _name_of(n.func) in _SEEDED)
    members = (n for n in nodes if isinstance(n, ast.Attribute) and _is_numpys_random(n.value))
    is_unseeded = any(not call.args and not call.keywords for call in calls)
    return is_unseeded or any(member.attr not in {*_SEEDED, "Generator"} for member in members)


def _is_numpys_random(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "random"
