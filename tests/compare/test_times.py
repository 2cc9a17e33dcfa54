"""With a launch, the predicted time decides what is slower."""

from dataclasses import replace

import pytest

from sassprobe.compare.deep import not_compared
from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.profile import Profile
from sassprobe.compare.regressions import weigh
from sassprobe.isa.arch import Arch

OLD = Profile(
    deep=True,
    checks=("division", "shared-race"),
    ordering={"barrier": 1},
    times={"small": 10, "large": 100},
    launch=["H200", "digest"],
)


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ({"spills": 64, "findings": {"division": 1}}, []),
        ({"times": {"small": 10.4, "large": 104}}, []),
        ({"times": {"small": 11, "large": 50}}, ["time"]),
        ({"times": {"small": 10, "large": 120}, "spills": 64}, ["time", "spills"]),
        ({"ordering": {}}, ["barrier"]),
        ({"findings": {"shared-race": 1}}, ["lint"]),
        ({"launch": ["H200", "another"], "spills": 64}, ["spills"]),
        ({"times": {}, "launch": [], "spills": 64}, ["spills"]),
    ],
)
def test_the_time_overrules_signs_of_slowness_and_nothing_else(changes, kinds):
    new = replace(OLD, **changes)
    assert [loss.kind for loss in weigh(OLD, new, Arch(90), Tolerance()).worse] == kinds
    assert any(not_compared(OLD, new, Tolerance())) == ("launch" in changes)


def test_curing_a_race_may_take_time():
    old = replace(OLD, findings={"shared-race": 1})
    worse, trades = weigh(
        old, replace(OLD, times={"small": 12, "large": 120}), Arch(90), Tolerance()
    )
    assert not worse and [trade.price.kind for trade in trades] == ["time"]


def launch(trips):
    return f"--grid 1056 --block 256 --args f32[1<<20],f32[1<<20],f32[1<<20],{trips}"


@pytest.fixture
def builds(cubin):
    return cubin("whole_functions.cu"), cubin("whole_functions.cu", "sm_90", "-DNEW")


@pytest.mark.slow
@pytest.mark.parametrize(("trips", "code"), [(2, 1), (2000, 0)])
def test_a_slower_epilogue_matters_only_after_a_short_loop(cli, builds, trips, code):
    options = "--kernel", "worse_epilogue", *launch(trips).split(), "--format", "json"
    done = cli("diff", *builds, *options)
    (change,) = done.json["changes"]
    assert done.code == code and change["time"]["device"] == "H100 SXM"
    assert list(change["worse"] or change["harmless"]) == ["time", "cycles"][1 - code :]


@pytest.mark.slow
def test_a_launch_that_fits_no_kernel_is_an_error(cli, builds):
    done = cli("diff", *builds, "--kernel=worse_epilogue", "--grid=1", "--block=256", "--args=1")
    assert done.code == 2 and "no changed kernel can be timed" in done.err


@pytest.mark.slow
def test_a_deep_baseline_keeps_the_time_of_a_gates_launch(cli, builds, copy, write):
    def configure(trips):
        gate = f'targets = "k.cubin"\nkernels = "worse_epilogue"\nlaunch = "{launch(trips)}"'
        write("sassprobe.toml", f'baseline = "b.json"\n[[gate]]\n{gate}\n')

    configure(2000)
    copy(builds[0], "k.cubin")
    assert cli("baseline", "--deep").code == 0
    copy(builds[1], "k.cubin")
    assert [r["status"] for r in cli("check", "--format=json").results()] == ["pass"]
    configure(1999)
    assert cli("check", "--format=json").results(rule="baseline cycles", status="fail")
