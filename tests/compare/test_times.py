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


@pytest.mark.parametrize("cured", [{}, {"shared-race": 1}, {"empty-kernel": 1}])
def test_no_cure_excuses_a_launch_that_now_faults(cured):
    old = replace(OLD, checks=(*OLD.checks, "empty-kernel"), findings=cured)
    new = replace(old, findings={}, times={}, launch=[], why_untimed="a trap", launch_faults=True)
    assert [loss.kind for loss in weigh(old, new, Arch(90), Tolerance()).worse] == ["fault"]
    assert not weigh(new, new, Arch(90), Tolerance()).worse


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


@pytest.mark.slow
def test_a_launch_that_now_faults_fails_diff_and_a_deep_baseline(cli, write):
    def edit(offset):
        index = f"blockIdx.x * 256 + threadIdx.x + {offset}"
        return write("k.cu", f"__global__ void k(float* y) {{ y[{index}] *= 2; }}")

    launch = "--grid 65536 --block 256 --args f32[1<<24]"
    gate = f'targets = "k.cu"\narchs = ["sm_90"]\nlaunch = "{launch}"'
    write("sassprobe.toml", f'baseline = "b.json"\n[[gate]]\n{gate}\n')
    write("old.cu", edit(0).read_text())
    assert cli("baseline", "--deep").code == 0
    edit("(1 << 24)")
    (failure,) = cli("check", "--format=json").results(status="fail")
    assert failure["rule"] == "baseline fault" and "which has 16,777,216" in failure["message"]
    done = cli("diff", "old.cu", "k.cu", "--arch=sm_90", *launch.split())
    assert done.code == 1 and "unlike before, the launch faults" in done.out


@pytest.mark.slow
def test_a_fault_beside_a_variable_that_the_host_sets_is_a_skip(cli, write):
    kernel = "__device__ float* table; __global__ void k(float* y) { y[threadIdx.x] = VALUE; }"
    source, flags = write("k.cu", kernel), ("--old-flags=-DVALUE=1", "--new-flags=-DVALUE=*table")
    launch = "--grid=1", "--block=32", "--args=f32[32]"
    done = cli("diff", source, source, "--arch=sm_90", *flags, *launch)
    assert "set_variable" in done.out and "unlike before" not in done.out
