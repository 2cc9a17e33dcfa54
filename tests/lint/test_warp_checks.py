"""The checks of what a warp does together, on their forms and on healthy look-alikes."""

import pytest

ARCHS = ["sm_90", *(pytest.param(arch, marks=pytest.mark.slow) for arch in ("sm_80", "sm_120"))]
FITTED = {
    "warp_reduce__least_unsigned": "unsigned reduce_integers_after(unsigned v)",
    "warp_reduce__parity": "__reduce_xor_sync",
    "contended_atomic__double_sum": "double other =",
    "contended_atomic__integer_for_each_warp": "atomicMax(top + threadIdx.x / 32, v)",
    "contended_atomic__half_sum": "__half other =",
    "contended_atomic__halves": "if (threadIdx.x % 16 == 0) atomicMax",
    "contended_atomic__signed_halves": "int d = 8;",
    "contended_atomic__ticket": "atomicAdd(count, 1)",
}


def linted(cli, path):
    return cli("lint", "warp-reduce", "contended-atomic", path, "--format", "json").results()


@pytest.mark.parametrize("arch", ARCHS)
def test_forms_and_silence(cli, cubin, arch):
    results = linted(cli, cubin("warp_forms.cu", arch))
    for result in results:
        check = result["kernel"].partition("__")[0].replace("_", "-")
        wanted = "fail" if result["rule"] == f"lint {check}" else "pass"
        assert result["status"] == wanted, (result["kernel"], result["rule"])
    cures = {r["kernel"]: r["findings"][0]["code"] for r in results if r.get("findings")}
    assert [name for name, words in FITTED.items() if words not in cures[name]] == []


@pytest.mark.parametrize("arch", ["sm_90", pytest.param("sm_120", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("block", "column"), [([], 1), (["--block=128"], 2)])
def test_member_masks(cli, cubin, arch, block, column):
    done = cli("lint", "member-mask", cubin("member_masks.cu", arch), *block, "--format=json")
    verdicts = {result["kernel"]: result["status"] for result in done.results()}
    assert len(verdicts) == 29
    assert verdicts == {kernel: kernel.split("__")[column] for kernel in verdicts}


def test_a_member_mask_that_passes_for_an_assumed_block_says_so(cli, tmp_path):
    source = tmp_path / "ragged.cu"
    source.write_text("""__global__ void k(float* y) {
        __shared__ float s[1000];
        for (int i = threadIdx.x; i < 1000; i += 256) { s[i] = i; __syncwarp(); y[i] = s[i ^ 1]; }
    }""")
    assert "assumed a block of 128" in cli("lint", "member-mask", source, "--arch=sm_90").text
    assert "SKIP" in cli("lint", "member-mask", source, "--arch=sm_90", "--block=256").text


def test_no_member_mask_passes_where_the_cubin_does_not_keep_it(cli, cubin):
    done = cli("lint", "wrong", cubin("member_masks.cu", "sm_80"), "--format=json")
    assert {result["status"] for result in done.results(rule="lint member-mask")} == {"skipped"}
