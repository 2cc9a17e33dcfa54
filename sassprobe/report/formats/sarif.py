"""SARIF 2.1.0, within the limits of GitHub's code scanning."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from sassprobe import __version__
from sassprobe._files import encode
from sassprobe.catalogue.cures import cures
from sassprobe.lint.registry import all_checks
from sassprobe.report.common import Repository, clipped, in_full, plural, severity
from sassprobe.report.skips import skips
from sassprobe.results import ERROR, PASS, WAIVED, Assertion, Report, Result, Topic, Worse
from sassprobe.rules.assertions import Rule

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
MOST_RESULTS = 25_000  # the limit on rules is the same, and only those with a result are listed
_MOST_GZIPPED_BYTES = 9_000_000  # of 10 MB, since the upload adds fingerprints
_LONGEST_ID = 255
_LONGEST_DESCRIPTION = 1_000
_LONGEST_MESSAGE = 8_000  # text that repeats gzips to nothing, but the upload must still read it
_TOPICS = {
    Topic.INPUT: "Every target, rule and setting must be readable.",
    Topic.UNCHECKED: "All code in a target must have SASS that can be read.",
    Topic.BASELINE: "Every function must be comparable with its entry in the baseline.",
}


def _escaped(text: str) -> str:
    """Braces would be placeholders, and square brackets before a parenthesis a link."""
    for special in "[]" if "](" in text else "":
        text = text.replace(special, f"\\{special}")
    return text.replace("{", "{{").replace("}", "}}")


def _message(text: str, most: int = _LONGEST_MESSAGE) -> dict[str, str]:
    escaped = _escaped(clipped(text, most))
    return {"text": escaped if len(escaped) <= most else _escaped(clipped(text, most // 2))}


def _digest(text: str) -> str:
    return hashlib.sha256(encode(text)).hexdigest()[:32]


def _id(assertion: Assertion) -> str:
    text = assertion.text
    return text if len(text) <= _LONGEST_ID else f"{clipped(text, 200)} {_digest(text)}"


def _result(
    result: Result, rule_index: int, repository: Repository, seen: Counter[str]
) -> dict[str, Any]:
    path, line = repository.place(result)
    uri = ("file://" if os.path.isabs(path) else "") + quote(encode(path))
    location: dict[str, Any] = {
        "physicalLocation": {
            "artifactLocation": {"uri": uri},
            "region": {"startLine": max(line or 1, 1)},
        }
    }
    if result.kernel:
        location["logicalLocations"] = [{"fullyQualifiedName": result.kernel, "kind": "function"}]
    target = repository.path(result.target)
    identity = f"{target}\0{result.kernel}\0{result.arch}\0{result.assertion.text}"
    seen[identity] += 1  # consumers merge the alerts of one fingerprint
    identity += f"\0{seen[identity]}" if seen[identity] > 1 else ""
    return {
        "ruleId": _id(result.assertion),
        "ruleIndex": rule_index,
        "level": "note" if result.status is PASS else "error",
        "message": _message(in_full(result, repository.root)),
        "locations": [location],
        "partialFingerprints": {"sassprobe/v1": _digest(identity)},
    }


def _meaning(assertion: Assertion) -> tuple[str, str]:
    """What it asks for, and what to do about a failure."""
    if isinstance(assertion, Topic):
        return _TOPICS[assertion], "The alert says what could not be checked, and why."
    if isinstance(assertion, Worse):
        return (
            f"No function may be worse than in the baseline in this respect: {assertion.kind}.",
            "`sassprobe diff OLD NEW` shows the change. If it is meant, write the baseline again.",
        )
    if isinstance(assertion, Rule) and assertion.verb == "verify":
        return (
            "The optimised SASS must compute what the same PTX does under `ptxas -O0`.",
            "`sassprobe verify` writes a reproducer. Try a newer toolkit, or respell that line.",
        )
    if isinstance(assertion, Rule) and assertion.verb == "sanitize":
        return (
            "The launch must have no race, stray access, unwritten value, faulty barrier or trap.",
            "The alert names the threads and their lines, and what would order or bound them.",
        )
    return (
        f"This must hold for the compiled code: {assertion.text}",
        "`sassprobe show TARGET --kernel NAME` prints the SASS. If the failure is meant, change "
        "the rule or add a waiver to the configuration.",
    )


def _rule(assertion: Assertion) -> dict[str, Any]:
    check = assertion.text.removeprefix("lint ")
    if check in all_checks():
        full = all_checks()[check].reason.strip()
        short = full.partition("\n")[0]
        examples = [cure.after for cure in cures().values() if cure.check == check]
        plain = "\n\n".join([full, *(f"{about}\n{code}" for about, code in examples)])
        marked = "\n\n".join([full, *(f"{about}\n```cpp\n{code}\n```" for about, code in examples)])
        advice = {"text": _escaped(plain), "markdown": _escaped(marked)}
    else:
        short, (full, remedy) = assertion.text, _meaning(assertion)
        advice = _message(f"{full}\n\n{remedy}")
    return {
        "id": _id(assertion),
        "shortDescription": _message(short, _LONGEST_DESCRIPTION),
        "fullDescription": _message(full, _LONGEST_DESCRIPTION),
        "help": advice,
    }


def alerts_of(report: Report) -> list[Result]:
    """The worst first. GitHub ignores suppressions, so a waived failure would be an open alert."""
    return sorted(report.alerts, key=lambda result: (result.status is PASS, severity(result)))


def _notes(report: Report, left_out: int, unplaced: int) -> Iterator[tuple[str, str]]:
    see = "`--format json` lists all"
    if left_out:
        yield "warning", f"left out {plural(left_out, 'result')}, the mildest, to fit; {see}"
    if unplaced:
        why = "that would take too much disassembly"
        yield "warning", f"did not look up the source lines of {plural(unplaced, 'result')}: {why}"
    if waived := report.counts[WAIVED]:
        yield "note", f"left out {plural(waived, 'waived result')}; {see}"
    yield from (("warning", text) for text in report.warnings)
    yield from (("note", f"skipped: {line}") for line in skips(report))


def _document(report: Report, kept: Sequence[Result], left_out: int, repository: Repository) -> str:
    assertions = {result.assertion.text: result.assertion for result in kept}
    indices = {text: index for index, text in enumerate(assertions)}
    driver = {
        "name": "sassprobe",
        "version": __version__,
        "rules": list(map(_rule, assertions.values())),
    }
    notes = _notes(report, left_out, repository.unplaced)
    invocation = {
        "executionSuccessful": not report.counts[ERROR],
        "exitCode": report.exit_code,
        "toolExecutionNotifications": [{"level": n, "message": _message(t)} for n, t in notes],
    }
    seen: Counter[str] = Counter()
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "results": [
            _result(result, indices[result.assertion.text], repository, seen) for result in kept
        ],
        "properties": {"tools": report.tools},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def render(report: Report, alerts: Sequence[Result], repository: Repository) -> Iterator[str]:
    count = min(len(alerts), MOST_RESULTS)
    while True:
        document = _document(report, alerts[:count], len(alerts) - count, repository)
        size = len(zlib.compress(document.encode()))
        if size <= _MOST_GZIPPED_BYTES or count <= 1:
            break
        count = max(1, int(count * 0.95 * _MOST_GZIPPED_BYTES / size))
    yield document
