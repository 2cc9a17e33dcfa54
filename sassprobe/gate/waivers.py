"""Waivers: failures that a project has looked at and accepts, each with its reason."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from sassprobe._files import display_path
from sassprobe.compare.regressions import KINDS
from sassprobe.errors import InputError, did_you_mean
from sassprobe.results import BASELINE, PASS, UNCHECKED, WAIVED, Report, Result
from sassprobe.rules.grammar import Conditions, parse_rule
from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.names import KernelFilter, glob_regex


@dataclass(frozen=True, eq=False)
class Waiver:
    claim: str
    kernels: KernelFilter
    targets: tuple[str, ...]
    conditions: Conditions
    why: str
    location: SourceLine

    def covers(self, result: Result) -> bool:
        name = result.function.symbol if result.function else result.kernel
        archs, versions = self.conditions.archs, self.conditions.cuda
        return (
            (self.kernels.matches(name) if name else not self.kernels)
            and (not archs or (result.arch is not None and result.arch in archs))
            and (not versions or (result.cuda is not None and result.cuda in versions))
            and (not self.targets or any(_is_within(result.target, t) for t in self.targets))
        )


def _is_within(target: str, glob: str) -> bool:
    path = os.path.abspath(target)
    return path.startswith(f"{glob}/") or bool(glob_regex(glob).fullmatch(path))


def waived_claim(text: str, extra_opcodes: Sequence[str]) -> tuple[str, Conditions]:
    """What a waiver's `rule` names: a rule, a kind of regression, or unchecked code."""
    words = text.lower().split()
    if words == [UNCHECKED]:
        return UNCHECKED, Conditions()
    if words[0] == BASELINE:
        kind = " ".join(words[1:])
        if kind not in KINDS:
            raise InputError(
                f"`baseline {kind}` is not a kind of regression{did_you_mean(kind, KINDS)} "
                f"The kinds are {', '.join(KINDS)}"
            )
        return f"{BASELINE} {kind}", Conditions()
    rule = parse_rule(text, extra_opcodes)
    return rule.claim, rule.conditions


def apply_waivers(report: Report, waivers: Sequence[Waiver], is_whole_project: bool) -> None:
    """A partial run calls a waiver stale only if it saw the waived rule pass and never fail."""
    by_claim: dict[str, list[Waiver]] = {}
    for waiver in waivers:
        by_claim.setdefault(waiver.claim, []).append(waiver)
    used: set[Waiver] = set()
    passed: set[Waiver] = set()
    for result in report.results if waivers else ():
        candidates = by_claim.get(result.claim.claim if result.claim else result.rule, ())
        covering = [waiver for waiver in candidates if waiver.covers(result)]
        if covering and result.is_bad:
            result.status, result.why = WAIVED, covering[0].why
            used.update(covering)
        elif result.status == PASS:
            passed.update(covering)
    versions = {result.cuda for result in report.results if result.cuda}
    for waiver in waivers:
        other_toolkit = waiver.conditions.cuda and not any(
            v in waiver.conditions.cuda for v in versions
        )
        if waiver not in used and not other_toolkit and (is_whole_project or waiver in passed):
            place = f"{display_path(waiver.location.file)}:{waiver.location.line}"
            advice = "; remove it" if is_whole_project else " in this run"
            report.warn(
                f"{place}: the waiver of `{waiver.claim}` is stale: it waives nothing{advice}"
            )
