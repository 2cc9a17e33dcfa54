"""SARIF 2.1.0, for code scanning. Waived failures are there as suppressed ones."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from sassprobe import __version__
from sassprobe._files import encode
from sassprobe.catalogue.cures import cures
from sassprobe.lint.review import reason_for
from sassprobe.report.common import in_full, place, severity, skips
from sassprobe.results import ERROR, PASS, WAIVED, Report, Result
from sassprobe.rules.lint_names import CHECKS


def _message(text: str) -> dict[str, str]:
    """Braces would be placeholders, and square brackets before a parenthesis a link."""
    for special in "[]" if "](" in text else "":
        text = text.replace(special, f"\\{special}")
    text = text.replace("{", "{{").replace("}", "}}")
    return {"text": text}


def _result(result: Result, rules: dict[str, int]) -> dict[str, Any]:
    where = place(result)
    path = where.file if where else result.target or "."
    uri = ("file://" if os.path.isabs(path) else "") + quote(encode(path))
    location: dict[str, Any] = {
        "physicalLocation": {
            "artifactLocation": {"uri": uri},
            "region": {"startLine": max(where.line, 1) if where else 1},
        }
    }
    if result.kernel:
        location["logicalLocations"] = [{"fullyQualifiedName": result.kernel, "kind": "function"}]
    identity = encode(f"{result.target}\0{result.kernel}\0{result.arch}\0{result.claim.text}")
    entry = {
        "ruleId": result.claim.text,
        "ruleIndex": rules.setdefault(result.claim.text, len(rules)),
        "level": "note" if result.status is PASS else "error",
        "message": _message(in_full(result)),
        "locations": [location],
        "partialFingerprints": {"sassprobe/v1": hashlib.sha256(identity).hexdigest()[:32]},
    }
    if result.status == WAIVED:
        entry["suppressions"] = [{"kind": "external", "justification": result.why}]
    return entry


def _rule(text: str) -> dict[str, Any]:
    check = text.removeprefix("lint ")
    if check not in CHECKS:
        return {"id": text, "shortDescription": _message(text)}
    reason = reason_for(check)
    examples = [cure.after for cure in cures().values() if cure.check == check]
    plain = "\n\n".join([reason, *(f"{about}\n{code}" for about, code in examples)])
    marked = "\n\n".join([reason, *(f"{about}\n```cpp\n{code}\n```" for about, code in examples)])
    return {
        "id": text,
        "shortDescription": _message(reason.partition("\n")[0]),
        "help": {"text": _message(plain)["text"], "markdown": _message(marked)["text"]},
    }


def _one_for_each_line(result: Result) -> list[Result]:
    if not (result.details and result.details.review and result.findings[1:]):
        return [result]
    review = result.details.review
    firsts = {finding.source: finding for finding in reversed(result.findings)}
    reviews = (review._replace(findings=[finding]) for finding in firsts.values())
    return [replace(result, found=1, details=result.details._replace(review=r)) for r in reviews]


def render(report: Report) -> Iterator[str]:
    rules: dict[str, int] = {}
    told = (r for r in report.results if r.is_bad or r.status is WAIVED or r.findings)
    found = sorted((part for result in told for part in _one_for_each_line(result)), key=severity)
    results = [_result(result, rules) for result in found]
    notes = [("warning", text) for text in report.warnings]
    notes += [("note", f"skipped: {line}") for line in skips(report)]
    driver = {
        "name": "sassprobe",
        "version": __version__,
        "rules": list(map(_rule, rules)),
    }
    invocation = {
        "executionSuccessful": not report.counts[ERROR],
        "exitCode": report.exit_code,
        "toolExecutionNotifications": [{"level": n, "message": _message(t)} for n, t in notes],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "results": results,
        "properties": {"tools": report.tools},
    }
    yield json.dumps({"version": "2.1.0", "runs": [run]})
