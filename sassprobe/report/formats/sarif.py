"""SARIF 2.1.0, for code scanning. Waived failures are there as suppressed ones."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from sassprobe import __version__
from sassprobe._files import encode
from sassprobe.report.common import in_full, place, severity, skips
from sassprobe.results import ERROR, WAIVED, Report, Result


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
        "level": "error",
        "message": _message(in_full(result)),
        "locations": [location],
        "partialFingerprints": {"sassprobe/v1": hashlib.sha256(identity).hexdigest()[:32]},
    }
    if result.status == WAIVED:
        entry["suppressions"] = [{"kind": "external", "justification": result.why}]
    return entry


def render(report: Report) -> Iterator[str]:
    rules: dict[str, int] = {}
    found = sorted((r for r in report.results if r.is_bad or r.status == WAIVED), key=severity)
    results = [_result(result, rules) for result in found]
    notes = [("warning", text) for text in report.warnings]
    notes += [("note", f"skipped: {line}") for line in skips(report)]
    driver = {
        "name": "sassprobe",
        "version": __version__,
        "rules": [{"id": rule, "shortDescription": _message(rule)} for rule in rules],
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
