"""These measure on a real GPU, or not at all."""

import pytest

pytestmark = pytest.mark.gpu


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


def test_an_arch_that_the_gpu_cannot_run_is_emulated(check, root, hopper):
    options = "--arch sm_80,sm_90 --kernel to_s8"
    done = check(root / "probes/convert/f2ip.cu", options=options)
    ran = {r["arch"]: r["data"] for r in done.results() if r["rule"].startswith("equals")}
    assert (ran["sm_80"]["ran_on"], ran["sm_80"]["method"]) == ("cpu", "sample")
    assert (ran["sm_90"]["ran_on"], ran["sm_90"]["method"]) == ("gpu", "exhaustive")
