"""Quoting instructions beside their source, as the evidence for a failure."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from sassprobe._files import read_text
from sassprobe.analysis.body import Body
from sassprobe.binary.code import prefetch
from sassprobe.errors import SassprobeError
from sassprobe.results import FAIL, Evidence, Quoted, Report, Result
from sassprobe.rules.evaluate import body_for
from sassprobe.rules.evidence import evidence_for
from sassprobe.sass.calls import JoinedCode
from sassprobe.sass.instruction import Instruction, SourceLine
from sassprobe.targets.inline_code import LINES

# A binary's line table must not make us print just any file.
_SOURCE_FILE = re.compile(r"\.(cuh?|[ch](pp|xx|c|h)?|[it]pp|inl|inc|ptx|py)$", re.I)


@lru_cache(maxsize=64)
def _lines_of(file: str, _changed_ns: int) -> list[str]:
    try:
        return read_text(Path(file)).split("\n")
    except SassprobeError:
        return []


def lines_of(file: str) -> list[str]:
    """There are none unless it is a source that can be read."""
    if _SOURCE_FILE.search(file) and os.path.isfile(file):
        return _lines_of(file, os.stat(file).st_mtime_ns)
    return LINES.get(file, [])


def source_text(source: SourceLine | None) -> str:
    if source is None:
        return ""
    lines = lines_of(source.file)
    if not 0 < source.line <= len(lines):
        return ""
    # nvcc gives the last line of an asm statement, which holds only its operands.
    above = reversed(lines[max(0, source.line - 30) : source.line])
    text = next((line for line in above if not line.lstrip().startswith((":", '"'))), "")
    text = text if re.search(r"\basm\b", text) else lines[source.line - 1]
    return text.strip().expandtabs(2)


def quoted(instructions: Iterable[Instruction]) -> list[Quoted]:
    """An instruction has its source's text only where that differs from the previous one's."""
    lines, previous = [], None
    for instruction in instructions:
        source = instruction.source
        lines.append(Quoted(instruction, source_text(source) if source != previous else ""))
        previous = source
    return lines


def with_evidence(report: Report, chosen: Iterable[Result]) -> Report:
    """`chosen` are the few failures that will be printed in full."""
    failures = [
        (result, result.rule, result.function)
        for result in chosen
        if result.status is FAIL and result.rule and result.function and not result.ran_on
        if result.rule.metric in (None, "spills", "stack", "chain", "cycles") and not result.check
    ]
    prefetch(function.code for _, _, function in failures)
    illustrated = {}
    for result, rule, function in failures:
        body = Body(function)
        try:
            remark, hits = evidence_for(rule, body)
        except SassprobeError:
            continue  # the verdict stands without its illustration
        lines = quoted(hits)
        if isinstance(code := body_for(rule, body).code, JoinedCode):
            lines = [_at_home(line, code) for line in lines]
        illustrated[result] = replace(result, evidence=Evidence(remark, lines))
    results = [illustrated.get(result, result) for result in report.results]
    places = {f.source for result in results for f in result.findings if f.source}
    places |= {line for result in results for hazard in result.hazards for line in hazard.lines}
    return replace(report, results=results, lines={place: source_text(place) for place in places})


def _at_home(line: Quoted, code: JoinedCode) -> Quoted:
    function, address = code.home(line.instruction.address)
    callee = "" if function is code.functions[0] else function.name
    return Quoted(line.instruction._replace(address=address), line.source_text, callee)
