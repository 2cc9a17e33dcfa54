"""Running one check on one function."""

from __future__ import annotations

from collections.abc import Iterable

from sassprobe.errors import InputError
from sassprobe.isa.opcodes import group
from sassprobe.lint.findings import AssumedBlock, Finding, Heat, Remark, Review, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.prices import priced
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.instruction import INSTRUCTION_BYTES

CLEAN = Review()
_HARMLESS = ("CALL", "RET", "BRA", "BSSY", "BSYNC", "BMOV", "NOP", "LDL", "STL")


def review(check: Check, code: Inspection) -> Review:
    unit, is_wrong = code.function.unit, check.severity is Severity.WRONG
    if unit.is_debug and (not is_wrong or code.has("LD", "ST")):
        return Review(unknown=1, reason="it was built with -G")
    if is_wrong and (reason := _hidden_by_summaries(code)):
        return Review(unknown=1, reason=reason)
    remarks: list[Remark] = []
    try:
        remarks.extend(check.find(code))
    except InputError as error:
        remarks.append(Skip(str(error)))
    if not remarks:
        return CLEAN
    reasons = [remark.reason for remark in remarks if isinstance(remark, Skip)]
    blocks = (remark.block for remark in remarks if isinstance(remark, AssumedBlock))
    findings = [priced(check.name, r, code) for r in remarks if isinstance(r, Finding)]
    findings.sort(key=lambda finding: finding.rank)
    shown = findings if unit.has_lines else _joined(findings)
    return Review(shown, len(findings), len(reasons), next(iter(reasons), ""), next(blocks, None))


def _hidden_by_summaries(code: Inspection) -> str:
    """Why no path can be vouched for, if calls that were not expanded do more than compute."""
    try:
        numbers = code.body.graph.summarised_numbers if code.has("CALL") else ()
        for number in numbers:
            opcode = code.body.operations[number].opcode
            if opcode not in group("pure") and opcode not in _HARMLESS:
                code.body.graph.require_every_call(number * INSTRUCTION_BYTES)
    except InputError as error:
        return str(error)
    return ""


def _joined(findings: Iterable[Finding]) -> list[Finding]:
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(finding.cure if finding.addresses else finding.summary, []).append(finding)
    return [
        same[0]._replace(
            addresses=tuple(dict.fromkeys(a for f in same for a in f.addresses)),
            cycles=sum(f.cycles for f in same if f.heat is Heat.MAIN_LOOP) or same[0].cycles,
        )
        for same in alike.values()
    ]
