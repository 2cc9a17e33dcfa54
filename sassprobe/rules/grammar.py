"""The parser of rules."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from sassprobe.errors import InputError, did_you_mean
from sassprobe.isa.arch import ArchSet, VersionSet
from sassprobe.lint.registry import GROUPS, all_checks, check_named
from sassprobe.rules.assertions import (
    AT_LEAST_ONE,
    LAUNCHED_VERBS,
    NONE,
    TIME_METRIC,
    Conditions,
    Rule,
    Scope,
    Where,
)
from sassprobe.rules.bounds import Bound
from sassprobe.rules.launches import LaunchDescription, PythonFunction, parse_launch_text
from sassprobe.rules.metrics import METRICS, SCOPED_METRICS
from sassprobe.rules.pattern import Pattern

_FORMS = {
    "expect": "expect PATTERN [OP N] [per PATTERN] [SCOPE...] [CONDITIONS]",
    "forbid": "forbid PATTERN [SCOPE...] [CONDITIONS]",
    "every": "every PATTERN is PATTERN [SCOPE...] [CONDITIONS]",
    "limit": "limit METRIC OP N [per PATTERN] [SCOPE...] [CONDITIONS]",
    "lint": "lint [wrong|slow|NAME] [CONDITIONS]",
    "sanitize": "sanitize with FILE.py:FUNC [CONDITIONS]",
    "verify": "verify [with FILE.py:FUNC] [CONDITIONS]",
}
VERBS = tuple(_FORMS)
_SCOPE_WORDS = ("in", "outside", "before", "after", "between")
_KEYWORDS = (*_SCOPE_WORDS, "is", "and", "per", "with", "until", "on", "cuda")
_TOKEN = re.compile(r"[=!<>]+|[][()|]|\s+|(?:\.!|[^][=!<>()|\s])+")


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

    def accept(self, word: str) -> bool:
        return self.peek() == word and bool(self.take(word))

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
        return Bound.parse(comparison, self.take(f"the number after {comparison}"))

    def scopes(self) -> tuple[Scope, ...]:
        scopes = []
        while self.peek() in _SCOPE_WORDS:
            scopes.append(self._scope(self.take("a scope").lower()))
        return tuple(scopes)

    def _scope(self, word: str) -> Scope:
        if word == "in" and self.accept("main"):
            self.require("loop")
            return Scope(Where.IN_MAIN_LOOP)
        if word in ("in", "outside"):
            self.require("loop")
            if word == "in" and self.accept("with"):
                return Scope(Where.IN_LOOP_WITH, (self.pattern(),))
            return Scope(Where.IN_LOOP if word == "in" else Where.OUTSIDE_LOOP)
        first = self.pattern()
        if word == "between":
            self.require("and")
            return Scope(Where.BETWEEN, (first, self.pattern()))
        if word == "after" and self.accept("until"):
            return Scope(Where.UNTIL, (first, self.pattern()))
        return Scope(Where.AFTER if word == "after" else Where.BEFORE, (first,))


def _split(text: str) -> list[str]:
    """Words and comparisons. Brackets, and spaces by a `|` or before a bracket, stay in a word."""
    words: list[str] = []
    depth, joins = 0, False
    for token in _TOKEN.findall(text):
        if depth:
            words[-1] += token
        elif token.isspace():
            continue
        elif words and (joins or token in "([|"):
            words[-1] += token
        else:
            words.append(token)
        depth += (token in "([") - (token in ")]")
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


def parse_rule(text: str, extra_opcodes: Collection[str] = (), folder: Path = Path()) -> Rule:
    """A file that the rule names is relative to `folder`."""
    text = " ".join(text.split())
    try:
        verb, _, rest = text.partition(" ")
        if verb.lower() in LAUNCHED_VERBS:
            return _launched(verb.lower(), rest, folder)
        if timed := re.fullmatch(rf"limit {TIME_METRIC}\b(.*)", text, re.I):
            return _timed(timed[1], folder)
        return _parse(text, _Words(text, extra_opcodes))
    except InputError as error:
        raise InputError(f"bad rule {text!r}: {error}") from None


def parse_rules(
    texts: Iterable[str], extra_opcodes: Collection[str] = (), folder: Path = Path()
) -> tuple[Rule, ...]:
    return with_each_check([parse_rule(text, extra_opcodes, folder) for text in texts])


def with_each_check(parsed: Collection[Rule]) -> tuple[Rule, ...]:
    """A bare `lint`, or a group, becomes a rule for each check that no other rule has."""
    named = {rule.check for rule in parsed if rule.conditions == Conditions()}
    rules: list[Rule] = []
    for rule in parsed:
        if rule.verb == "lint" and not rule.check:
            checks = (c for c in all_checks().values() if rule.group in ("", c.severity.value))
            names = [check.name for check in checks if check.name not in named]
            named.update(names if rule.conditions == Conditions() else ())
            rules += (replace(rule, text=f"lint {n}", check=n, is_named=False) for n in names)
        else:
            rules.append(rule)
    return tuple(rules)


def parse_counted(text: str, extra_opcodes: Collection[str] = ()) -> Rule:
    """A pattern and its scopes, without a verb."""
    words = _Words(text, extra_opcodes)
    pattern, scopes = words.pattern(), words.scopes()
    if words.rest():
        raise InputError(f"cannot read {words.rest()!r}; the form is `PATTERN [SCOPE...]`")
    return Rule(text, "expect", AT_LEAST_ONE, pattern, scopes=scopes)


def _lint(words: _Words) -> Rule:
    name, conditions = split_conditions(words.rest())
    if " " in name:
        raise InputError(f"cannot read {name!r}; the form is `{_FORMS['lint']}`")
    if (group := name.lower()) in GROUPS:
        return Rule(f"lint {group}", "lint", NONE, conditions=conditions, group=group)
    check = check_named(name).name if name else ""
    return Rule(f"lint {check}".rstrip(), "lint", NONE, conditions=conditions, check=check)


def launched_rule(verb: str, launch: LaunchDescription | None) -> Rule:
    """Without a launch, it takes its gate's."""
    text = f"{verb} with {launch}" if isinstance(launch, PythonFunction) else verb
    return Rule(text, verb, NONE, launch=launch)


