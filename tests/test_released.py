"""What the releases let users store and script against. These lists only grow.

`data/released` is a project of the first release, and `data/released-2` one of the second. Their
baselines and the calibration file were written by those releases' own code.
"""

import inspect
import re
import shutil

import pytest

import sassprobe
from sassprobe.cli.group import sassprobe as commands

TOOLS = "--cuda --jobs -j"
SELECTING = f"--arch --kernel --config --exact -p --assemble-ptx {TOOLS}"
LAUNCH = "--block --warps"
OUTPUT = "--format --output -o"
FLAGS = {
    "check": f"--rule --gpu --baseline --verbose -v {SELECTING} {LAUNCH} {OUTPUT}",
    "lint": f"--explain --baseline --verbose -v {SELECTING} {LAUNCH} {OUTPUT}",
    "baseline": f"--rule --deep --output -o {SELECTING} {LAUNCH}",
    "init": f"--force --output -o {SELECTING}",
    "show": f"--annotate {SELECTING} {LAUNCH} {OUTPUT}",
    "diff": f"--strict --verbose -v {SELECTING} {LAUNCH} {OUTPUT}",
    "cycles": f"{SELECTING} {LAUNCH} {OUTPUT}",
    "calibrate": TOOLS,
    "bench": f"{SELECTING} {OUTPUT}",
    "explain": f"--arch --emit-probe --verbose -v {TOOLS} {OUTPUT}",
    "find": f"--arch --all --verify {TOOLS} {OUTPUT}",
    "peak": f"--theory {TOOLS} {OUTPUT}",
    "doctor": TOOLS,
}
FORMATS = {
    **dict.fromkeys(["check", "lint"], "text json junit sarif github markdown html"),
    "diff": "text json markdown html",
    **dict.fromkeys(["show", "explain", "find"], "text json"),
    **dict.fromkeys(["cycles", "bench", "peak"], "text json html"),
}


def missing(wanted, present):
    return set(wanted.split()) - set(present)


