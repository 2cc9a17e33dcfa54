"""A check's report for people. It stays a few screens long, however much fails."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from sassprobe._files import display_path
from sassprobe.report.common import (
    Group,
    first_breaks,
    grouped,
    indented,
    place,
    plural,
    printable,
    severity,
    show_command,
    statement,
    subject,
    summary,
    table,
    without_commands,
)
from sassprobe.report.formats.text_passes import pass_lines
from sassprobe.report.skips import skips
from sassprobe.report.views import hazards
from sassprobe.results import FAIL, WAIVED, Asker, Quoted, Report, Result
from sassprobe.sass.names import shorten

_MOST_IN_FULL = 8  # functions; more are grouped
_MOST_GROUPS, _MOST_ILLUSTRATED, _MOST_INSTRUCTIONS, _MOST_LINES = 20, 4, 4, 40


def printed_in_full(report: Report, verbose: bool) -> list[Result]:
    """The failures whose evidence it will print, if they have any."""
    bad = [result for result in report.bad if not (result.findings or result.hazards)]
    blocks = _blocks(bad, merges_archs=not verbose)
    if verbose or len(blocks) <= _MOST_IN_FULL:
        return [r for block in blocks for r in block if r.function is block[0].function]
    return [group.worst for group in _most_telling(grouped(bad))[:_MOST_ILLUSTRATED]]


def render(report: Report, verbose: bool = False) -> Iterator[str]:
    return map(without_commands, _lines(report, verbose))


def _lines(report: Report, verbose: bool) -> Iterator[str]:
    lines = [
        *_capped([*pass_lines(report, verbose)], verbose, 10 * _MOST_LINES),
        *_capped([*_waived(report)], verbose),
        *_capped([f"SKIP {printable(line)}" for line in skips(report)], verbose),
    ]
    yield from lines
    faults = list(failures_and_hints(report, verbose))
    if lines and faults:
        yield ""
    yield from faults
    yield from _capped([printable(line) for line in first_breaks(report)], verbose)
    yield from _capped([f"warning: {printable(warning)}" for warning in report.warnings], verbose)
    yield summary(report)


def failures_and_hints(report: Report, verbose: bool = False) -> Iterator[str]:
    yield from failures([r for r in report.bad if not (r.findings or r.hazards)], verbose)
    yield from hazards.entries([r for r in report.bad if r.hazards], report.lines, verbose)
    if linted := [result for result in report.results if result.findings]:
        from sassprobe.report.views import lint

        yield from lint.findings(linted, report.lines, verbose)


def _capped(lines: list[str], verbose: bool, most: int = _MOST_LINES) -> list[str]:
    if verbose or len(lines) <= most:
        return lines
    rest = plural(len(lines) - most, "more line")
    return [*lines[:most], f"... and {rest}; --verbose prints them"]


def _waived(report: Report) -> Iterator[str]:
    counts = Counter(
        (r.target, r.assertion.text, r.why) for r in report.results if r.status is WAIVED
    )
    for (target, rule, why), count in counts.items():
        yield printable(f"WAIVED {target}  {rule}  ({count:,}): {why}")


def failures(bad: Sequence[Result], verbose: bool = False) -> Iterator[str]:
    blocks = _blocks(bad, merges_archs=not verbose)
    if verbose or len(blocks) <= _MOST_IN_FULL:
        for block in sorted(blocks, key=lambda block: min(map(severity, block))):
            yield from _function(block)
        return

    groups = grouped(bad)
    shown = _most_telling(groups)
    for group in shown:
        yield from _group(group)
    if hidden := len(bad) - sum(len(group.results) for group in shown):
        rest = plural(len(groups) - len(shown), "group")
        yield f"... and {hidden:,} more in {rest}; --format json lists all."
        totals = Counter(printable(result.assertion.text) for result in bad).most_common(
            _MOST_LINES
        )
        rows = [(f"{count:,}", rule) for rule, count in totals]
        yield from (f"  {line}" for line in table(rows, right=[0]))
        if any(result.rule for result in bad):
            yield (
                "To accept today's failures and gate only what gets worse: sassprobe baseline "
                "--help"
            )
        yield ""


def _blocks(bad: Sequence[Result], merges_archs: bool) -> list[list[Result]]:
    """A block for each function; archs that fail in the same words can share one."""
    functions: dict[object, list[Result]] = {}
    for result in bad:
        key = result.function or (result.target, result.kernel, result.origin, result.message)
        functions.setdefault((key, result.toolkit), []).append(result)
    blocks: dict[object, list[Result]] = {}
    for alike, results in functions.items():
        first = results[0]
        if merges_archs and first.function:
            said = tuple(
                (result.assertion.text, result.found, result.message) for result in results
            )
            alike = first.target, first.function.part, first.function.symbol, first.toolkit, said
        blocks.setdefault(alike, []).extend(results)
    return list(blocks.values())


def _most_telling(groups: Sequence[Group]) -> list[Group]:
    """Each rule's worst group, then each one's second worst, so that no rule drowns the others."""
    turns: Counter[str] = Counter()
    ranked = []
    for position, group in enumerate(groups):
        turns[group.worst.assertion.text] += 1
        ranked.append((turns[group.worst.assertion.text], position))
    return [groups[position] for position in sorted(p for _, p in sorted(ranked)[:_MOST_GROUPS])]


def _header(result: Result, about: str) -> str:
    function, where = result.function, place(result)
    if result.origin.asker is Asker.GATE and not (function and function.source):
        where = None  # the footer names the gate
    part = f" ({function.part})" if function and function.part else ""
    is_elsewhere = where and os.path.abspath(where.file) != os.path.abspath(result.target)
    parts = [
        f"{result.status.name} {result.target if is_elsewhere or not where else where}{part}",
        about,
        f"CUDA {result.cuda}" if result.cuda else "",
        f"({where})" if is_elsewhere else "",
    ]
    return printable("  ".join(filter(None, parts)))


def _function(results: Sequence[Result]) -> Iterator[str]:
    first = min(results, key=lambda result: result.status is FAIL)
    yield _header(first, Group(list(results)).title)
    said: set[str] = set()
    for result in results:
        if statement(result) not in said:
            said.add(statement(result))
            yield from _detail(result)
    yield from _footer(results)


def _group(group: Group) -> Iterator[str]:
    worst = group.worst
    yield _header(worst, group.title)
    if len(group.results) > 1 and worst.kernel:
        yield f"  the worst of {len(group.results):,}: {subject(worst)}"
    yield from _detail(worst)
    yield from _footer([worst], with_command=bool(worst.evidence) or len(worst.kernel or "") < 80)


def _detail(result: Result) -> Iterator[str]:
    remark, lines = result.evidence or ("", ())
    yield from indented(statement(result, remark))
    yield from (f"    {line}" for line in table(list(map(_row, lines[:_MOST_INSTRUCTIONS]))))
    if len(lines) > _MOST_INSTRUCTIONS:
        yield f"    ... and {len(lines) - _MOST_INSTRUCTIONS:,} more"


def _row(line: Quoted) -> list[str]:
    instruction, text = line.instruction, line.source_text
    source = instruction.source
    where = f"{os.path.basename(source.file)}:{source.line}" if source else ""
    if line.callee:
        where = f"in {shorten(line.callee, 40)}  {where}".rstrip()
    text = text if len(text) <= 60 else f"{text[:56]} ..."
    return [f"{instruction.address:#06x}", *map(printable, (str(instruction), where, text))]


def _footer(results: Sequence[Result], with_command: bool = True) -> Iterator[str]:
    first = results[0]
    for note in (first.function and first.function.notes) or ():
        yield f"  ptxas {printable(note)}"
    for asker, location, why in dict.fromkeys(result.origin for result in results):
        if asker is Asker.GATE and location:
            where = f"{display_path(location.file)}:{location.line}"
            yield printable(f"  why: {why} ({where})" if why else f"  gate: {where}")
    if first.function and with_command and os.path.exists(first.target):
        yield f"  see it: {show_command(first)}"
    yield ""
