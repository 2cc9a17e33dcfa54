"""What a profile needs every instruction for: lint's findings, and the cycles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from sassprobe.analysis.body import Body
from sassprobe.compare import fences, main_loop
from sassprobe.compare.cycles import compare_cycles
from sassprobe.compare.kinds import Regression, Tolerance
from sassprobe.compare.parts import parts_of
from sassprobe.compare.profile import Profile
from sassprobe.compare.times import compare_times, why_not_timed
from sassprobe.errors import InputError
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity, all_checks
from sassprobe.lint.review import review

_DEEP_FIELDS = (
    "deep",
    "instructions",
    "checks",
    "findings",
    "undecided",
    "loop",
    "parts",
    "timing",
    "times",
    "launch",
)


@cache
def _checks() -> dict[str, Check]:
    """Remarks come only from compiling a source, so a binary could not be compared with it."""
    gated = {name: c for name, c in all_checks().items() if c.severity is not Severity.HINT}
    return {name: gated[name] for name in sorted(gated) if name != "compiler-remark"}


def deepened(profile: Profile, body: Body, for_format_2: bool = False) -> Profile:
    profile = replace(profile, deep=True, instructions=body.code.size(), checks=tuple(_checks()))
    code = Inspection(body)
    reviews = {name: review(check, code) for name, check in _checks().items()}
    findings = {name: found.total for name, found in reviews.items() if found.total}
    undecided = [name for name, found in reviews.items() if found.unknown]
    parts, cause = parts_of(body)
    try:
        main = body.loops.main if for_format_2 else None
        loop = main_loop.figures_of(body, main) if main else {}
    except InputError as error:
        loop, cause = main_loop.UNKNOWN, str(error)
    return replace(
        profile,
        findings=findings,
        undecided=undecided,
        loop=loop,
        parts=parts,
        timing=main_loop.timing_digest(body.function.timing),
        why_unpredicted=cause,
    )


def with_analysis_of(profile: Profile, same_code: Profile) -> Profile:
    """Unchanged code keeps its recorded figures, so that a newer sassprobe raises no alarm."""
    return replace(profile, **{name: getattr(same_code, name) for name in _DEEP_FIELDS})


def _risen(old: Profile, new: Profile, tolerance: Tolerance) -> list[str]:
    growth = max(1, new.instructions / max(1, old.instructions))  # as unrolling would bring
    return [
        check
        for check, count in new.findings.items()
        if count > round(old.findings.get(check, 0) * growth) + tolerance.lint
    ]


def _is_comparable(check: str, old: Profile) -> bool:
    """What a check could not decide before may have been there all along.

    A fault that is now certain fails even so.
    """
    return check in old.checks and (_is_for_wrong_code(check) or check not in old.undecided)


def _is_for_wrong_code(check: str) -> bool:
    return check in _checks() and _checks()[check].severity is Severity.WRONG


def risen_checks(old: Profile, new: Profile, tolerance: Tolerance) -> list[str]:
    return [check for check in _risen(old, new, tolerance) if _is_comparable(check, old)]


def new_findings(
    old: Profile, new: Profile, tolerance: Tolerance, only_wrong: bool = False
) -> Iterator[Regression]:
    risen = [
        f"{check} {old.findings.get(check, 0)} -> {new.findings[check]}"
        for check in risen_checks(old, new, tolerance)
        if _is_for_wrong_code(check) or not only_wrong
    ]
    if risen:
        yield Regression("lint", sum(new.findings.values()), f"lint finds {', '.join(risen)}")


def deep_regressions(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    yield from new_findings(old, new, tolerance)
    if (cycles := compare_cycles(old, new, tolerance)).is_worse:
        yield Regression("cycles", round(cycles.judged[0].cycles[1]), cycles.text)


def not_compared(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[str]:
    """What could have got worse unseen, between two deep profiles of different code."""
    unrecorded = [c for c in _risen(old, new, tolerance) if not _is_comparable(c, old)]
    undecided = [check for check in new.undecided if check not in old.undecided]
    if compare_times(old, new, tolerance):  # which has the last word on slow code
        unrecorded = list(filter(_is_for_wrong_code, unrecorded))
        undecided = list(filter(_is_for_wrong_code, undecided))
    else:
        yield from filter(None, [why_not_timed(old, new)])
        yield from compare_cycles(old, new, tolerance).doubts
    yield from fences.doubts(old, new)
    if unrecorded:
        yield f"lint finds {', '.join(unrecorded)}, which it had not decided for the old code"
    if undecided and old.format >= 3:
        yield f"lint can no longer decide {', '.join(undecided)}"
