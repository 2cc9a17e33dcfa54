"""The `doctor` command."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from sassprobe import __version__
from sassprobe.backends.client import GpuWorker
from sassprobe.cli import arguments, options
from sassprobe.cli.output import emit
from sassprobe.errors import SassprobeError, ToolError
from sassprobe.gate.config import find_config
from sassprobe.toolkit.discover import GET_DISASSEMBLER, Toolkit


def _compiler(toolkit: Toolkit) -> Iterator[str]:
    compiler = toolkit.compiler
    yield f"{compiler.nvcc}  {compiler.nvcc.path}  (from {compiler.origin})"
    yield "archs: " + " ".join(f"{arch}{'' if arch.is_main else '*'}" for arch in compiler.archs)
    yield "* only when named; the a and f forms work too"


def _host_compiler(_toolkit: Toolkit) -> Iterator[str]:
    found = shutil.which("g++")
    if not found:
        raise ToolError(
            "g++ was not found, and nvcc needs it; install it with your package manager"
        )
    yield found


def _disassemblers(toolkit: Toolkit) -> Iterator[str]:
    if not toolkit.disassemblers:
        raise ToolError(f"nvdisasm was not found; {GET_DISASSEMBLER}")
    for tool in toolkit.disassemblers:
        numbers = sorted({int(name[2:].rstrip("af")) for name in toolkit.readable_archs(tool)})
        yield f"{tool}  {tool.path}"
        yield "reads: " + " ".join(f"sm_{number}" for number in numbers)


def _gpu(toolkit: Toolkit) -> Iterator[str]:
    with GpuWorker(toolkit) as gpu:
        if isinstance(gpu.device, str):
            raise ToolError(gpu.device.removeprefix("no GPU: "))
        yield f"{gpu.device.name}, sm_{gpu.device.sm}, {gpu.device.sm_count} SMs"


def _config(_toolkit: Toolkit) -> Iterator[str]:
    config = find_config(Path.cwd())
    yield (
        f"{config.path}, {len(config.gates)} gate(s)"
        if config.path
        else "none; `sassprobe init TARGET` drafts one"
    )


_CHECKS: list[tuple[str, Callable[[Toolkit], Iterator[str]], str]] = [
    ("nvdisasm", _disassemblers, "every check"),
    (
        "cuobjdump",
        lambda t: iter([f"{t.cuobjdump}  {t.cuobjdump.path}"]),
        "fatbins built with --concat",
    ),
    ("nvcc", _compiler, "sources; binaries can be checked without it"),
    ("g++", _host_compiler, "sources; binaries can be checked without it"),
    ("GPU", _gpu, "faster, bench, peak and calibrate; all else runs on the CPU"),
    ("config", _config, "every command here"),
    (
        "cache",
        lambda t: iter([str(t.cache.folder or "none is writable; set SASSPROBE_CACHE_DIR")]),
        "",
    ),
]


@click.command()
@options.tools
def doctor(**given: Any) -> int:
    """Say which tools, archs and GPU were found, and how to get what is missing.

    It exits with 2 only if nothing at all could be checked.
    """
    toolkit = arguments.toolkit(given)
    report = [f"{'sassprobe':11}{__version__}"]
    for name, describe, needed_for in _CHECKS:
        try:
            lines = list(describe(toolkit))
        except SassprobeError as error:
            lines = [f"MISSING: {error}", f"needed for {needed_for}"]
        report += [f"{'' if number else name:11}{line}" for number, line in enumerate(lines)]
    emit(report)
    return 0 if toolkit.disassemblers else 2
