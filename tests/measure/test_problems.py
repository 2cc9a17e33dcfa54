"""The text of GPU steps, their problems, and errors as the host measures them. No GPU is needed."""

from pathlib import Path

import numpy as np
import pytest

from sassprobe.backends.client import without_echoes
from sassprobe.errors import InputError
from sassprobe.measure.problems import differences, problems_in
from sassprobe.rules.steps import parse_step

PROBLEM = {"arguments": (1,), "grid": 2, "block": 32}


def step(text):
    return parse_step(text.split()[0], text, Path())


def test_clauses_come_in_any_order():
    parsed = step(
        "equals f<1, 2> within 1e-2 abs or 3 ulps for x in [-4, 0x10], y in [.5f,inf] on sm_90"
    )
    assert (parsed.name, parsed.bounds) == ("f<1, 2>", {"abs": 0.01, "ulp": 3})
    assert parsed.ranges == {"x": (-4, 16), "y": (0.5, np.inf)}
    assert str(step("equals made for tests.py:f within 0 ulp").python) == "made for tests.py:f"
    parsed = step("faster narrow >= 1.2 with copy.py:problem")
    assert (parsed.ratio, parsed.python, str(parsed.problem)) == (1.2, None, "copy.py:problem")


@pytest.mark.parametrize(
    "text",
    [
        "equals f for x in [2, 1]",
        "equals f for x in [nan, 1]",
        "equals f for x in [0, 1], x in [2, 3]",
        "equals f for x in 0..1",
        "equals f within -1 abs",
        "equals f within inf rel",
        "equals f within 1.5 ulp",
        "equals f within 1 abs within 1 rel",
        "equals f within 1%",
        "equals f with problem",
        "equals f for x in [0, 1] with p.py:problem",
        "faster f >= 2 within 1 ulp",
    ],
)
def test_what_would_be_misread_is_refused(text):
    with pytest.raises(InputError):
        step(text)


def test_a_rival_has_what_it_does_not_override():
    (problem,) = problems_in(PROBLEM | {"rival": {"grid": 8}}, "f")
    assert problem.rivals == ((1,), {"grid": 8, "block": 32})
    assert [each.name for each in problems_in(iter([PROBLEM] * 2), "f")] == [
        "problem 1",
        "problem 2",
    ]


@pytest.mark.parametrize(
    "given", [None, [], [1], {"grid": 1}, PROBLEM | {"blocks": 1}, PROBLEM | {"rival": 1}]
)
def test_a_bad_problem_is_refused(given):
    with pytest.raises(InputError):
        list(problems_in(given, "f"))


@pytest.mark.parametrize(
    ("ours", "theirs", "bounds", "fails", "error"),
    [
        (1 + 2**-22, 1, {}, True, "2 ulp"),
        (1 + 2**-22, 1, {"ulp": 2}, False, "2 ulp"),
        (-0.0, 0.0, {}, True, "0 ulp"),
        (-0.0, 0.0, {"rel": 0}, False, "0 rel"),
        (-1e-45, 1e-45, {"ulp": 1}, True, "2 ulp"),
        (2.5, 2, {"abs": 0.5}, False, "0.5 abs"),
        (2.5, 2, {"rel": 0.2}, True, "0.25 rel"),
        (1e-9, 0, {"rel": 1e9}, True, "inf rel"),
        (1e-9, 0, {"rel": 0.1, "abs": 1e-6}, False, "inf rel, 1e-09 abs"),
        (np.nan, 1, {"abs": 1e9}, True, "inf abs"),
        (-np.nan, np.nan, {"abs": 0}, False, "0 abs"),
        (np.inf, 3e38, {"rel": 1}, True, "inf rel"),
    ],
)
def test_errors_of_floats(ours, theirs, bounds, fails, error):
    (found,) = differences(np.float32([[7, ours]]), np.float32([[7, theirs]]), bounds)
    assert (found.worst.fails, str(found.worst), found.element) == (fails, error, "[0, 1]")


def test_integers_and_fields_have_bounds_too():
    kind = np.dtype([("a", "i1"), ("b", "u8")], align=True)
    ours, theirs = np.array([(0, 2**63), (-1, 5)], kind), np.array([(0, 2**63 + 2), (0, 5)], kind)
    found = {each.element: each.worst.fails for each in differences(ours, theirs, {"abs": 1})}
    assert found == {"['a'][1]": False, "['b'][0]": True}


def test_a_trap_leaves_no_echoes():
    complaint = "PyCUDA WARNING: a clean-up operation failed\ncuMemFree failed: launch failure\n"
    assertions = [
        f"k.cu:1: k(): block: [0,0,0], thread: [{n},0,0] Assertion failed.\n" for n in (0, 1)
    ]
    assert without_echoes("".join(["mine\n", *assertions, complaint])) == f"mine\n{assertions[0]}"
