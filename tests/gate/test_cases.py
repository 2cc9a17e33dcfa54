"""Faults that CUDA users have met. Each folder's rule fails bad.cu and passes good.cu."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CASES = Path(__file__).parents[1] / "data" / "cases"


def options_of(case):
    return f"--arch {case['arch']}" + (f" --block {case['block']}" if "block" in case else "")


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_case(check, name):
    case = json.loads((CASES / name / "case.json").read_text())
    done = check(CASES / name, case["rule"], options=options_of(case))
    statuses = {(Path(r["target"]).stem, r["status"]) for r in done.results()}
    assert statuses == {("bad", "fail"), ("good", "pass")}
    assert done.code == 1


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_lint_finds_it_unasked(check, name):
    case = json.loads((CASES / name / "case.json").read_text())
    results = check(CASES / name, "lint", options=options_of(case)).results()
    # A stub that traps is only a hint, since no gate names it here.
    stubs = (r for r in results if r["rule"] == "lint empty-kernel" and r.get("findings"))
    failed = (r for r in results if r["status"] == "fail")
    found = {(Path(r["target"]).stem, r["rule"]) for r in (*failed, *stubs)}
    assert {stem for stem, _ in found} <= {"bad"}
    assert "lint" not in case or ("bad", f"lint {case['lint']}") in found


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_it_is_worse_and_its_fix_raises_no_alarm(cli, name):
    case = json.loads((CASES / name / "case.json").read_text())
    options = options_of(case).split()
    for old, new, statuses in (
        ("good", "bad", {1} if "worse" in case else {0, 1}),
        ("bad", "good", {0}),
    ):
        old, new = CASES / name / f"{old}.cu", CASES / name / f"{new}.cu"
        assert cli("diff", old, new, *options).code in statuses
        cli("baseline", old, "--deep", "-o", "b.json", *options)
        assert cli("check", new, "--baseline", "b.json", *options).code in statuses


def test_a_failure_shows_the_note_of_ptxas(cli):
    case = json.loads((CASES / "wgmma-serialised" / "case.json").read_text())
    bad = CASES / "wgmma-serialised" / "bad.cu"
    assert "ptxas C75" in cli("check", bad, "--rule", case["rule"], "--arch", case["arch"]).out
