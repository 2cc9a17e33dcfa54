"""`time` as a command, and `limit microseconds` as a rule."""

import pytest

COLUMNS = "--kernel columns --grid 8192 --block 32,32 --args f32[1<<23],f32[1<<23],32"
PROBLEMS = """\
    import numpy as np
    def of(n):
        x = np.ones(n, "f4")
        return {"arguments": (x.copy(), x, n), "grid": n // 256, "block": 256, "name": f"n = {n}"}
    def sizes(): return [of(1 << 10), of(1 << 23)]
    """


@pytest.fixture(scope="module")
def kernels(cubin):
    return cubin("whole_launches.cu")


def test_the_report_ties_its_counts_to_lines(cli, kernels):
    done = cli("time", kernels, "--device", "H200", *COLUMNS.split(), "--format", "json")
    (launch,) = done.json["launches"]
    assert done.code == 0 and launch["calibrated"] and 30 < launch["microseconds"] < 90
    assert [launch[key] for key in ("kernel", "arch", "device")] == ["columns", "sm_90", "H200"]
    assert launch["bound"] == "lsu" and launch["rates"]["memory"]["peak"] == 4.8e12
    (conflicted,) = (line for line in launch["lines"] if line["bank_conflicts"])
    assert "down a column" in conflicted["text"]
    assert conflicted["source"].endswith("whole_launches.cu:20")
    for key in ("instructions_executed", "global_load_sectors", "shared_wavefronts"):
        assert sum(line[key] for line in launch["lines"]) == launch[key] > 0
    assert sum(launch["stalls"].values()) == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_another_device_says_that_it_is_uncalibrated(cli, cubin):
    done = cli("time", cubin("whole_launches.cu", "sm_80"), "--device", "L40S", *COLUMNS.split())
    assert done.code == 0 and "microseconds (uncalibrated)" in done.out
    assert "bound by" in done.out and "float turned" in done.out


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (COLUMNS, "name the GPU"),
        (f"--device H300 {COLUMNS}", "choose one of"),
        (f"--device T4 {COLUMNS}", "the T4 cannot run sm_90"),
        ("--device H100 --kernel scale", "describe a launch"),
        ("--device H100 --kernel empty --grid 1", "needs its --block"),
        ("--device H100 --kernel empty --grid 1 --block 32 --shared 300000", "shared memory"),
    ],
)
def test_a_bad_launch_is_an_error(cli, kernels, options, said):
    done = cli("time", kernels, *options.split())
    assert done.code == 2 and said in done.text and "microseconds" not in done.out


@pytest.mark.slow
def test_the_rule_holds_every_problem_to_its_limit(check, kernels, write):
    write("problems.py", PROBLEMS)
    rules = (f"limit microseconds <= {limit} with problems.py:sizes" for limit in (15, 60))
    done = check(kernels, *rules, options="--kernel scale --device H100")
    (failed,), (passed,) = done.results(status="fail"), done.results(status="pass")
    assert done.code == 1 and "<= 15" in failed["rule"] and "n = 8388608" in failed["message"]
    assert 20 < failed["found"] == passed["found"] == passed["data"]["microseconds"]


@pytest.mark.slow
def test_a_gate_gives_the_rule_its_launch_and_its_device(cli, kernels, write):
    gate = f"""
        [[gate]]
        targets = ["{kernels}"]
        kernels = ["empty"]
        launch = "--grid 1 --block 32"
        rules = ["limit microseconds < 10"]
        """
    write("sassprobe.toml", gate)
    done = cli("check")
    assert done.code == 2 and "needs a device" in done.text
    write("sassprobe.toml", f'\n        device = "H200"{gate}')
    assert cli("check").code == 0


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("limit microseconds == 5 with a.py:f", "a time is an estimate"),
        ("limit microseconds <= 5 in main loop", "the form is"),
        ("limit microseconds <= 5", "needs a launch"),
    ],
)
def test_a_rule_that_cannot_be_judged_is_an_error(cli, kernels, rule, said):
    done = cli("check", kernels, "--rule", rule, "--device", "H100", "--kernel", "empty")
    assert done.code == 2 and said in done.text


@pytest.mark.parametrize(
    ("rest", "said"),
    [("knee = 0", "knee cannot be 0"), ("elbow = 2", "no number called elbow"), ("[", "anew")],
)
def test_a_damaged_calibration_is_refused(cli, kernels, write, monkeypatch, rest, said):
    file = write("timing/h200.toml", f"format = 1\nclock_mhz = 1980\n[mechanisms]\n{rest}")
    monkeypatch.setenv("SASSPROBE_TIMING", str(file.parent))
    done = cli("time", kernels, "--device", "H200", *COLUMNS.split())
    assert done.code == 2 and "h200.toml cannot be read" in done.err and said in done.err
