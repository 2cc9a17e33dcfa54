"""A check's report for programs."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from sassprobe._files import display_path
from sassprobe.lint.findings import Finding
from sassprobe.lint.registry import severity_of
from sassprobe.report.common import statement
from sassprobe.report.findings import advice_for, cure_for, source_of
from sassprobe.results import Details, Report, Result, Status
from sassprobe.rules.hazards import Hazard, Party
from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.names import split_variant

SCHEMA = 1


def _loop_object(details: Details) -> dict[str, Any]:
    assert details.loop
    source = details.loop_source
    line = f"{display_path(source.file)}:{source.line}" if source else None
    return {"address": details.loop.address, "source": line}


def _finding_object(result: Result, finding: Finding) -> dict[str, Any]:
    source = source_of(result, finding)
    callers = dict.fromkeys(line for chain in finding.calls for line in chain)
    return {
        "group": severity_of(result.check, finding).value,
        "summary": finding.summary,
        "hint_reason": finding.hint_reason or None,
        "where": finding.heat.name.lower().replace("_", " "),
        "cycles": finding.cycles or None,
        "share": finding.share and round(finding.share, 4),
        "addresses": finding.addresses,
        **_line_object(source),
        "callers": list(map(_line_object, callers)),
        "related": [_line_object(line) for mention in finding.mentions for line in mention.lines],
        "cure": advice_for(finding),
        "code": cure_for(finding).code,
    }


def _line_object(source: SourceLine | None) -> dict[str, Any]:
    return {"file": source and display_path(source.file), "line": source and source.line}


def _party_object(party: Party) -> dict[str, Any]:
    return {
        "action": party.verb,
        "thread": party.thread,
        "block": party.block,
        "address": party.address,
        "instruction": party.instruction,
        **_line_object(next(iter(party.sources), None)),
        "callers": list(map(_line_object, party.sources[1:])),
    }


def _hazard_object(hazard: Hazard) -> dict[str, Any]:
    return {
        "kind": hazard.kind,
        "summary": hazard.summary,
        **_line_object(next(iter(hazard.lines), None)),
        "accesses": list(map(_party_object, hazard.parties)),
        "cure": hazard.cure,
        "times": hazard.times,
        "problem": hazard.problem or None,
    }


def _details_object(result: Result, details: Details) -> dict[str, Any]:
    return {
        "loop": details.loop and _loop_object(details),
        "assumed_block": details.assumed_block,
        "assumed_layout": "dense" if result.assumes_layout else None,
        "cycles": details.cycles and details.cycles._asdict(),
        "findings": [_finding_object(result, finding) for finding in result.findings],
        "not_analysed": details.review and details.review.unknown,
    }


def result_object(result: Result) -> dict[str, Any]:
    function, location, arch = result.function, result.origin.location, result.arch
    kernel, variant = split_variant(result.kernel or "")
    has_findings = result.findings or result.hazards
    optional = {
        "symbol": function and split_variant(function.symbol)[0],
        "variant": variant,
        "assembled": function and function.assembled,
        "part": function and function.part,
        "cuda": function and function.cuda and str(function.cuda),
        "message": statement(result).partition(": ")[2] if has_findings else result.message,
        "why": result.why,
        "file": location and display_path(location.file),
        "line": location and location.line,
        "notes": function and result.is_bad and function.notes,
        "data": result.data,
    }
    if result.details:
        optional |= _details_object(result, result.details)
    sanitized = {}
    if result.rule and result.rule.verb == "sanitize":
        sanitized["findings"] = list(map(_hazard_object, result.hazards))
    return {
        "target": result.target,
        "kernel": kernel or None,
        "arch": str(arch) if arch else None,
        "rule": result.assertion.text,
        "status": result.status.value,
        "found": result.found,
        **{key: value for key, value in optional.items() if value},
        **sanitized,
    }


def render(report: Report) -> Iterator[str]:
    """One result to a line, so that neither we nor `grep` need hold them all."""
    counts = report.counts
    head = {
        "schema": SCHEMA,
        "exit_code": report.exit_code,
        "counts": {status.value: counts[status] for status in Status},
        "tools": report.tools,
        "warnings": report.warnings,
    }
    yield json.dumps(head)[:-1] + ', "results": ['
    last = len(report.results) - 1
    for number, result in enumerate(report.results):
        yield json.dumps(result_object(result)) + ("," if number < last else "")
    yield "]}"


def document(**content: Any) -> Iterator[str]:
    """What the other commands print."""
    yield json.dumps({"schema": SCHEMA, **content}, indent=1)
