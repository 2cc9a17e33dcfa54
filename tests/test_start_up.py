"""A run imports only the parts that it uses, since importing takes much of a small one's time."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys
from sassprobe.cli.group import run
status = run(sys.argv[1:])
print(*sys.modules, file=sys.stderr)
sys.exit(status)
"""
LINT = {"lint.review", "lint.inspection"}
BASELINES = {"compare.baseline", "compare.profile", "compare.observed"}
GPU_STEPS = {"measure.gpu_steps", "gpu.jobs"}
LISTINGS = {"sass.listing", "loading.quoting"}
SOURCES = {"loading.sources"}
BINARIES = {"loading.binaries"}
BUILDS = {"build.compile_commands"}
OPTIONAL = LINT | BASELINES | GPU_STEPS | LISTINGS | SOURCES | BINARIES | BUILDS


def optional_parts_of(*arguments, status=0):
    command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stdout
    return OPTIONAL & {name.removeprefix("sassprobe.") for name in done.stderr.split()}


@pytest.mark.parametrize(
    ("rule", "status", "parts"),
    [("expect EXIT", 0, BINARIES), ("forbid EXIT", 1, BINARIES | LISTINGS)],
)
def test_a_binary(cubin, rule, status, parts):
    assert optional_parts_of("check", cubin("kernels.cu"), "--rule", rule, status=status) == parts


def test_a_probe(write):
    probe = write("a.cu", "// sass: expect F2I\n__device__ int f(float x) { return x; }\n")
    assert optional_parts_of("check", probe, "--arch", "sm_90") == SOURCES
