"""Waivers: failures that a project has looked at and accepts, each with its reason."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sassprobe._files import display_path
from sassprobe.compare.kinds import KINDS
from sassprobe.errors import InputError, did_you_mean
from sassprobe.lint.registry import check_named
from sassprobe.results import PASS, WAIVED, Absent, Asker, Result, Topic, Worse
from sassprobe.rules import hazards
from sassprobe.rules.assertions import LAUNCHED_VERBS, Conditions
from sassprobe.rules.grammar import parse_rule
from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.names import KernelFilter, KernelIndex
from sassprobe.targets.paths import Place, PlaceIndex


@dataclass(frozen=True, eq=False)
class Waiver:
    assertion: str  # in the one spelling of `Rule.assertion`
    kernels: KernelFilter
    targets: tuple[Place, ...]
    conditions: Conditions
    why: str
    location: SourceLine

    def meets_conditions(self, result: Result) -> bool:
        archs, versions = self.conditions.archs, self.conditions.cuda
        if archs and (result.arch is None or result.arch not in archs):
            return False
        if isinstance(result.subject, Absent) and result.subject.lacks_arch:  # noqa: SIM102
            # A waiver that was written for PTX-only code must not hide an arch that was dropped.
            if not (archs or self.kernels):
                return False
        return not versions or (result.cuda is not None and result.cuda in versions)


def waived_assertion(text: str, extra_opcodes: Sequence[str]) -> tuple[str, Conditions]:
    """What a waiver's `rule` names: a rule, a kind of regression or hazard, or unchecked code."""
    first, *rest = text.lower().split()
    if first == Topic.UNCHECKED.text and not rest:
        return first, Conditions()
    if first == Topic.BASELINE.text:
        kind = " ".join(rest)
        if kind not in KINDS:
            raise InputError(
                f"`baseline {kind}` is not a kind of regression{did_you_mean(kind, KINDS)} "
                f"The kinds are {', '.join(KINDS)}"
            )
        return Worse(kind).text, Conditions()
    if first == "sanitize" and rest[:1] and rest[0] in hazards.KINDS:
        return f"{first} {rest[0]}", parse_rule(" ".join([first, *rest[1:]])).conditions
    rule = parse_rule(text, extra_opcodes)
    return rule.assertion, rule.conditions


class _Waivers:
    """The waivers of one assertion, indexed by target and then by kernel."""

    def __init__(self, waivers: Sequence[Waiver]) -> None:
        self._anywhere = KernelIndex((w.kernels, w) for w in waivers if not w.targets)
        self._by_place = PlaceIndex((place, w) for w in waivers for place in w.targets)
        self._by_target: dict[str, KernelIndex[Waiver]] = {}

    def covering(self, result: Result) -> list[Waiver]:
        places = [result.target]
        if result.origin.asker is Asker.DIRECTIVE and result.origin.location:
            places.append(result.origin.location.file)  # it may be a header
        name = result.function.symbol if result.function else result.kernel
        found = self._anywhere.lookup(name)
        for place in places:
            if place not in self._by_target:
                placed = self._by_place.lookup(place)
                self._by_target[place] = KernelIndex((w.kernels, w) for w in placed)
            found += self._by_target[place].lookup(name)
        return [waiver for waiver in found if waiver.meets_conditions(result)]


def apply_waivers(
    results: Sequence[Result], waivers: Sequence[Waiver], is_whole_project: bool
) -> tuple[list[Result], list[str]]:
    """The results, and a warning for each stale waiver.

    A partial run calls a waiver stale only if it saw the waived rule pass and never fail.
    """
    by_assertion: dict[str, list[Waiver]] = {}
    for waiver in waivers:
        by_assertion.setdefault(waiver.assertion, []).append(waiver)
    indexed = {assertion: _Waivers(same) for assertion, same in by_assertion.items()}

    def waivers_of(assertion: str, result: Result) -> list[Waiver]:
        return indexed[assertion].covering(result) if assertion in indexed else []

    used: set[Waiver] = set()
    passed: set[Waiver] = set()
    outcomes = list(results)
    for number, result in enumerate(results if waivers else ()):
        covering = waivers_of(
            result.rule.assertion if result.rule else result.assertion.text, result
        )
        if result.rule and result.rule.verb in ("lint", *LAUNCHED_VERBS):  # the verb waives all
            covering += waivers_of(result.rule.verb, result)
        if result.check:
            covering += waivers_of(f"lint {check_named(result.check).severity.value}", result)
        if result.hazards and not covering:
            by_kind = {h.kind: waivers_of(f"sanitize {h.kind}", result) for h in result.hazards}
            covering = [waiver for same in by_kind.values() for waiver in same]
            if left := [hazard for hazard in result.hazards if not by_kind[hazard.kind]]:
                outcomes[number] = result.with_hazards(left)
                used.update(covering)
                continue
        if covering and (result.is_bad or result.findings):
            first = min(covering, key=lambda waiver: waiver.location)
            outcomes[number] = replace(result, status=WAIVED, excuse=first.why)
            used.update(covering)
        elif result.status is PASS:
            passed.update(covering)

    versions = {result.cuda for result in results if result.cuda} if waivers else set()
    warnings = []
    for waiver in waivers:
        cuda = waiver.conditions.cuda
        is_for_another_toolkit = cuda and not any(version in cuda for version in versions)
        if waiver not in used and not is_for_another_toolkit:  # noqa: SIM102
            if is_whole_project or waiver in passed:
                warnings.append(_stale(waiver, is_whole_project))
    return outcomes, warnings


def _stale(waiver: Waiver, is_whole_project: bool) -> str:
    place = f"{display_path(waiver.location.file)}:{waiver.location.line}"
    advice = "; remove it" if is_whole_project else " in this run"
    if any("*" in target.glob and "**" not in target.glob for target in waiver.targets):
        advice += " (in `targets`, * stays within one folder and ** crosses them)"
    return f"{place}: the waiver of `{waiver.assertion}` is stale: it waives nothing{advice}"
