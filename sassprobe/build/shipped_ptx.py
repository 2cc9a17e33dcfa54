"""`--assemble-ptx`: the SASS that a GPU would make of a binary's PTX."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from sassprobe._files import decode
from sassprobe.binary.containers import Image
from sassprobe.errors import ToolError
from sassprobe.isa.arch import Arch, ArchSet, can_become
from sassprobe.toolkit.compile import compile_job
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import CompileError, Job

# A fatbin hands the driver options for its PTX. It is not trusted, so none may name a file.
_OPTION = re.compile(
    r"(?<!\S)(?:-O\s?\d|-g|-c|--compile-only|--dont-merge-basicblocks|--return-at-end"
    r"|--?(?:maxrregcount|fmad|dlcm|dscm|def-load-cache|def-store-cache|opt-level|regUsageLevel"
    r"|register-usage-level|maxntid|minnctapersm|allow-expensive-optimizations)[= ]+\w+)(?!\S)"
)


def assembled(images: Sequence[Image], archs: ArchSet | None, toolkit: Toolkit) -> Iterator[Image]:
    """For each fatbin and each arch that it lacks. Without `archs`, for its PTX's own."""
    fatbins: dict[str, list[Image]] = {}
    for image in images:
        fatbins.setdefault(image.part, []).append(image)
    for fatbin in fatbins.values():
        ptx = [image for image in fatbin if image.kind == "PTX"]
        held = [image.arch for image in fatbin if image.kind == "cubin"]
        if archs is None:
            wanted = [image.arch for image in ptx if image.arch not in held]
        else:
            wanted = [
                arch
                for arch in (archs.expand(toolkit.compiler.archs) if ptx else ())
                if not any(other in ArchSet.of([arch]) for other in held)
            ]
        for arch in dict.fromkeys(wanted):
            # The driver takes the newest that fits.
            fitting = (image for image in ptx if can_become(image.arch, arch))
            if best := max(
                fitting, key=lambda i: (i.arch.number, bool(i.arch.suffix)), default=None
            ):
                target = Arch(arch.number, best.arch.suffix or arch.suffix)
                read = partial(_assemble, best, target, toolkit)
                toolkit.used["ptxas"] = toolkit.compiler.tool
                yield Image("cubin", target, best.size, read, best.part, assembled_from=best)


def _assemble(ptx: Image, arch: Arch, toolkit: Toolkit) -> bytes:
    options = tuple(word for option in _OPTION.findall(ptx.options) for word in option.split())
    text, path = decode(ptx.read()), Path(f"/{ptx.arch}.ptx")
    try:
        job = Job(toolkit.compiler, path, arch, text=text, ptxas_flags=options)
        return compile_job(job, toolkit.cache).cubin
    except CompileError as error:
        is_newer = "Unsupported .version" in error.diagnostics
        cure = "\nname a newer toolkit with --cuda" if is_newer else ""
        raise ToolError(f"{error}{cure}") from None
