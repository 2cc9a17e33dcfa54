"""A block's shape, from a source's `<<<...>>>` and from what a kernel asserts."""

from pathlib import Path

import pytest

from sassprobe.probe.source_blocks import block_in_source
from sassprobe.sass.launch import Block
from sassprobe.toolkit.launch_sites import launch_sites

SOURCE = Path(__file__).parents[1] / "data" / "known_blocks.cu"
PLAIN, OF_128, OF_256 = "_Z1kPf", "_Z1kIfLi128EEvPT_", "_Z1kIfLi256EEvPT_"


def block_of(code, symbol=PLAIN, others=()):
    sites = launch_sites(f'# 1 "k.cu"\n{code}', ("/cuda",))
    block = block_in_source(symbol, sites, [symbol, *others])
    return block and str(block)


@pytest.mark.parametrize(
    ("body", "block"),
    [
        ("k<<<n, 256>>>(x);", "256"),
        ("ns::k<<<f(n, 2), 0x40u, 0, s>>>(x);", "64"),
        ("k<<<1, dim3(32, 256 / 32)>>>(x);", "32,8"),
        ("k<<<1, {4, 4, 2}>>>(x);", "4,4,2"),
        ("k<<<1, WIDTH * 2>>>(x);", "64"),
        ("const int a = 2, WIDTH = a << 3; k<<<1, WIDTH>>>(x);", "16"),
        ("{ const int WIDTH = 7; } k<<<1, WIDTH>>>(x);", "32"),
        ("int t = 128; int g = (n + t - 1) / t; k<<<g, t>>>(x);", "128"),
        ("dim3 b{8, 2}, g((n + b.x - 1) / b.x); k<<<g, b>>>(x);", "8,2"),
        ("const dim3 b = dim3(8, 2); auto t = b.x * b.y; k<<<1, t>>>(x);", "16"),
        ("cudaFuncSetAttribute(k, a, 1); k<<<1, 64>>>(x);", "64"),
        ("k<<<1, n>>>(x);", None),
        ("k<<<1, min(n, 256)>>>(x);", None),
        ("k<<<1, n ? 32 : 64>>>(x);", None),
        ("k<<<1, Other::WIDTH>>>(x);", None),
        ("k<<<1, 4096>>>(x);", None),
        ("index_t WIDTH = n; k<<<1, WIDTH>>>(x);", None),
        ("for (int WIDTH = 32; WIDTH < n; ++WIDTH) k<<<1, WIDTH>>>(x);", None),
        ("auto run = [&](int WIDTH) { k<<<1, WIDTH>>>(x); };", None),
        ("int t = 128; if (n) { t = 64; } k<<<1, t>>>(x);", None),
        ("int t = 128; while (n--) { k<<<1, t>>>(x); t >>= 1; }", None),
        ("int t = 128; choose(&t); k<<<1, t>>>(x);", None),
        ("int t = 128; choose(t); k<<<1, t>>>(x);", None),
        ("dim3 b(32); b.y = 4; k<<<1, b>>>(x);", None),
        ("k<<<1, 64>>>(x); k<<<1, n>>>(x);", None),
        ("k<<<1, 64>>>(x); cudaLaunchKernel((void*)k, 1, n, args);", None),
        ("k<<<1, 64>>>(x); auto pointer = k;", None),
        ("k<<<1,>>>(x); k<<<", None),
        ("table[n]<<<1, 64>>>(x);", None),
    ],
)
def test_only_a_constant_block_is_read(body, block):
    assert block_of(f"constexpr int WIDTH = 32; void f(float* x, int n) {{ {body} }}") == block


def test_namespaces():
    launch = "namespace a { void f() { k<<<1, B>>>(x); } }"
    assert block_of(f"namespace {{ constexpr int B = 64; }} {launch}") == "64"
    assert block_of(f"namespace a {{ const int B = 64; }} const int B = 32; {launch}") is None


def shape_of(function):
    block = function["block"]
    return "none" if block["assumed"] else str(Block(*block["shape"]))


def test_each_instance_has_its_own_launches():
    code = "void f() { k<float, 128><<<1, 64>>>(x); k<A<int, 3>, 2 * 128><<<1, 96>>>(x); }"
    assert [block_of(code, OF_128, [OF_256]), block_of(code, OF_256, [OF_128])] == ["64", "96"]


def test_an_overload_is_not_taken_for_another():
    assert block_of("void f() { k<<<1, 64>>>(x); }", others=["_Z1kPi"]) is None


@pytest.mark.parametrize("arch", ["sm_90", pytest.param("sm_120", marks=pytest.mark.slow)])
def test_compiled_kernels(cli, arch):
    shown = cli("show", SOURCE, "--arch", arch, "--annotate", "--format", "json").json
    found = {function["kernel"]: shape_of(function) for function in shown["functions"]}
    tied = {name: found.pop(name) for name in ("tied<32>", "tied<48>")}
    assert tied == {"tied<32>": "64", "tied<48>": "96"}
    assert len(found) == 12
    assert found == {name: name.partition("__")[2].replace("x", ",") for name in found}


def test_a_given_block_comes_first(cli):
    options = "--arch", "sm_90", "--kernel", "by_macro*", "--annotate", "--format", "json"
    assert (
        cli("show", SOURCE, *options, "--block", "64").json["functions"][0]["block"]["shape"][0]
        == 64
    )
