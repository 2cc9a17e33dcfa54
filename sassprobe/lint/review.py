"""Running one check on one function."""

from __future__ import annotations

from collections.abc import Iterable

from sassprobe.errors import InputError
from sassprobe.lint.findings import AssumedBlock, AssumedLayout, Finding, Remark, Review, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.sync.events import is_generic
from sassprobe.lint.worth import weighed
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import (
    Access,
    Arithmetic,
    Branch,
    Comparison,
    Convergence,
    Conversion,
    Flow,
    InstructionKind,
    Move,
    Other,
    Space,
    SpecialRead,
)

CLEAN = Review()


def review(check: Check, code: Inspection) -> Review:
    unit, is_wrong = code.function.unit, check.severity is Severity.WRONG
    if unit.is_debug and (not is_wrong or code.contains(is_generic)):
        return Review(unknown=1, reason="it was built with -G")
    remarks: list[Remark] = []
    try:
        if is_wrong:
            _require_every_call(code)
        remarks.extend(check.find(code))
    except InputError as error:
        remarks.append(Skip(str(error)))
    if not remarks:
        return CLEAN
    reasons = [remark.reason for remark in remarks if isinstance(remark, Skip)]
    blocks = (remark.block for remark in remarks if isinstance(remark, AssumedBlock))
    findings = [remark for remark in remarks if isinstance(remark, Finding)]
    findings = weighed(check, code, findings) if findings else []
    findings.sort(key=lambda finding: (finding.is_hint, finding.rank))
    shown = findings if unit.has_lines else _joined(findings)
    assumes_layout = any(isinstance(remark, AssumedLayout) for remark in remarks)
    reason, block = next(iter(reasons), ""), next(blocks, None)
    return Review(shown, len(findings), len(reasons), reason, block, assumes_layout)


def _require_every_call(code: Inspection) -> None:
    """No path can be vouched for if calls that were not expanded do more than compute."""
    if code.contains(lambda kind: isinstance(kind, Branch) and kind.flow is Flow.CALL):
        graph = code.body.graph
        for number in graph.summarised_numbers:
            if not _only_computes(code.body.operations[number].kind):
                graph.require_every_call(number * INSTRUCTION_BYTES)


def _only_computes(kind: InstructionKind) -> bool:
    if isinstance(kind, Access):
        return kind.space in (Space.LOCAL, Space.CONSTANT)
    if isinstance(kind, Branch):
        return kind.flow is not Flow.EXIT
    return isinstance(
        kind, Arithmetic | Comparison | Conversion | Move | SpecialRead | Convergence | Other
    )


def _joined(findings: Iterable[Finding]) -> list[Finding]:
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        kind = finding.cure, finding.fitting, finding.is_hint
        alike.setdefault(kind if finding.addresses else finding.summary, []).append(finding)
    return [
        same[0]._replace(
            addresses=tuple(dict.fromkeys(a for f in same for a in f.addresses)),
        )
        for same in alike.values()
    ]