@pytest.fixture
def project(data, tmp_path):
    shutil.copytree(data / "released", tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.mark.parametrize("name", FLAGS)
def test_flags(name):
    command = commands.get_command(None, name)
    options = {flag: option for option in command.params for flag in option.opts}
    assert not missing(FLAGS[name], options)
    if name in FORMATS:
        assert not missing(FORMATS[name], options["--format"].type.choices)


def test_a_stored_project_gives_the_same_verdicts(cli, project):
    done = cli("check", "--gpu", "off", "--format", "json")
    assert (done.code, done.json["warnings"]) == (0, [])
    assert {(r["kernel"], r["why"]) for r in done.results(status="waived")} == {
        ("scale<double>", "its callers ask for FP64"),
        ("total", "in the baseline"),
    }
    assert len(done.results(rule="baseline", status="pass")) == 4
    assert len(done.results(file="sassprobe.toml")) == 15


def test_a_stored_probe_gives_the_same_verdicts(check, project):
    (project / "sassprobe.toml").unlink()
    done = check("ops.cu", options="--gpu off --arch sm_90 -- -DSCALE=0.1 -DTILE=4")
    assert done.json["counts"] == {"pass": 10, "fail": 0, "waived": 0, "skipped": 4, "error": 0}


def test_a_stored_baseline_still_fails_what_got_worse(cli, project):
    source = project / "ops.cu"
    source.write_text(source.read_text().replace("T(SCALE) + TILE", "SCALE"))
    done = cli("check", "--gpu", "off", "--format", "json", "--kernel", "scale<float>")
    assert {r["rule"] for r in done.results(status="fail")} == {"baseline fp64", "forbid @fp64"}


def test_the_keys_of_check(cli, project):
    report = cli("check", "--gpu", "off", "--format", "json").json
    assert report["schema"] == 1
    assert not missing("exit_code counts tools warnings results", report)
    assert not any(missing("target kernel arch rule status found", r) for r in report["results"])
    used = {key for result in report["results"] for key in result}
    assert not missing("symbol cuda message why file line", used)


def test_the_keys_of_the_other_commands(cli, cubin):
    def first(key, *arguments):
        document = cli(*arguments, "--format", "json").json
        assert document["schema"] == 1
        return document[key][0]

    old, new = cubin("evolving.cu"), cubin("evolving.cu", "sm_90", "-DFP64")
    shown = first("functions", "show", old, "--kernel", "work")
    assert not missing("target kernel symbol part arch cuda mix opcodes listing", shown)
    assert not missing("registers stack spills shared instructions", shown)
    assert not missing("address text source", shown["listing"][0])
    change = first("changes", "diff", old, new)
    assert not missing("kernel arch state worse better metrics mnemonics operands", change)
    recipe = first("recipes", "find", "F2IP")
    assert not missing("name file about code archs found cost", recipe)
    outcome = first("outcomes", "explain", "add.f32", "--arch", "sm_90")
    assert not missing("archs unsupported emulated instructions subroutines", outcome)
    peak = first("peaks", "peak", "--theory", "H100")
    assert not missing("unit theory measured share rate_share clock_share", peak)


def test_the_api(data):
    names = "CheckFailed Function Instruction Module SassprobeError compile load"
    assert not missing(names, sassprobe.__all__)
    assert not missing("source arch flags cuda", inspect.signature(sassprobe.compile).parameters)
    assert not missing("target arch", inspect.signature(sassprobe.load).parameters)
    assert issubclass(sassprobe.CheckFailed, AssertionError)

    module = sassprobe.compile(data / "evolving.cu", arch="sm_90", flags=["-DLOST"], cuda=None)
    assert module.kernel("work").check("expect HMMA").functions
    (work,) = module.functions
    assert (work.name, work.symbol[:6], work.arch) == ("work", "_Z4wor", "sm_90")
    assert (work.stack, work.spills, work.shared, work.count("HMMA")) == (0, 0, 1024, 1)
    assert work.registers > 0
    # It is a tuple, so a further field would break this unpacking.
    address, predicate, opcode, modifiers, operands, source = work.instructions[-1]
    assert (predicate, opcode, modifiers, operands) == (None, "EXIT", (), ())
    assert (address % 16, source[0]) == (0, str(data / "evolving.cu"))


@pytest.fixture(scope="module")
def second(data):
    """The second release's project. Tests only read it, so that they share its compilations."""
    return data / "released-2"


@pytest.fixture(scope="module")
def builds(cubin):
    """That project's kernels at their best, and with many faults."""
    return cubin("released-2/ops.cu", "sm_90a"), cubin("released-2/worse.cu", "sm_90a")


def test_a_deep_baseline_accepts_the_code_that_it_recorded(cli, second):
    done = cli("check", "--config", second / "sassprobe.toml", "--format", "json")
    assert done.code == 0, done.text
    assert {(r["kernel"], r["rule"], r["why"]) for r in done.results(status="waived")} == {
        ("decay", "lint bank-conflict", "in the baseline"),
        ("work", "forbid @fp64", "in the baseline"),
    }
    assert len(done.results(rule="baseline", status="pass")) == 11
    assert not missing(
        "cycles chain BAR[divergent] shared-race",
        {r["rule"].split()[1] for r in done.results(kernel="decay", status="pass") if "line" in r},
    )


def test_a_deep_baseline_still_fails_every_kind_that_it_recorded(cli, second):
    faults = re.findall(r"#define (\w+)", (second / "worse.cu").read_text())
    options = "--config", second / "sassprobe.toml", "--format", "json"
    done = cli("check", second / "ops.cu", *options, "--", *(f"-D{fault}" for fault in faults))
    regressions = {
        "decay": "lint cycles",
        "other": "lost",
        "product": "tensor-type setmaxnreg",
        "staged": "barrier wait",
        "total": "fence alloca lint cycles flight",
        "work": "tensor stack fp64 width lint calls generic packed",
    }
    for kernel, kinds in regressions.items():
        failed = [r["rule"].split()[-1] for r in done.results(kernel=kernel, status="fail")]
        assert not missing(kinds, failed), kernel


def test_a_calibration_file_still_sets_its_numbers(cli, second, cubin, monkeypatch):
    def main_loop():
        options = "--kernel", "with_f2i", "--warps", "16", "--format", "json"
        return cli("cycles", cubin("timed.cu", "sm_86"), *options).json["functions"][0]["loops"][0]

    shipped = main_loop()
    monkeypatch.setenv("SASSPROBE_TIMING", str(second / "timing"))
    calibrated = main_loop()  # its conversions take twice as long
    assert (shipped["calibrated"], calibrated["calibrated"]) == (False, True)
    assert calibrated["loads"]["xu"] == 2 * shipped["loads"]["xu"]


def test_the_keys_of_lint(cli, builds):
    done = cli("lint", builds[1], "--kernel", "decay", "--format", "json")
    (result,) = done.results(rule="lint bank-conflict")
    assert not missing("findings assumed_block", result)
    keys = "group summary where cycles addresses file line cure code"
    assert not missing(keys, result["findings"][0])


def test_the_keys_of_rules_on_loops(check, builds):
    done = check(builds[0], "limit cycles <= 1 in main loop", options="--kernel decay")
    (result,) = done.results()
    assert not missing("loop cycles", result)
    assert not missing("address source", result["loop"])


def test_the_keys_of_diff(cli, builds):
    report = cli("diff", *builds, "--format", "json").json
    assert not missing("unchanged worse changes", report)
    (change,) = (change for change in report["changes"] if change["kernel"] == "decay")
    assert not missing("kernel arch state was worse better trades metrics mnemonics", change)
    assert not missing("operands cycles slowdown instructions", change)


def test_the_keys_of_cycles_and_of_loops(cli, builds):
    options = builds[0], "--kernel", "decay", "--format", "json"
    (function,) = cli("cycles", *options).json["functions"]
    assert not missing("target kernel arch block block_is_assumed loops", function)
    loop = function["loops"][0]
    assert not missing("name main address source cycles calibrated instructions bound loads", loop)
    assert not missing("warps warps_from warps_in_loop more_warps lines gains global_bytes", loop)
    assert not missing("branches unknown_conflicts worst_cycles assumptions", loop)
    assert not missing("cycles source text address", loop["lines"][0])
    assert not missing("loops listing", cli("show", *options).json["functions"][0])


def test_the_api_of_loops_and_diffs(builds):
    def parameters(function):
        return inspect.signature(function).parameters

    assert not missing("Change Diff Loop diff", sassprobe.__all__)
    assert not missing("build", parameters(sassprobe.compile))
    assert not missing("assemble_ptx cuda", parameters(sassprobe.load))
    assert not missing("old new arch", parameters(sassprobe.diff))

    old, new = (sassprobe.load(build).kernel("decay") for build in builds)
    for block in (256, (32, 8)):
        assert old.check("forbid BAR[divergent]", block=block).functions
    (decay,) = old.functions
    loop = decay.main_loop
    assert (loop.name, loop.parent, loop.kind, loop.is_main) == ("1", None, "loop", True)
    assert loop in decay.loops and loop.address == loop.instructions[0].address
    assert loop.source[0].endswith("kernels.cuh")
    assert not decay.variant and "FFMA" in decay.listing
    assert decay.count("FFMA in main loop") == 8

    found = sassprobe.diff(old, new, arch="sm_90a")
    (change,) = found.changes
    assert (change.kernel, change.arch, change.state) == ("decay", "sm_90a", "worse")
    assert not change.variant and change.cycles and "cycles" in change.worse
    with pytest.raises(sassprobe.CheckFailed, match="WORSE decay"):
        found.check(strict=False)
    assert "WORSE decay" in str(found)


def test_the_options_and_the_fixture_of_pytest(request):
    for option in ("--sass-arch", "--sass-cuda", "--sass-build", "--sass-gpu"):
        request.config.getoption(option)  # raises if there is no such option
    sass = request.getfixturevalue("sass")
    assert not missing("compile load diff", dir(sass))
