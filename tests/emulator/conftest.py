import json
import runpy
from functools import cache, partial
from importlib.metadata import files
from pathlib import Path

import numpy as np
import pytest

import sassprobe
from sassprobe.backends.kernels import LoadedCubin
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


def xyz(shape):
    return (*(shape if isinstance(shape, tuple) else (shape,)), 1, 1)[:3]


class Loaded:
    """A cubin in the emulator. Calling it launches a kernel on arrays, numbers and bytes."""

    def __init__(self, cubin, toolkit, program=Program, run=run):
        self.memory = Memory()
        self.module = Module(cubin, self.memory, toolkit)
        self.program, self.run = program(self.module), run

    def __call__(self, kernel, *arguments, grid=1, block=32, shared=0, cluster=None, jobs=1):
        packed, buffers = bytearray(), []
        parameters = self.module.cubin.attributes(kernel).parameters
        for number, (value, (offset, size)) in enumerate(
            zip(arguments, parameters, strict=True), 1
        ):
            if isinstance(value, np.ndarray):
                buffers.append((value, self.memory.upload(value, f"argument {number}")))
                value = buffers[-1][1].address
            if isinstance(value, int):
                value = (value % (1 << 8 * size)).to_bytes(size, "little")
            packed = packed.ljust(offset, b"\0") + (
                value if isinstance(value, bytes) else value.tobytes()
            )
        geometry = Geometry(xyz(grid), Block(*xyz(block)), shared, cluster and xyz(cluster))
        launch = Launch(self.program, kernel, bytes(packed), geometry)
        launch.outcome = self.run(launch, jobs)
        for array, buffer in buffers:
            array[...] = buffer.contents.view(array.dtype).reshape(array.shape)
            self.memory.free(buffer)
        return launch


@pytest.fixture(scope="session")
def loaded(toolkit):
    """Loads the bytes of a cubin."""
    return lambda code: Loaded(code, toolkit)


@pytest.fixture(scope="session")
def emulated(cubin, loaded):
    """Loads a source under tests/data."""
    return lambda name, arch="sm_90", *flags: loaded(cubin(name, arch, *flags).read_bytes())


@pytest.fixture(scope="session")
def on_hopper(request, cubin):
    """Likewise, to show that a GPU does what the tests expect of the emulator."""

    def load(name):
        if request.getfixturevalue("device").sm != 90:
            pytest.skip("this is built for Hopper")
        module = sassprobe.load(cubin(name, "sm_90"))

        def launch(kernel, *arguments, grid=1, block=32, jobs=1, **more):
            module.kernel(kernel).launch(*arguments, grid=grid, block=block, on="gpu", **more)

        return launch

    return load


@pytest.fixture(scope="session")
def sanitized(cubin, toolkit):
    """The same, under the sanitizer. A launch's `outcome` has the findings."""

    def load(name, arch="sm_90", *flags):
        code = cubin(name, arch, *flags).read_bytes()
        return Loaded(code, toolkit, SanitizedProgram, lambda launch, _: sanitize(launch))

    return load


class WholeKernels:
    """Compiles and solves the problems of tests/data/emulator/whole."""

    def __init__(self, root, toolkit, nvcc, cutlass, made_once):
        self._root, self._toolkit, self._made_once = root, toolkit, made_once
        self._nvcc, self._cutlass = nvcc, cutlass
        table = runpy.run_path(str(root / "tests/data/emulator/whole/problems.py"))
        self.problems, self.digest = table["PROBLEMS"], table["digest"]

    def build(self, name, sm):
        """Its cubin, and the further keywords that its `solve` takes."""
        source = self.problems[name].source
        if not isinstance(source, str):
            write = partial(self._compile_triton, source, name, sm)
            path = self._made_once("triton.cubin", (name, sm), write)
            return path.read_bytes(), json.loads(path.with_suffix(".json").read_text())
        target = "sm_90a" if name == "gemm" else f"sm_{sm}"
        # The front end is the slow step, so one PTX serves each arch from its own on.
        oldest = target if name == "gemm" else f"sm_{min(sm, 80)}"
        if "cutlass" in source:
            ptx = self._cutlass(Path(source).name, oldest)
        else:
            header = next(f for f in files("nvidia-curand") if f.name == "curand_kernel.h")
            # That folder also has another CUDA's headers, which must not come first.
            flags = f"-ptx -arch={oldest} -Xcompiler -idirafter{Path(header.locate()).parent}"
            ptx = self._nvcc("whole.ptx", f"{flags} {self._root / source}")
        return compile_source(self._toolkit, ptx, Arch.parse(target)).cubin, {}

    def _compile_triton(self, source, name, sm, path):
        triton = pytest.importorskip("triton")
        function = runpy.run_path(str(self._root / source.path))[name]
        function = function.fn if isinstance(function, triton.runtime.Autotuner) else function
        types = [*source.types.split(), *["constexpr"] * len(source.constants)]
        aligned = [place for place, of in enumerate(types) if of[0] in "*i"]
        hints = {(place,): [["tt.divisibility", 16]] for place in aligned}
        signature = dict(zip(function.arg_names, types, strict=True))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_HOME", str(path.parent))
            compiled = triton.compile(
                triton.compiler.ASTSource(function, signature, source.constants, hints),
                target=triton.backends.compiler.GPUTarget("cuda", sm, 32),
                options={"enable_fp_fusion": True},
            )
        path.write_bytes(compiled.asm["cubin"])
        path.with_suffix(".json").write_text(json.dumps({"shared": compiled.metadata.shared}))

    def solve(self, name, sm, backend):
        """Its outputs, which have been held to NumPy's."""
        cubin, keywords = self.build(name, sm)
        return self.problems[name].solve(loaded_on(backend, cubin).kernel(name), **keywords)


loaded_on = cache(LoadedCubin)


@pytest.fixture(scope="session")
def whole(root, toolkit, nvcc, cutlass, made_once):
    return WholeKernels(root, toolkit, nvcc, cutlass, made_once)
