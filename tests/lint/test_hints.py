"""A cost that is a small part of the work is a hint. The same cost elsewhere still fails."""

import pytest

SOURCE = """\
#define KERNEL extern "C" __global__ void __launch_bounds__(128)
#define ROLLED _Pragma("unroll 1")
__device__ __forceinline__ float work(float v) {
  for (int k = 0; k < 40; ++k) v = v * v + k;
  return v;
}
template <int Conflict> __device__ __forceinline__ void staged(float* y, int n) {
  __shared__ float s[128 * 32];
  float v = y[threadIdx.x];
  s[threadIdx.x * (Conflict == 0 ? 32 : 1)] = v;
  __syncthreads();
  ROLLED for (int i = 0; i < n; ++i) v = work(v + s[i + threadIdx.x * (Conflict == 1 ? 32 : 1)]);
  y[threadIdx.x] = v;
}
KERNEL conflict_before_the_loop(float* y, int n) { staged<0>(y, n); }
KERNEL conflict_in_the_loop(float* y, int n) { staged<1>(y, n); }
KERNEL conflict_and_no_loop(float* y) { staged<0>(y, 0); }

template <bool Shares> __device__ __forceinline__ void last_steps(float* y) {
  __shared__ float s[128];
  s[threadIdx.x] = y[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < 32) {
    float v = s[threadIdx.x + 32] + s[threadIdx.x + 64] / s[threadIdx.x + 96];
    __syncthreads();
    s[threadIdx.x] = v;
  }
  if (Shares || threadIdx.x == 0) y[threadIdx.x] = s[0] / y[1];
}
KERNEL others_exit(float* y) { last_steps<false>(y); }
KERNEL others_go_on(float* y) { last_steps<true>(y); }

template <bool Shares> __device__ __forceinline__ void shrinking_tree(float* y) {
  __shared__ float s[128];
  float v = s[threadIdx.x] = y[threadIdx.x];
  ROLLED for (int half = 64; half > threadIdx.x; half /= 2) {
    __syncthreads();
    s[threadIdx.x] = v = fminf(v, s[threadIdx.x + half]);
  }
  if (Shares || threadIdx.x == 0) y[threadIdx.x] = v / y[200];
}
KERNEL leavers_exit(float* y) { shrinking_tree<false>(y); }
KERNEL leavers_go_on(float* y) { shrinking_tree<true>(y); }
"""

pytestmark = pytest.mark.slow


@pytest.fixture
def linted(cli, made_once):
    source = made_once("hints.cu", SOURCE, lambda path: path.write_text(SOURCE))
    done = cli("lint", source, "--arch", "sm_90", "--block", "128", "--format", "json")
    return lambda check: {r["kernel"]: r for r in done.results(rule=f"lint {check}")}


def test_a_conflict_that_runs_once_beside_a_main_loop(linted):
    results = linted("bank-conflict").values()
    assert {r["kernel"]: r["findings"][0]["group"] for r in results if r.get("findings")} == {
        "conflict_before_the_loop": "hint",
        "conflict_in_the_loop": "slow",
        "conflict_and_no_loop": "slow",
    }


def test_everyday_faults_fail_and_slight_ones_are_hints(cli, cubin):
    found, wanted = {}, {}
    for result in cli("lint", cubin("lint_worth.cu", "sm_90"), "--format", "json").results():
        check, _, what = result["kernel"].partition("__")
        if result["rule"] == f"lint {check.replace('_', '-')}":
            groups = [finding["group"] for finding in result.get("findings", ())]
            found[result["kernel"]] = groups[0] if groups else "none"
            group = "wrong" if check == "load_before_wait" else "slow"
            wanted[result["kernel"]] = what[:4] if what.startswith(("hint_", "none_")) else group
    assert len(found) > 25
    assert found == wanted


def test_restrict_is_not_advised_if_other_loads_would_still_wait(cli, cubin):
    kernels = cubin("lint_worth.cu", "sm_90")
    for kernel, helps in (("serial_loads__axpy", True), ("serial_loads__add_rows", False)):
        assert ("Mark the pointers" in cli("lint", kernels, "--kernel", kernel).out) == helps


def test_a_double_quotient_is_cured_by_its_literal(cli, cubin):
    done = cli("lint", cubin("lint_worth.cu", "sm_90"), "--kernel", "stray_fp64__quotient")
    assert "Give each literal an f" in done.out


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github", "markdown", "html"])
def test_a_hint_has_its_reason(cli, cubin, form):
    kernel = "--kernel", "stray_fp64__hint_one_thread"
    done = cli("lint", cubin("lint_worth.cu", "sm_90"), *kernel, "--format", form)
    assert (done.code, "only one thread of a block runs it" in " ".join(done.out.split())) == (
        0,
        True,
    )


@pytest.mark.parametrize("who", ["others", "leavers"])
def test_a_barrier_that_some_skip_on_their_way_to_an_exit(linted, who):
    results = linted("divergent-barrier")
    statuses = results[f"{who}_exit"]["status"], results[f"{who}_go_on"]["status"]
    assert statuses == ("skipped", "fail")


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        ("uncoalesced__none_narrow_block", "depend on the block's shape"),
        ("narrow_access__none_odd_address", "not aligned"),
        ("narrow_access__none_odd_pointer", "not aligned"),
        ("narrow_access__none_odd_tile", "not aligned"),
    ],
)
def test_what_the_code_contradicts_is_a_skip(cli, cubin, kernel, reason):
    check = kernel.partition("__")[0].replace("_", "-")
    done = cli("lint", cubin("lint_worth.cu", "sm_90"), "--kernel", kernel, "--format", "json")
    (result,) = done.results(rule=f"lint {check}")
    assert (result["status"], reason in result["message"]) == ("skipped", True)
