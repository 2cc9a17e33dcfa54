import pytest

STATUSES = {"true": "pass", "false": "fail", "undecided": "error"}


def results_of(done):
    """Each claim's name says how it must end."""
    results = {(r["kernel"], r["rule"].split()[0]): r for r in done.results()}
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
    assert "whole warp" in results["true_shuffles", "proves"]["message"]
    assert "more than 130 times" in results["undecided_long_loop", "proves"]["message"]
    zero = results["false_zero", "proves"]["data"]["counterexample"]
    assert zero["inputs"] == ["argument 1: -0.0 (0x80000000)"]
    assert zero["results"] == ["0.0 (0x00000000)", "-0.0 (0x80000000)"]
    assert zero["parting"][0]["instruction"].startswith("FFMA")
    rare = results["false_once", "equals"]["data"]["counterexample"]
    assert rare["inputs"][0] == "argument 1: 303068821 (0x12107695)"


@pytest.mark.slow
def test_kernels(check, data):
    results = results_of(check(data / "prover/kernels.cu", options="--arch sm_90"))
    assert len(results) == (data / "prover/kernels.cu").read_text().count("// sass:")
    assert "for this launch" in results["true_tiles", "proves"]["message"]
    assert "race" in results["undecided_race", "proves"]["message"]
    found = results["false_for_one_value", "proves"]["data"]["counterexample"]
    assert (found["inputs"], found["output"]) == (["x[26]: 1233.5 (0x449a3000)"], "y[37]")


def test_out_of_work_is_an_error(check, data, monkeypatch):
    monkeypatch.setenv("SASSPROBE_MAX_PROOF_WORK", "1")
    done = check(data / "prover/functions.cu", options="--arch sm_90 --kernel true_average")
    assert done.code == 2
    assert "set SASSPROBE_MAX_PROOF_WORK" in done.results(status="error")[0]["message"]


def test_a_numpy_reference_cannot_be_proved(check, write):
    write("plain.py", "def same(x): return x")
    done = check(
        write("f.cu", "// sass: proves plain.py:same\n__device__ int f(int x) { return x; }")
    )
    assert done.code == 2
    assert "for a NumPy function use `equals`" in done.text
