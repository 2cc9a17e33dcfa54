"""Rules, and the parser of their text."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from sassprobe.errors import InputError, did_you_mean
from sassprobe.isa.arch import Arch, ArchSet, Version, VersionSet
from sassprobe.isa.opcodes import FLOW, OpcodeSet, union
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.function import METRICS

VERBS = ("expect", "forbid", "every", "limit")
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_KEYWORDS = ("is", "in", "outside", "before", "after", "between", "and", "on", "cuda")


@dataclass(frozen=True)
class Bound:
    comparison: str
    value: int

    def __str__(self) -> str:
        return f"{self.comparison} {self.value}"

    def holds(self, found: float) -> bool:
        return _COMPARISONS[self.comparison](found, self.value)

    def distance(self, found: float) -> float:
        """How far a count is from holding, to tell a worse failure from a known one."""
        return 0 if self.holds(found) else abs(found - self.value) + ("=" not in self.comparison)


@dataclass(frozen=True)
class Scope:
    kind: str  # "in loop", "outside loop", "before", "after" or "between"
    anchors: tuple[Pattern, ...] = ()

    def __str__(self) -> str:
        return f"{self.kind} {' and '.join(a.canonical for a in self.anchors)}".rstrip()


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
    scope: Scope | None = None
    conditions: Conditions = Conditions()

    @cached_property
    def claim(self) -> str:
        """One spelling for all that mean the same, without the conditions."""
        words = [self.verb, self.pattern.canonical if self.pattern else self.metric]
        if self.required:
            words += ["is", self.required.canonical]
        if self.verb == "limit" or (self.verb == "expect" and self.bound != _AT_LEAST_ONE):
            words.append(str(self.bound))
        return " ".join(map(str, filter(None, (*words, self.scope))))

    @property
    def canonical(self) -> str:
        return f"{self.claim} {self.conditions}".rstrip()

    @cached_property
    def opcodes(self) -> OpcodeSet:
        """Every opcode that evaluating it may read."""
        if self.pattern is None:
            return METRICS[self.metric or ""]
        scope = [FLOW, *(anchor.opcodes for anchor in self.scope.anchors)] if self.scope else []
        return union([self.pattern.opcodes, *scope])


_AT_LEAST_ONE = Bound(">=", 1)
_NONE = Bound("==", 0)


class _Words:
    def __init__(self, text: str, extra_opcodes: Collection[str]) -> None:
        self._words = _split(text)
        self._extra = extra_opcodes

    def peek(self) -> str:
        return self._words[0].lower() if self._words else ""

    def take(self, what: str) -> str:
        if not self._words:
            raise InputError(f"{what} is missing")
        return self._words.pop(0)

    def require(self, word: str) -> None:
        if (found := self.take(f"`{word}`")).lower() != word:
            raise InputError(f"expected `{word}`, not {found!r}")

    def rest(self) -> str:
        return " ".join(self._words)

    def pattern(self) -> Pattern:
        if self.peek() in _KEYWORDS:
            raise InputError(f"a pattern is missing before `{self.peek()}`")
        return Pattern(self.take("a pattern"), self._extra)

    def bound(self) -> Bound | None:
        if not self.peek() or self.peek()[0] not in "=!<>":
            return None
        comparison = self.take("a comparison")
        if comparison not in _COMPARISONS:
            raise InputError(f"{comparison!r} is not one of {' '.join(_COMPARISONS)}")
        number = self.take(f"the number after {comparison}")
        if not re.fullmatch(r"\d{1,18}", number, re.A):
            raise InputError(f"{number!r} is not a whole number")
        return Bound(comparison, int(number))

    def scope(self) -> Scope | None:
        kind = self.peek()
        if kind not in ("in", "outside", "before", "after", "between"):
            return None
        self.take("a scope")
        if kind in ("in", "outside"):
            self.require("loop")
            return Scope(f"{kind} loop")
        anchors = [self.pattern()]
        if kind == "between":
            self.require("and")
            anchors.append(self.pattern())
        return Scope(kind, tuple(anchors))


def _split(text: str) -> list[str]:
    """Words and comparisons. Brackets, and spaces around `|` or before `(`, stay in their word."""
    words: list[str] = []
    depth, joins = 0, False
    for token in re.findall(r"[=!<>]+|[()|]|\s+|[^=!<>()|\s]+", text):
        if depth:
            words[-1] += token
        elif token.isspace():
            continue
        elif words and (joins or token in "(|"):
            words[-1] += token
        else:
            words.append(token)
        depth += (token == "(") - (token == ")")
        joins = token == "|" and not depth
        if depth < 0:
            break
    if depth:
        raise InputError("its brackets do not pair up")
    return words


def split_conditions(text: str) -> tuple[str, Conditions]:
    """Cut `on ...` and `cuda ...` off the end of a directive."""
    head, *tail = re.split(r"(?:^|\s)(on|cuda)(?=\s|$)", text, flags=re.I)
    values = {word.lower(): value for word, value in zip(tail[::2], tail[1::2], strict=True)}
    if len(values) * 2 != len(tail):
        raise InputError("a condition is given twice; list its values with commas")
    return head.strip(), Conditions(
        ArchSet.parse(values["on"]) if "on" in values else None,
        VersionSet.parse(values["cuda"]) if "cuda" in values else None,
    )


def parse_rule(text: str, extra_opcodes: Collection[str] = ()) -> Rule:
    text = " ".join(text.split())
    try:
        return _parse(text, _Words(text, extra_opcodes))
    except InputError as error:
        raise InputError(f"bad rule {text!r}: {error}") from None


def _parse(text: str, words: _Words) -> Rule:
    verb = words.take("the rule").lower()
    pattern = required = metric = scope = None
    if verb == "limit":
        metric = words.take("a metric").lower()
        if metric not in METRICS:
            raise InputError(
                f"there is no metric {metric!r}{did_you_mean(metric, METRICS)} "
                f"The metrics are {', '.join(METRICS)}"
            )
        bound = words.bound()
        if bound is None:
            raise InputError(f"a comparison is missing, as in `limit {metric} <= 64`")
    elif verb in VERBS:
        pattern = words.pattern()
        if verb == "every":
            words.require("is")
            required = words.pattern()
        bound = (words.bound() or _AT_LEAST_ONE) if verb == "expect" else _NONE
        scope = words.scope()
    else:
        raise InputError(
            f"{verb!r} starts no rule{did_you_mean(verb, VERBS)} "
            f"Rules start with {', '.join(VERBS)}"
        )
    if bound == Bound(">=", 0):
        raise InputError("`>= 0` always holds, so it checks nothing")
    unread, conditions = split_conditions(words.rest())
    if unread:
        raise InputError(f"cannot read {unread!r}; the form is `{_FORMS[verb]}`")
    return Rule(text, verb, bound, pattern, required, metric, scope, conditions)


_FORMS = {
    "expect": "expect PATTERN [OP N] [SCOPE] [CONDITIONS]",
    "forbid": "forbid PATTERN [SCOPE] [CONDITIONS]",
    "every": "every PATTERN is PATTERN [SCOPE] [CONDITIONS]",
    "limit": "limit METRIC OP N [CONDITIONS]",
}
