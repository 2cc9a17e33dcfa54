"""A miscompile in a few files that need only NVIDIA's tools and a GPU."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

from sassprobe.errors import Unfinished
from sassprobe.verify.assembly import Assembly, code_of
from sassprobe.verify.ptx_text import only_kernels

_HOST_PROGRAM = Path(__file__).with_name("run.cpp.in")
_BLANK_LINES = re.compile(r"\n\s*\n")


def reproducer(
    assembly: Assembly,
    symbol: str,
    is_unfused: bool,
    evidence: str,
    launch: Mapping[str, Any] | None,
) -> dict[str, str]:
    """Each file's name and text. `launch` is the one that the emulator replayed."""
    options = (*assembly.options, *(["--fmad=false"] if is_unfused else []))
    wrong = assembly.unfused if is_unfused else assembly.cubin
    ptx, gives_it_again = _smallest_ptx(assembly, symbol, options, code_of(wrong, symbol))
    files = {"kernel.ptx": ptx}
    ptxas = f"ptxas -arch={assembly.arch}"
    commands = [
        " ".join([ptxas, *options, "kernel.ptx -o optimised.cubin"]),
        f"{ptxas} -O0 kernel.ptx -o unoptimised.cubin",
    ]
    if launch:
        files["run.cpp"] = _host_program(symbol, launch)
        commands += "nvcc run.cpp -lcuda -o run", "./run optimised.cubin unoptimised.cubin"
    origin = f"with ptxas {assembly.compiler.tool}"
    if not gives_it_again:
        origin = f"as CUDA {assembly.cuda} built it. These commands give other SASS {origin}"
    lines = [
        f"The kernel {symbol} gives another result when it is optimised, {origin}.",
        "",
        *(f"  {command}" for command in commands),
        "",
        "An emulator of the SASS found this difference:",
        "",
        evidence,
    ]
    return files | {"README.txt": "\n".join(lines) + "\n"}


def _smallest_ptx(
    assembly: Assembly, symbol: str, options: tuple[str, ...], code: bytes
) -> tuple[str, bool]:
    """With whether it assembles to that code."""
    cuts = (only_kernels(assembly.ptx, {symbol}), assembly.ptx)
    texts = [_BLANK_LINES.sub("\n", ptx).lstrip() for ptx in cuts]
    for ptx in texts:
        try:
            if code_of(assembly.assemble(ptx, options), symbol) == code:
                return ptx, True
        except Unfinished:
            continue
    return texts[0], False


def _bytes(hexadecimal: str) -> str:
    return "{" + ", ".join(f"{byte:#04x}" for byte in bytes.fromhex(hexadecimal)) + "}"


def _host_program(symbol: str, launch: Mapping[str, Any]) -> str:
    buffers = launch["buffers"]
    contents = (
        f"    {{{number}, {at}, {_bytes(chunk)}}},\n"
        for number, buffer in enumerate(buffers)
        for at, chunk in buffer["chunks"]
    )
    names = (re.sub(r"[^\w +]", "_", buffer["name"], flags=re.A) for buffer in buffers)
    return Template(_HOST_PROGRAM.read_text("utf-8")).substitute(
        symbol=symbol,
        geometry=", ".join(map(str, (*launch["grid"], *launch["block"]))),
        shared=launch["shared"],
        parameters=_bytes(launch["parameters"]),
        buffers=", ".join(f'{{"{n}", {b["bytes"]}}}' for n, b in zip(names, buffers, strict=True)),
        pointers=", ".join("{{{}, {}, {}}}".format(*pointer) for pointer in launch["pointers"]),
        contents="".join(contents),
    )
