"""Listings beside their source, for reports to print. Getting one disassembles."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sassprobe._files import read_text
from sassprobe.binary.code import prefetch
from sassprobe.binary.scan import Demand
from sassprobe.errors import InputError, SassprobeError
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.reading import Loaded, Progress, no_progress
from sassprobe.loading.selection import Selection
from sassprobe.loading.survey import survey
from sassprobe.results import FAIL, Evidence, Quoted, Report, Result
from sassprobe.rules.evaluate import loops
from sassprobe.rules.evidence import counted, evidence_for
from sassprobe.sass.function import METRICS, Function, ListedCode
from sassprobe.sass.instruction import Instruction, Mnemonic, SourceLine
from sassprobe.toolkit.discover import Toolkit

# A binary's line table must not make us print just any file.
_SOURCE_FILE = re.compile(r"\.(cuh?|[ch](pp|xx|c|h)?|[it]pp|inl|inc|ptx|py)$", re.I)


@lru_cache(maxsize=64)
def _lines_of(file: str, _changed_ns: int) -> list[str]:
    try:
        return read_text(Path(file)).split("\n")
    except SassprobeError:
        return []


def source_text(source: SourceLine | None) -> str:
    if not (source and _SOURCE_FILE.search(source.file) and os.path.isfile(source.file)):
        return ""
    lines = _lines_of(source.file, os.stat(source.file).st_mtime_ns)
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
        if result.status is FAIL and result.rule and result.function
        if result.rule.metric in (None, "spills", "stack")
    ]
    prefetch(function.code for _, _, function in failures)
    illustrated = {}
    for result, rule, function in failures:
        try:
            remark, hits = evidence_for(rule, function.code)
        except SassprobeError:
            continue  # the verdict stands without its illustration
        illustrated[result] = replace(result, evidence=Evidence(remark, quoted(hits)))
    return replace(report, results=[illustrated.get(result, result) for result in report.results])


class Listing(NamedTuple):
    lines: Sequence[Quoted]
    in_loop: frozenset[int] | None  # addresses; None where the control flow is not known
    hits: dict[Result, list[int]]  # the addresses that each result counted


def listing_of(function: Function, results: Iterable[Result] = ()) -> Listing:
    instructions = function.code.listing()
    code = ListedCode(instructions, padded=False)
    try:
        in_loop = frozenset(filter(loops(code), (i.address for i in instructions)))
    except InputError:
        in_loop = None
    hits = {
        result: [hit.address for hit in counted(result.rule, code)]
        for result in results
        if result.rule and result.found is not None and (result.rule.pattern or result.is_bad)
    }
    return Listing(quoted(instructions), in_loop, hits)


def listings_of(functions: dict[Function, list[Result]]) -> dict[Function, Listing]:
    """Leaves out those that cannot be disassembled."""
    prefetch(function.code for function in functions)
    listings = {}
    for function, results in functions.items():
        try:
            listings[function] = listing_of(function, results)
        except SassprobeError:
            continue
    return listings


@dataclass(frozen=True, slots=True)
class Overview:
    target: str
    function: Function
    metrics: dict[str, int | None]
    census: Counter[Mnemonic]
    listing: Listing | None = None


def overviews(
    selection: Selection, most_listings: int, toolkit: Toolkit, progress: Progress = no_progress
) -> tuple[list[Overview], Report]:
    """They have their listings if there are no more than `most_listings`."""

    def look(loaded: Loaded) -> Overview:
        function = loaded.function
        metrics = {metric: function.metric(metric) for metric in METRICS}
        census = Counter(function.code.census(EVERYTHING))
        return Overview(loaded.request.label, function, metrics, census)

    found, report = survey(selection, Demand(EVERYTHING, spills=True), look, toolkit, progress)
    found.sort(key=lambda each: (each.target, each.function.name, each.function.arch))
    if len(found) <= most_listings:
        prefetch(each.function.code for each in found)
        found = [replace(each, listing=listing_of(each.function)) for each in found]
    return found, report
