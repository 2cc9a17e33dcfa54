import re
from pathlib import Path

import pytest

from sassprobe.errors import LocatedError
from sassprobe.probe.directives import parse_source

KERNEL = "__global__ void k() {}"


def parse(text):
    return parse_source(Path("/probe.cu"), text)


@pytest.mark.parametrize(
    ("text", "line", "complaint"),
    [
        (f"// sass expect F2I\n{KERNEL}", 1, "looks like a directive"),
        (f"// sas: expect F2I\n{KERNEL}", 1, "looks like a directive"),
        (f"// sassprobe: expect F2I\n{KERNEL}", 1, "looks like a directive"),
        (f"/* sass: expect F2I */\n{KERNEL}", 1, "looks like a directive"),
        (f"/*\n * sass: expect F2I\n */\n{KERNEL}", 2, "looks like a directive"),
        (f"\n// sass: expcet F2I\n{KERNEL}", 2, "did you mean expect"),
        (f"// sass: expect F2IQ\n{KERNEL}", 1, "no arch has an opcode"),
        (f"// sass:\n{KERNEL}", 1, "not a directive"),
        (f"{KERNEL}\n// sass: expect F2I", 2, "above no function"),
        (f"// sass: expect F2I\nint x;\n{KERNEL}", 1, "above no function"),
        (f"// sass: expect F2I\n__global__ void j();\n{KERNEL}", 1, "without a body"),
        (f"{KERNEL} // sass: expect F2I\n{KERNEL}", 1, "line of its own"),
        (f"void f() {{\n// sass: expect F2I\n}}\n{KERNEL}", 2, "outside any"),
        (f"#if 0\n// sass: expect F2I\n{KERNEL}\n#endif", 2, "#if 0"),
        (f"#if A\n// sass: expect F2I\n#endif\n{KERNEL}", 2, "same #if"),
        ("#if A\n// sass: flags -O1\n#endif", 2, "whole file"),
        ("// sass: flags -arch=sm_90", 1, "--arch"),
        ("// sass: arch hopper", 1, "not an arch"),
        (f"// sass: equals other\n{KERNEL}", 1, "use `run`"),
        (f"// sass: run absent.py:f\n{KERNEL}", 1, "there is no"),
        ("// sass: faster g\n__device__ int f(int) {}", 1, "faster NAME >= RATIO"),
        ("// sass: faster g >= 0\n__device__ int f(int) {}", 1, "checks nothing"),
    ],
)
def test_a_directive_that_would_check_nothing_is_an_error(text, line, complaint):
    with pytest.raises(LocatedError, match=re.escape(complaint)) as refusal:
        parse(text)
    assert refusal.value.location.line == line


@pytest.mark.parametrize(
    ("head", "name"),
    [
        ("\n\n// Other words.\n/* More. */\n__global__ void k()", "k"),
        ("template <class T,\n int N = (1 > 0)>\n__global__\nvoid\nk(T a,\n T b)", "k"),
        ('extern "C" __global__ void __launch_bounds__(256, 2) k(int)', "k"),
        ("[[deprecated]] __attribute__((noinline)) MY_INLINE __device__ int k(int)", "k"),
        ("__device__ auto k(Pair<int, int> p = {}) -> int", "k"),
        ("#pragma nv_exec_check_disable\n__device__ int k()", "k"),
    ],
)
def test_a_directive_finds_the_next_function(head, name):
    source = parse(f"__global__ void j() {{}}\n// sass: forbid F2I\n{head} {{}}\nvoid l() {{}}")
    assert [probe.name for probe in source.probes] == [name]


def test_prose_strings_and_commented_out_directives_are_left_alone():
    text = f'// The SASS is short.\n// // sass: nonsense\nauto s = R"(\n// sass: x\n)";\n{KERNEL}'
    assert parse(text).probes == []


@pytest.mark.parametrize(
    "head",
    [
        "template <class T, std::enable_if_t<std::is_integral<T>{}, int> = 0> __global__ void k()",
        "template <class T, int N = int{4}> __global__ void k()",
        "template <class T> requires (sizeof(T) > 2) && requires(T x) { -x; } __global__ void k()",
        "template <class T> __device__ std::enable_if_t<is_small<T>{}> k()",
        "template <class T> __global__ void k(S s = S{1}) requires (sizeof(T) < 8)",
    ],
)
def test_braces_within_a_head(head):
    source = parse(f"// sass: forbid F2I\n{head} {{}}\n// sass: forbid F2I\nvoid l() {{}}")
    assert [probe.name for probe in source.probes] == ["k", "l"]


@pytest.mark.parametrize("rest", ["forbid FMUL", "in loop", "on sm_90"])
def test_a_directive_cannot_run_on(rest):
    with pytest.raises(LocatedError, match="takes one line"):
        parse(f"// sass: forbid F2I\n//       {rest}\n{KERNEL}")
    assert parse(f"// sass: forbid F2I\n// {rest}, since it is slow.\n{KERNEL}").probes
