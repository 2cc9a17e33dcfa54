"""Occupancy, against the calculator and the table of devices in NVIDIA's header wheels."""

import os
import re
import subprocess
from importlib.metadata import PackageNotFoundError, files
from itertools import product
from pathlib import Path

import pytest

from sassprobe.binary.cubin import Cubin
from sassprobe.isa.arch import OLDEST_SM, Arch
from sassprobe.isa.occupancy import resident_warps
from sassprobe.isa.tables import read_table
from sassprobe.sass.launch import Block
from sassprobe.toolkit.compile import compile_source

SMS = [int(sm) for sm in read_table("occupancy")]
REGISTERS = [1, 33, 255, *range(8, 256, 8)]
THREADS = [1, 32, 33, 64, 96, 128, 160, 192, 256, 288, 384, 512, 640, 768, 1024]
SHARED = [0, 1, 2049, 3100, 7000, 9999, 20000, 32769, 49152]

REQUIRED_BLOCK = """\
.version 8.0
.target sm_90
.address_size 64
.visible .entry k() .reqntid 32, 8 {
  .shared .align 4 .b8 tile[4];
  st.volatile.shared.u32 [tile], 1;
  ret;
}
"""


def header(wheel, name):
    try:
        return next(Path(file.locate()) for file in files(wheel) if file.match(name))
    except PackageNotFoundError:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{wheel} is not installed")


@pytest.fixture(scope="module")
def traits():
    return header("nvidia-cuda-cccl", "cuda/__device/arch_traits.h")


@pytest.fixture(scope="module")
def calculator(traits, data, tmp_path_factory):
    program = tmp_path_factory.mktemp("occupancy") / "calculator"
    runtime = header("nvidia-cuda-runtime", "cuda_occupancy.h").parent
    # With -I, CCCL would find the runtime's other headers, which need a whole toolkit.
    folders = ["-I", traits.parents[2], "-iquote", runtime]
    subprocess.run(
        ["g++", "-std=c++17", *folders, data / "occupancy.cpp", "-o", program], check=True
    )
    return program


def test_every_arch_has_a_row(traits):
    known = set(map(int, re.findall(r"arch_id::sm_(\d+)", traits.read_text())))
    assert set(SMS) == {sm for sm in known if sm >= OLDEST_SM} | {101}


@pytest.mark.parametrize("sm", SMS)
def test_it_equals_the_calculator(calculator, sm):
    launches = list(product([sm], REGISTERS, THREADS, SHARED))
    lines = "\n".join(" ".join(map(str, launch)) for launch in launches)
    done = subprocess.run(calculator, input=lines, capture_output=True, text=True, check=True)
    theirs = dict(zip(launches, map(int, done.stdout.split()), strict=True))
    assert {launch: n for launch, n in theirs.items() if resident_warps(*launch) != n} == {}


def test_a_required_block_is_a_launch_bound(toolkit, write):
    compiled = compile_source(toolkit, write("k.ptx", REQUIRED_BLOCK), Arch(90))
    (kernel,) = Cubin(compiled.cubin).functions()
    assert kernel.resources.required_block == Block(32, 8)
    assert kernel.resources.max_threads == 256


@pytest.mark.parametrize(("bound", "code"), [(".reqntid 32, 8", 0), ("", 1)])
def test_a_baseline_judges_occupancy_at_the_required_block(cli, write, bound, code):
    """20,000 bytes of shared memory leave room for 11 blocks: enough of 256 threads, not of 128."""
    kernel = REQUIRED_BLOCK.replace(".reqntid 32, 8", bound)
    write("k.ptx", kernel)
    write("sassprobe.toml", "[tolerance]\noccupancy = 0")
    assert cli("baseline", "k.ptx", "--arch", "sm_90", "--output", "b.json").code == 0
    write("k.ptx", kernel.replace("[4]", "[20000]"))
    done = cli("check", "k.ptx", "--arch", "sm_90", "--baseline", "b.json")
    assert (done.code, "resident warps" in done.out) == (code, bool(code))
