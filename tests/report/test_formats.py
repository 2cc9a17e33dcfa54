import gzip
import json
import re
import shlex
import subprocess
import sys
from html import unescape

import junitparser
import pytest
from sarif import loader

from sassprobe.binary import code
from sassprobe.commands import locations
from sassprobe.report.common import Repository
from sassprobe.report.formats import github, junit, sarif, text
from sassprobe.results import Report

NAME = "a<b>&|%0A::c,`d`"
TWELVE = range(1, 13)
REASON = "first <i>line</i> & | 100%\n::error::second"


@pytest.fixture(autouse=True)
def outside_github(monkeypatch):
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


@pytest.fixture
def project(write, listing):
    """A pass, a failure, a waived failure and a skip, with awkward text."""
    bodies = {NAME: "F2I R0, R1; EXIT", "fine": "EXIT", "excused": "F2I R0, R1; EXIT"}
    write("a, b::c.sass", listing(bodies))
    write(
        "sassprobe.toml",
        f"""\
        [[gate]]
        targets = ["a, b::c.sass"]
        rules = ["forbid F2I", "forbid LDL on sm_80"]
        why = {json.dumps(REASON)}
        [[waiver]]
        kernels = ["excused"]
        rule = "forbid F2I"
        why = {json.dumps(REASON)}
        """,
    )


def test_a_failure_reads_like_the_manuals(cli, copy, data):
    copy(data / "kernels.cu", "quant.cu")
    rules = ("--rule", "forbid F2I", "--rule", "expect F2IP.S8.F32")
    lines = cli("check", "quant.cu", "--arch", "80,90", "--kernel", "*<float>", *rules).out.split(
        "\n"
    )
    assert lines[0].startswith("FAIL quant.cu:4  ops::quantize<float>  sm_80, sm_90  CUDA 1")
    assert lines[1] == "  forbid F2I: found 1, in a loop"
    assert all(part in lines[2] for part in ("0x00", "F2I.NTZ R", "quant.cu:6", "for (int i"))
    assert lines[3] == "  expect F2IP.S8.F32: found 0; nearest: F2I.NTZ (1)"
    assert (
        lines[4] == "  see it: sassprobe show quant.cu --arch sm_80 --kernel 'ops::quantize<float>'"
    )


def test_ten_thousand_failures_stay_readable(cli, write, listing):
    bodies = {
        f"_Z5k{n % 100:04}ILi{n}EEvv": ["F2I R0, R1"] * (9 if n == 4242 else 1) + ["EXIT"]
        for n in range(10_000)
    }
    out = cli("check", write("many.sass", listing(bodies)), "--rule", "forbid F2I").out
    assert len(out.split("\n")) < 150
    assert out.startswith("FAIL many.sass  k0042<*> (100 instances)")
    assert "10,000 failed" in out


def test_text_and_json_keep_text_as_text(cli, project):
    assert not any(line.startswith("::") for line in cli("check").out.split("\n"))
    (failure,) = cli("check", "--format", "json").results(status="fail")
    assert (failure["kernel"], failure["why"]) == (NAME, REASON)


def test_junit(cli, project):
    assert cli("check", "--format", "junit", "--output", "out/report.xml").code == 1
    (suite,) = junitparser.JUnitXml.fromfile("out/report.xml")
    assert (suite.tests, suite.failures, suite.skipped) == (6, 1, 4)
    (failed,) = (case for case in suite if case.is_failure)
    assert (failed.classname, REASON in failed.result[0].text) == (NAME, True)


def test_sarif(cli, project):
    assert cli("check", "--format", "sarif", "--output", "report.sarif").code == 1
    report = loader.load_sarif_file("report.sarif")
    assert report.get_distinct_tool_names() == ["sassprobe"]
    (failure,) = report.get_records()
    assert (failure["Location"], failure["Line"], failure["Severity"]) == (
        "sassprobe.toml",
        1,
        "error",
    )
    assert NAME in failure["Description"]
    assert "sarif-2.1.0" in report.data["$schema"]
    assert "left out 1 waived result;" in notes(report.data)


def notes(document):
    (invocation,) = document["runs"][0]["invocations"]
    return "\n".join(note["message"]["text"] for note in invocation["toolExecutionNotifications"])


def places(document):
    """Each alert's rule and kernel, and where it points."""
    found = {}
    for result in document["runs"][0]["results"]:
        (location,) = result["locations"]
        file, region = location["physicalLocation"].values()
        kernel = location["logicalLocations"][0]["fullyQualifiedName"]
        found[result["ruleId"], kernel] = f"{file['uri']}:{region['startLine']}"
    return found


@pytest.fixture
def many(write, listing):
    """`check`'s arguments for 40 failures, of which k40 is the worst, 60 passes and 100 skips."""
    bodies = {f"k{n}": ["F2I R0, R1"] * (n if n <= 40 else 0) + ["EXIT"] for n in range(1, 101)}
    rules = ("--rule", "forbid F2I", "--rule", "forbid LDL on sm_80")
    return "check", write("many.sass", listing(bodies)), *rules


