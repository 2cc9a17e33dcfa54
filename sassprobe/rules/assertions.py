"""Rules, as the parser gives them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet, Version, VersionSet
from sassprobe.rules.bounds import Bound
from sassprobe.rules.launches import LaunchDescription
from sassprobe.rules.pattern import Pattern

AT_LEAST_ONE = Bound(">=", 1)
NONE = Bound("==", 0)
TIME_METRIC = "microseconds"
LAUNCHED_VERBS = ("sanitize", "verify")  # they run on the CPU, and may be given a launch


class Where(Enum):
    """Each kind of scope, with a {} for each of its patterns."""

    IN_LOOP = "in loop"
    OUTSIDE_LOOP = "outside loop"
    IN_LOOP_WITH = "in loop with {}"
    IN_MAIN_LOOP = "in main loop"
    BEFORE = "before {}"
    AFTER = "after {}"
    UNTIL = "after {} until {}"
    BETWEEN = "between {} and {}"


class Scope(NamedTuple):
    where: Where
    anchors: tuple[Pattern, ...] = ()

    def __str__(self) -> str:
        return self.where.value.format(*(anchor.canonical for anchor in self.anchors))


@dataclass(frozen=True)
class Conditions:
    archs: ArchSet | None = None
    cuda: VersionSet | None = None

    def __str__(self) -> str:
        parts = (("on", self.archs), ("cuda", self.cuda))
        return " ".join(f"{word} {value}" for word, value in parts if value)

    def unmet(self, arch: Arch, cuda: Version | None) -> str | None:
        """Why they do not apply to this code, or None if they do."""
        if self.archs and arch not in self.archs:
            return f"applies only on {self.archs}"
        if self.cuda and cuda is None:
            raise InputError(
                "the input does not say which CUDA version made it; drop the `cuda` condition"
            )
        if self.cuda and cuda and cuda not in self.cuda:
            return f"applies only to CUDA {self.cuda}"
        return None


@dataclass(frozen=True, eq=False)
class Rule:
    """`forbid` is a count of zero, and `every` a count of zero exceptions."""

    text: str
    verb: str
    bound: Bound
    pattern: Pattern | None = None
    required: Pattern | None = None  # what `every` wants of each match
    metric: str | None = None
    per: Pattern | None = None
    scopes: tuple[Scope, ...] = ()
    conditions: Conditions = Conditions()
    check: str = ""  # of lint; a rule without one stands for all
    is_named: bool = True  # false for a check that a bare `lint`, or a group, stands for
    group: str = ""  # of lint's checks, if the rule asked for one
    launch: LaunchDescription | None = None  # for `sanitize` and `verify`

    @property
    def runner(self) -> str:
        """The command that runs a launch on the CPU to decide it, unless the code alone does."""
        if self.metric == TIME_METRIC:
            return "time"
        return self.verb if self.verb in LAUNCHED_VERBS else ""

    @cached_property
    def assertion(self) -> str:
        """One spelling for all that mean the same, without the conditions. Baselines store it."""
        if self.verb == "lint":
            return f"lint {self.check or self.group}".rstrip()
        if self.runner:
            return self.text
        words = [self.verb, self.pattern.canonical if self.pattern else self.metric or ""]
        if self.required:
            words += ["is", self.required.canonical]
        if self.verb == "limit" or (self.verb == "expect" and self.bound != AT_LEAST_ONE):
            words.append(str(self.bound))
        if self.per:
            words += ["per", self.per.canonical]
        return " ".join([*words, *sorted(set(map(str, self.scopes)))])

    @property
    def canonical(self) -> str:
        return f"{self.assertion} {self.conditions}".rstrip()

    @cached_property
    def is_ban(self) -> bool:
        """Whether a single match breaks it."""
        allows_none_but_zero = self.bound in (NONE, Bound("<=", 0), Bound("<", 1))
        is_ratio = self.per is not None and self.bound.value > 0
        return self.pattern is not None and allows_none_but_zero and not is_ratio

    @cached_property
    def patterns(self) -> list[Pattern]:
        anchors = (anchor for scope in self.scopes for anchor in scope.anchors)
        return [pattern for pattern in (self.pattern, self.required, self.per, *anchors) if pattern]
