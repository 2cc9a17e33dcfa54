"""The line of the project that a failure is about, from the function's line table."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from sassprobe._files import holds_git, path_from
from sassprobe.analysis.body import Body
from sassprobe.binary.code import CubinCode, prefetch
from sassprobe.errors import SassprobeError
from sassprobe.results import FAIL, Result, Worse
from sassprobe.rules.assertions import Rule
from sassprobe.rules.evaluate import body_for
from sassprobe.rules.evidence import counted
from sassprobe.sass.calls import JoinedCode
from sassprobe.sass.function import Code, Function
from sassprobe.sass.instruction import Instruction, SourceLine

_MOST_INSTRUCTIONS = 1_000_000  # to disassemble for one report


def lines_at_fault(results: Iterable[Result], root: Path) -> tuple[dict[Result, SourceLine], int]:
    """Give the worst first. Also counts those that were left for want of time."""
    failures: dict[Function, list[Result]] = {}
    for result in results:
        is_about_code = result.status is FAIL and isinstance(result.assertion, Rule | Worse)
        function = result.function
        if function and function.unit.has_lines and (is_about_code or result.findings):
            failures.setdefault(function, []).append(result)
    affordable, codes = _affordable(failures)
    prefetch(codes)
    is_ours = cache(partial(_is_in_project, root))
    lines = {}
    for function in affordable:
        body = Body(function)
        for result in failures.pop(function):
            if line := _line_at_fault(result, body, is_ours):
                lines[result] = line
    return lines, sum(map(len, failures.values()))


def _affordable(failures: dict[Function, list[Result]]) -> tuple[list[Function], set[Code]]:
    functions, left = [], _MOST_INSTRUCTIONS
    codes: set[Code] = set()
    for function, results in failures.items():
        body = Body(function)
        seen = {body_for(result.rule, body).code for result in results if result.rule}
        callees = [f for code in seen if isinstance(code, JoinedCode) for f in code.functions]
        new = {f.code for f in (function, *callees) if f.code not in codes}
        cost = sum(code.size_bound() for code in new if isinstance(code, CubinCode))
        if cost <= left:
            functions.append(function)
            codes |= new
            left -= cost
    return functions, codes


def _is_in_project(root: Path, file: str) -> bool:
    """A submodule, a fetched dependency or an installed package is in no pull request's diff."""
    path = Path(path_from(root, file))
    if path.is_absolute() or "site-packages" in path.parts or not os.path.isfile(root / path):
        return False
    return not any(holds_git(root / folder) for folder in path.parents[:-1])


def _line_at_fault(result: Result, body: Body, is_ours: Callable[[str], bool]) -> SourceLine | None:
    try:
        return next((s for s in _suspects(result, body) if s.line and is_ours(s.file)), None)
    except SassprobeError:
        return None  # the verdict stands without its line


def _suspects(result: Result, body: Body) -> Iterator[SourceLine]:
    """The offending instructions' lines, then the loop's, then the function's."""
    seen = body_for(result.rule, body) if result.rule else body
    listing = seen.code.listing()
    if result.hazards:
        yield from result.hazards[0].lines
    elif result.findings:
        finding = result.findings[0]
        yield from filter(None, [finding.source])
        yield from _lines_at(listing, finding.addresses)
    elif result.rule and _found_too_much(result.rule, result.found or 0):
        for instruction in counted(result.rule, body):
            yield from _lines_of(instruction)
    if result.details and result.details.loop:
        yield from _lines_at(listing, [result.details.loop.closing])
    else:
        yield from _lines_at(body.code.listing(), _main_back_edge(body))
    if not body.function.source:  # else the report knows the function's line, or the directive's
        for instruction in body.code.listing():
            yield from reversed(_lines_of(instruction))


def _found_too_much(rule: Rule, found: float) -> bool:
    """Where there are too few, those that are there are not to blame."""
    has_instructions = rule.metric in (None, "spills", "stack", "chain", "cycles")
    return has_instructions and found > 0 and (rule.bound.holds(0) or found > rule.bound.value)


def _main_back_edge(body: Body) -> list[int]:
    try:
        main = body.loops.main
    except SassprobeError:
        return []  # the control flow is not known
    return [main.closing] if main else []


def _lines_at(listing: Sequence[Instruction], addresses: Iterable[int]) -> Iterator[SourceLine]:
    wanted = set(addresses)
    return (line for i in listing if i.address in wanted for line in _lines_of(i))


def _lines_of(instruction: Instruction) -> Sequence[SourceLine]:
    """The innermost first, but for CUDA's own headers, which may be installed in the project."""
    first = instruction.source
    return instruction.sources[instruction.sources.index(first) :] if first else ()
