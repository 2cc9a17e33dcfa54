"""Each arch's own rates, as results for one SM in one clock."""

import pytest

from sassprobe.isa import timing

WARPS = 16
# What one warp's iteration computes: values, or an MMA's multiplications.
WORK = {
    "ex2": 8 * 32,
    "lg2": 8 * 32,
    "long_convert": 16 * 32,
    "dmma": 8 * 8 * 8 * 4,
    "hmma": 8 * 16 * 8 * 16,
    "imma": 8 * 16 * 8 * 32,
}
PUBLISHED = {
    "sm_86": {"ex2": 16, "lg2": 16, "long_convert": 2, "dmma": 2, "hmma": 512, "imma": 1024},
    "sm_100": {"ex2": 16, "lg2": 16, "long_convert": 16, "dmma": 64},
    "sm_103": {"ex2": 32, "lg2": 16, "long_convert": 2, "dmma": 2, "imma": 256},
}


@pytest.mark.parametrize(
    "arch", ["sm_86", "sm_103", pytest.param("sm_100", marks=pytest.mark.slow)]
)
def test_a_full_pipe_runs_at_the_published_rate(cli, cubin, arch):
    options = "--block", "128", "--warps", WARPS, "--format", "json"
    functions = cli("cycles", cubin("rates.cu", arch), *options).json["functions"]
    cycles = {function["kernel"]: function["loops"][0]["cycles"] for function in functions}
    rates = {name: WARPS * WORK[name] / cycles[f"rate_{name}"] for name in PUBLISHED[arch]}
    assert rates == pytest.approx(PUBLISHED[arch], rel=0.15)


@pytest.mark.parametrize("sm", [80, 86, 87, 88, 89, 100, 103, 110, 120, 121])
def test_no_arch_borrows_hoppers_tensor_or_special_rates(sm):
    sources = timing.shipped(sm).sources
    names = "mma_fp64_interval", "mma_fp64_least", "mma_fp16_interval", "special_interval"
    assert "Hopper's" not in [sources[name] for name in names]


def test_only_the_b300_has_fast_exponentials_unless_a_calibration_says_so():
    intervals = {sm: timing.shipped(sm).number("exponential_interval") for sm in (90, 103, 110)}
    assert intervals == {90: 8, 103: 4, 110: 8}
    measured = {"format": 1, "numbers": [{"values": {"special_interval": 6}, "source": "measured"}]}
    assert timing.laid_over(timing.shipped(90), 90, measured).number("exponential_interval") == 6
