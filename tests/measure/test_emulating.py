"""What `--emulate` runs, what it says, and what it stores."""

import pytest

from sassprobe.backends.client import Worker
from sassprobe.measure.step_cache import python_digest

SOURCE = """\
// sass: arch sm_80, sm_90
__device__ int plain(float hi, float lo) { return (int(hi) & 255) << 8 | int(lo) & 255; }
// sass: equals plain
__device__ int packed(float hi, float lo) { return __byte_perm(int(lo), int(hi), 0x40) & 0xffff; }
// sass: equals plain
__device__ int swapped(float hi, float lo) { return __byte_perm(int(hi), int(lo), 0x40) & 0xffff; }
// sass: equals steps.py:twice
__device__ short twice(short x) { return x << 1; }
// sass: equals steps.py:twice
__device__ short two_arguments(short x, short y) { return x + y; }
// sass: equals steps.py:twice for x in [0.2, 0.8]
__device__ short empty_range(short x) { return x + x; }
// sass: run steps.py:launches
// sass: run steps.py:imports
// sass: run steps.py:times
// sass: run steps.py:mentioned
// sass: run steps.py:never_ends
__global__ void kernel(int* x) { ++*x; }
// sass: run steps.py:launches
__global__ void undefined(int* x) { *x = tex1Dfetch<int>(*x, 0); }
"""
PYTHON = """\
import numpy as np
def twice(x): return 2 * x
def launches(kernel): kernel.launch(np.zeros(1, np.int32), grid=1, block=1)
def imports(kernel): import nvmath.linalg
def times(kernel): kernel.time(kernel.bind(np.zeros(1, np.int32), grid=1, block=1))
def never_ends(kernel):
    while True: launches(kernel)
# mentioned
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulating")
    (folder / "steps.py").write_text(PYTHON)
    (folder / "a.cu").write_text(SOURCE)
    return folder / "a.cu"


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setenv("SASSPROBE_MAX_RUN_STEPS", "20M")
    monkeypatch.setenv("SASSPROBE_SWEEP_STEPS", "16M")


def outcomes(done, arch="sm_90"):
    def name(result):
        return result["rule"].split(":")[-1] if result["kernel"] == "kernel" else result["kernel"]

    return {name(r): (r["status"], r.get("message", "")) for r in done.results(arch=arch)}


@pytest.mark.slow
def test_by_default_each_arch_runs_and_says_where(check, cli, source, no_gpu):
    done = check(source)
    for arch in ("sm_80", "sm_90"):
        found = outcomes(done, arch)
        assert {name: status for name, (status, _) in found.items()} == {
            **dict.fromkeys(["packed", "twice", "launches"], "pass"),
            "swapped": "fail",
            **dict.fromkeys(["two_arguments", "empty_range", "mentioned"], "error"),
            **dict.fromkeys(["imports", "times", "undefined", "never_ends"], "skipped"),
        }
    assert "must take 2 argument" in found["two_arguments"][1]
    assert "imports nvmath" in found["imports"][1] and "times a kernel" in found["times"][1]
    assert "the CPU cannot finish it" in found["undefined"][1]
    methods = {r["kernel"]: r["data"]["method"] for r in done.results(status="pass")}
    assert methods == {"packed": "proof", "twice": "exhaustive", "kernel": "sample"}
    assert {r["data"]["ran_on"] for r in done.results(status="pass")} == {"cpu"}
    text = cli("check", source, "--kernel", "twice").out
    assert "agrees on all 2^16 inputs (exhaustive, on the CPU)  sm_80 sm_90" in text
    assert "2 steps ran on the CPU" in text


def test_require_refuses_only_what_the_cpu_cannot_finish(check, source):
    options = "--gpu off --emulate require --arch sm_90 --kernel undefined --kernel kernel"
    found = outcomes(check(source, options=options))
    statuses = [found[name][0] for name in ("undefined", "times", "launches")]
    assert statuses == ["error", "skipped", "pass"]


@pytest.mark.parametrize("options", ["--gpu off", "--emulate off"])
def test_off_runs_nothing(check, source, options, no_gpu):
    done = check(source, options=f"{options} --kernel kernel")
    assert done.code == 2 and not done.results(status="pass")


def test_what_emulate_only_leaves_out_is_a_visible_skip(check, source, no_gpu):
    done = check(source, options="--kernel twice --emulate-only sm_80")
    assert outcomes(done, "sm_80")["twice"][0] == "pass"
    assert outcomes(done)["twice"][1].endswith("--emulate-only leaves it out")
    done = check(source, options=f"--kernel twice --emulate-only {source.parent}")
    assert len(done.results(status="pass")) == 2
    assert check(source, options="--emulate-only absent.cu").code == 2


@pytest.mark.slow
def test_an_answer_is_stored_until_its_reference_changes(check, write, source, monkeypatch):
    ran, run = [], Worker.run
    monkeypatch.setattr(Worker, "run", lambda *a, **k: ran.append(1) or run(*a, **k))
    target = write("a.cu", SOURCE[SOURCE.index("// sass: equals steps") :].split("}")[0] + "}")
    write("steps.py", "from factor import FACTOR\ndef twice(x): return FACTOR * x")
    codes = []
    for factor in (2, 2, 3):
        write("factor.py", f"FACTOR = {factor}")
        codes.append(check(target, options="--gpu off --emulate auto --arch sm_90").code)
    assert (codes, len(ran)) == ([0, 0, 1], 2)


@pytest.mark.parametrize(
    ("text", "is_stored"),
    [
        ("import numpy as np; x = np.random.default_rng(0).random(3)", True),
        ("import numpy as np; x = np.random.default_rng().random(3)", False),
        ("import numpy as np; x = np.random.rand(3)", False),
        ("from numpy.random import rand", False),
        ("import numpy as np; x = np.load('table.npy')", False),
        ("from numpy import load as read", False),
        ("x = open('table').read()", False),
        ("def f():\n import os", False),
    ],
)
def test_python_that_may_read_anything_else_is_not_stored(write, text, is_stored):
    assert bool(python_digest(write("f.py", text))) == is_stored
