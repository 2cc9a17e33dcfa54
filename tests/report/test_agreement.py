"""Every format tells the failures, findings, errors and skips that the JSON tells."""

import json
import re
from html import unescape
from pathlib import Path

import junitparser
import pytest

import sassprobe

# Each kernel's name is told once, and each finding is on a line of its own.
SOURCE = """\
    __global__ void twice_wide(float* x, float* y) {
      x[threadIdx.x] *= 0.1;
      y[threadIdx.x] += 0.3;
    }
    __global__ void rounding(const float* x, int* y) { y[threadIdx.x] = x[threadIdx.x]; }
    __global__ void excused(const float* x, int* y) { y[threadIdx.x] = 1 + (int)x[threadIdx.x]; }
    __global__ void healthy(float* x) { x[threadIdx.x] += 1; }
    __global__ void hazardous(int* x) {
      x[0] = threadIdx.x;
      x[threadIdx.x + 1] = 0;
    }
    """
CONFIG = """\
    archs = ["sm_90"]
    [[gate]]
    targets = ["ops.cu"]
    rules = ["forbid F2I", "lint stray-fp64"]
    [[gate]]
    targets = ["blind.sass"]
    rules = ["limit registers <= 8", "lint bank-conflict"]
    [[gate]]
    targets = ["absent.so", "junk.cubin"]
    rules = ["forbid F2I"]
    [[gate]]
    targets = ["ops.cu"]
    kernels = ["hazardous"]
    rules = ["sanitize"]
    launch = "--grid 1 --block 32 --args i32[32]"
    [[waiver]]
    kernels = ["excused"]
    rule = "forbid F2I"
    why = "it must round"
    """
GATHER = "S2R R0, SR_TID.X; LDG.E R1, [R2.64]; LDS R3, [R1]; STG.E [R2.64], R3; EXIT"


@pytest.fixture
def project(write, listing):
    write("ops.cu", SOURCE)
    write("blind.sass", listing({"gathering": GATHER}))
    write("junk.cubin", "junk")
    write("sassprobe.toml", CONFIG)


def of_text(out):
    return [block for block in re.split(r"\n(?=\S)", out) if not block.startswith(("PASS", "WAI"))]


def of_junit(out):
    cases = (case for suite in junitparser.JUnitXml.fromstring(out.encode()) for case in suite)
    return [
        f"{case.classname} {case.name} {result.message} {result.text}"
        for case in cases
        for result in case.result
        if not result.message.startswith("waived")
    ]


def of_sarif(out):
    (run,) = json.loads(out)["runs"]
    told = [note["message"]["text"] for note in run["invocations"][0]["toolExecutionNotifications"]]
    for result in run["results"]:
        file, region = result["locations"][0]["physicalLocation"].values()
        told.append(f"{file['uri']}:{region['startLine']} {result['message']['text']}")
    return told


def of_github(out):
    return out.replace(",line=", ":").splitlines()


def of_markdown(out):
    return [line for line in unescape(out).splitlines() if not line.startswith("| waived")]


def page_functions(out):
    """The label and the cards of each, the worst first."""
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', out)[1])
    return [
        (data["strings"][function["label"]], [data["cards"][n] for n in function["cards"]])
        for function in data["functions"]
    ]


def of_html(out):
    notes = map(unescape, re.findall("<li>(.*?)</li>", out, re.S))
    return [note for note in notes if not note.startswith("waived")] + [
        " ".join(map(str, (label, *card.values())))
        for label, cards in page_functions(out)
        for card in cards
        if card["status"] in ("fail", "error")
    ]


READERS = (of_text, of_junit, of_sarif, of_github, of_markdown, of_html)


def facts(result):
    """For each thing that a result tells, the words that must stand together in a report."""
    kernel, check = result["kernel"] or "", result["rule"].removeprefix("lint ")
    if check == "sanitize":
        return [(kernel, f["kind"], f"{f['file']}:{f['line']}") for f in result["findings"]]
    if "findings" in result:
        return [(kernel, check, f"{f['file']}:{f['line']}") for f in result["findings"]]
    return [(kernel, result.get("message") or check)]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.slow
