"""A finding's price is what curing it saves: in cycles, or as a share of a launch's time."""

import pytest

LAUNCH = "--grid 32768 --block 256 --args f32[8388608],f32[33554432],64"


@pytest.mark.slow
def test_a_price_is_a_little_more_than_the_real_cure_saves(cli, cubin):
    def cycles(*flags):
        done = cli("cycles", cubin("prices.cu", "sm_90", "-lineinfo", *flags), "--format", "json")
        return {f["kernel"]: f["loops"][0]["cycles"] for f in done.json["functions"]}

    slow, cured = cycles(), cycles("-DCURED")
    done = cli("lint", cubin("prices.cu", "sm_90", "-lineinfo"), "--format", "json")
    kernels = [kernel for kernel in slow if kernel.startswith("cured_")]
    assert len(kernels) == 6
    for kernel in kernels:
        check = kernel.removeprefix("cured_").replace("_", "-")
        (result,) = done.results(kernel=kernel, rule=f"lint {check}")
        saved = slow[kernel] - cured[kernel]
        assert all(saved <= found["cycles"] <= 1.5 * saved for found in result["findings"]), kernel


def test_past_the_limit_only_the_worst_of_a_check_is_priced(cli, cubin, monkeypatch):
    monkeypatch.setenv("SASSPROBE_PRICED_FUNCTIONS", "0")
    done = cli("lint", cubin("prices.cu", "sm_90", "-lineinfo"), "--kernel=qu*", "--format=json")
    results = done.results(rule="lint slow-convert", status="fail")
    assert {r["kernel"]: bool(r["findings"][0]["cycles"]) for r in results} == {
        "quantise": False,
        "quantise_often": True,
    }


@pytest.mark.slow
def test_a_finding_that_memory_hides_is_a_hint(cli, cubin):
    kernels = cubin("prices.cu", "sm_90", "-lineinfo")
    done = cli("lint", kernels, "--kernel", "quantise*", *LAUNCH.split(), "--format", "json")
    results = {result["kernel"]: result for result in done.results(rule="lint slow-convert")}
    (hidden,), (bound,) = (results[name]["findings"] for name in ("quantise", "quantise_often"))
    assert (results["quantise"]["status"], hidden["group"]) == ("pass", "hint")
    assert (results["quantise_often"]["status"], bound["group"]) == ("fail", "slow")
    assert hidden["share"] < 0.02 and bound["share"] > 0.4


@pytest.mark.slow
def test_a_gates_tiny_launch_hides_nothing(cli, cubin, copy, write):
    copy(cubin("prices.cu", "sm_90", "-lineinfo"), "k.cubin")
    gate = 'targets = "k.cubin"\nkernels = "quantise"\nrules = "lint"\n'
    write("sassprobe.toml", f'[[gate]]\n{gate}launch = "{LAUNCH.replace("32768", "2")}"\n')
    assert cli("check").code == 1


@pytest.mark.slow
def test_cycles_says_what_a_launch_gains(cli, cubin):
    kernels = cubin("prices.cu", "sm_90", "-lineinfo")
    done = cli("cycles", kernels, "--kernel", "quantise*", *LAUNCH.split())
    hidden, bound = done.out.split("quantise_often")[:2]
    assert done.code == 0 and "whole function" in hidden and "the launch gains nothing" in hidden
    assert "% less" in bound and "% of the launch's time" in bound
