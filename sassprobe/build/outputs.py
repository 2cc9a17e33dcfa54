"""What device code an nvcc command makes. A dry run says what `all-major` or `native` come to."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sassprobe.errors import ToolError
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.discover import Compiler
from sassprobe.toolkit.flags import BuildFlags
from sassprobe.toolkit.process import run

_MAKES_PTX = re.compile(r'cicc\b.* -arch compute_(\w+) .* -o "(.*?\.ptx)"')
_MAKES_SASS = re.compile(r'ptxas .*?-arch=sm_(\w+) .*?"([^"]*\.ptx)"')
_IMAGE = re.compile(r"--image3=kind=(\w+),sm=(\w+)")
_ARCH_LIST = re.compile(r"-D__CUDA_ARCH_LIST__=([\d,]+)")
_NO_GPU = re.compile(r"^nvcc warning.*-arch=native", re.M)


class Outputs(NamedTuple):
    sass: tuple[tuple[Arch, Arch], ...] = ()  # each arch, and that of the PTX that it is made from
    ptx: tuple[Arch, ...] = ()
    lto: tuple[Arch, ...] = ()
    arch_list: tuple[int, ...] = ()  # the value of __CUDA_ARCH_LIST__
    is_a_guess: bool = False  # `-arch=native` found no GPU, so these are nvcc's default


def outputs_of(
    compiler: Compiler, flags: BuildFlags, folder: Path, environment: Mapping[str, str]
) -> Outputs:
    phase = "-dc" if "lto_" in " ".join(flags.archs) else "-c"  # LTO code is always relocatable
    command = [str(compiler.nvcc.path), "--dryrun", phase, *flags.archs, *flags.others]
    answer = run([*command, "-x", "cu", os.devnull], cwd=folder, env=environment)
    plan = answer.stderr
    if answer.status:
        said = "; ".join(line for line in plan.splitlines() if line and not line.startswith("#$"))
        raise ToolError(f"{compiler} refuses its build's command: {said}")

    virtual = {file: Arch.parse(arch) for arch, file in _MAKES_PTX.findall(plan)}
    sass = tuple((Arch.parse(arch), virtual[file]) for arch, file in _MAKES_SASS.findall(plan))
    images = [(kind, Arch.parse(arch)) for kind, arch in _IMAGE.findall(plan)]
    ptx = tuple(arch for kind, arch in images if kind == "ptx")
    lto = tuple(arch for kind, arch in images if kind == "nvvm")
    if flags.stops_at == "ptx":
        sass, ptx = (), tuple(virtual.values())
    elif flags.stops_at == "cubin":
        ptx = ()
    elif flags.stops_at == "ltoir":
        sass, ptx, lto = (), (), lto or tuple(virtual.values())

    listed = _ARCH_LIST.search(plan)
    arch_list = tuple(map(int, listed[1].split(","))) if listed else ()
    return Outputs(sass, ptx, lto, arch_list, is_a_guess=bool(_NO_GPU.search(plan)))
