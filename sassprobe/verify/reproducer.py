"""A miscompile in a few files that need only NVIDIA's tools."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from sassprobe.verify.assembly import Assembly
from sassprobe.verify.ptx_text import only_kernels

_BLANK_LINES = re.compile(r"\n\s*\n")


def reproducer(
    assembly: Assembly, symbol: str, is_unfused: bool, evidence: str, data: Mapping[str, Any]
) -> dict[str, str]:
    """Each file's name and text."""
    ptx = _BLANK_LINES.sub("\n", only_kernels(assembly.ptx, {symbol})).lstrip()
    options = [*assembly.options, *(["--fmad=false"] if is_unfused else [])]
    ptxas = f"ptxas -arch={assembly.arch}"
    lines = [
        f"{symbol} gives another result when ptxas optimises it.",
        f"Its SASS came from CUDA {assembly.cuda}.",
        "",
        f"  {' '.join([ptxas, *options])} kernel.ptx -o optimised.cubin",
        f"  {ptxas} -O0 kernel.ptx -o unoptimised.cubin",
        "",
        evidence,
    ]
    return {"kernel.ptx": ptx, "README.txt": "\n".join(lines) + "\n"}