def test_sarif_describes_every_rule_within_githubs_limits(cli, write, listing):
    path = write("k.sass", listing({"k": "F2I R0, R1; EXIT"}))
    long = "forbid " + "|".join(["F2I"] * 300)
    rules = ("--rule", long, "--rule", f"{long}|LDL", "--rule", "forbid F2I")
    (run,) = cli("check", path, *rules, "--format", "sarif").json["runs"]
    described = run["tool"]["driver"]["rules"]
    assert len({rule["id"] for rule in described}) == 3
    assert all(described[r["ruleIndex"]]["id"] == r["ruleId"] for r in run["results"])
    for rule in described:
        assert len(rule["id"]) <= 255 and "F2I" in rule["help"]["text"]
        assert all(0 < len(rule[f"{key}Description"]["text"]) <= 1024 for key in ("short", "full"))


@pytest.mark.parametrize(("limit", "value"), [("MOST_RESULTS", 7), ("_MOST_GZIPPED_BYTES", 1500)])
def test_sarif_keeps_the_worst_that_fit(cli, many, monkeypatch, limit, value):
    monkeypatch.setattr(sarif, limit, value)
    done = cli(*many, "--format", "sarif")
    kernels = [kernel for _, kernel in places(done.json)]
    assert 0 < len(kernels) < 40 and kernels == [f"k{40 - n}" for n in range(len(kernels))]
    assert len(kernels) == 7 if value == 7 else len(gzip.compress(done.out.encode())) < 1520
    assert f"left out {40 - len(kernels)} results" in notes(done.json)


@pytest.fixture
def built(write, toolkit):
    """A repository with a cubin of twelve kernels, which inline a submodule's function."""
    write(".git", "gitdir: elsewhere")
    write("vendor/.git", "gitdir: elsewhere")
    write("vendor/round.cuh", "__device__ inline int rounded(float x) { return x; }")
    source = """\
        #include "../vendor/round.cuh"
        template <int N> __global__ void k(const float* x, int* y, int n) {
        #pragma unroll 1
          for (int i = threadIdx.x; i < n; i += N)
            y[i] = rounded(x[i]);
        }
        __global__ void flat(float* x) {
          x[0] = x[1] * FACTOR;
        }
        """
    instances = "".join(
        f"template __global__ void k<{n}>(const float*, int*, int);" for n in TWELVE
    )
    path = write("src/k.cu", source + instances)

    def build(factor):
        flags = ["-cubin", "-arch=sm_90", "-lineinfo", f"-DFACTOR={factor}"]
        nvcc = toolkit.compiler.nvcc.path
        subprocess.run([nvcc, *flags, path, "-o", path.with_suffix(".cubin")], check=True)

    return build


@pytest.mark.slow
def test_failures_point_at_the_projects_lines(cli, built, monkeypatch):
    monkeypatch.chdir("src")
    built("0.1f")
    assert cli("baseline", "k.cubin", "--output", "before.json").code == 0
    built("0.1")
    rules = ("--rule", "forbid F2I", "--rule", "expect STG >= 2", "--rule", "limit registers <= 1")
    command = ("check", "k.cubin", *rules, "--baseline", "before.json", "--format")

    runs, list_cubin = [], code.list_cubin
    monkeypatch.setattr(code, "list_cubin", lambda *given: runs.append(1) or list_cubin(*given))
    found = places(cli(*command, "sarif").json)
    assert len(runs) == 1
    assert {found["forbid F2I", f"k<{n}>"] for n in TWELVE} == {"src/k.cu:5"}
    for rule in ("expect STG >= 2", "limit registers <= 1"):
        assert (found[rule, "k<1>"], found[rule, "flat"]) == ("src/k.cu:4", "src/k.cu:7")
    assert found["baseline fp64", "flat"] == "src/k.cu:7"
    assert "file=src/k.cu,line=7,title=sassprobe%3A baseline fp64" in cli(*command, "github").out

    monkeypatch.setattr(locations, "_MOST_INSTRUCTIONS", 0)
    document = cli(*command, "sarif").json
    assert set(places(document).values()) == {"src/k.cubin:1"}
    assert f"the source lines of {len(found)} results" in notes(document)


