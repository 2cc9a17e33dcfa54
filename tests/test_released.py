"""What a release let users store and script against. These lists only grow."""

import inspect
import shutil

import pytest

import sassprobe
from sassprobe.cli.group import sassprobe as commands

TOOLS = "--cuda --jobs -j"
SELECTING = f"--arch --kernel --config --exact {TOOLS}"
OUTPUT = "--format --output -o"
FLAGS = {
    "check": f"--rule --gpu --baseline --verbose -v {SELECTING} {OUTPUT}",
    "baseline": f"--rule --output -o {SELECTING}",
    "init": f"--force --output -o {SELECTING}",
    "show": f"{SELECTING} {OUTPUT}",
    "diff": f"--verbose -v {SELECTING} {OUTPUT}",
    "bench": f"{SELECTING} {OUTPUT}",
    "explain": f"--arch --emit-probe --verbose -v {TOOLS} {OUTPUT}",
    "find": f"--arch --all --verify {TOOLS} {OUTPUT}",
    "peak": f"--theory {TOOLS} {OUTPUT}",
    "doctor": TOOLS,
}
FORMATS = {
    "check": "text json junit sarif github markdown html",
    **dict.fromkeys(["show", "diff", "explain", "find"], "text json"),
    **dict.fromkeys(["bench", "peak"], "text json html"),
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
