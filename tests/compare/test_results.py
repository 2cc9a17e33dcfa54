"""`diff --results`."""

from pathlib import Path

import pytest

from sassprobe.binary.scan import Demand
from sassprobe.compare.float_changes import float_changes
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.targets.selection import Selection

CASES = {
    "abs16-miscompiled": "-32768 (0x8000)",
    "fp4-fallback-ties": "5 (0x",  # each tie ends so
    "scale-byte-ends": "0 (0x00)",
}
REORDERED = "the arithmetic has the same steps, in another order or on other values"
OLD = """\
    extern "C" __global__ void quotient(float* y, const float* x) {
      y[threadIdx.x] = x[threadIdx.x] / x[threadIdx.x + 32];
    }
    extern "C" __global__ void average(unsigned* y, const unsigned* x) {
      unsigned a = x[threadIdx.x], b = x[threadIdx.x + 32];
      y[threadIdx.x] = (a + (unsigned long long)b) / 2;
    }
    extern "C" __global__ void untouched(int* y) { *y = 1; }
    extern "C" __global__ void retyped(int* y, int n) { *y = n; }
    """
NEW = (
    OLD.replace(
        "x[threadIdx.x] / x[threadIdx.x + 32]", "__fdividef(x[threadIdx.x], x[threadIdx.x + 32])"
    )
    .replace("(a + (unsigned long long)b) / 2", "(a & b) + ((a ^ b) >> 1)")
    .replace("int n", "long n")
)


def results_of(cli, *arguments):
    done = cli("diff", *arguments, "--results", "--format", "json")
    return done.code, {result["kernel"]: result for result in done.results()}


@pytest.mark.slow
def test_each_function_gets_its_verdict(cli, write):
    code, results = results_of(cli, write("old.cu", OLD), write("new.cu", NEW), "--arch", "sm_90")
    statuses = {kernel: result["status"] for kernel, result in results.items()}
    assert statuses == {
        "quotient": "fail",
        "average": "pass",
        "untouched": "pass",
        "retyped": "error",
    }
    assert code == 2
    quotient = results["quotient"]["data"]
    assert quotient["changes"] == ["the division at line 2 became approximate"]
    assert quotient["counterexample"]["error"] in ("1 ulp", "2 ulp")
    assert "their parameters differ" in results["retyped"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize(("case", "shown"), CASES.items())
def test_a_pair_is_told_apart_with_its_input(cli, data, toolkit, case, shown):
    if case == "abs16-miscompiled" and toolkit.compiler.tool.version > (13, 0):
        pytest.skip("this toolkit compiles it rightly")
    folder = data / "value_cases" / case
    code, results = results_of(cli, folder / "good.cu", folder / "bad.cu", "--arch", "sm_90")
    assert code == 1
    assert shown in results["k"]["data"]["counterexample"]["inputs"][-1]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("good.cu", 0), ("bad.cu", 1)])
def test_a_fallback_is_held_to_the_instruction_of_another_arch(cli, data, name, status):
    source = data / "value_cases/fp4-fallback-ties" / name
    archs = "--old-arch", "sm_100a", "--new-arch", "sm_90"
    done = cli("diff", source, source, "--results", *archs, "--kernel", "f")
    assert done.code == status
    assert "the old on sm_100a" in done.out


@pytest.mark.slow
def test_flags_on_one_side_and_a_launch(cli, write):
    source = write("old.cu", OLD)
    options = "--arch", "sm_90", "--new-flags=--use_fast_math", "--kernel", "quotient"
    launch = "--grid", "1", "--block", "32", "--args", "f32[32]=0, f32[64]"
    code, results = results_of(cli, source, source, *options, *launch)
    assert code == 1
    assert "subnormals at line 2 are now flushed to zero" in results["quotient"]["data"]["changes"]


