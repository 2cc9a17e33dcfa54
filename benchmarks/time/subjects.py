"""The launches of subjects.txt, which of them are held out, and their cubins."""

from __future__ import annotations

import math
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sassprobe.isa.arch import Arch
from sassprobe.rules.launches import Spelled, parse_launch
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

HERE = Path(__file__).parent


class Subject(NamedTuple):
    name: str  # its pair's, and a or b
    kernel: str
    launch: Spelled
    is_held_out: bool


class Built(NamedTuple):
    cubin: bytes
    symbol: str
    launch: Spelled  # with what Triton adds


def launch_of(grid, block, arguments):
    given = {"grid": grid, "block": block, "args": re.sub(r"\bM\b", str(1 << 20), arguments)}
    return parse_launch({key: text for key, text in given.items() if text}, HERE)


def subjects():
    """Pairs are held out whole, so that no variant of theirs is studied."""
    text = (HERE / "subjects.txt").read_text()
    for pair, mark, *lines in re.findall(r"^\[(\w+)\]( held out)?\n(.*)\n(.*)", text, re.M):
        for letter, line in zip("ab", lines, strict=True):
            kernel, *launch = (part.strip() for part in line.split("|"))
            yield Subject(f"{pair}.{letter}", kernel, launch_of(*launch), bool(mark))


@cache
def cubin_of(source):
    return compile_source(Toolkit(), source, Arch(90)).cubin


def build(subject):
    if "-" not in subject.kernel:
        definition = re.compile(rf"^(KERNEL|extern .* void) {subject.kernel}\(", re.M)
        (source,) = (path for path in HERE.glob("*.cu") if definition.search(path.read_text()))
        return Built(cubin_of(source), subject.kernel, subject.launch)
    import triton_kernels  # which loads Triton

    compiled = triton_kernels.compiled(subject.kernel)
    threads = re.search(r"\.reqntid (\d+)", compiled.asm["ptx"])[1]
    size = compiled.metadata.global_scratch_size * math.prod(subject.launch.grid)
    scratch = launch_of("1", threads, f"u8[{size}]=0, null" if size else "null, null")
    launch = subject.launch._replace(
        block=scratch.block,
        arguments=subject.launch.arguments + scratch.arguments,
        shared=compiled.metadata.shared,
    )
    return Built(compiled.asm["cubin"], compiled.metadata.name, launch)
