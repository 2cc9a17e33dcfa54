"""`equals`, `faster` and `run`, on both back ends."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

BACK_ENDS = [
    pytest.param("cpu", marks=pytest.mark.slow),
    pytest.param("gpu", marks=pytest.mark.gpu),
]
OPTIONS = {"cpu": "--gpu off --emulate require --arch sm_90", "gpu": "--gpu require --emulate off"}


@pytest.fixture(scope="module", params=BACK_ENDS)
def on(request):
    return request.param


@pytest.fixture(scope="module")
def verdict(data, on):
    """One run of steps.cu, so every result after the trap and the hang shows that it went on."""
    command = [sys.executable, "-m", "sassprobe", "check", data / "steps.cu", *OPTIONS[on].split()]
    # These tests are about runs, which a proof would make needless.
    environment = {**os.environ, "SASSPROBE_GPU_TIMEOUT": "4", "SASSPROBE_SHORT_PROOF_WORK": "0"}
    done = subprocess.run([*command, "--format", "json"], capture_output=True, env=environment)
    results = json.loads(done.stdout)["results"]
    results = [r for r in results if r["status"] != "skipped" or on == "cpu"]
    assert {r["data"]["ran_on"] for r in results if r["status"] in ("pass", "fail")} == {on}

    def find(kernel, rule=""):
        (result,) = [r for r in results if r["kernel"] == kernel and r["rule"].endswith(rule)]
        return result["status"], result.get("message", ""), result.get("data")

    return find


def test_a_wrong_probe_fails_with_its_counter_example(verdict, on):
    status, message, data = verdict("wrong_on_ties")
    assert status == "fail"
    assert {"cpu": "edge values", "gpu": "all 2^32 inputs"}[on] in message
    assert data["arguments"] == ["0.5 (0x3f000000)"]
    assert data["results"] == ["1 (0x00000001)", "0 (0x00000000)"]
    assert data["worst"]["abs"] == 1
    assert on == "cpu" or data["failures"] == 2**23  # every other tie


def test_a_range_is_swept_whole(verdict, on):
    status, _, data = verdict("by_magic", "4194303]")
    floats_below = [int(np.float32(end).view(np.uint32)) + 1 for end in (4194304, 4194303)]
    assert (status, data["exhaustive"]) == ("pass", on == "gpu")
    assert (data["inputs"] == sum(floats_below)) == data["exhaustive"]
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


def test_a_trap_is_one_line_with_its_input(verdict, on):
    assert verdict("traps_once")[:2] == ("fail", "traps_once trapped, on 1234.5 (0x449a5000)")
    said = {"cpu": "thread 0 of block 0, at `BPT", "gpu": "traps<<<1, 1>>>(int32[1]) trapped"}[on]
    assert verdict("traps")[0] == "fail" and said in verdict("traps")[1]
    assert len(verdict("asserts")[1].splitlines()) == {"cpu": 1, "gpu": 2}[on]


def test_two_kernels_are_compared(verdict):
    assert verdict("wide<char>", "copies")[:2] == ("pass", "the same buffers after 2 problems")
    assert verdict("wide<char>", "no_copy")[0] == "error"
    status, message, _ = verdict("off_once", "> with steps.py:floats")
    assert status == "fail"
    assert all(part in message for part in ("argument 1, out[7]", "gives 7.25", "gives 7.0"))
    status, message, _ = verdict("off_once", "abs with steps.py:floats")
    assert (status, "0.25 abs" in message) == ("pass", True)


def test_two_kernels_are_raced(verdict, on):
    statuses = [verdict("wide<char>", f"{n} with steps.py:large_copy")[0] for n in (1.2, 100)]
    assert statuses == {"cpu": ["skipped"] * 2, "gpu": ["pass", "fail"]}[on]


@pytest.mark.parametrize(("step", "index"), [("overruns", 32), ("floats", 32), ("bound", -1)])
def test_a_write_just_outside_a_buffer_fails(verdict, step, index):
    status, message, _ = verdict("one_too_many", step)
    assert status == "fail"
    assert f"at index {index} of argument 1 of one_too_many, which has 32" in message


def test_binding_less_shared_memory_leaves_an_earlier_launch_its_own(verdict):
    assert verdict("staged")[0] == "pass"


def test_the_one_wrong_value_of_an_argument_is_found(verdict):
    status, _, data = verdict("wrong_once")
    assert status == "fail"
    assert "0x9e3779b1" in data["arguments"][1]


def test_a_pass_says_what_was_tried(verdict, on):
    status, message, data = verdict("right_xor")
    assert status == "pass"
    last = {"cpu": "short values", "gpu": "2^32 values of argument 2"}[on]
    assert all(part in message for part in ("a sample of", "edge values", "random", last))
    assert data["inputs"] > {"cpu": 2**19, "gpu": 2**33}[on]
    assert (data["exhaustive"], data["method"]) == (False, "sample")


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
    assert (status, "hung" in message or "endless loop" in message) == ("fail", True)
    status, message, data = verdict("scale", "doubles")
    assert (status, message, data["last"], data["method"]) == ("pass", "doubled", 14, "sample")


def test_run_reports_the_assertion_and_refuses_to_pass_idly(verdict):
    status, message, _ = verdict("scale", "triples")
    assert status == "fail"
    assert "steps.py:" in message
    assert message.endswith("== 3\ntripled?")  # its own output, and nothing of the job before
    assert verdict("scale", "idle")[0] == "error"
    assert "takes 3 arguments, not 1" in verdict("scale", "too_few")[1]


def test_faster_fails_between_equals(verdict, on):
    status, _, data = verdict("multiply")
    assert status == {"cpu": "skipped", "gpu": "fail"}[on]
    assert on == "cpu" or data["ratio"] == pytest.approx(1, abs=0.1)


def test_a_sweep_is_only_a_sample_where_lanes_exchange_values(verdict):
    status, message, data = verdict("pair_sum")
    assert (status, data["method"], data["exhaustive"]) == ("pass", "sample", False)
    assert "depends on other lanes" in message and "all 2^16 inputs" not in message
    assert verdict("pair_sum_guessed")[0] == "fail"


def test_a_function_that_does_not_return_never_passes(verdict):
    assert verdict("increment", "exits")[0] == "error"
    assert verdict("increment", "crashes")[:2] == ("fail", "it crashed the worker process")
    assert verdict("increment", "sleeps")[1].startswith("it hung")


def test_only_a_gpu_times(verdict, on):
    assert verdict("increment", "times")[0] == {"cpu": "skipped", "gpu": "pass"}[on]


def test_a_record_holds_a_buffers_address(verdict):
    assert verdict("increment", "through_a_record")[0] == "pass"


def test_a_sample_has_every_short_value(verdict):
    status, _, data = verdict("wrong_on_a_short_value")
    assert (status, data["arguments"]) == ("fail", ["4.75 (0x40980000)"])