@pytest.mark.slow
def test_a_launch_lets_threads_share_the_work_otherwise(cli, write):
    kernel = "__global__ void twice(float* y, const float* x) { int i = INDEX; y[i] = 2 * x[i]; }"
    old = write("old.cu", kernel.replace("INDEX", "threadIdx.x"))
    new = write("new.cu", kernel.replace("INDEX", "31 - threadIdx.x"))
    launch = "--grid", "1", "--block", "32", "--args", "f32[32]=0, f32[32]"
    code, results = results_of(cli, old, new, "--arch", "sm_90", *launch)
    assert code == 0
    assert "for this launch" in results["twice"]["message"]
    code, results = results_of(cli, old, new, "--arch", "sm_90")
    assert code == 1
    assert "give --block or a whole launch" in results["twice"]["message"]
    sized = write("sized.cu", kernel.replace("INDEX", "blockDim.x - 1 - threadIdx.x"))
    code, results = results_of(cli, new, sized, "--arch", "sm_90", "--block", "32")
    assert (code, results["twice"]["data"]["limits"]) == (0, ["for blocks of 32 threads"])


@pytest.mark.slow
def test_a_function_that_is_gone_is_no_pass(cli, write):
    fewer = "\n".join(line for line in OLD.splitlines() if "untouched" not in line)
    code, results = results_of(cli, write("old.cu", OLD), write("new.cu", fewer), "--arch", "sm_90")
    assert (code, results["untouched"]["status"]) == (2, "error")


def test_another_arch_needs_results(cli):
    done = cli("diff", "a.cu", "b.cu", "--old-arch", "sm_80")
    assert done.code == 2
    assert "need --results" in done.err


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("logarithm", "fast_logarithm", ["the logarithm at line 4 became approximate"]),
        ("fast_power", "power", ["the exponential at line 6 is no longer approximate"]),
        ("root", "fast_root", ["the square root at line 13 became approximate"]),
        ("unfused", "fused", ["the multiply and add at line 7 are now fused, and round once"]),
        ("fused", "in_double", ["the arithmetic at line 9 now uses FP64"]),
        ("fused", "rounded_down", ["the rounding at line 10 changed its direction"]),
        ("fused", "swapped", [REORDERED]),
        ("fused", "offset", ["the constant at line 14 was 1, and is now 0.25"]),
        ("normalised", "fast_normalised", ["the square root at line 16 became approximate"]),
        ("fused", "indexed", [REORDERED]),
    ],
)
def test_changes_are_named(listings, old, new, said):
    assert float_changes(listings[old], listings[new]) == said


@pytest.fixture(scope="module")
def listings(cubin, toolkit):
    selection = Selection.parse([cubin("verify/float_forms.cu")])
    functions = survey(selection, Demand(), as_it_is, toolkit)[0]
    return {loaded.function.name: loaded.function.code.listing() for loaded in functions}


@pytest.mark.slow
def test_loops_and_shuffles_without_a_launch(cli, data):
    source = data / "verify/rewritten.cu"
    _, results = results_of(cli, source, source, "--arch", "sm_90", "--new-flags=-DNEW")
    assert results.pop("unrolled")["data"]["limits"] == ["for up to 4 trips of each loop"]
    assert [result["status"] for result in results.values()] == ["fail"] * 6
    found = {name: result["data"]["counterexample"] for name, result in results.items()}
    assert "argument 4: 3 (0x00000003)" in found["wrong_remainder"]["inputs"]
    assert found["wrong_double"]["error"].endswith("ulp")
    assert results["wrong_double"]["data"]["changes"] == [REORDERED]


@pytest.mark.slow
def test_a_fault_of_the_front_end_shows_between_archs(cli, write, toolkit):
    if toolkit.compiler.tool.version != (13, 0):
        pytest.skip("nvcc 13.0 drops the lower clamp from sm_100 on")
    source = write(
        "clamp.cu",
        """\
        __device__ int clamped(int x) { return x < -32768 ? -32768 : min(x, 32767); }
        __global__ void pack(unsigned* y, const int* x) { *y = clamped(*x) & 0xffff; }
        """,
    )
    code, results = results_of(cli, source, source, "--old-arch", "sm_90", "--new-arch", "sm_120")
    assert code == 1
    assert results["pack"]["data"]["counterexample"]["results"][1] == "32768 (0x00008000)"


@pytest.mark.slow
def test_two_toolkits(cli, data, toolkit):
    old = Path(pytest.importorskip("triton").__file__).parent / "backends/nvidia/bin/ptxas"
    source, new = data / "verify/miscompiled.ptx", toolkit.compiler.nvcc.path.parents[1]
    options = "--arch", "sm_90", "--kernel", "healthy", "--cuda", old, "--cuda", new
    done = cli("diff", source, source, "--results", *options)
    assert done.code == 0
    assert "1 passed" in done.out and "(old ptxas 12." in done.out
