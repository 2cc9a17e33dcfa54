"""Compiling one source for one arch, through the cache.

With self-contained flags, a cached cubin stands while its inputs do (see `freshness`). With any
other flag, nvcc is asked what it would run and what it would read, and those are the key.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from sassprobe._files import encode, read_text
from sassprobe.errors import ToolError
from sassprobe.isa.arch import Arch
from sassprobe.toolkit import freshness
from sassprobe.toolkit.cache import digest
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.flags import are_self_contained
from sassprobe.toolkit.nvcc import Compiled, Invocation
from sassprobe.toolkit.process import scratch

_ENVIRONMENT = re.compile(
    r"NVCC_\w+|\w*INCLUDES|CPATH|C\w*_INCLUDE_PATH|(?:PTXAS|CUDAFE|NVVM|OCG)_FLAGS|GCC_EXEC_PREFIX"
    r"|COMPILER_PATH|CICC_PATH|SOURCE_DATE_EPOCH"
)
_ASKS_FOR_ABSENT_FILES = b"__has_include"


@dataclass(frozen=True)
class _Job:
    toolkit: Toolkit
    path: Path
    arch: Arch
    flags: tuple[str, ...]
    text: str | None

    def key(self, *inputs: object) -> str:
        asked = [str(self.path), str(self.arch), *self.flags]
        return digest("compile", self.toolkit.compiler.identity, asked, *inputs)

    def invocation(self, folder: Path) -> Invocation:
        return Invocation(
            self.toolkit.compiler, folder, self.path, self.arch, self.flags, self.text
        )

    def store(self, key: str, compiled: Compiled, inputs: freshness.Inputs | None = None) -> None:
        facts: dict[str, Any] = asdict(replace(compiled, cubin=b""))
        del facts["cubin"]
        self.toolkit.cache.put(key, {"inputs": inputs, "facts": facts}, compiled.cubin)


def compile_source(
    toolkit: Toolkit, path: Path, arch: Arch, flags: Sequence[str] = (), text: str | None = None
) -> Compiled:
    """`text`, if given, stands in for the file's contents, at the same place and lines."""
    compiler = toolkit.compiler
    if Arch(arch.number) not in compiler.archs:
        known = ", ".join(map(str, compiler.archs))
        raise ToolError(f"nvcc {compiler.nvcc} does not know {arch}; it has {known}")
    job = _Job(toolkit, Path(os.path.abspath(path)), arch, tuple(flags), text)
    environment = {k: v for k, v in sorted(os.environ.items()) if _ENVIRONMENT.fullmatch(k)}
    if environment or not are_self_contained(flags):
        return _keyed_by_asking(job, environment)
    return _keyed_by_inputs(job)


def _keyed_by_inputs(job: _Job) -> Compiled:
    compiler, started = job.toolkit.compiler, time.time_ns()
    body = encode(read_text(job.path) if job.text is None else job.text)
    key = job.key(compiler.host_setup, body)
    if cached := job.toolkit.cache.get(key):
        header, cubin = cached
        if header["inputs"] is None:
            return _keyed_by_asking(job, {})
        if freshness.still_stands(header["inputs"]):
            return Compiled(cubin, **header["facts"])

    with scratch() as folder:
        invocation = job.invocation(folder)
        compiled = invocation.compile(lists_headers=True)
        headers = invocation.headers()
    system = (*compiler.host_folders, f"{compiler.bin}/../")
    texts = [body, *(Path(h).read_bytes() for h in headers if not h.startswith(system))]
    if any(_ASKS_FOR_ABSENT_FILES in text for text in texts):
        job.store(key, compiled)  # no list of files shows what it depends on
    elif job.text is not None or os.stat(job.path).st_ctime_ns <= started:
        inputs = freshness.record(job.path, headers, compiler.host_folders, system[-1], started)
        if inputs:
            job.store(key, compiled, inputs)
    return compiled


def _keyed_by_asking(job: _Job, environment: dict[str, str]) -> Compiled:
    with scratch() as folder:
        invocation = job.invocation(folder)
        inputs = invocation.resolved()
        key = job.key(environment, inputs)
        if cached := job.toolkit.cache.get(key):
            return Compiled(cached[1], **cached[0]["facts"])
        compiled = invocation.compile(lists_headers=False)
        if invocation.resolved() == inputs:  # else something changed while it was compiled
            job.store(key, compiled)
    return compiled