@pytest.mark.parametrize("mark", [".git", ".git/HEAD", "GITHUB_WORKSPACE"])
def test_paths_start_at_the_repositorys_root(cli, write, listing, tmp_path, monkeypatch, mark):
    write("ops/k.sass", listing({"k": "F2I R0, R1; EXIT"}))
    write("ops/sassprobe.toml", '[[gate]]\ntargets = ["k.sass"]\nrules = ["forbid F2I"]')
    write(mark, "")
    monkeypatch.setenv("GITHUB_WORKSPACE", "/" if mark.startswith(".git") else str(tmp_path))
    from_the_root = cli("check", "--config", "ops/sassprobe.toml", "--format", "sarif").json
    assert set(places(from_the_root).values()) == {"ops/sassprobe.toml:1"}
    monkeypatch.chdir("ops")
    assert cli("check", "--format", "sarif").json == from_the_root
    assert cli("check", "--format", "github").out.startswith("::error file=ops/sassprobe.toml,")


def test_github_annotates_ten_failures_and_logs_the_rest(cli, many):
    lines = cli(*many, "--format", "github").out.split("\n")
    errors = [line for line in lines if line.startswith("::error")]
    assert len(errors) == 10 and errors[-1].endswith("::31 more errors are in this step's log")
    assert re.findall(r"\bk(\d+) on sm_90", "\n".join(lines)) == [str(40 - n) for n in range(40)]


@pytest.mark.parametrize(("count", "logged"), [(10, 0), (11, 2)])
def test_githubs_log_holds_no_commands(tmp_path, count, logged):
    report = Report(warnings=["##[error]first\n::error::second"] * count)
    lines = "\n".join(github.render(report, Repository(tmp_path, {}))).split("\n")[:-1]
    plain = [line for line in lines if not line.startswith("::warning ")]
    assert (len(lines) - len(plain), len(plain)) == (10, logged)
    assert all(line.startswith("warning: ") and "##[" not in line for line in plain)


def test_nor_does_the_text_report():
    lines = list(text.render(Report(warnings=["##[error]first\n::error::second"])))
    assert lines[0] == r"warning: ##\x5berror]first\n::error::second"


@pytest.mark.parametrize(("most", "is_folded"), [(15_000, False), (4_000, True), (1_200, True)])
def test_junit_folds_what_does_not_fit(cli, many, monkeypatch, most, is_folded):
    monkeypatch.setattr(junit, "_MOST_BYTES", most)
    out = cli(*many, "--format", "junit").out.encode()
    assert len(out) <= most
    document = junitparser.JUnitXml.fromstring(out)
    (suite,) = document
    failed = [case for case in suite if case.is_failure]
    assert (suite.tests, suite.failures, suite.skipped) == (len(failed) + 2, len(failed), 1)
    assert (document.tests, document.failures) == (suite.tests, suite.failures)
    named = [case.classname for case in failed if re.fullmatch(r"k\d+", case.classname)]
    assert named and named == [f"k{n}" for n in range(41 - len(named), 41)]
    assert (len(named) < 40) == is_folded
    counts = [int(count) for count in re.findall(rb'assertions="(\d+)"', out)]
    assert sorted(counts) == [*([40 - len(named)] if is_folded else []), 60, 100]


def test_github(cli, project):
    (error,) = (
        line
        for line in cli("check", "--format", "github").out.split("\n")
        if line.startswith("::error")
    )
    properties, message = error[2:].split("::", 1)
    assert properties == "error file=sassprobe.toml,line=1,title=sassprobe%3A forbid F2I"
    message = message.replace("%0A", "\n").replace("%25", "%")
    assert NAME in message and REASON in message


def test_markdown(cli, project):
    out = cli("check", "--format", "markdown").out
    rows = [line.split("|") for line in out.split("\n") if line.startswith("|")]
    assert [len(row) for row in rows] == [8] * 4
    assert NAME in unescape(rows[2][3])
    assert "<i>" not in out


@pytest.mark.parametrize("form", ["json", "junit", "sarif", "github", "markdown", "html"])
def test_an_error_is_in_the_report_too(cli, form):
    done = cli("check", "absent.so", "--rule", "forbid F2I", "--format", form)
    assert done.code == 2
    assert "there is no absent.so" in done.out


def test_a_closed_pipe_ends_quietly(write, listing):
    path = write("many.sass", listing({f"k{n}": "EXIT" for n in range(3000)}))
    command = [
        sys.executable,
        "-m",
        "sassprobe",
        "check",
        path,
        "--rule",
        "forbid EXIT",
        "--format",
        "json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_the_suggested_command_shows_the_code_that_failed(cli, write):
    write("by.h", "constexpr auto by = BY;")  # it cannot be included twice
    write("k.cu", "__global__ void k(float* x) { *x *= by + PLUS; }")
    gate = 'targets = ["k.cu"]\nrules = ["forbid @fp64"]\nflags = ["-DBY=0.1"]\nblock = [32, 2]'
    write("sassprobe.toml", f'flags = ["-include", "by.h"]\n[[gate]]\n{gate}')
    failed = cli("check", "--arch", "sm_90", "--", "-DPLUS=1").out
    command = shlex.split(re.search("see it: sassprobe (.*)", failed)[1])
    assert "--block" in command
    assert "DMUL" in cli(*command).out
