import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import textwrap
from dataclasses import dataclass
from functools import cache
from importlib.metadata import files
from pathlib import Path

import pytest
from hypothesis import settings

from sassprobe.analysis.body import Body
from sassprobe.backends.client import GpuWorker
from sassprobe.cli.group import run
from sassprobe.isa.arch import Arch
from sassprobe.sass.listing import parse_listing
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
TWO_ARCHS = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    os.environ["SASSPROBE_DEBUG"] = "1"  # a crash must not pass for a refusal
    os.environ.setdefault("SASSPROBE_CACHE_DIR", str(ROOT / "build" / "cache"))


@cache
def _device():
    with GpuWorker(Toolkit()) as gpu:
        return gpu.device


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and isinstance(_device(), str):
        pytest.skip(_device())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Workers take turns on the GPU, since another process's kernels would spoil a timing."""
    if not item.get_closest_marker("gpu"):
        return (yield)
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return (yield)


@pytest.fixture(scope="session")
def device():
    return _device()


@pytest.fixture
def hopper(device):
    if device.sm != 90:
        pytest.skip("these figures are Hopper's")


@pytest.fixture
def no_gpu():
    if not isinstance(_device(), str):
        pytest.skip("this is about machines without a GPU")


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def data():
    return DATA


@pytest.fixture(scope="session")
def toolkit():
    return Toolkit()


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    def results(self, **wanted):
        return [r for r in self.json["results"] if all(r.get(k) == v for k, v in wanted.items())]


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        capfd.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capfd.readouterr())

    return invoke


@pytest.fixture
def check(cli):
    """`check` with JSON out. Each further argument is a rule, unless it is an option."""

    def invoke(target, *rules, options=""):
        rules = [word for rule in rules for word in ("--rule", rule)]
        return cli("check", target, *rules, "--format", "json", *options.split())

    return invoke


@pytest.fixture
def write(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    return save


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, key, make)` is a file that `make(path)` writes once for all the workers."""
    shared = tmp_path_factory.getbasetemp()
    if shared.name.startswith("popen-"):  # an xdist worker's folder, within the run's
        shared = shared.parent

    def path_of(name, key, make):
        folder = shared / f"made-{hashlib.sha256(repr((name, key)).encode()).hexdigest()[:16]}"
        with open(folder.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.with_suffix(".done").exists():
                folder.mkdir(exist_ok=True)
                make(folder / name)
                folder.with_suffix(".done").touch()
        return folder / name

    return path_of


@pytest.fixture(scope="session")
def cubin(toolkit, made_once):
    """The cubin of a source under tests/data."""

    def build(name, arch="sm_90", *flags):
        def write(path):
            path.write_bytes(compile_source(toolkit, DATA / name, Arch.parse(arch), flags).cubin)

        return made_once(f"{Path(name).stem}.cubin", (name, arch, flags), write)

    return build


@pytest.fixture(scope="session")
def nvcc(toolkit, made_once):
    """Runs the real nvcc in tests/data, once for each command, and returns its output file."""

    def build(output, arguments):
        libraries = f"-L{toolkit.compiler.bin}/../lib"  # where the wheels keep them
        command = [toolkit.compiler.nvcc.path, libraries, *arguments.split(), "-o"]
        return made_once(
            output, command, lambda path: subprocess.run([*command, path], check=True, cwd=DATA)
        )

    return build


@pytest.fixture(scope="session")
def fatbin(nvcc):
    """kernels.cu, for two archs."""
    return nvcc("kernels.fatbin", f"-fatbin kernels.cu {TWO_ARCHS}")


@pytest.fixture(scope="session")
def library(nvcc):
    return nvcc("libkernels.so", f"-shared -Xcompiler -fPIC -cudart none kernels.cu {TWO_ARCHS}")


@pytest.fixture(scope="session")
def tool(toolkit, made_once):
    """What nvdisasm or cuobjdump prints."""

    def output(name, *arguments):
        program = toolkit.cuobjdump if name == "cuobjdump" else toolkit.disassemblers[0]
        command = [str(word) for word in (program.path, *arguments)]

        def write(path):
            path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)

        return made_once("output.txt", command, write).read_text()

    return output


def listing_text(functions, arch="sm_90"):
    """A listing in cuobjdump's form, from each function's instructions."""
    lines = [f"code for {arch}"]
    for name, body in functions.items():
        body = [text.strip() for text in body.split(";")] if isinstance(body, str) else body
        closed = [*body, f"BRA {16 * len(body):#x}", "NOP"]
        lines.append(f"Function : {name}")
        lines += [f"/*{16 * n:04x}*/ {text} ;" for n, text in enumerate(closed)]
        lines.append("..........")
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="session")
def listing():
    return listing_text


@pytest.fixture(scope="session")
def function():
    """A function with these instructions, which lie 0x10 apart."""
    return lambda body, arch="sm_90": parse_listing(listing_text({"f": body}, arch), "listing")[0]


@pytest.fixture(scope="session")
def body(function):
    """The same, ready to be analysed."""
    return lambda *arguments: Body(function(*arguments))


@pytest.fixture
def copy(tmp_path):
    def place(source, name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(source, tmp_path / name))

    return place


@pytest.fixture(scope="session")
def curand():
    """A real library, from NVIDIA's wheel."""
    return next(Path(f.locate()) for f in files("nvidia-curand") if ".so" in f.name)


@pytest.fixture(scope="session")
def cutlass(root, nvcc):
    """An example's PTX. That is the slow step, so faults are planted after it."""
    header = next(f for f in files("nvidia-cutlass") if f.match("include/cutlass/cutlass.h"))
    flags = f"-ptx -DNDEBUG --expt-relaxed-constexpr -I{Path(header.locate()).parents[1]}"
    return lambda name, arch: nvcc(
        "gemm.ptx", f"{flags} -arch={arch} {root}/examples/cutlass/{name}"
    )
