"""Lint's stored results: a repeat analyses nothing, and no change gets a stale answer."""

import os
import pickle
from uuid import uuid4

import pytest

from sassprobe.binary import scan
from sassprobe.gate import function_store, judging, pricing

FIRST = {"BOUND": "128", "SHARED": "128", "STEP": "1"}


@pytest.fixture
def built(nvcc):
    def build(**changes):
        macros = " ".join(f"-D{name}={value}" for name, value in (FIRST | changes).items())
        return nvcc("rebuilt.cubin", f"-cubin -arch=sm_90 {macros} lint_rebuilt.cu")

    return build


@pytest.fixture
def linted(cli, monkeypatch):
    """Returns the results, and the kernels that had to be analysed."""
    analysed, judge, version = set(), judging.judge, str(uuid4())

    def watched(rules, function):
        analysed.update([function.name] if any(rule.check for rule in rules) else [])
        return judge(rules, function)

    def run(target, *options, stores=True, command="lint"):
        monkeypatch.setattr(scan, "WORTH_STORING_BYTES", 0 if stores else 1 << 40)
        analysed.clear()
        return cli(command, target, *options, "--format", "json").results(), set(analysed)

    monkeypatch.setattr(judging, "judge", watched)
    monkeypatch.setattr(function_store, "own_sources", lambda parts: version)  # a fresh store
    return run


def test_a_repeat_analyses_nothing(linted, built, monkeypatch):
    plain, _ = linted(built(), stores=False)
    assert any(result["status"] == "fail" for result in plain)
    assert linted(built()) == (plain, {"changed", "same"})
    assert any(finding["cycles"] for result in plain for finding in result.get("findings", ()))
    monkeypatch.setattr(pricing, "cycles_saved", None)
    assert linted(built()) == (plain, set())


def test_a_repeat_names_the_disassembler(cli, built, monkeypatch):
    monkeypatch.setattr(scan, "WORTH_STORING_BYTES", 0)
    first, second = (cli("lint", built(), "--kernel", "same", "--format", "json") for _ in "12")
    assert "nvdisasm" in second.json["tools"]
    assert first.json["tools"] == second.json["tools"]


def test_other_rules_keep_their_places(linted, built):
    options = built(), "--rule", "forbid STG", "--rule", "lint slow", "--rule", "expect EXIT"
    plain, _ = linted(*options, stores=False, command="check")
    assert [linted(*options, command="check")[0] for _ in range(2)] == [plain, plain]


@pytest.mark.parametrize("change", [{"STEP": "32"}, {"SHARED": "64"}, {"BOUND": "256"}])
@pytest.mark.slow
def test_a_rebuild_analyses_only_what_changed(linted, built, change):
    linted(built(), "--block", "128")
    results, analysed = linted(built(**change), "--block", "128")
    assert analysed == {"changed"}
    assert results == linted(built(**change), "--block", "128", stores=False)[0]


@pytest.mark.parametrize(
    "options",
    [
        ("--block", "64"),
        ("--device", "A100"),
        pytest.param(("--grid", "1", "--args", "f32[65536], 64"), marks=pytest.mark.slow),
        pytest.param(("--exact",), marks=pytest.mark.slow),
    ],
)
def test_another_launch_is_analysed_again(linted, built, options):
    linted(built(), "--kernel", "changed", "--block", "128")
    assert linted(built(), "--kernel", "changed", "--block", "128", *options)[1] == {"changed"}


def test_another_version_of_sassprobe_is_analysed_again(linted, built, monkeypatch):
    linted(built())
    monkeypatch.setattr(function_store, "own_sources", lambda parts: str(uuid4()))
    assert linted(built())[1] == {"changed", "same"}


def test_an_entry_can_name_only_records():
    assert function_store._loads(pickle.dumps(os.getpid)) is None
    assert function_store._loads(pickle.dumps(judging.judge_all)) is None
