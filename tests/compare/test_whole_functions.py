"""The cycles of a whole function, for `diff` and for a deep baseline."""

import json

import pytest

from sassprobe.binary.cubin import Cubin


@pytest.fixture
def builds(cubin):
    return cubin("whole_functions.cu"), cubin("whole_functions.cu", "sm_90", "-DNEW")


def expected(cubin):
    return {kernel: kernel.split("_")[0] for kernel in Cubin(cubin.read_bytes()).kernels()}


def verdict(is_worse, reasons):
    is_open = any("a LAUNCH would tell" in reason for reason in reasons)
    return "worse" if is_worse else "skip" if is_open else "fine"


@pytest.mark.slow
def test_diff(cli, builds):
    changes = {c["kernel"]: c for c in cli("diff", *builds, "--format", "json").json["changes"]}
    found = {k: verdict("cycles" in c["worse"], c["skipped"]) for k, c in changes.items()}
    assert found == expected(builds[0])
    assert "cycles" not in changes["worse_more_buffers_for_a_sum"]["better"]
    part = changes["fine_vectorised"]["parts"][0]
    assert (part["name"], part["work"]) == ("whole function", "bytes stored: 4 -> 16")


@pytest.mark.slow
def test_a_deep_baseline(cli, check, builds, copy):
    assert cli("baseline", copy(builds[0], "k.cubin"), "-o", "b.json", "--deep").code == 0
    done = check(copy(builds[1], "k.cubin"), options="--baseline b.json")

    def judged(kernel):
        reasons = [result["message"] for result in done.results(kernel=kernel, status="skipped")]
        return verdict(done.results(kernel=kernel, rule="baseline cycles"), reasons)

    assert {kernel: judged(kernel) for kernel in expected(builds[0])} == expected(builds[0])


def test_the_report_leads_with_the_verdict_and_folds_addresses_away(cli, builds):
    def lines(*options):
        return cli("diff", *builds, "--kernel", "worse_another_stream", *options).out.splitlines()

    folded = lines()
    assert folded[1].startswith("  worse: whole function") and "bytes stored: 4 -> 4" in folded[1]
    assert "for addresses)" in "".join(folded) and "IMAD.WIDE" not in "".join(folded)
    assert "IMAD.WIDE" in "".join(lines("--verbose"))


@pytest.mark.parametrize("parts", [[{"depth": 1}], [{}, {"depth": 2}], [{"cycles": 5}], [3]])
def test_damaged_parts_are_refused(cli, builds, copy, write, parts):
    entry = {"sm_90": {"deep": True, "parts": parts}}
    write("b.json", json.dumps({"sassprobe_baseline": 3, "targets": {"k.cubin": {"k": entry}}}))
    done = cli("check", copy(builds[0], "k.cubin"), "--baseline", "b.json")
    assert done.code == 2 and "is damaged" in done.out + done.err


def test_known_trips(cli, builds):
    def trips(kernel):
        done = cli("cycles", builds[1], "--kernel", kernel, "--format", "json")
        return {loop["trips"] for loop in done.json["functions"][0]["loops"]}

    assert trips("fine_short_loop_slower") == {2, 1000}
    assert trips("worse_around_a_short_loop") == {None, 2}