def test_a_format_agrees_with_the_json(cli, project, read):
    reference = cli("check", "--format", "json")
    counts = reference.json["counts"]
    assert (counts["fail"], counts["error"], counts["skipped"], counts["waived"]) == (3, 3, 1, 1)
    told = [r for r in reference.results() if r["status"] in ("fail", "error", "skipped")]
    expected = {fact for result in told for fact in facts(result)}
    assert len(expected) == 9

    done = cli("check", "--format", read.__name__.removeprefix("of_"))
    entries = read(done.out)
    assert done.code == reference.code
    for fact in expected:
        assert any(all(words in entry for words in fact) for entry in entries), fact
    assert not [entry for entry in entries if "healthy" in entry or "excused" in entry]


@pytest.mark.parametrize(
    ("others", "passes"),
    [({}, []), ({"fine": "NANOSLEEP 0x10; EXIT"}, ["1 of 2"])],
)
def test_a_function_that_lint_skipped_is_not_headed_pass(cli, write, listing, others, passes):
    write("k.sass", listing({"gathering": GATHER, **others}))
    out = cli("lint", "k.sass", "--block", "32").out
    assert re.findall(r"^PASS k.sass  lint  (.*) functions?", out, re.M) == passes
    assert re.search(r"^SKIP .*bank-conflict.* in 1 function \(gathering\): \w+", out, re.M)
    assert ", with " in cli("lint", "k.sass", "--format", "markdown").out.split("\n")[0]
    (_, cards), *_ = page_functions(cli("lint", "k.sass", "--block", "32", "--format", "html").out)
    assert cards[0]["status"] == "skipped"


def test_kernels_of_one_name_each_have_a_cell_and_an_alert(cli, write, listing):
    bodies = ["F2I R0, R1; EXIT", "F2I R2, R1; EXIT", "EXIT"]
    write(
        "k.sass",
        listing(dict(enumerate(bodies))).replace(": 1\n", ": 0\n").replace(": 2\n", ": 0\n"),
    )
    command = "check", "k.sass", "--rule", "forbid F2I", "--format"
    statuses = [cards[0]["status"] for _, cards in page_functions(cli(*command, "html").out)]
    assert statuses == ["fail", "fail", "pass"]
    alerts = cli(*command, "sarif").json["runs"][0]["results"]
    assert len({str(alert["partialFingerprints"]) for alert in alerts}) == 2


@pytest.mark.parametrize(
    "command",
    [
        *(f"cycles k.sass junk.cubin --format {form}" for form in ("html", "json")),
        "show k.sass junk.cubin --format json",
        *(f"diff k.sass junk.cubin --format {f}" for f in ("text", "json", "markdown", "html")),
        "cycles k.sass --arch junk.cubin --format html",
    ],
)
def test_another_commands_output_names_what_it_could_not_read(cli, write, listing, command):
    write("k.sass", listing({"k": "EXIT"}))
    write("junk.cubin", "junk")
    write("report", "an earlier run found no change")
    assert cli(*command.split(), "--output", "report").code == 2
    written = Path("report").read_text()
    assert ("junk.cubin" in written, "no change" in written) == (True, False)


@pytest.mark.slow
def test_the_api_and_pytest_warn_of_a_skip(write, listing, pytester):
    module = sassprobe.load(write("k.sass", listing({"gathering": GATHER})))
    with pytest.warns(UserWarning, match="skipped lint could not work out"):
        module.check("lint", block=32)
    source = "// sass: lint\n__global__ void gather(float* x, int* at) { *x = x[at[threadIdx.x]]; }"
    pytester.makefile(".cu", gather=source)
    done = pytester.runpytest_inprocess("--sass-arch", "sm_90")
    done.assert_outcomes(passed=1)
    done.stdout.fnmatch_lines(["*skipped lint could not work out*(gather)*"])
