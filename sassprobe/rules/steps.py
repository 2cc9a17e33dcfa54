"""The claims that need a GPU, and the parser of their text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from sassprobe.errors import InputError
from sassprobe.rules.claims import Conditions
from sassprobe.rules.grammar import split_conditions

GPU_VERBS = ("equals", "faster", "run")

_NAME = r"(?P<name>[\w:]+(?:\s*<.*>)?)"
_PYTHON = r"(?P<file>.+\.py)\s*:\s*(?P<name>\w+)"
_WITHIN = r"(?:\s+within\s+(?P<ulp>\d{1,9})\s*ulps?)?"
_FORMS = {
    "equals": (
        [_PYTHON + _WITHIN, _NAME + _WITHIN],
        "equals NAME [within N ulp]` or `equals FILE.py:FUNC [within N ulp]",
    ),
    "faster": ([_NAME + r"\s*>=\s*(?P<ratio>\d{1,9}(?:\.\d+)?|\.\d+)x?"], "faster NAME >= RATIO"),
    "run": ([_PYTHON], "run FILE.py:FUNC"),
}


@dataclass(frozen=True, eq=False)
class GpuStep:
    text: str
    verb: str
    name: str  # of the other function, in CUDA or in `file`
    file: Path | None
    ulp: int | None
    ratio: float | None
    conditions: Conditions

    def require_fitting_kind(self, kind: str) -> None:
        if self.verb == "run" and kind == "device":
            raise InputError("`run` launches a kernel; for a __device__ function use `equals`")
        if self.verb != "run" and kind == "kernel":
            raise InputError(f"`{self.verb}` is for a __device__ function; for a kernel use `run`")


def parse_step(verb: str, body: str, folder: Path) -> GpuStep:
    text = " ".join(body.split())
    head, conditions = split_conditions(text)
    forms, usage = _FORMS[verb]
    matches = (re.fullmatch(form, head[len(verb) :].strip(), re.I) for form in forms)
    match = next(filter(None, matches), None)
    if not match:
        raise InputError(f"cannot read {text!r}; the form is `{usage}`")
    parts = match.groupdict()
    file = folder / parts["file"] if parts.get("file") else None
    ratio = float(parts["ratio"]) if parts.get("ratio") else None
    if ratio == 0:
        raise InputError("`>= 0` always holds, so it checks nothing")
    ulp = int(parts["ulp"]) if parts.get("ulp") else None
    return GpuStep(text, verb, parts["name"], file, ulp, ratio, conditions)
