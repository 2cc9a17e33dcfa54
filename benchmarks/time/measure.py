"""Time the subjects and the mechanisms on a GPU, each with a cold L2.

measure.py build FOLDER     compile everything; this needs no GPU
measure.py time FOLDER      write FOLDER/times.json
measure.py once FOLDER      launch each studied subject once, for Nsight Compute to count
"""

from __future__ import annotations

import json
import pickle
import statistics
import struct
import sys
import time
from pathlib import Path

from subjects import HERE, Built, build, cubin_of, launch_of, subjects

from sassprobe.backends import libcuda
from sassprobe.rules.launches import ELEMENT_BYTES, Array
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.launch import Block

ROUNDS = 7
EVICTED_BYTES = 512 << 20
COUNTING_SECONDS = 28


def mechanisms():
    """Each as: kernel | grid | block | arguments."""
    for grid, block in [(1, 32), (132, 1024), *((65536, n) for n in (32, 128, 256, 512, 1024))]:
        yield f"nothing | {grid} | {block} | "
    for mask in (1023, (1 << 18) - 1, (1 << 26) - 1):
        for trips in (4096, 8192):
            yield f"chain | 1 | 32 | u32[64*M]=0, {mask}, {4128 if mask >> 20 else 288}, {trips}"
    for blocks, block in [(132, 32), (132, 256), (132, 1024), (264, 1024)]:
        threads = blocks * block
        yield f"chain | {blocks} | {block} | u32[64*M]=0, 64*M-1, {threads}, 240"
    for kernel in ("wide_loads", "wide_stores", "copies"):
        for megabytes in (16, 32, 64, 128, 512):
            size = megabytes << 16
            yield f"{kernel} | {size // 1024} | 256 | f32[{size * 8}], {size - 1}, 0, 1, 4"
        for megabytes in (4, 16, 32, 64):
            size = megabytes << 16
            yield f"{kernel} | 1024 | 256 | f32[{size * 8}], {size - 1}, 0, 1, 256"
        for blocks in (1, 32):
            yield f"{kernel} | {blocks} | 1024 | f32[M], 65535, 0, 1, 1024"
    for kernel in ("loads", "stores", "float_atomics"):
        for run in (0, 3, 4, 5):
            for size in (1, 4, 8, 16, 128):
                yield f"{kernel} | 1056 | 256 | f32[{size}*M], {size}*M-1, {run}, 0, {32 << run // 2}"
        for stride in (2, 8, 16, 32):
            yield f"{kernel} | 1056 | 256 | f32[256*M], 256*M-1, 0, {stride}, 30"
        yield f"{kernel} | 8 | 1024 | f32[M], M-1, 0, 0, 256"
    for stride in (1, 2, 8, 32, 33, 0):
        yield f"cached_loads | 1056 | 256 | f32[8192], 8191, 0, {stride}, 256"
    for size in (32768, 65536, 131072):
        yield f"cached_loads | 1056 | 256 | f32[{size}], {size - 1}, 0, 0, 256"
    for kernel in ("float_atomics", "integer_atomics"):
        for size in (1, 8, 32, 256, 1024, 16384):
            for stride in (0, 1):
                yield f"{kernel} | 1056 | 256 | u32[{size}]=0, {size - 1}, 0, {stride}, 2"
        yield f"{kernel} | 1056 | 1 | u32[1]=0, 0, 0, 1, 64"


def build_all(folder):
    support = cubin_of(HERE / "mechanisms.cu")
    built = {subject.name: build(subject) for subject in subjects()}
    for line in mechanisms():
        kernel, *launch = (part.strip() for part in line.split("|"))
        built[line] = Built(support, kernel, launch_of(*launch))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "built.pickle").write_bytes(pickle.dumps((support, built)))


class Bench:
    def __init__(self, support):
        import pycuda.driver as cuda

        cuda.init()
        self.cuda, self.name = cuda, cuda.Device(0).name()
        self.context = cuda.Device(0).retain_primary_context()
        self.context.push()
        self._modules, self._support = {}, support
        self._other = cuda.mem_alloc(EVICTED_BYTES)
        cuda.memset_d8(self._other, 0, EVICTED_BYTES)
        address = struct.pack("<Q", int(self._other))
        self._evict = self._bind_support("evict", [address], EVICTED_BYTES // 16)

    def _bind(self, cubin, symbol, parameters, geometry):
        if cubin not in self._modules:
            self._modules[cubin] = libcuda.Module(cubin)
        return self._modules[cubin].bind(symbol, parameters, geometry)

    def _bind_support(self, symbol, parameters, threads):
        geometry = Geometry((-(-threads // 256), 1, 1), Block(256))
        return self._bind(self._support, symbol, parameters, geometry)

    def _filling(self, array, address, seed):
        """With the distribution that `--args` gives."""
        size, is_float = ELEMENT_BYTES[array.type], "f" in array.type
        span = array.span or ((-1, 1) if is_float else (0, 256**size - 1))
        width = span[-1] - span[0] + (not is_float)
        values = address, size, is_float, span[0], width, array.length, seed
        parameters = [struct.pack(f"<{code}", v) for code, v in zip("QiiddII", values, strict=True)]
        return self._bind_support("fill", parameters, array.length)

    def microseconds(self, built, rounds):
        cuda, launch, buffers, fillings, parameters = self.cuda, built.launch, [], [], []
        for seed, argument in enumerate(launch.arguments):
            if isinstance(argument, Array):
                buffers.append(cuda.mem_alloc(argument.length * ELEMENT_BYTES[argument.type]))
                fillings.append(self._filling(argument, int(buffers[-1]), seed))
                parameters.append(struct.pack("<Q", int(buffers[-1])))
            else:  # the driver takes as many bytes as the kernel wants
                code = "<f" if isinstance(argument.value, float) else "<q"
                parameters.append(struct.pack(code, argument.value))
        geometry = Geometry(launch.grid, launch.block, launch.shared)
        queue = self._bind(built.cubin, built.symbol, parameters, geometry)
        for _ in range(rounds):
            start, end = cuda.Event(), cuda.Event()
            for fill in fillings:
                fill()
            self._evict()  # which also keeps the GPU busy while the launch is queued
            self._evict()
            start.record()
            queue()
            end.record()
            end.synchronize()
            yield 1e3 * end.time_since(start)


def main(action, folder):
    if action == "build":
        return build_all(folder)
    support, built = pickle.loads((folder / "built.pickle").read_bytes())
    bench, began, path = Bench(support), time.monotonic(), folder / "times.json"
    if action == "once":
        for subject in subjects():
            if not subject.is_held_out and time.monotonic() - began < COUNTING_SECONDS:
                print("launching", subject.name, flush=True)
                list(bench.microseconds(built[subject.name], 1))
    else:
        # A fault ends the process. Run it again, and it goes on after the launch at fault.
        times = json.loads(path.read_text())["times"] if path.exists() else {}
        for name in [name for name in built if name not in times]:
            path.write_text(json.dumps({"gpu": bench.name, "times": times | {name: None}}))
            rounds = list(bench.microseconds(built[name], ROUNDS + 1))[1:]
            times[name] = [round(f(rounds), 2) for f in (statistics.median, min, max)]
        path.write_text(json.dumps({"gpu": bench.name, "times": times}))
    return bench.context.pop()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
