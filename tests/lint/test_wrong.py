"""The checks for wrong code: no fault passes, and no healthy twin fails."""

import pytest

from sassprobe.lint.registry import Severity, all_checks

WRONG = [name for name, check in all_checks().items() if check.severity is Severity.WRONG]
ARCHS = ["sm_90", *(pytest.param(arch, marks=pytest.mark.slow) for arch in ("sm_80", "sm_120"))]
# With the block given, all other faults are findings and all other twins pass.
UNDECIDED = {
    "shared_race__barrier_on_request__bad",  # a barrier that the launch may always ask for
    "divergent_barrier__inside_the_bounds__bad",  # it compiles to an early return
    "shared_race__arrive_without_wait__good",  # before sm_90, the wait is a loop around a load
}


@pytest.fixture
def statuses(check, cubin):
    """Each kernel's status under each check."""

    def run(source, arch, options=""):
        done = check(cubin(source, arch), *(f"lint {name}" for name in WRONG), options=options)
        found = {}
        for result in done.results():
            found.setdefault(result["kernel"], {})[result["rule"].split()[1]] = result["status"]
        return found

    return run


def own_check(kernel):
    return kernel.partition("__")[0].replace("_", "-")


def assert_sound(found):
    faults = [kernel for kernel in found if kernel.endswith("__bad")]
    assert [kernel for kernel in faults if found[kernel][own_check(kernel)] == "pass"] == []
    alarms = [
        (kernel, name)
        for kernel, results in found.items()
        for name, status in results.items()
        if status in ("fail", "error") and (kernel not in faults or name != own_check(kernel))
    ]
    assert alarms == []


@pytest.mark.parametrize("arch", ARCHS)
def test_with_the_block(statuses, arch):
    found = statuses("sync_faults.cu", arch, "--block 128")
    found |= statuses("sync_faults.cu", arch, "--block 16,16 --kernel *_2d__*")
    assert len(found) >= 2 * (57 if arch != "sm_80" else 43)
    assert_sound(found)
    skipped = {kernel for kernel in found if found[kernel][own_check(kernel)] == "skipped"}
    assert skipped <= UNDECIDED


@pytest.mark.parametrize("arch", ARCHS)
def test_without_the_block(statuses, arch):
    found = statuses("sync_faults.cu", arch)
    assert_sound(found)
    decided = [kernel for kernel in found if found[kernel][own_check(kernel)] != "skipped"]
    assert len(decided) >= 0.8 * len(found)


def test_the_edge_of_what_is_decided(statuses):
    found = statuses("sync_forms.cu", "sm_90", "--block 128")
    kernels = [kernel for kernel in found if "__" in kernel]
    verdicts = {kernel: found[kernel][own_check(kernel)][:4] for kernel in kernels}
    assert len(kernels) > 30
    assert {k: verdicts[k] for k in kernels if not k.endswith(verdicts[k])} == {}


@pytest.mark.parametrize(
    ("kernel", "too_large"),
    [
        ("four_warps_and_a_total", 256),
        ("one_warp_and_its_total", 64),
        ("one_warp_and_its_row", 64),
        ("strides_by_its_block", 512),
    ],
)
@pytest.mark.slow
def test_a_guessed_block_that_is_too_large_shows_no_race(statuses, kernel, too_large):
    def status(block):
        return statuses("sync_forms.cu", "sm_90", f"--kernel {kernel} {block}")[kernel][
            "shared-race"
        ]

    assert (status(""), status(f"--block {too_large}")) == ("skipped", "fail")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.slow
def test_a_sync_of_half_a_warp_orders_only_that_half(statuses, arch):
    found = statuses("half_warps.cu", arch, "--block 128")
    assert {kernel: found[kernel]["shared-race"] for kernel in found} == {
        "across_by_a_mask": "fail",
        "across_by_a_tile": "fail",
        "within_by_a_mask": "pass",
        "within_by_a_tile": "pass",
    }


@pytest.mark.parametrize(("shared", "said"), [([], "--shared gives"), (["--shared=0"], "WRONG")])
@pytest.mark.slow
def test_an_access_beyond_all_static_memory(cli, nvcc, shared, said):
    """Without its PTX, nothing shows that it does not name the file's dynamic array."""
    binary = nvcc("sync_forms.cubin", "-cubin -arch=sm_90 sync_forms.cu")
    options = "--kernel", "one_step_too_many", "--block", "128", *shared
    assert said in cli("lint", "shared-bounds", binary, *options).out


def test_an_access_before_the_start_gets_its_own_cure(cli, root):
    done = cli("lint", root / "probes/cures/shared_bounds.cu", "--kernel", "guard_the_edge_before")
    assert ("before the start" in done.out, "guard_the_edge_after" in done.out) == (True, True)


def test_a_slot_for_each_warp_shows_that_there_are_several(statuses):
    found = statuses("sync_forms.cu", "sm_90", "--kernel slots_with_no_barrier")
    assert found["slots_with_no_barrier"]["shared-race"] == "fail"


def test_a_wgmma_that_only_commits_its_group_reads_nothing(check, write, listing):
    body = "HGMMA.64x8x16.F16 RZ, gdesc[URZ], RZ, !UPT, gsb0; WARPGROUP.DEPBAR.LE gsb0, 0x0; EXIT"
    done = check(write("k.sass", listing({"k": body}, "sm_90a")), "lint wrong")
    assert done.code == 0


@pytest.mark.slow
def test_an_unknown_block_is_one_that_the_registers_allow(check, write):
    """Only threads that are 256 apart would race, and 200 registers leave room for just 256."""
    source = """\
        template <int N> __global__ void far(volatile float* y) {
          __shared__ float s[512];
          float kept[N];
          _Pragma("unroll") for (int i = 0; i < N; i++) kept[i] = y[i];
          s[threadIdx.x] = kept[0];
          _Pragma("unroll") for (int i = 0; i < N; i++) y[i] = kept[N - 1 - i];
          y[threadIdx.x] = s[threadIdx.x ^ 256];
        }
        template __global__ void far<2>(volatile float*);
        template __global__ void far<200>(volatile float*);
        """
    results = check(write("far.cu", source), "lint shared-race", options="--arch sm_90").results()
    assert {r["kernel"]: r["status"] for r in results} == {"far<2>": "fail", "far<200>": "pass"}


@pytest.mark.parametrize(("index", "status"), [(1, "pass"), (3, "fail"), (300, "fail")])
def test_another_kernels_dynamic_array_hides_no_overrun(cli, write, index, status):
    """It makes ptxas round this kernel's 1,032 bytes up to 1,040."""
    source = f"""\
        __global__ void halo(float* y) {{
          __shared__ float s[258];
          s[threadIdx.x + {index}] = y[threadIdx.x];
          __syncthreads();
          y[threadIdx.x] = s[threadIdx.x ^ 1];
        }}
        extern __shared__ float dynamic[];
        __global__ void other(float* y) {{ y[0] = dynamic[threadIdx.x]; }}
        """
    options = "--arch=sm_90", "--block=256", "--kernel=halo", "--format=json"
    (result,) = cli("lint", "shared-bounds", write("k.cu", source), *options).results()
    assert result["status"] == status
