"""Lint's other forms and its silence, and its way through reports, waivers and baselines."""

import json
import re
from pathlib import Path

import pytest

import sassprobe

FORMS = Path(__file__).parents[1] / "data" / "lint_forms.cu"
HINTS = ("lint exposed-load", "lint occupancy-cliff")
QUANTISE = """\
    template <int N> __global__ void quantise(char4* y, const float4* x, float s) {
      auto byte = [=](float v) { return (signed char)fminf(fmaxf(rintf(v * s), -128.f), 127.f); };
      float4 v = x[N * blockIdx.x + threadIdx.x];
      y[N * blockIdx.x + threadIdx.x] = make_char4(byte(v.x), byte(v.y), byte(v.z), byte(v.w));
    }
    template __global__ void quantise<128>(char4*, const float4*, float);
    template __global__ void quantise<256>(char4*, const float4*, float);
    __global__ void stub(float* x) {}
    """


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_forms_and_silence(cli, arch):
    found = {
        name: set() for name in re.findall(r"\b([a-z0-9_]+__\w+)\(\w*[ *)]", FORMS.read_text())
    }
    found = {name: checks for name, checks in found.items() if not name.startswith("_")}
    for result in cli("lint", FORMS, "--arch", arch, "--format", "json").results():
        if result.get("findings") and result["rule"] not in HINTS:
            found[result["kernel"]].add(result["rule"].removeprefix("lint "))
    silent = ("quiet", "slow-convert") if arch == "sm_80" else ("quiet",)
    wanted = {name: {name.partition("__")[0].replace("_", "-")} - set(silent) for name in found}
    assert len(found) > 25
    assert found == wanted


@pytest.fixture
def project(write):
    return write("q.cu", QUANTISE)


def test_one_entry_for_a_line_and_the_wrong_first(cli, project):
    done = cli("lint", project, "--arch", "sm_90", "--arch", "sm_120")
    heads = [line for line in done.out.splitlines() if line.startswith(("WRONG", "SLOW"))]
    assert done.code == 1
    assert heads == [
        "WRONG q.cu:8  stub  sm_90, sm_120  empty-kernel",
        "SLOW q.cu:2  quantise<*> (2 instances)  sm_90, sm_120  slow-convert",
    ]
    assert "4 FRND and 4 F2I" in done.out
    assert "2 |  auto byte" in done.out


def test_the_cure_that_it_prints_gives_f2ip(cli, check, write, project):
    printed = cli("lint", project, "--arch", "sm_90").out
    cure = re.search(r"    __device__ unsigned pack.*?\n    }", printed, re.S)[0]
    done = check(
        write("cure.cu", f"// sass: expect F2IP.S8\n// sass: lint\n{cure}\n"),
        options="--arch sm_90",
    )
    assert done.code == 0


@pytest.mark.parametrize("form", ["json", "junit", "sarif", "github", "markdown", "html"])
def test_every_format_has_the_finding_and_its_cure(cli, made_once, form):
    project = made_once("q.cu", QUANTISE, lambda path: path.write_text(QUANTISE))
    done = cli("lint", project, "--arch", "sm_90", "--format", form)
    assert (done.code, "4 FRND and 4 F2I" in done.out, "cvt.pack.sat" in done.out) == (
        1,
        True,
        True,
    )


def test_sarif_has_the_cure_in_its_help(cli, project):
    (run,) = json.loads(cli("lint", project, "--arch", "sm_90", "--format", "sarif").out)["runs"]
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    assert "cvt.pack.sat.s8.s32.b32" in rules["lint slow-convert"]["help"]["text"]
    places = {r["locations"][0]["physicalLocation"]["region"]["startLine"] for r in run["results"]}
    assert places == {2, 8}


