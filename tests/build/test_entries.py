"""Which sources an entry of compile_commands.json compiles, and how. Nothing is run."""

import json
import os

import pytest

from sassprobe.build.compile_commands import CompileCommands


@pytest.fixture
def commands(write, tmp_path):
    def read(command, file="k.cu"):
        entry = {"directory": str(tmp_path), "file": file, "command": command}
        database = CompileCommands(write("compile_commands.json", json.dumps([entry])))
        return [command for same in database.by_source.values() for command in same]

    return read


@pytest.mark.parametrize(
    ("command", "file", "compiled"),
    [
        ("nvcc -c k.cu", "k.cu", ["k.cu"]),
        ("time -p nice -n 5 ccache /opt/nvcc-12.9 -c k.cu > log 2>&1", "k.cu", ["k.cu"]),
        ("python wrap.py nvcc -c k.cu", "k.cu", ["k.cu"]),
        ("sh -c 'cd ops && nvcc -c k.cu'", "ops/k.cu", ["ops/k.cu"]),
        (": && nvcc a.o k.cu b.cu -include c.cu -o app && :", "a.o", ["k.cu", "b.cu"]),
        ("gen k.in > k.cu && nvcc -dc k.cu && nvcc -dlink k.o && g++ k.o", "k.in", ["k.cu"]),
        ("nvcc -dc k.cu && nvcc -dlink k.o -o l.o", "k.cu", ["k.cu"]),
        ("nvcc -x cu -c k.cpp", "k.cpp", ["k.cpp"]),
        ("nvcc -c k.cpp", "k.cpp", []),
        ("nvcc -x c++ -c k.cu", "k.cu", []),
        ("nvcc -dlink k.o -o linked.o", "k.o", []),
        ("nvcc -shared libk.a -o libk.so", "libk.a", []),
        ("nvcc --fdevice-syntax-only -c k.cu", "k.cu", []),
        ("g++ -DJIT=bin/nvcc -c k.cpp", "k.cpp", []),
        ("ccache g++ -I /opt/nvcc -c k.cpp", "k.cpp", []),
        ("g++ k.cpp -o tools/nvcc", "k.cpp", []),
        ("JIT=/opt/nvcc g++ -c k.cpp", "k.cpp", []),
    ],
)
def test_the_sources_that_nvcc_makes_device_code_of(commands, tmp_path, command, file, compiled):
    found = [os.path.relpath(c.source, tmp_path) for c in commands(command, file) if c.is_nvcc]
    assert found == compiled


@pytest.mark.parametrize("command", ["cp k.cu out/k.cu", "clang-format -i k.cu", ""])
def test_a_step_that_is_no_compilation_is_passed_over(commands, command):
    assert commands(command) == []


def test_a_command_sets_its_folder_and_its_variables(commands, tmp_path):
    (command,) = commands("export A=1 && cd ops && cmake -E env B=2 nvcc -c ../k.cu -o=k.o")
    assert command.run.folder == tmp_path / "ops"
    assert command.run.environment == (("A", "1"), ("B", "2"))
    assert command.output.endswith("ops/k.o")


def test_only_the_flags_that_bear_on_the_code_are_kept(commands):
    idle = "-Xptxas --warning-as-error -L lib -l m -MD -MF k.d --fdevice-time-trace t.json"
    (command,) = commands(f"nvcc -D NAME=k.c -Xptxas=-Werror,-O2 {idle} -dc k.cu")
    assert command.flags.others == ("-D", "NAME=k.c", "-Xptxas=-O2", "-rdc=true")
