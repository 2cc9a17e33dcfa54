"""What a finding's source adds to it, for sources that are awkward to read."""

import pytest

from sassprobe.lint.findings import Finding, Padding
from sassprobe.lint.source_advice import Surroundings, with_source

WAIT = "cudaGridDependencySynchronize();"


def advice(cure, source, padding=None):
    finding = Finding("It is a read-only load.", cure, padding=padding)
    return with_source(finding, [Surroundings.of(source.split("\n"))]).advice


@pytest.mark.parametrize(
    ("cure", "source", "is_there"),
    [
        ("load_after_wait", f"__global__ void k() {{\n{WAIT}\nv = x[i];", True),
        ("load_after_wait", f"__global__ void k() {{\n// {WAIT}\nv = x[i];", False),
        (
            "load_after_wait",
            f"__global__ void j() {{ {WAIT} }}\n__global__ void k() {{\nx[i];",
            False,
        ),
        ("load_after_wait", f"KERNEL j() {{\n{WAIT}\n}}\nKERNEL k() {{\nx[i];", False),
        ("wide_load", "def k():\n  a = tl.multiple_of(a, 16)\n  tl.load(a + b)", True),
        ("constant_index", "#pragma unroll 1\nfor (;;) v[i] = 0;", False),
    ],
)
def test_a_cure_that_is_there_already(cure, source, is_there):
    assert ("already" in advice(cure, source)) == is_there


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("__shared__ float a[8][8], b[8][32];\nv = a[i][j] * b[j][i];", "float b[8][32 + 1]`"),
        ("__shared__ __align__(16) int t[2][N][N];\nv = t[s][j][i];", "If its rows have 32"),
        ("__shared__ T t[32][32];\r\nv = t[j][i];\r", "T t[32][32 + 1]`"),
        ("__shared__ float t[4][1 << K];\nv = t[j][i];", "t[4][(1 << K) + 1]`"),
        ("__shared__ float a[N][N], b[N][N];\nv = a[i][j] * b[j][i];", "1]` or `__shared__"),
        ("__shared__ float a[N * N], b[N * N];\nv = a[i] * b[j];", ""),
    ],
)
def test_a_padding_names_its_array_only_where_that_is_plain(source, words):
    said = advice("pad_rows", source, Padding(128, 4))
    assert words in said and bool(words) == bool(said)


def test_a_race_names_both_of_its_lines(cli, write):
    source = """\
        __global__ void k(float* y) {
          __shared__ float s[64];
          s[threadIdx.x] = y[threadIdx.x];
          y[threadIdx.x] = s[threadIdx.x ^ 32];
        }"""
    done = cli("lint", write("k.cu", source), "--arch", "sm_90", "--block", "64")
    assert ("WRONG k.cu:4" in done.out, "The other is at k.cu:3." in done.out) == (True, True)
