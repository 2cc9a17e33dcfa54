"""What a check found."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from sassprobe.errors import SassprobeError
from sassprobe.isa.arch import Arch, Version
from sassprobe.probe.directives import DirectiveError
from sassprobe.rules.grammar import Rule
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import SourceLine

PASS, FAIL, WAIVED, SKIPPED, ERROR = STATUSES = ("pass", "fail", "waived", "skipped", "error")
# What stands as the rule of a result that is not about one.
INPUT = "input"  # something is wrong with what was given
UNCHECKED = "unchecked"  # there is code, but no SASS to read; this can be waived
BASELINE = "baseline"


@dataclass(eq=False, slots=True)
class Result:
    target: str
    rule: str
    status: str
    found: int | float | None = None
    message: str = ""
    function: Function | None = None
    arch: Arch | None = None
    kernel: str | None = None
    claim: Rule | None = None
    location: SourceLine | None = None  # of the directive or the gate
    why: str = ""  # the gate's reason, or the waiver's
    applies: bool = True  # false for a skip that its own conditions ask for
    data: dict[str, Any] | None = None
    toolkit: str = ""  # nvcc's version, where a run has several

    def __post_init__(self) -> None:
        if self.function:
            self.arch, self.kernel = self.function.arch, self.function.name

    @classmethod
    def of_error(cls, target: str, error: SassprobeError, arch: Arch | None = None) -> Result:
        if isinstance(error, DirectiveError):
            return cls(
                target, INPUT, ERROR, None, error.reason, None, arch, location=error.location
            )
        return cls(target, INPUT, ERROR, message=str(error), arch=arch)

    @property
    def cuda(self) -> Version | None:
        return self.function.cuda if self.function else None

    @property
    def is_bad(self) -> bool:
        return self.status in (FAIL, ERROR)


@dataclass
class Report:
    results: list[Result] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tools: dict[str, str] = field(default_factory=dict)  # each one's version, and the GPU's name

    @property
    def counts(self) -> Counter[str]:
        return Counter(result.status for result in self.results)

    @property
    def exit_code(self) -> int:
        counts = self.counts
        return 2 if counts[ERROR] else 1 if counts[FAIL] else 0 if self.checked_something else 2

    @property
    def checked_something(self) -> bool:
        return any(r.status in (PASS, FAIL, WAIVED) and r.rule != UNCHECKED for r in self.results)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
