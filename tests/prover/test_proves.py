import pytest

STATUSES = {"true": "pass", "false": "fail", "undecided": "error"}


def form_of(rule):
    return "with" if " with " in rule else rule.split()[0]


def results_of(done):
    """Each claim's name says how it must end."""
    results = {(r["kernel"], form_of(r["rule"])): r for r in done.results()}
    for (name, _), result in results.items():
        assert result["status"] == STATUSES[name.split("_")[0]], (name, result["message"])
        assert ("counterexample" in result["data"]) == (result["status"] == "fail")
    return results


@pytest.mark.parametrize(
    "arch", ["sm_90", *(pytest.param(arch, marks=pytest.mark.slow) for arch in ("sm_80", "sm_120"))]
)
def test_functions(arch, check, data):
    results = results_of(check(data / "prover/functions.cu", options=f"--arch {arch}"))
    assert len(results) == (data / "prover/functions.cu").read_text().count("// sass:")
    proof = results["true_average", "proves"]
    assert proof["message"] == "proved for all 2^64 inputs"
    assert (proof["data"]["method"], proof["data"]["ran_on"]) == ("proof", "cpu")
    assert "first values" in results["true_table", "proves"]["message"]
    assert results["true_for_any_constants", "proves"]["message"] == "proved for all 2^32 inputs"
    assert ", at byte 0: " in results["false_constants", "equals"]["message"]
    assert "whole warp" in results["true_shuffles", "proves"]["message"]
    assert "more than 130 times" in results["undecided_long_loop", "proves"]["message"]
    zero = results["false_zero", "proves"]["data"]["counterexample"]
    assert zero["inputs"] == ["x: -0.0 (0x80000000)"]
    assert zero["results"] == ["0.0 (0x00000000)", "-0.0 (0x80000000)"]
    assert zero["parting"][0]["instruction"].startswith("FFMA")
    rare = results["false_once", "equals"]["data"]["counterexample"]
    assert rare["inputs"][0] == "a: 303068821 (0x12107695)"
    lines = results["false_once", "proves"]["message"].splitlines()
    assert lines[:2] == ["differs", f"  {rare['inputs'][0]}"]
    assert [line.split()[1] for line in lines[3:6]] == ["gives", "gives", "first"]


@pytest.mark.slow
def test_loops_that_are_too_long_to_follow(check, data):
    results = results_of(check(data / "prover/loops.cu", options="--arch sm_90"))
    bounded = results["true_for_three_trips", "proves"]
    assert bounded["message"] == "proved for up to 3 trips of each loop"
    assert not bounded["data"]["exhaustive"]
    assert results["true_by_running", "proves"]["data"]["method"] == "exhaustive"
    run = results["false_by_running", "proves"]["data"]["counterexample"]
    assert run["inputs"] == ["x: 250 (0xfa)"]


@pytest.mark.slow
def test_what_surrounds_a_kernel(check, data):
    source = data / "prover/surroundings.cu"
    results = results_of(check(source, options="--arch sm_90"))
    assert len(results) == source.read_text().count("// sass: proves")
    said = {name: result["message"] for (name, _), result in results.items()}
    words = {
        "undecided_short_mask": "not be in its own member mask",
        "true_if_reset_already": "with zeros in arrivals at the start",
        "undecided_late_fence": "fewer atomics or volatile stores after a fence",
        "undecided_no_syncwarp": "fewer `__syncwarp`",
        "true_for_its_first_value": "have their first values",
        "false_weights": "weights, at byte 0: ",
        "true_for_given_weights": "with the given contents of weights",
        "true_for_zeros": "with zeros in offsets at the start",
        "undecided_small_tile": "has only 128 bytes of shared memory",
        "undecided_no_fence": "fewer fences of gpu scope",
        "undecided_narrow_atomic": "fewer atomics or volatile stores of gpu scope",
        "undecided_block_scope": "a race or an atomic",
        "true_wider_fence": "if no threads race",
        "undecided_early_syncwarp": "fewer stores before a `__syncwarp`",
        "undecided_plain_flag": "fewer atomics or volatile stores",
        "undecided_early_fence": "fewer stores before a fence",
        "true_past_the_bound": "loads is within its buffers",
        "true_in_step": "does not race without the other's fences",
        "true_bounded": "for blocks of up to 64 threads",
    }
    assert {name: said[name] for name in words if words[name] not in said[name]} == {}
    assert said["true_within_the_bound"] == "proved for any launch"


@pytest.mark.slow
def test_kernels(check, data):
    results = results_of(check(data / "prover/kernels.cu", options="--arch sm_90"))
    assert len(results) == (data / "prover/kernels.cu").read_text().count("// sass:")
    messages = {key: result["message"] for key, result in results.items()}
    assert messages["true_tiles", "with"] == "proved for this launch, whatever its buffers hold"
    assert messages["true_shift", "with"] == messages["true_tiles", "with"]
    assert "race" in messages["undecided_race", "with"]
    assert "race" in messages["undecided_divergent_stores", "with"]
    assert "before awaiting it" in messages["undecided_short_wait", "with"]
    assert messages["true_shift", "proves"] == "proved for any launch"
    assert "add `up to 4 trips`" in messages["undecided_trips", "proves"]
    assert messages["true_for_three_trips", "proves"].endswith("for up to 3 trips of each loop")
    found = results["false_for_one_value", "with"]["data"]["counterexample"]
    assert (found["inputs"], found["output"]) == (["x[26]: 1233.5 (0x449a3000)"], "y[37]")
    cleared = results["false_clear", "proves"]["data"]["counterexample"]
    assert cleared["inputs"][1:] == ["n: 0 (0x00000000)", "y: filled with the byte 0xa5"]
    assert results["false_cap", "proves"]["data"]["counterexample"]["results"][0].startswith("6.0 ")
    assert "give a launch" in messages["undecided_blocks_reversed", "proves"]
    assert "overflows" in messages["undecided_index_overflows", "proves"]


def test_out_of_work_is_an_error(check, data, monkeypatch):
    monkeypatch.setenv("SASSPROBE_MAX_PROOF_WORK", "1")
    done = check(data / "prover/functions.cu", options="--arch sm_90 --kernel true_average")
    assert done.code == 2
    assert "set SASSPROBE_MAX_PROOF_WORK" in done.results(status="error")[0]["message"]


FUNCTION, KERNEL = "__device__ int f(int x) { return x; }", "__global__ void k(int* y, int n) {}"


@pytest.mark.parametrize(
    ("directive", "code", "complaint"),
    [
        ("proves plain.py:same", FUNCTION, "for a NumPy function use `equals`"),
        ("proves", FUNCTION, "the form is `proves NAME"),
        ("proves g up to many trips", FUNCTION, "[up to N trips]"),
        ("proves g up to 0 trips", FUNCTION, "checks no loop"),
        ("proves g with plain.py:same", FUNCTION, "`with` is for a kernel"),
        ("proves g within 1 ulp", KERNEL, "`within` needs a launch"),
        ("proves g for n in [0, 9]", KERNEL, "a kernel takes no range"),
    ],
)
def test_bad_directives(directive, code, complaint, check, write):
    write("plain.py", "def same(x): return x")
    done = check(write("f.cu", f"// sass: {directive}\n{code}"))
    assert done.code == 2
    assert complaint in done.text
