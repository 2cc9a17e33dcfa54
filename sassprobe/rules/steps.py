"""The assertions that need a GPU, and the parser of their text."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sassprobe.errors import InputError
from sassprobe.rules.assertions import Conditions
from sassprobe.rules.grammar import split_conditions
from sassprobe.rules.launches import PythonFunction

GPU_VERBS = ("equals", "faster", "proves", "run")

_NAME = r"(?P<name>[\w:]+(?:\s*<.*>)?)"
_PYTHON = r"(?P<file>.+\.py)\s*:\s*(?P<name>\w+)"
_HEADS = {
    "equals": [_PYTHON, _NAME],
    "faster": [_NAME + r"\s*>=\s*(?P<ratio>\d{1,9}(?:\.\d+)?|\.\d+)x?"],
    "proves": [_PYTHON, _NAME],
    "run": [_PYTHON],
}
_USAGE = {
    "equals": "equals NAME|FILE.py:FUNC [for ARGUMENT in [LOW, HIGH], ...] "
    "[within N ulp|abs|rel] [with FILE.py:FUNC]",
    "faster": "faster NAME >= RATIO [with FILE.py:FUNC]",
    "proves": "proves NAME [for ARGUMENT in [LOW, HIGH], ...] [within N ulp|abs|rel] "
    "[up to N trips] [with FILE.py:FUNC]",
    "run": "run FILE.py:FUNC",
}
_COMPARING = ("for", "within", "with")
_CLAUSES = {"equals": _COMPARING, "faster": ("with",), "proves": (*_COMPARING, "up to"), "run": ()}
_RANGE = re.compile(r"(\w+) in ?\[([^][,]+),([^][,]+)\]", re.I)
_BOUND = re.compile(r"(\S+?) ?(ulp|abs|rel)s?", re.I)


class Range(NamedTuple):
    """With both of its ends."""

    low: int | float
    high: int | float

    def __str__(self) -> str:
        return f"[{self.low}, {self.high}]"


Bounds = dict[str, float]  # by "ulp", "abs" or "rel". One that holds is enough; none asks for bits.


@dataclass(frozen=True, eq=False)
class GpuStep:
    text: str
    verb: str
    name: str  # of the other function, in CUDA or in Python
    python: PythonFunction | None
    ratio: float | None
    bounds: Bounds
    ranges: dict[str, Range]  # by argument
    problem: PythonFunction | None
    conditions: Conditions
    trips: int | None = None  # of each loop, after which a proof may stop

    def require_fitting_kind(self, kind: str) -> None:
        if kind == "device" and self.verb == "run":
            raise InputError("`run` launches a kernel; for a __device__ function use `equals`")
        if kind == "device" and self.problem:
            raise InputError("`with` is for a kernel; a __device__ function's inputs are generated")
        if kind != "kernel" or self.verb == "run" or self.problem:
            return
        if self.verb != "proves":
            raise InputError(
                f"on a kernel, `{self.verb}` needs its arguments: add `with FILE.py:FUNC`, "
                "or use `run`"
            )
        if self.ranges:
            raise InputError("a kernel takes no range; give its arguments with `with FILE.py:FUNC`")
        if self.bounds:
            raise InputError("on a kernel, `within` needs a launch: add `with FILE.py:FUNC`")


def parse_step(verb: str, body: str, folder: Path) -> GpuStep:
    text = " ".join(body.split())
    unreadable = InputError(f"cannot read {text!r}; the form is `{_USAGE[verb]}`")
    assertion, conditions = split_conditions(text)
    head, clauses = _split_clauses(assertion[len(verb) :].strip(), _CLAUSES[verb])
    match = next(filter(None, (re.fullmatch(form, head, re.I) for form in _HEADS[verb])), None)
    problem = re.fullmatch(_PYTHON, clauses["with"]) if "with" in clauses else None
    if not match or ("with" in clauses and not problem):
        raise unreadable
    ratio = float(match["ratio"]) if verb == "faster" else None
    if ratio == 0:
        raise InputError("`>= 0` always holds, so it checks nothing")
    python = _python(match, folder) if "file" in match.groupdict() else None
    if python and verb == "proves":
        raise InputError("a proof needs a reference in CUDA; for a NumPy function use `equals`")
    if problem and (python or "for" in clauses):
        raise InputError("`with` compares two kernels, and so takes no range and no NumPy function")
    try:
        bounds = _bounds(clauses["within"]) if "within" in clauses else {}
        ranges = _ranges(clauses["for"]) if "for" in clauses else {}
        trips = _trips(clauses["up to"]) if "up to" in clauses else None
    except ValueError:
        raise unreadable from None
    given = problem and _python(problem, folder)
    name = match["name"]
    return GpuStep(text, verb, name, python, ratio, bounds, ranges, given, conditions, trips)


def _python(match: re.Match[str], folder: Path) -> PythonFunction:
    return PythonFunction(folder / match["file"], match["name"])


def _split_clauses(text: str, words: tuple[str, ...]) -> tuple[str, dict[str, str]]:
    if not words:
        return text, {}
    # A file's name may hold any of the words.
    python = re.match(r"(?:(?!>=| with ).)+?\.py\s*:|", text)
    start = python.end() if python else 0
    head, *rest = re.split(rf" ({'|'.join(words)}) ", text[start:], flags=re.I)
    clauses = {word.lower(): value for word, value in zip(rest[::2], rest[1::2], strict=True)}
    if 2 * len(clauses) != len(rest):
        raise InputError("a clause is given twice; join ranges with commas, and bounds with `or`")
    return text[:start] + head, clauses


def _number(text: str) -> int | float:
    text = text.strip().lower()
    if re.fullmatch(r"[+-]?(?:\d+|0x[\da-f]+)", text):
        return int(text, 16 if "x" in text else 10)
    digits = text if text.endswith("inf") else text.removesuffix("f")
    number = float.fromhex(digits) if "x" in digits else float(digits)
    if math.isnan(number):
        raise ValueError(text)
    return number


def _bounds(text: str) -> Bounds:
    bounds: Bounds = {}
    for part in re.split(r" or ", text, flags=re.I):
        if not (match := _BOUND.fullmatch(part)) or match[2].lower() in bounds:
            raise ValueError(part)
        kind, size = match[2].lower(), _number(match[1])
        if not 0 <= size < 2**63 or (kind == "ulp" and not isinstance(size, int)):
            raise InputError(f"{part!r} is no bound: it must be 0 or more, and whole for ulps")
        bounds[kind] = size
    return bounds


def _trips(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,9}) trips?", text, re.I)):
        raise ValueError(text)
    if not int(match[1]):
        raise InputError("`up to 0 trips` checks no loop; follow at least 1")
    return int(match[1])


def _ranges(text: str) -> dict[str, Range]:
    ranges = {}
    for part in re.split(r"(?<=\]) ?, ?", text):
        if not (match := _RANGE.fullmatch(part)):
            raise ValueError(part)
        if match[1] in ranges:
            raise InputError(f"{match[1]} has two ranges; write a directive for each")
        low, high = ranges[match[1]] = Range(_number(match[2]), _number(match[3]))
        if low > high:
            raise InputError(f"the range of {match[1]} is empty; its lower end comes first")
    return ranges
