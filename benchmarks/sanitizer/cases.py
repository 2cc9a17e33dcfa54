"""The kernels of the sanitizer's benchmark, whole and with one barrier, wait or fence gone."""

import pickle
import runpy
import subprocess
from functools import cache, partial
from importlib.metadata import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sassprobe.backends.user_code import load_function
from sassprobe.binary.cubin import Cubin
from sassprobe.emulator.memory import Memory
from sassprobe.emulator.module import Module
from sassprobe.isa.arch import Arch
from sassprobe.isa.control import FIRST_BIT, carry_waits, plain_control
from sassprobe.probe.directives import read_source
from sassprobe.rules.launches import PythonFunction
from sassprobe.sass import kinds
from sassprobe.sass.classify import kind_of
from sassprobe.sass.names import base_name
from sassprobe.toolkit.compile import compile_source

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data/emulator"
HOPPER = Arch.parse("sm_90a")
TOPICS = ("async", "memory", "q8_0", "sync", "tensor")  # those of peak/ only time their kernels
NOP, SET_PREDICATE = 0x0918, 0x081C | 0x03F0F070 << 64
GUARD, RESULT_PREDICATE = 0xF000, 7 << 81
LONG_STALL = plain_control(13) & ~(1 << 4)


class Case(NamedTuple):
    cubin: bytes
    kernel: str
    solver: tuple  # a function of this file, by its name, and its first arguments
    deleted: int | None = None  # the address of the instruction
    about: str = ""

    def solve(self, kernel):
        """Launches the kernel, and asserts what it gives."""
        name, *arguments = self.solver
        globals()[name](*arguments, kernel)

    @property
    def code(self):
        """An mbarrier's test becomes true, and anything else a NOP, with the same waits."""
        if self.deleted is None:
            return self.cubin
        start = Cubin(self.cubin).functions(self.kernel.__eq__)[0].offset + self.deleted
        old = int.from_bytes(self.cubin[start : start + 16], "little")
        new = SET_PREDICATE | old & RESULT_PREDICATE if "PHASECHK" in self.about else NOP
        new |= old & GUARD | carry_waits(LONG_STALL, old >> FIRST_BIT) << FIRST_BIT
        return self.cubin[:start] + new.to_bytes(16, "little") + self.cubin[start + 16 :]


@cache
def whole_problems():
    return runpy.run_path(str(DATA / "whole/problems.py"))["PROBLEMS"]


def solve_whole(name, keywords, kernel):
    whole_problems()[name].solve(kernel, **keywords)


def solve_catalogued(file, name, kernel):
    load_function(PythonFunction(ROOT / file, name))(kernel)


def solve_protocol(kernel):
    y, x = np.zeros(1024, np.int32), np.arange(1024, dtype=np.int32)
    kernel.launch(y, x, grid=8, block=128)
    np.testing.assert_array_equal(y[:128], x.reshape(8, 128).sum(axis=0))


def solve_twin(kernel):
    y, x = np.zeros(1024, np.int32), np.arange(1024, dtype=np.int32)
    kernel.launch(y, x, grid=2, block=128, cluster=2 if kernel.name.startswith("cluster") else None)


def solve_ordinary(kernel):
    x = np.random.default_rng(0).uniform(-1, 1, 1000).astype(np.float32)
    kernel.launch(np.zeros_like(x), x, np.zeros(1024, np.int32), len(x), grid=4, block=256)


def whole_kernels(folder, toolkit):
    """CUB's, Triton's and CUTLASS's, as the tests build them."""

    def made_once(name, key, make):
        make(folder / name)
        return folder / name

    @cache
    def nvcc(output, arguments):
        path = folder / f"{len(list(folder.iterdir()))}-{output}"
        subprocess.run([toolkit.compiler.nvcc.path, *arguments.split(), "-o", path], check=True)
        return path

    def cutlass(name, arch):
        header = next(f for f in files("nvidia-cutlass") if f.match("include/cutlass/cutlass.h"))
        flags = f"-ptx -DNDEBUG --expt-relaxed-constexpr -I{Path(header.locate()).parents[1]}"
        return nvcc("gemm.ptx", f"{flags} -arch={arch} {ROOT}/examples/cutlass/{name}")

    for name, problem in whole_problems().items():
        if "curand" in str(problem.source):  # it has nothing to delete
            continue
        if not (path := folder / f"{name}.whole").exists():
            builder = runpy.run_path(str(ROOT / "tests/emulator/conftest.py"))["WholeKernels"]
            built = builder(ROOT, toolkit, nvcc, cutlass, made_once).build(name, 90)
            path.write_bytes(pickle.dumps(built))
        cubin, keywords = pickle.loads(path.read_bytes())
        yield name, Case(cubin, name, ("solve_whole", name, keywords))


def catalogue(toolkit):
    for path in sorted(path for topic in TOPICS for path in ROOT.glob(f"probes/{topic}/*.cu")):
        source = read_source(path, ())
        for probe, step in source.steps():
            if step.verb == "run" and not step.conditions.unmet(HOPPER, (13, 0)):
                cubin = compile_source(toolkit, path, HOPPER, source.flags).cubin
                file, function = step.python.file.relative_to(ROOT), step.python.name
                symbols = [s for s in Cubin(cubin).kernels() if base_name(s) == probe.name]
                solver = "solve_catalogued", str(file), function
                for symbol in sorted(symbols)[:1]:
                    yield f"{probe.name}/{function}", Case(cubin, symbol, solver)


def kernels_of(name, solver, toolkit):
    cubin = compile_source(toolkit, DATA / f"{name}.cu", HOPPER).cubin
    kernels = sorted(Cubin(cubin).kernels())
    return {f"{name}/{kernel}": Case(cubin, kernel, (solver,)) for kernel in kernels}


def synchronises(kind):
    """`__syncwarp` is left out: in a converged warp it is a NOP already."""
    match kind:
        case kinds.Barrier():
            return kind.scope is not kinds.Scope.WARP and kind.waits
        case kinds.MBarrier():
            return kind.action is kinds.MBarrierAction.TEST
        case kinds.CacheControl():
            return kind.invalidates_l1
    return isinstance(kind, kinds.Fence | kinds.Wait)


def all_cases(folder, toolkit):
    """By name. A deletion's is its kernel's, with `@` and its address."""
    healthy = dict(whole_kernels(folder, toolkit)) | dict(catalogue(toolkit))
    healthy |= kernels_of("protocols", "solve_protocol", toolkit)
    cases, seen = dict(healthy), set()
    module_of = cache(partial(Module, memory=Memory(), toolkit=toolkit))
    for name, case in healthy.items():
        if (case.cubin, case.kernel) not in seen:
            seen.add((case.cubin, case.kernel))
            for instruction in module_of(case.cubin).function(case.kernel).code.listing():
                if synchronises(kind_of(instruction.mnemonic)):
                    deletion = case._replace(deleted=instruction.address, about=str(instruction))
                    cases[f"{name}@{instruction.address:#06x}"] = deletion
    cases |= kernels_of("hazards", "solve_twin", toolkit)
    return cases | kernels_of("ordinary", "solve_ordinary", toolkit)
