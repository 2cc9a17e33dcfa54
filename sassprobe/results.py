"""What a run found. Everything ends as a result, errors and skips too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from sassprobe.errors import LocatedError, SassprobeError
from sassprobe.isa.arch import Arch, Version
from sassprobe.rules.assertions import Rule
from sassprobe.rules.cycles import Predicted
from sassprobe.rules.hazards import Hazard
from sassprobe.rules.pattern import Doubt
from sassprobe.rules.scopes import NamedLoop
from sassprobe.rules.steps import GpuStep
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import Instruction, SourceLine
from sassprobe.sass.launch import Block

if TYPE_CHECKING:
    from sassprobe.lint.findings import Finding, Review


class Status(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    WAIVED = "waived"
    SKIPPED = "skipped"
    ERROR = "error"


PASS, FAIL, WAIVED, SKIPPED, ERROR = Status


class Topic(Enum):
    """What a result is about, if not a rule or a GPU step."""

    INPUT = "input"  # something is wrong with what was given; no waiver excuses this
    UNCHECKED = "unchecked"  # there is code, but no SASS to read
    BASELINE = "baseline"  # a function's place in the baseline
    RESULTS = "results"  # whether it computes what an older build did

    @property
    def text(self) -> str:
        return self.value


class Worse(NamedTuple):
    """One kind of regression since the baseline."""

    kind: str

    @property
    def text(self) -> str:
        return f"baseline {self.kind}"


Assertion = Rule | GpuStep | Worse | Topic


class Asker(Enum):
    COMMAND = "the command line or the API"
    GATE = "a gate of the configuration"
    DIRECTIVE = "a line of a source"


class Origin(NamedTuple):
    """Who asked for a result."""

    asker: Asker = Asker.COMMAND
    location: SourceLine | None = None
    why: str = ""


class Absent(NamedTuple):
    """What a result is about, where there is no function to point to."""

    name: str | None = None
    arch: Arch | None = None
    lacks_arch: bool = False  # it was not built for this arch, which was asked for


class Details(NamedTuple):
    """How a verdict was reached."""

    loop: NamedLoop | None = None
    loop_source: SourceLine | None = None  # looked up only for a failure
    assumed_block: Block | None = None
    doubts: tuple[Doubt, ...] = ()
    review: Review | None = None  # what a check of lint saw
    cycles: Predicted | None = None
    caution: str = ""  # of a GPU step, whether or not it ran
    reproducer: Mapping[str, str] | None = None  # of a miscompile: each file's name and text
    hazards: Sequence[Hazard] = ()  # what `sanitize` found


class Quoted(NamedTuple):
    instruction: Instruction
    source_text: str
    callee: str = ""  # if it is in a function that was compiled apart


class Evidence(NamedTuple):
    remark: str  # continues "found N"
    lines: Sequence[Quoted]


@dataclass(frozen=True, eq=False, slots=True)
class Result:
    target: str
    assertion: Assertion
    status: Status
    subject: Function | Absent = Absent()  # noqa: RUF009 (immutable)
    origin: Origin = Origin()  # noqa: RUF009
    found: int | float | None = None
    message: str = ""
    excuse: str = ""  # why it is waived
    applies: bool = True  # false for a skip that its own conditions ask for
    data: Mapping[str, Any] | None = None  # a step's figures, with `ran_on` and `method`
    toolkit: str = ""  # nvcc's version, where a run has several
    details: Details | None = None
    evidence: Evidence | None = None  # only for the failures that a report prints in full

    @classmethod
    def of_error(cls, target: str, error: SassprobeError | str, arch: Arch | None = None) -> Result:
        if isinstance(error, LocatedError):
            origin = Origin(Asker.DIRECTIVE, SourceLine(*error.location))
            return cls(target, Topic.INPUT, ERROR, Absent(arch=arch), origin, message=error.reason)
        return cls(target, Topic.INPUT, ERROR, Absent(arch=arch), message=str(error))

    @property
    def rule(self) -> Rule | None:
        return self.assertion if isinstance(self.assertion, Rule) else None

    @property
    def check(self) -> str:
        """The name of lint's check, if it is one."""
        return self.assertion.check if isinstance(self.assertion, Rule) else ""

    @property
    def assumes_layout(self) -> bool:
        return bool(self.details and self.details.review and self.details.review.assumes_layout)

    @property
    def findings(self) -> Sequence[Finding]:
        return self.details.review.findings if self.details and self.details.review else ()

    @property
    def hazards(self) -> Sequence[Hazard]:
        return self.details.hazards if self.details else ()

    @property
    def ran_on(self) -> str:
        """Where a step ran: gpu or cpu. Any other result has nothing."""
        return str(self.data.get("ran_on", "")) if self.data else ""

    @property
    def function(self) -> Function | None:
        return self.subject if isinstance(self.subject, Function) else None

    @property
    def kernel(self) -> str | None:
        return self.subject.name

    @property
    def arch(self) -> Arch | None:
        return self.subject.arch

    @property
    def cuda(self) -> Version | None:
        return self.subject.cuda if isinstance(self.subject, Function) else None

    @property
    def why(self) -> str:
        return self.excuse or self.origin.why

    @property
    def is_bad(self) -> bool:
        return self.status is FAIL or self.status is ERROR

    @property
    def is_skipped(self) -> bool:
        """Whether it applies and yet was not checked."""
        return self.status is SKIPPED and self.applies

    def split_by_place(self) -> list[Result]:
        """A result for each line and cure among its findings, with the worst finding there."""
        if self.hazards:
            return [self.with_hazards([hazard]) for hazard in self.hazards]
        if not (self.details and self.details.review and self.findings[1:]):
            return [self]
        worst: dict[object, Finding] = {}
        for finding in self.findings:
            place = finding.source, finding.cure
            worst[place] = worst.get(place, finding).with_calls_of(finding)
        reviews = (self.details.review._replace(findings=[finding]) for finding in worst.values())
        return [replace(self, found=1, details=self.details._replace(review=r)) for r in reviews]

    def with_hazards(self, hazards: Sequence[Hazard]) -> Result:
        return replace(self, found=len(hazards), details=Details(hazards=hazards))

    @property
    def is_a_verdict(self) -> bool:
        """Whether something was checked to get it."""
        return self.status in (PASS, FAIL, WAIVED) and self.assertion is not Topic.UNCHECKED


@dataclass(frozen=True)
class Report:
    results: Sequence[Result] = ()
    warnings: Sequence[str] = ()
    tools: Mapping[str, str] = field(default_factory=dict)  # each one's version; the GPU's name
    lines: Mapping[SourceLine, str] = field(default_factory=dict)  # those that findings point at

    @cached_property
    def counts(self) -> Counter[Status]:
        return Counter(result.status for result in self.results)

    @cached_property
    def bad(self) -> list[Result]:
        return [result for result in self.results if result.is_bad]

    @cached_property
    def alerts(self) -> list[Result]:
        """Its failures, its errors and lint's hints, with a result for each place of a finding."""
        told = (r for r in self.results if r.is_bad or (r.status is PASS and r.findings))
        return [part for result in told for part in result.split_by_place()]

    @cached_property
    def exit_code(self) -> int:
        if self.counts[ERROR] or not any(result.is_a_verdict for result in self.results):
            return 2
        return 1 if self.counts[FAIL] else 0
