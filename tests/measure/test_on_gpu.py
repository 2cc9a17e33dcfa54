"""These run on a real GPU, or not at all."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def verdict(data):
    """One run of on_gpu.cu, so every result after the trap and the hang shows that it went on."""
    command = [sys.executable, "-m", "sassprobe", "check", data / "on_gpu.cu", "--gpu", "require"]
    environment = {**os.environ, "SASSPROBE_GPU_TIMEOUT": "4"}
    done = subprocess.run([*command, "--format", "json"], capture_output=True, env=environment)
    results = [r for r in json.loads(done.stdout)["results"] if r["status"] != "skipped"]

    def find(kernel, rule=""):
        (result,) = [r for r in results if r["kernel"] == kernel and r["rule"].endswith(rule)]
        return result["status"], result.get("message", ""), result.get("data")

    return find


def test_a_wrong_probe_fails_with_its_counter_example(verdict):
    status, message, data = verdict("wrong_on_ties")
    assert status == "fail"
    assert "all 2^32 inputs" in message
    assert data["arguments"] == ["0.5 (0x3f000000)"]
    assert data["results"] == ["1 (0x00000001)", "0 (0x00000000)"]
    assert (data["worst"]["abs"], data["failures"]) == (1, 2**23)  # every other tie


def test_a_range_is_swept_whole(verdict):
    status, _, data = verdict("by_magic", "4194303]")
    floats_below = [int(np.float32(end).view(np.uint32)) + 1 for end in (4194304, 4194303)]
    assert (status, data["inputs"], data["exhaustive"]) == ("pass", sum(floats_below), True)
    assert verdict("by_magic", "1e7]")[0] == "fail"
    assert verdict("sum_in_range")[0] == "pass"


def test_a_bound_reports_the_worst_error_and_its_input(verdict):
    loose, tight = verdict("fast_silu", "1e-2 abs"), verdict("fast_silu", "1e-7 abs")
    assert (loose[0], tight[0]) == ("pass", "fail")
    worst = loose[2]["worst"]
    assert worst == tight[2]["worst"]
    ours, theirs = (float(np.float32(shown.split()[0])) for shown in worst["results"])
    assert 1e-7 < worst["abs"] == abs(ours - theirs) < 1e-2
    assert all(worst["arguments"][0] in message for _, message, _ in (loose, tight))
    assert verdict("fast_silu", "1e-2 rel")[0] == verdict("fast_silu", "1e-3 abs")[0] == "pass"
    assert verdict("cut_half")[2]["worst"]["abs"] == 1


def test_each_instance_meets_its_own(verdict):
    assert (verdict("times<2>")[0], verdict("times<3>")[0]) == ("pass", "fail")


def test_a_trap_is_one_line_with_its_input(verdict):
    assert verdict("traps_once")[:2] == ("fail", "traps_once trapped, on 1234.5 (0x449a5000)")
    assert verdict("traps")[:2] == ("fail", "traps<<<1, 1>>>(int32[1]) trapped")
    assert len(verdict("asserts")[1].splitlines()) == 2


def test_two_kernels_are_compared(verdict):
    assert verdict("wide<char>", "copies")[:2] == ("pass", "the same buffers after 2 problems")
    assert verdict("wide<char>", "no_copy")[0] == "error"
    status, message, _ = verdict("off_once", "> with on_gpu.py:floats")
    assert status == "fail"
    assert all(part in message for part in ("argument 1, out[7]", "gives 7.25", "gives 7.0"))
    status, message, _ = verdict("off_once", "abs with on_gpu.py:floats")
    assert (status, "0.25 abs" in message) == ("pass", True)


def test_two_kernels_are_raced(verdict):
    statuses = [verdict("wide<char>", f"{n} with on_gpu.py:large_copy")[0] for n in (1.2, 100)]
    assert statuses == ["pass", "fail"]


@pytest.mark.parametrize(("step", "index"), [("overruns", 32), ("floats", 32), ("bound", -1)])
def test_a_write_just_outside_a_buffer_fails(verdict, step, index):
    said = f"a write outside argument 1 of one_too_many (float32[32]), at index {index}"
    assert verdict("one_too_many", step)[:2] == ("fail", said)


def test_binding_less_shared_memory_leaves_an_earlier_launch_its_own(verdict):
    assert verdict("staged")[0] == "pass"


def test_the_sweep_finds_the_one_wrong_value_of_an_argument(verdict):
    status, _, data = verdict("wrong_once")
    assert status == "fail"
    assert "0x9e3779b1" in data["arguments"][1]


def test_a_pass_says_what_was_tried(verdict):
    status, message, data = verdict("right_xor")
    assert status == "pass"
    assert all(part in message for part in ("edge values", "random", "2^32 values of argument 2"))
    assert data["inputs"] > 2 * 2**32
    assert not data["exhaustive"]


def test_ulps_relax_the_comparison(verdict):
    assert verdict("rough_reciprocal", "2 ulp")[0] == "pass"
    assert verdict("rough_reciprocal", "exact_reciprocal")[0] == "fail"


def test_structs_are_compared_by_member_and_not_by_padding(verdict):
    assert verdict("mixed", "mixed_plain")[0] == "pass"
    assert verdict("mixed_wrong")[0] == "fail"


def test_numpy_references(verdict):
    assert verdict("half_square", "square within 0 ulp")[:2] == (
        "pass",
        "agrees on all 2^16 inputs; the worst error is 0",
    )
    assert verdict("half_square", "cube within 0 ulp")[0] == "fail"
    assert verdict("half_square", "scalar")[0] == "error"
    assert verdict("mixed", "0 ulp")[0] == "pass"
    assert verdict("bf16_square")[0] == "pass"
    assert verdict("swap")[0] == "pass"


def test_a_trap_or_a_hang_fails_only_its_own_probe(verdict):
    assert verdict("traps")[0] == "fail"
    status, message, _ = verdict("hangs")
    assert (status, "hung" in message) == ("fail", True)
    assert verdict("scale", "doubles") == ("pass", "doubled", {"last": 14})


def test_run_reports_the_assertion_and_refuses_to_pass_idly(verdict):
    status, message, _ = verdict("scale", "triples")
    assert status == "fail"
    assert "on_gpu.py:" in message
    assert message.endswith("== 3\ntripled?")  # its own output, and nothing of the job before
    assert verdict("scale", "idle")[0] == "error"
    assert "takes 3 arguments, not 1" in verdict("scale", "too_few")[1]


def test_faster_fails_between_equals(verdict):
    status, _, data = verdict("multiply")
    assert status == "fail"
    assert data["ratio"] == pytest.approx(1, abs=0.1)


def test_bench_finds_the_rates_of_f2i_and_f2ip(cli, root, hopper):
    kernels = ["--kernel", "to_s8", "--kernel", "pack_s8"]
    done = cli("bench", root / "probes/convert/f2ip.cu", *kernels, "--format", "json")
    assert done.code == 0
    rates = {r["kernel"]: r["calls_per_clock_per_sm"] for r in done.json["results"]}
    assert rates["to_s8"] == pytest.approx(16, rel=0.03)
    assert 2 * rates["pack_s8"] == pytest.approx(128, rel=0.03)


def test_bench_reaches_the_rate_of_dfma_and_skips_what_cannot_be_timed(cli, root, hopper):
    files = root / "probes/float/arithmetic.cu", root / "probes/warp/warp.cu"
    kernels = ["--kernel", "fma_f64", "--kernel", "keep_in_one_lane"]
    done = cli("bench", *files, *kernels, "--format", "json")
    fma, untimeable = done.json["results"]
    assert (done.code, untimeable["skipped"]) == (0, True)
    assert fma["calls_per_clock_per_sm"] == pytest.approx(64, rel=0.03)
    assert fma["bound_by"] == "the fp64 pipe (DFMA)"


def test_peak_explains_each_gap(cli, hopper):
    done = cli("peak", "--format", "json")
    assert done.code == 0
    rows = [row for row in done.json["peaks"] if row["unit"] != "memory"]
    assert all(row["measured"] for row in rows)
    assert any("mma.sync" in row["measured"]["instruction"] for row in rows)
    for row in rows:
        assert row["share"] == pytest.approx(row["rate_share"] * row["clock_share"], rel=0.03)


def test_require_refuses_a_run_in_which_no_step_could(cli, root, device):
    other = "sm_75" if device.sm != 75 else "sm_80"
    done = cli("check", root / "probes/convert/f2ip.cu", "--arch", other, "--gpu", "require")
    assert done.code == 2
    assert "no GPU step could run" in done.out
