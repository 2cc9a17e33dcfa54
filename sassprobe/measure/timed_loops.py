"""Kernels that time one loop, as `gpu/loop_clocks.py` launches them: made, traced and timed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from string import Template

from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.prediction import LoopModel
from sassprobe.analysis.cycles.trace import Trace
from sassprobe.backends.client import GpuWorker
from sassprobe.binary.containers import Image
from sassprobe.binary.scan import Demand, scan
from sassprobe.errors import ToolError
from sassprobe.isa.arch import Arch
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.measure.loop_clocks import Clock
from sassprobe.measure.microbenchmarks import WARPS, Microbenchmark
from sassprobe.results import PASS
from sassprobe.sass.launch import Block
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

LARGEST_BLOCK = Block(512)
_SKELETON = Path(__file__).with_name("timed_loop.ptx")
_STATE = re.compile(r"\b[rd]\d+\b")
_ROW_BYTES = 4096  # of one register, in all threads


def _kernel(skeleton: Template, name: str, loop: Microbenchmark) -> str:
    """The registers r0.. and d0.. are loaded before the loop and stored after it."""
    loads, stores = [], []
    for row, register in enumerate(
        sorted(set(_STATE.findall("\n".join([loop.setup, *loop.body]))))
    ):
        kind, source = ("b32", "row4") if register[0] == "r" else ("b64", "row16")
        loads.append(f"ld.volatile.global.{kind} {register}, [{source}+{row * _ROW_BYTES}];")
        stores.append(f"st.global.{kind} [to+{row * _ROW_BYTES}], {register};")
    parts = {"setup": [*loads, loop.setup], "body": loop.body, "finish": [loop.finish, *stores]}
    return skeleton.substitute({key: "\n".join(lines) for key, lines in parts.items()}, name=name)


def compile_loops(loops: Mapping[str, Microbenchmark], arch: Arch, toolkit: Toolkit) -> bytes:
    head, kernel = _SKELETON.read_text("utf-8").split("\n\n", 1)
    kernels = (_kernel(Template(kernel), name, loop) for name, loop in loops.items())
    text = "\n".join([Template(head).substitute(arch=arch), *kernels])
    return compile_source(toolkit, _SKELETON, arch, text=text).cubin


def main_loops(cubin: bytes, toolkit: Toolkit, block: Block = LARGEST_BLOCK) -> dict[str, Trace]:
    traces: dict[str, Trace] = {}
    for wave in scan([Image.of_cubin(cubin)], toolkit, Demand(EVERYTHING)):
        for scanned in wave:
            if scanned.error:
                raise scanned.error
            for function in scanned.functions:
                body = Body(function).with_block(block)
                loops = [body.loops.main] if body.loops.main else body.forest.loops[:1]
                traces.update((function.symbol, LoopModel(body, loop).trace) for loop in loops)
    return traces


def clock(gpu: GpuWorker, cubin: bytes, kernels: tuple[str, ...]) -> dict[str, dict[int, float]]:
    """For each kernel, the cycles of an iteration with each number of warps."""
    answer = gpu.run(Clock(cubin, kernels, WARPS))
    if answer.status is not PASS:
        raise ToolError(f"the loops could not be timed: {answer.message}")
    return answer.data
