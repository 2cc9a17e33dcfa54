"""A block's shape, from a source's `<<<...>>>` and from what a kernel asserts."""

from pathlib import Path

import pytest

from sassprobe.probe.source_blocks import block_in_source
from sassprobe.sass.launch import Block
from sassprobe.toolkit.launch_sites import launch_sites

SOURCE = Path(__file__).parents[1] / "data" / "known_blocks.cu"
PLAIN, OF_128, OF_256 = "_Z1kPf", "_Z1kIfLi128EEvPT_", "_Z1kIfLi256EEvPT_"
DECLARATIONS = """
constexpr int WIDTH = 32;
enum Sizes : int { FIRST = 48, SECOND };
struct Tile { static constexpr int COLUMNS = 16; enum { ROWS = 4 }; static int changing = 8; };
namespace tuning { const int THREADS = 192; }
template <class T> inline T blocks(const T& n, T threads) { return (n + threads - 1) / threads; }
void resize(int n, int& threads);
"""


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
        ("int t = 96; k<<<blocks(n, t), t>>>(x);", "96"),
        ("int t = 96; k<<<((n) + (t) - 1) / (t), t>>>(x);", "96"),
        ("int t = 96, u = t; n = n > t ? std::max<int>(n, t) : t; k<<<n, u>>>(x);", "96"),
        ("dim3 b(96); dim3 g(blocks(n, b.x)); k<<<g, b>>>(x);", "96"),
        ("dim3 b(32); b.y = 4; k<<<1, b>>>(x);", "32,4"),
        ("dim3 b, g; b.x = WIDTH; b.y = 2; k<<<g, b>>>(x);", "32,2"),
        ("k<<<1, FIRST>>>(x);", "48"),
        ("k<<<1, dim3(Tile::COLUMNS, Tile::ROWS)>>>(x);", "16,4"),
        ("k<<<1, tuning::THREADS>>>(x);", "192"),
        ("k<<<1, static_cast<unsigned int>(WIDTH) + (int)WIDTH + unsigned(1)>>>(x);", "65"),
        ("k<<<1, 384 / sizeof(float)>>>(x);", "96"),
        ("constexpr int t = WIDTH <= 32 ? 128 : 64; k<<<1, t>>>(x);", "128"),
        ("k<<<1, ((WIDTH > 32) ? 1 : WIDTH >= 32 ? 2 : 3) * WIDTH>>>(x);", "64"),
        ("k<<<1, dim3(WIDTH, WIDTH != 32 ? 1 : 4)>>>(x);", "32,4"),
        ("k<<<1, dim3(std::min(WIDTH, 16), max(2, 3))>>>(x);", "16,3"),
        ("k<<<1, WIDTH < 64 && n ? 32 : 64>>>(x);", None),
        ("k<<<1, 3 < WIDTH < 9 ? 32 : 64>>>(x);", None),
        ("k<<<1, WIDTH ? n ? 32 : 64 : 96>>>(x);", None),
        ("k<<<1, WIDTH ?: 64>>>(x);", None),
        ("k<<<1, min(32, 64, 96)>>>(x);", None),
        pytest.param(f"k<<<1, {'(' * 2000}32{')' * 2000}>>>(x);", None, id="deep"),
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
        ("int t = 128; resize(n, t); k<<<1, t>>>(x);", None),
        ("int t = 128; object.blocks(n, t); k<<<1, t>>>(x);", None),
        ("int t = 128; Chooser chooser(t); k<<<1, t>>>(x);", None),
        ("int t = 128; int& same = t; same = n; k<<<1, t>>>(x);", None),
        ("int t = 128; ((t)) = n; k<<<1, t>>>(x);", None),
        ("int t = 128; std::cin >> t; k<<<1, t>>>(x);", None),
        ("dim3 b(32); if (n) b.y = 4; k<<<1, b>>>(x);", None),
        ("dim3 b(32); if (n) { n = 0; b.y = 4; } k<<<1, b>>>(x);", None),
        ("dim3 b(32); while (n--) { k<<<1, b>>>(x); b.y = 4; }", None),
        ("dim3 b; b.x = n; k<<<1, b>>>(x);", None),
        ("k<<<1, (char)384>>>(x);", None),
        ("struct S { dim3 b; S() : b(64) {} void run() { k<<<1, b>>>(x); } };", None),
        ("k<<<1, SECOND>>>(x);", None),
        ("k<<<1, Tile::changing>>>(x);", None),
        ("k<<<1, 64>>>(x); k<<<1, n>>>(x);", None),
        ("k<<<1, 64>>>(x); cudaLaunchKernel((void*)k, 1, n, args);", None),
        ("k<<<1, 64>>>(x); auto pointer = k;", None),
        ("k<<<1,>>>(x); k<<<", None),
        ("table[n]<<<1, 64>>>(x);", None),
    ],
)
def test_only_a_constant_block_is_read(body, block):
    assert block_of(f"{DECLARATIONS} void f(float* x, int n) {{ {body} }}") == block


@pytest.mark.parametrize(
    "code",
    [
        "template <class Tile> void f() { k<<<1, Tile::COLUMNS>>>(x); }",
        "void f() { using Tile = Other; k<<<1, Tile::COLUMNS>>>(x); }",
        "namespace b { namespace tuning = other; void f() { k<<<1, tuning::THREADS>>>(x); } }",
        "void f() { auto [grid, WIDTH] = shape(); k<<<grid, WIDTH>>>(x); }",
        "struct A { int WIDTH = 64; void go(); }; void A::go() { k<<<1, WIDTH>>>(x); }",
        "struct A { void go() { k<<<1, WIDTH>>>(x); } index_t WIDTH; };",
        "struct A { enum { WIDTH = 8 }; }; struct B : A { void go() { k<<<1, WIDTH>>>(x); } };",
        "void pick(Reference b); void f() { dim3 b(256); pick(b); k<<<1, b>>>(x); }",
        "struct A { void blocks(int&); void go() { int t = 8; blocks(t); k<<<1, t>>>(x); } };",
        "void f() { int t = 8; int& same{t}; same = 64; k<<<1, t>>>(x); }",
    ],
)
def test_a_name_that_may_mean_something_else_is_not_read(code):
    assert block_of(DECLARATIONS + code) is None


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


def test_a_choice_by_a_template_argument():
    code = "template <int N> void f() { k<float, N><<<1, N < 200 ? N : 64>>>(x); }"
    assert [block_of(code, OF_128, [OF_256]), block_of(code, OF_256, [OF_128])] == ["128", "64"]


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
