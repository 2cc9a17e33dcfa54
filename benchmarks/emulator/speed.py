"""The emulator on one core, beside plain C loops and numba's CUDA simulator, in one run.

    python benchmarks/emulator/speed.py [--numba PYTHON]

PYTHON is an interpreter that has numba. Times are the processor's, so a busy machine matters less.
"""

import argparse
import ctypes
import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from sassprobe.emulator.launch import Launch
from sassprobe.emulator.memory import Memory
from sassprobe.emulator.module import Module
from sassprobe.emulator.program import Program
from sassprobe.emulator.running import run
from sassprobe.emulator.sanitizer.running import SanitizedProgram, sanitize
from sassprobe.isa.arch import Arch
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.launch import Block
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

HERE = Path(__file__).parent
ELEMENTS = {
    **dict.fromkeys(("saxpy", "stencil", "total", "histogram"), 1 << 23),
    **dict.fromkeys(("filter", "gelu", "hash"), 1 << 21),
    **dict.fromkeys(("matmul", "gravity", "mandelbrot"), 1 << 17),
}
STRIDING = ("total", "histogram")  # each of their threads takes 64 elements
FIRST_LAUNCH = """
import sys, numpy, sassprobe
x = numpy.ones(1000, "f4")
sassprobe.load(sys.argv[1]).kernel("saxpy").launch(x, x.copy(), 1000, grid=4, block=256, on="cpu")
"""


def least_seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def compare(name, program, observed, loops):
    """The seconds of the emulator, of C and of the sanitizer, and the warps' instructions."""
    n, memory = ELEMENTS[name], program.module.memory
    x, expected = np.random.default_rng(0).random(n, np.float32), np.zeros(n, np.float32)
    y_buffer, x_buffer = memory.upload(expected, "y"), memory.upload(x, "x")
    parameters = struct.pack("<QQi", y_buffer.address, x_buffer.address, n)
    geometry = Geometry((n // 256 // (64 if name in STRIDING else 1), 1, 1), Block(256))

    def emulate():
        return run(Launch(program, name, parameters, geometry))

    def observe():
        outcome = sanitize(Launch(observed, name, parameters, geometry), may_sample=False)
        assert not outcome.findings, outcome.findings

    def loop():
        getattr(loops, name)(*(ctypes.c_void_p(a.ctypes.data) for a in (expected, x)), n)

    instructions, _ = emulate(), loop()
    y = y_buffer.contents.view(np.float32)
    assert np.isclose(y.sum(dtype=float), expected.sum(dtype=float), rtol=1e-3, atol=n / 1e3), name
    times = least_seconds(emulate), least_seconds(loop), least_seconds(observe)
    memory.free(y_buffer), memory.free(x_buffer)
    return *times, instructions


def first_launch_seconds(cubin, folder):
    """In a new process, with an empty cache."""
    (folder / "kernels.cubin").write_bytes(cubin)
    environment = {**os.environ, "SASSPROBE_CACHE_DIR": str(folder / "cache")}
    before = os.times()
    command = [sys.executable, "-c", FIRST_LAUNCH, folder / "kernels.cubin"]
    subprocess.run(command, check=True, env=environment)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numba", metavar="PYTHON")
    numba = parser.parse_args().numba
    simulated = json.loads(subprocess.check_output([numba, HERE / "simulated.py"])) if numba else {}
    toolkit = Toolkit()
    cubin = compile_source(toolkit, HERE / "kernels.cu", Arch(90)).cubin
    program = Program(Module(cubin, Memory(), toolkit))
    observed = SanitizedProgram(program.module)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "loops.so")
        command = ["gcc", "-O2", "-shared", "-fPIC", HERE / "loops.c", "-o", library, "-lm"]
        subprocess.run(command, check=True)
        loops, slower, faster, costs = ctypes.CDLL(str(library)), [], [], []
        print(
            "kernel      M warp instructions/s  time over C's  speed over numba's  sanitize's time"
        )
        for name, n in ELEMENTS.items():
            emulated, native, sanitized, instructions = compare(name, program, observed, loops)
            costs.append(sanitized / emulated)
            slower.append(emulated / native)
            faster.append(simulated.get(name, np.nan) * n / emulated)
            rate = instructions / emulated / 1e6
            print(f"{name:12}{rate:21.0f}{slower[-1]:15.1f}{faster[-1]:20,.0f}{costs[-1]:17.1f}")
        medians = map(statistics.median, (slower, faster, costs))
        print("{:33}{:15.1f}{:20,.0f}{:17.1f}".format("median", *medians))
        print(f"a small first launch: {first_launch_seconds(cubin, Path(folder)):.2f} s")


if __name__ == "__main__":
    main()
