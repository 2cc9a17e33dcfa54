"""`--assemble-ptx`: the code that a GPU would run, where a binary has no SASS of its arch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sassprobe._files import decode
from sassprobe.binary.containers import Image
from sassprobe.build.driver import choice_for
from sassprobe.build.ptxas_options import parse_options
from sassprobe.errors import ToolError
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.toolkit.compile import compile_job
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import CompileError, Job


def stand_ins(images: Sequence[Image], archs: ArchSet | None, toolkit: Toolkit) -> Iterator[Image]:
    """For each fatbin and each arch that it lacks. Without `archs`, for the archs of its PTX."""
    fatbins: dict[str, list[Image]] = {}
    for image in images:
        fatbins.setdefault(image.part, []).append(image)
    for fatbin in fatbins.values():
        sass = {image.arch: image for image in fatbin if image.kind == "cubin"}
        ptx = {image.arch: image for image in fatbin if image.kind == "PTX"}
        if archs is None:
            yield from (_assembled(ptx[arch], arch, toolkit) for arch in ptx if arch not in sass)
            continue
        has_ranges = not all(span.is_single for span in archs.ranges)
        gpus = archs.expand(toolkit.compiler.archs if has_ranges else ())
        lacking = (gpu for gpu in gpus if not any(arch in ArchSet.of([gpu]) for arch in sass))
        for choice in dict.fromkeys(choice_for(gpu, sass, ptx) for gpu in lacking):
            if choice and choice.is_ptx:
                yield _assembled(ptx[choice.arch], choice.runs_as, toolkit)
            elif choice:
                yield replace(sass[choice.arch], arch=choice.runs_as, built_for=choice.arch)


def _assembled(ptx: Image, arch: Arch, toolkit: Toolkit) -> Image:
    toolkit.used["ptxas"] = toolkit.compiler.tool
    read = partial(_assemble, ptx, arch, toolkit)
    return Image("cubin", arch, ptx.size, read, ptx.part, assembled_from=ptx)


def _assemble(ptx: Image, arch: Arch, toolkit: Toolkit) -> bytes:
    options = parse_options(ptx.options).used
    text, path = decode(ptx.read()), Path(f"/{ptx.arch}.ptx")
    try:
        job = Job(toolkit.compiler, path, arch, text=text, ptxas_flags=options)
        return compile_job(job, toolkit.cache).cubin
    except CompileError as error:
        is_newer = "Unsupported .version" in error.diagnostics
        cure = "\nname a newer toolkit with --cuda" if is_newer else ""
        raise ToolError(f"{error}{cure}") from None
