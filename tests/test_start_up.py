"""A small check loads no heavy library and no other command: importing is half of its time."""

import subprocess
import sys

import pytest

from sassprobe.cli.group import COMMANDS

PROGRAM = """
import sys
from sassprobe.cli.group import run
status = run(sys.argv[1:])
print(*sys.modules, file=sys.stderr)
sys.exit(status)
"""
LIBRARIES = {"numpy", "llvmlite", "pycuda", "elftools", "multiprocessing"}
SUBSYSTEMS = {"compare.profile", "measure.steps", "report.pages.check", "cli.alerts"}
OTHER_COMMANDS = {f"cli.{name}" for name in COMMANDS if name != "check"}
LATE = LIBRARIES | SUBSYSTEMS | OTHER_COMMANDS


def late_modules_of(*arguments, status=0):
    command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stdout
    return LATE & {name.removeprefix("sassprobe.") for name in done.stderr.split()}


@pytest.mark.parametrize(("rule", "status"), [("expect EXIT", 0), ("forbid EXIT", 1)])
def test_a_binary(cubin, rule, status):
    arguments = "check", cubin("kernels.cu"), "--rule", rule
    assert late_modules_of(*arguments, status=status) <= {"numpy"}  # which sifts the words


def test_a_probe(write):
    probe = write("a.cu", "// sass: expect F2I\n__device__ int f(float x) { return x; }\n")
    assert not late_modules_of("check", probe, "--arch", "sm_90")


def test_the_page_loads_when_it_is_asked_for(cubin):
    arguments = "check", cubin("kernels.cu"), "--rule", "expect EXIT", "--format", "html"
    assert "report.pages.check" in late_modules_of(*arguments)