def _launched(verb: str, rest: str, folder: Path) -> Rule:
    launch, conditions = split_conditions(rest)
    if launch and not launch.startswith(("with ", "--")):
        raise InputError(f"cannot read {launch!r}; the form is `{_FORMS[verb]}`")
    rule = launched_rule(verb, parse_launch_text(launch, folder) if launch else None)
    return replace(rule, conditions=conditions)


def _timed(rest: str, folder: Path) -> Rule:
    """Without a launch, it takes its gate's."""
    head, conditions = split_conditions(rest)
    match = re.fullmatch(r"([=!<>]+) ?(\S+)(?: (with .*|--.*))?", head)
    if not match:
        raise InputError(f"the form is `limit {TIME_METRIC} OP N with FILE.py:FUNC [CONDITIONS]`")
    bound = Bound.parse(match[1], match[2])
    if bound.comparison in ("==", "!=") or not bound.value:
        raise InputError("a time is an estimate; bound it by a number above 0, with <, <=, > or >=")
    launch = parse_launch_text(match[3], folder) if match[3] else None
    text = f"limit {TIME_METRIC} {bound} {match[3] or ''}".rstrip()
    return Rule(text, "limit", bound, metric=TIME_METRIC, conditions=conditions, launch=launch)


def _parse(text: str, words: _Words) -> Rule:
    verb = words.take("the rule").lower()
    if verb not in VERBS:
        raise InputError(
            f"{verb!r} starts no rule{did_you_mean(verb, VERBS)} "
            f"Rules start with {', '.join(VERBS)}"
        )
    if verb == "lint":
        return _lint(words)
    pattern = required = metric = None
    if verb == "limit":
        metric, bound = _metric(words)
    else:
        pattern = words.pattern()
        if verb == "every":
            words.require("is")
            required = words.pattern()
        bound = (words.bound() or AT_LEAST_ONE) if verb == "expect" else NONE
    per = words.pattern() if verb in ("expect", "limit") and words.accept("per") else None
    scopes = words.scopes()
    unread, conditions = split_conditions(words.rest())
    if unread:
        raise InputError(f"cannot read {unread!r}; the form is `{_FORMS[verb]}`")

    if bound == Bound(">=", 0):
        raise InputError("`>= 0` always holds, so it checks nothing")
    if not per and metric != "cycles" and not isinstance(bound.value, int):
        raise InputError(f"'{bound.value}' is not a whole number; only a ratio, with `per`, may be")
    if metric and scopes and metric not in SCOPED_METRICS:
        raise InputError(f"`{metric}` is of the whole function, and takes no scope")
    kinds = {scope.where for scope in scopes}
    if metric == "cycles" and Where.OUTSIDE_LOOP in kinds:
        raise InputError("`cycles` are those of a loop, as in `limit cycles <= 200 in main loop`")
    if Where.OUTSIDE_LOOP in kinds and kinds & {
        Where.IN_LOOP,
        Where.IN_LOOP_WITH,
        Where.IN_MAIN_LOOP,
    }:
        raise InputError("nothing is both in a loop and outside any, so it checks nothing")
    return Rule(text, verb, bound, pattern, required, metric, per, scopes, conditions)


def _metric(words: _Words) -> tuple[str, Bound]:
    metric = words.take("a metric").lower()
    if metric not in METRICS:
        names = (*METRICS, TIME_METRIC)
        raise InputError(
            f"there is no metric {metric!r}{did_you_mean(metric, names)} "
            f"The metrics are {', '.join(names)}"
        )
    bound = words.bound()
    if bound is None:
        raise InputError(f"a comparison is missing, as in `limit {metric} <= 64`")
    return metric, bound
