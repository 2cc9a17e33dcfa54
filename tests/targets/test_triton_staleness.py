"""Entries of a cache that their source no longer gives, on a Gluon kernel, which has no TTIR."""

import os
import runpy
import shutil
import time
from pathlib import Path

import pytest

import sassprobe

SOURCE = """\
import triton
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource

@gluon.jit
def twice(x, N: gl.constexpr):
    at = x + gl.arange(0, N, layout=gl.BlockedLayout([1], [32], [4], [0]))
    gl.store(at, 2 * gl.load(at))

source = GluonASTSource(twice, {"x": "*fp32", "N": "constexpr"}, {"N": 128})
kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32))
"""

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")


@pytest.fixture
def compiled(write, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))

    def fill(text=SOURCE, name="fill.py"):
        return runpy.run_path(str(write(name, text)))["kernel"]

    return fill


@pytest.fixture
def is_stale(cli):
    def ask(cache="cache"):
        done = cli("check", cache, "--kernel", "twice", "--rule", "forbid @local")
        assert done.code == (2 if "may be stale" in done.out else 0), done.text
        return done.code == 2

    return ask


def edit(text):
    Path("fill.py").write_text(text)
    os.utime("fill.py", (time.time() + 5,) * 2)


def test_a_gluon_kernel_has_its_types_and_its_tile(compiled):
    (function,) = sassprobe.load(compiled()).functions
    assert function.variant.startswith("f32, N=128, tile=128, num_warps=4")


def test_an_entry_is_held_to_the_text_of_its_source(compiled, is_stale):
    compiled()
    edit(SOURCE + "# a checkout, or an edit elsewhere\n")
    assert not is_stale()
    for changed in (
        SOURCE.replace("twice", "thric") + "# it was called twice\n",
        SOURCE.replace("2 * gl.load(at)", "gl.load(at) + 1"),
        "\n" + SOURCE,
    ):
        edit(changed)
        assert is_stale()


def test_a_copy_of_a_cache_has_lost_its_times(compiled, is_stale):
    compiled()
    for text, expected in ((SOURCE, False), (SOURCE.replace("twice", "doubled"), True)):
        Path("fill.py").write_text(text)
        shutil.copytree("cache", "copy", copy_function=shutil.copy, dirs_exist_ok=True)
        assert is_stale("copy") == expected


def test_only_the_old_side_of_a_diff_may_come_from_an_older_source(compiled, cli):
    compiled()
    shutil.move("cache", "old")
    compiled(SOURCE.replace("2 * gl.load(at)", "gl.load(at) + 1"))
    done = cli("diff", "old", "cache")
    assert (done.code, "stale" in done.text) == (0, False)
    done = cli("diff", "cache", "old")
    assert (done.code, "may be stale" in done.text) == (2, True)


def test_a_source_that_is_gone_counts_once_its_neighbours_are_compiled(compiled, is_stale):
    compiled()
    os.remove("fill.py")
    assert not is_stale()
    compiled(SOURCE.replace("twice", "doubled"), "renamed.py")
    assert is_stale()


def test_an_entry_that_keeps_only_its_binary(compiled, is_stale, monkeypatch):
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    compiled()
    edit(SOURCE.replace("twice", "doubled"))
    assert is_stale()
