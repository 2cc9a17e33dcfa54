"""The lines that a finding names, and the accesses that `uncoalesced` can judge."""

import pytest

TWICE = """\
__device__ __forceinline__ float across_warps(float v, float* slots) {
  if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = v;
  __syncthreads();
  return slots[threadIdx.x % 4];
}
__global__ void __launch_bounds__(128) twice(float* x) {
  __shared__ float slots[4];
  float v = across_warps(x[threadIdx.x], slots);
  x[threadIdx.x] = across_warps(v * v, slots);
}
__global__ void __launch_bounds__(128) scattered(float* x) { x[32 * threadIdx.x] = 0; }
"""


@pytest.fixture
def twice(made_once):
    return made_once("twice.cu", TWICE, lambda path: path.write_text(TWICE))


@pytest.mark.parametrize("form", ["text", "junit", "sarif", "github", "markdown", "html"])
def test_a_finding_in_a_helper_names_its_calls(cli, twice, form):
    printed = cli("lint", twice, "--arch", "sm_90", "--format", form).out
    assert ("twice.cu:9" in printed, "twice.cu:8" in printed) == (True, True)


def test_json_has_the_callers(cli, twice):
    failed = cli("lint", twice, "--arch", "sm_90", "--format", "json").results(status="fail")
    callers = {r["kernel"]: [c["line"] for c in r["findings"][0]["callers"]] for r in failed}
    assert callers == {"twice": [9, 8], "scattered": []}


@pytest.mark.parametrize("arch", ["sm_90", pytest.param("sm_120", marks=pytest.mark.slow)])
def test_bounds_and_strides(check, cubin, arch):
    results = check(cubin("lint_strides.cu", arch), "lint uncoalesced").results()
    found = {result["kernel"]: result["status"] for result in results}
    assert len(found) == 36
    assert found == {name: name.partition("__")[2] for name in found}
    assuming = {result["kernel"] for result in results if result.get("assumed_layout") == "dense"}
    assert assuming == {name for name in found if "dense" in name}


def test_one_warning_covers_the_assumed_layouts(cli, cubin):
    run = cli("lint", "uncoalesced", cubin("lint_strides.cu"), "--kernel", "*dense*")
    assert (run.out + run.err).count("assumed dense tensors with long rows for 5 functions") == 1


def test_a_record_that_is_read_whole_is_a_hint(cli, cubin):
    kernels = "--kernel", "whole_records*", "--kernel", "*over_records*", "--kernel", "sum_of*"
    run = cli("lint", cubin("lint_strides.cu"), *kernels, "--format", "json")
    found = {r["kernel"]: r["findings"][0]["group"] for r in run.results(rule="lint uncoalesced")}
    assert found == {
        "whole_records__fail": "hint",
        "block_stride_over_records__fail": "slow",
        "sum_of_each_row__fail": "slow",
    }


def test_conflicts_that_cost_little_or_never_happen(cli, cubin):
    kernels = "--kernel", "generic_atomic*", "--kernel", "two_ways*"
    run = cli("lint", cubin("lint_strides.cu"), *kernels, "--format", "json")
    results = run.results(rule="lint bank-conflict")
    found = {r["kernel"]: [f["group"] for f in r.get("findings", ())] for r in results}
    assert found == {"generic_atomic__pass": [], "two_ways__pass": ["hint"]}
