"""Asking ptxas about a snippet, and telling apart its reasons for refusing one."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from sassprobe.catalogue.snippet import Snippet
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import Compiled, CompileError

_PATH = Path("/snippet.ptx")
_ERROR = re.compile(r"(?:error|fatal)\s*: (?!Ptx assembly aborted)(.*)")
# Merely naming an arch is not enough: so do "Unsupported .target" and our own message for a crash.
_TARGET_LACKS = re.compile(
    r"requires \.target sm_\d+ or higher|not supported on \.target|not supported starting sm_"
    r"|^(?:Feature|Instruction) '.*' cannot be compiled for architecture"
    r"|^Unsupported instruction '.*' used when compiling for"
)
_FIRST_SPECIFIC = 90  # from here on, an arch has an `a` form with more instructions


@dataclass(frozen=True)
class Refusal:
    lacks: str = ""  # ptxas's own statement that the target lacks a feature
    fault: str = ""  # anything else, which says nothing about the arch


def assemble(snippet: Snippet, arch: Arch, toolkit: Toolkit) -> Compiled | Refusal:
    text = snippet.as_ptx(toolkit.compiler.ptx_version, str(arch))
    try:
        return compile_source(toolkit, _PATH, arch, ["-rdc=true"], text)
    except CompileError as error:
        return refusal_in(error.diagnostics)


def refusal_in(diagnostics: str) -> Refusal:
    errors = [" ".join(error.split()) for error in _ERROR.findall(diagnostics)]
    if not errors:
        last_words = diagnostics.strip().rpartition("\n")[2] or "it said nothing"
        return Refusal(fault=f"ptxas crashed ({last_words}); try another toolkit with --cuda")
    return Refusal(
        lacks=next((error for error in errors if _TARGET_LACKS.search(error)), ""),
        fault=next((error for error in errors if not _TARGET_LACKS.search(error)), ""),
    )


def specific_form(arch: Arch) -> Arch | None:
    """sm_90a for sm_90."""
    if arch.number < _FIRST_SPECIFIC or arch.suffix == "a":
        return None
    return Arch(arch.number, "a")


def complaint(snippet: Snippet, toolkit: Toolkit) -> str | None:
    """What is wrong with a snippet itself. Only an arch that has its features can tell."""
    fault = None
    for arch in sorted(toolkit.compiler.archs, key=lambda a: (a.is_main, a), reverse=True):
        answer = assemble(snippet, specific_form(arch) or arch, toolkit)
        if isinstance(answer, Compiled):
            return None
        if not answer.lacks:
            return answer.fault
        fault = fault or answer.fault
    return fault or None
