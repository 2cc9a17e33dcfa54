"""Faults that ptxas hides, and that its unoptimised code still shows.

An index into a local array that it keeps in registers becomes a row of comparisons. An access past
the end of an array may become part of a wider one, or a constant operand. One that chooses
between two shared arrays may run from the first into the second, unless there is a gap. A
variable that was never set gets whatever value suits ptxas.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from sassprobe.binary.cubin import Cubin
from sassprobe.binary.linking import link_whole
from sassprobe.emulator.module import Module
from sassprobe.emulator.sanitizer.arrays import fills_frame
from sassprobe.emulator.sanitizer.findings import Act, Finding
from sassprobe.emulator.sanitizer.unset_variables import unset_registers, with_unset_loads
from sassprobe.errors import SassprobeError, Unfinished
from sassprobe.sass.classify import kind_of
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.kinds import Access, Space
from sassprobe.sass.ptx import PtxFunction
from sassprobe.toolkit.compile import compile_job
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import Job

_GAP = 64
_MOST_STATIC = 48 * 1024  # bytes of shared memory that ptxas lets a kernel declare
_SHARED_BYTES = re.compile(r"(\.shared\s+\.align\s+\d+\s+\.b8\s+)([\w$]+)\[(\d+)\]")
_NAMED_PLACE = re.compile(r"\[([\w$]+)\+(-?\d+)\]")


def may_hide_faults(cubin: Cubin, kernel: str) -> bool:
    """As far as the PTX shows. A run shows the wide accesses that reach out of an array."""
    if (function := cubin.ptx.functions.get(kernel)) is None:
        return False
    depot = function.depot
    is_promoted = depot and not fills_frame(depot, cubin.attributes(kernel).frame)
    functions = [function, *cubin.ptx.callees_of(kernel)]
    return (
        bool(is_promoted)
        or _has_stray_offset(cubin, functions)
        or any(map(unset_registers, functions))
    )


def _has_stray_offset(cubin: Cubin, functions: Sequence[PtxFunction]) -> bool:
    declared = chain(cubin.ptx.declarations, *(function.declarations for function in functions))
    sizes = {name: variable.size for name, variable in cubin.module_data.variables.items()}
    sizes |= {array.name: array.size for array in declared if array.size}
    lines = (text for function in functions for _, text in function.lines)
    places = (place for text in lines for place in _NAMED_PLACE.findall(text))
    return any(name in sizes and int(at) not in range(sizes[name]) for name, at in places)


def gaps_for(cubin: Cubin) -> dict[str, int]:
    """The bytes to add to each static shared array, if its kernels have room for them."""
    gaps = {name: _GAP for text in cubin.ptx_texts for _, name, _ in _SHARED_BYTES.findall(text)}
    for function in cubin.ptx.functions:
        arrays = cubin.ptx.static_shared_of(function)
        if sum((array.size or 0) + _GAP + array.alignment for array in arrays) > _MOST_STATIC:
            gaps |= {array.name: 0 for array in arrays}
    return gaps


def _with_gaps(ptx: str, gaps: Mapping[str, int]) -> str:
    def widened(array: re.Match[str]) -> str:
        start, name, size = array.groups()
        return f"{start}{name}[{int(size) + gaps[name]}]"

    return _SHARED_BYTES.sub(widened, ptx)


def assembled(original: Cubin, gaps: Mapping[str, int], toolkit: Toolkit) -> bytes:
    parts = []
    flags = ("-O0", "-c") if original.is_linked else ("-O0",)
    try:
        for text in original.ptx_texts:
            path, widened = Path("/kernels.ptx"), with_unset_loads(_with_gaps(text, gaps))
            job = Job(toolkit.compiler, path, original.arch, text=widened, ptxas_flags=flags)
            parts.append(compile_job(job, toolkit.cache).cubin)
        return link_whole(parts, toolkit) if original.is_linked else parts[0]
    except SassprobeError as error:
        raise Unfinished(" ".join(str(error).splitlines()[:2])) from None


def _space_of(instruction: Instruction | None) -> Space | None:
    kind = instruction and kind_of(instruction.mnemonic)
    return kind.space if isinstance(kind, Access) else None


def counts(finding: Finding) -> bool:
    """The optimised code is the judge of all else."""
    space = _space_of(finding.acts[0].instruction)
    if finding.kind == "uninitialised":
        return (space is Space.LOCAL or finding.is_of_a_variable) and finding.is_certain
    return finding.kind == "out-of-bounds" and space in (Space.LOCAL, Space.SHARED, Space.CONSTANT)


def in_original(finding: Finding, kernel: str, copy: Module, original: Module) -> Finding:
    """It names the original's last instruction from that line of the PTX, or from one before."""
    copied_lines, lines = copy.ptx_lines(kernel), original.ptx_lines(kernel)
    listing = original.function(kernel).code.listing()

    def moved(act: Act) -> Act:
        line = copied_lines.get(act.instruction.address, 0) if act.instruction else 0
        earlier = [i for i in listing if lines.get(i.address, 0) <= line]
        alike = [i for i in earlier if _space_of(i) is _space_of(act.instruction)]
        nearest = max(
            reversed(alike or earlier), key=lambda i: lines.get(i.address, 0), default=None
        )
        return act._replace(instruction=nearest)

    summary = finding.summary
    if _space_of(finding.acts[0].instruction) is Space.LOCAL and not finding.is_of_a_variable:
        summary += " (ptxas keeps it in registers)"
    return finding._replace(summary=summary, acts=tuple(map(moved, finding.acts)))
