import os
import shlex

import pytest

from sassprobe.errors import ToolError
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.discover import Toolkit


@pytest.fixture
def wrapped(write, toolkit):
    """A toolkit whose nvcc is the real one with more flags, and that has no disassembler."""

    def make(name, flags="", release=""):
        real = shlex.quote(str(toolkit.compiler.nvcc.path))
        version = f'[ "$1" = --version ] && exec echo "release {release}, V{release}.1"\n'
        path = write(
            f"{name}/bin/nvcc", f'#!/bin/sh\n{version * bool(release)}exec {real} {flags} "$@"\n'
        )
        path.chmod(0o755)
        return path.parents[1]

    return make


def test_the_users_own_nvcc_wins(wrapped, monkeypatch):
    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.delenv("CUDA_PATH", raising=False)
    monkeypatch.setenv("PATH", str(wrapped("path") / "bin"), prepend=":")
    assert Toolkit().compiler.nvcc.path.parts[-3] == "path"
    monkeypatch.setenv("CUDA_HOME", str(wrapped("home")))
    assert Toolkit().compiler.nvcc.path.parts[-3] == "home"
    assert Toolkit(wrapped("option")).compiler.nvcc.path.parts[-3] == "option"


def test_several_toolkits_show_where_a_rule_first_breaks(cli, wrapped, write):
    write("a.cu", "// sass: forbid F2I\n__device__ int f(float x) { return VALUE; }\n")
    toolkits = [wrapped("old", "-DVALUE=1", "13.1"), wrapped("new", "-DVALUE=x", "13.2")]
    done = cli("check", "a.cu", "--arch", "90", *(w for t in toolkits for w in ("--cuda", t)))
    assert done.code == 1
    assert "forbid F2I: first breaks with nvcc 13.2.1; holds with 13.1.1" in done.out


def test_a_folder_that_is_no_toolkit_is_not_replaced_by_another(cli, data):
    done = cli("check", data / "shapes.cu", "--cuda", ".")
    assert (done.code, "it has no bin/nvcc" in done.text) == (2, True)


def test_a_binary_needs_no_compiler(check, cubin, monkeypatch):
    built = cubin("kernels.cu")
    monkeypatch.setenv("PATH", "/nowhere")
    done = check(built, "expect EXIT")
    assert (done.code, list(done.json["tools"])) == (0, ["nvdisasm"])


def test_an_arch_that_no_tool_knows(cli, data, toolkit):
    assert "does not know sm_990" in cli("check", data / "shapes.cu", "--arch", "sm_990").out
    with pytest.raises(ToolError, match="cannot read sm_990"):
        toolkit.nvdisasm_for(Arch(990))


def test_doctor(cli, toolkit, no_gpu):
    done = cli("doctor")
    assert done.code == 0
    assert str(toolkit.compiler.nvcc.path) in done.out
    assert "MISSING" in done.out.partition("GPU")[2]


def test_the_compiler_describes_itself_once_and_during_other_work(write, toolkit, tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    os.mkfifo(gate)
    real, noted, awaited = map(shlex.quote, map(str, (toolkit.compiler.nvcc.path, log, gate)))
    script = f'echo "$1" >> {noted}\n[ "$1" = --version ] && cat {awaited}\nexec {real} "$@"\n'
    nvcc = write("slow/bin/nvcc", f"#!/bin/sh\n{script}")
    nvcc.chmod(0o755)
    slow = Toolkit(nvcc.parents[1])
    slow.ask_compiler_during(lambda: gate.write_text(""))  # neither ends without the other
    assert slow.versions() == {}
    assert slow.compiler.tool.release == toolkit.compiler.tool.release
    assert log.read_text().split().count("--version") == 1


def test_without_a_compiler_a_wrong_directive_is_still_named(cli, write):
    write("a.cu", "// sass: forbid F2X\n__device__ int f(float x) { return x; }\n")
    write("b.cu", "// sass: forbid F2I\n__device__ int f(float x) { return x; }\n")
    done = cli("check", "a.cu", "b.cu", "--cuda", ".")
    assert done.code == 2
    assert "no arch has an opcode F2X" in done.text
    assert "it has no bin/nvcc" in done.text
