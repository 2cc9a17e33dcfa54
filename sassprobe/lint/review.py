"""Running one check on one function."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from types import ModuleType

from sassprobe.errors import InputError
from sassprobe.isa.opcodes import group
from sassprobe.lint.findings import Finding, Heat, Review, Unknown
from sassprobe.lint.inspection import Inspection
from sassprobe.rules.lint_names import CHECKS, Gravity
from sassprobe.sass.instruction import INSTRUCTION_BYTES

CLEAN = Review()
_HARMLESS = ("CALL", "RET", "BRA", "BSSY", "BSYNC", "BMOV", "NOP", "LDL", "STL")


@cache
def _module(name: str) -> ModuleType:
    return import_module(f"sassprobe.lint.checks.{name.replace('-', '_')}")


def reason_for(name: str) -> str:
    """Its first line says what it finds."""
    return (_module(name).__doc__ or "").strip()


def review(name: str, code: Inspection) -> Review:
    unit = code.function.unit
    if unit.is_debug and (CHECKS[name] is not Gravity.WRONG or code.has("LD", "ST")):
        return Review(unknown=1, reason="it was built with -G")
    if CHECKS[name] is Gravity.WRONG and (reason := _hidden_by_summaries(code)):
        return Review(unknown=1, reason=reason)
    find: Callable[[Inspection], Iterable[Finding | Unknown]] = _module(name).find
    seen: list[Finding | Unknown] = []
    try:
        seen.extend(find(code))
    except InputError as error:
        seen.append(Unknown(str(error)))
    if not seen:
        return CLEAN
    unknown = [each for each in seen if isinstance(each, Unknown)]
    from sassprobe.lint.prices import priced  # only now, for a quick start

    findings = [priced(name, each, code) for each in seen if isinstance(each, Finding)]
    findings.sort(key=lambda finding: finding.rank)
    shown = findings if unit.has_lines else _joined(findings)
    return Review(shown, len(findings), len(unknown), unknown[0].reason if unknown else "")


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