@pytest.mark.parametrize(("rule", "code"), [("lint", 0), ("lint empty-kernel", 1)])
def test_waivers(cli, write, project, rule, code):
    write("sassprobe.toml", f'[[waiver]]\nrule = "{rule}"\nwhy = "known"')
    done = cli("lint", project, "--arch", "sm_90")
    assert (done.code, "WRONG" in done.out, "WAIVED" in done.out) == (code, False, True)


def test_a_baseline_accepts_only_todays_findings(cli, write, project):
    assert cli("baseline", project, "--arch", "sm_90", "--rule", "lint", "-o", "b.json").code == 0
    assert cli("lint", project, "--arch", "sm_90", "--baseline", "b.json").code == 0
    write("q.cu", QUANTISE.replace("v * s", "v * s * 0.1"))
    done = cli("lint", project, "--arch", "sm_90", "--baseline", "b.json")
    assert (done.code, "stray-fp64" in done.out) == (1, True)


def test_init_drafts_it(cli, write, project):
    printed = cli("init", project, "--arch", "sm_90", "-o", "-").out
    assert '\nrules = ["lint wrong"]' in printed and '\n# rules = ["lint slow"]' in printed
    assert "wrong today: lint empty-kernel" in cli("init", project, "--arch", "sm_90").out
    assert cli("check").code == 0
    write("q.cu", QUANTISE + "__global__ void second_stub(float* x) {}")
    assert "WRONG q.cu:9" in cli("check").out
    write("q.cu", QUANTISE + "__global__ void new_and_slow(float* x) { x[threadIdx.x] *= 0.1; }")
    failed = cli("check", "--format", "json").results(status="fail")
    assert "lint stray-fp64" in [result["rule"] for result in failed]


@pytest.mark.slow
def test_wrong_code_fails_again_once_its_drafted_waiver_is_gone(cli, project, tmp_path):
    assert cli("init", project, "--arch", "sm_90").code == 0
    config = tmp_path / "sassprobe.toml"
    config.write_text(config.read_text().split("[[waiver]]")[0])
    failed = cli("check", "--format", "json").results(status="fail")
    assert [result["rule"] for result in failed] == ["lint empty-kernel"]


def test_init_leaves_it_for_later_in_a_large_input(cli, project, monkeypatch):
    monkeypatch.setattr("sassprobe.gate.draft._MOST_LINTED", 10)
    draft = cli("init", project, "--arch", "sm_90", "-o", "-").out
    assert ("too much code to lint" in draft, 'rules = ["lint' in draft) == (True, False)


def test_a_hint_fails_only_where_it_is_named(cli, check, root):
    path = root / "probes/cures/exposed_load.cu"
    done = cli("lint", path)
    assert (done.code, "HINT" in done.out) == (0, True)
    assert check(path, "lint exposed-load").code == 1
    for form in ("json", "sarif", "github", "markdown", "html"):
        assert "a trip ahead" in cli("lint", path, "--format", form).out


def test_what_is_not_worked_out_is_counted(cli, write):
    source = "__global__ void k(float* x, int* at) { x[at[threadIdx.x]] = 1; }"
    done = cli("lint", write("k.cu", source), "--arch", "sm_90")
    assert (done.code, done.out.count("SKIP"), "uncoalesced" in done.out) == (0, 1, True)


def test_a_bank_conflict_gets_a_layout_that_was_tried(cli, root):
    printed = cli("lint", root / "probes/cures/bank_conflict.cu").out
    assert "pad each row of 128 bytes to 132" in printed
    assert "pad each row of 128 bytes to 144" in printed


@pytest.mark.filterwarnings("ignore:.*assumed a block")
def test_the_api(project):
    module = sassprobe.compile(project, arch="sm_90")
    module.check("lint division")
    with pytest.raises(sassprobe.CheckFailed, match="SLOW"):
        module.kernel("quantise").check("lint")


def test_explain(cli):
    assert len(cli("lint", "--explain").out.splitlines()) > 24
    assert "tl.inline_asm_elementwise" in cli("lint", "--explain", "slow-convert").out
    assert "did you mean division" in cli("lint", "--explain", "divison").err
