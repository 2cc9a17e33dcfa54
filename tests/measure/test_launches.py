"""The two forms of a LAUNCH."""

from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

from sassprobe.backends.cpu import Cpu
from sassprobe.backends.kernels import LoadedCubin
from sassprobe.cli import arguments, options
from sassprobe.errors import InputError
from sassprobe.measure.launches import materialise
from sassprobe.rules.launches import parse_launch_text


@pytest.fixture(scope="module")
def scale(cubin, toolkit):
    return LoadedCubin(Cpu(toolkit), cubin("launches.cu").read_bytes()).kernel("scale")


def setting(text, kernel, folder=Path()):
    (problem,) = materialise(parse_launch_text(text, folder), kernel)
    return problem.ours


def test_a_spelled_launch_runs_on_the_same_values_each_time(scale):
    text = "--grid 2,1 --block=32 --args 'f32[8*8]=0, f32[1<<6], 0.5, 128/2'"
    (y, x, *_), geometry = first = setting(text, scale)
    scale.launch(*first.arguments, **geometry)
    assert len(set(x)) == 64 and (y == x / 2).all()
    np.testing.assert_array_equal(setting(text, scale).arguments[1], x)


def test_types_ranges_and_fills(scale):
    listed = (
        "bf16[2]=1.5, i32[999]=-1..2, u64[1]=0xffffffffffffffff, f16[99], f16[99], f16(2), null"
    )
    halves, small, top, a, b, two, null = setting(f"--grid 1 --block 1 --args '{listed}'", scale)[0]
    assert (halves.tolist(), set(small), top[0]) == ([0x3FC0] * 2, {-1, 0, 1, 2}, 2**64 - 1)
    assert a.dtype == two.dtype == np.float16 and (a != b).any() and np.abs(a).max() <= 1
    assert (two, null) == (2, 0)


@pytest.mark.parametrize("text", ["p.py:small", "with p.py:small", "--with p.py:small"])
def test_a_function_gives_the_launch(scale, write, tmp_path, text):
    write("p.py", "def small(k): return {'arguments': [k.name], 'grid': 1, 'block': 2}")
    assert setting(text, scale, tmp_path) == (("scale",), {"grid": 1, "block": 2})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("--block 32", "needs its --grid"),
        ("--grid 1", "needs its --block"),
        ("--grid 0 --block 1", "from 1 up"),
        ("--grid 1,1,1,1", "three sides"),
        ("--grid", "cannot read the launch"),
        ("--grids 1", "did you mean grid"),
        ("--with p.py", "FILE.py:FUNC"),
        ("--with p.py:f --grid 1", "leave out --grid"),
        ("absent.py:f", "there is no absent.py"),
        ("--grid 1 --args float[4]", "the types are"),
        ("--grid 1 --args u8[4]=256", "u8 cannot hold 256"),
        ("--grid 1 --args f32[4]=2..1", "lower end first"),
        ("--grid 1 --args f32[1.5]", "whole number"),
        ("--grid 1 --args f32[1<<40]", "over the limit"),
        ("--grid 1,70000", "no GPU runs a grid of 1,70000"),
        ("--grid 1x1", "a side of --grid must be a whole number"),
        ("--grid 1 --shared 48K", "--shared must be a whole number"),
        ("--grid 1 --args f32[32,64]", "whole number from 0 up, not 32,64"),
        ("--grid 1 --args 9**9**9", "cannot read"),
        ("--grid 1 --args 1<<99999999999", "cannot read"),
        ("--grid 1 --args 1,,2", "cannot read"),
        ("--grid 1 --args f32[exit()]", "whole number"),
    ],
)
def test_a_bad_launch_is_refused(scale, text, said):
    with pytest.raises(InputError, match=said):
        setting(text, scale)


def test_the_options_describe_the_same_launch():
    seen = []

    @click.command()
    @options.block
    @options.described_launch
    def command(**given):
        seen.append(arguments.described_launch(given))

    text = "--grid 4,2 --block 64 --args f32[4] --shared 1024 --cluster 2"
    for words in (text.split(), ["--block", "64"]):
        CliRunner().invoke(command, words, catch_exceptions=False)
    assert seen == [parse_launch_text(text, Path()), None]
