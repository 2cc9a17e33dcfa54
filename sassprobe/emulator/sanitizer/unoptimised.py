"""Overruns of the local arrays that ptxas has promoted to registers.

An index into such an array becomes a row of comparisons, so the SASS has no access that could be
out of bounds. The same PTX, assembled with no optimisation, still has one.
"""

from __future__ import annotations

from pathlib import Path

from sassprobe.binary.cubin import Cubin
from sassprobe.binary.linking import link_whole
from sassprobe.emulator.debug_info import embedded_ptx
from sassprobe.emulator.module import Module
from sassprobe.emulator.sanitizer.arrays import fills_frame
from sassprobe.emulator.sanitizer.findings import Finding
from sassprobe.emulator.sanitizer.ptx import Ptx
from sassprobe.errors import SassprobeError, Unfinished
from sassprobe.sass.classify import kind_of
from sassprobe.sass.kinds import Access, Space
from sassprobe.toolkit.compile import compile_job
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import Job


def may_have_promoted(cubin: bytes, kernel: str) -> bool:
    text = "\n".join(embedded_ptx(cubin))
    function = Ptx(text).functions.get(kernel) if ".local" in text else None
    if not function or not function.depot:
        return False
    return not fills_frame(function.depot, Cubin(cubin).attributes(kernel).frame)


def assembled(cubin: bytes, toolkit: Toolkit) -> bytes:
    original, parts = Cubin(cubin), []
    flags = ("-O0", "-c") if original.is_linked else ("-O0",)
    try:
        for text in embedded_ptx(cubin):
            path = Path("/kernels.ptx")
            job = Job(toolkit.compiler, path, original.arch, text=text, ptxas_flags=flags)
            parts.append(compile_job(job, toolkit.cache).cubin)
        return link_whole(parts, toolkit) if original.is_linked else parts[0]
    except SassprobeError as error:
        raise Unfinished(" ".join(str(error).splitlines()[:2])) from None


def is_local_overrun(finding: Finding) -> bool:
    instruction = finding.acts[-1].instruction
    kind = instruction and kind_of(instruction.mnemonic)
    is_local = isinstance(kind, Access) and kind.space is Space.LOCAL
    return is_local and finding.kind == "out-of-bounds"


def in_original(finding: Finding, kernel: str, copy: Module, original: Module) -> Finding:
    """It names the original's last instruction from that line of the PTX, or from one before."""
    (act,) = finding.acts
    assert act.instruction
    line, lines = copy.ptx_lines(kernel).get(act.instruction.address, 0), original.ptx_lines(kernel)
    listing = original.function(kernel).code.listing()
    earlier = [i for i in listing if lines.get(i.address, 0) <= line]
    instruction = max(reversed(earlier), key=lambda i: lines.get(i.address, 0), default=None)
    summary = f"{finding.summary} (ptxas keeps it in registers)"
    return finding._replace(summary=summary, acts=(act._replace(instruction=instruction),))
