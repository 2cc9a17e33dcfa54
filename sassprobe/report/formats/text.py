"""A check's report for people. It stays a few screens long, however much fails."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sassprobe._files import display_path
from sassprobe.report.common import (
    Group,
    first_breaks,
    gather_evidence,
    grouped,
    place,
    plural,
    printable,
    severity,
    show_command,
    skips,
    source_text,
    statement,
    subject,
    summary,
    table,
)
from sassprobe.results import BASELINE, FAIL, PASS, WAIVED, Report, Result
from sassprobe.rules.evidence import Evidence
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.names import shorten

_MOST_IN_FULL = 8  # functions; more are grouped
_MOST_GROUPS, _MOST_ILLUSTRATED, _MOST_INSTRUCTIONS, _MOST_LINES = 20, 4, 4, 40


def render(report: Report, verbose: bool = False, illustrated: bool = True) -> Iterator[str]:
    lines = [
        *_capped([*_passes(report, verbose)], verbose, 10 * _MOST_LINES),
        *_capped([*_waived(report)], verbose),
        *_capped([f"SKIP {printable(line)}" for line in skips(report)], verbose),
    ]
    yield from lines
    if lines and any(result.is_bad for result in report.results):
        yield ""
    yield from failures(
        [result for result in report.results if result.is_bad], verbose, illustrated
    )
    yield from _capped([printable(line) for line in first_breaks(report)], verbose)
    yield from _capped([f"warning: {printable(warning)}" for warning in report.warnings], verbose)
    yield summary(report)


def _capped(lines: list[str], verbose: bool, most: int = _MOST_LINES) -> list[str]:
    if verbose or len(lines) <= most:
        return lines
    return [
        *lines[:most],
        f"... and {plural(len(lines) - most, 'more line')}; --verbose prints them",
    ]


def _indented(text: str, indent: str = "  ") -> Iterator[str]:
    first, *rest = text.split("\n")
    yield indent + printable(first)
    yield from (f"{indent}  {printable(line.expandtabs())}" for line in rest)


def _archs(results: Sequence[Result]) -> str:
    return " ".join(map(str, sorted({result.arch for result in results if result.arch})))


def _passes(report: Report, verbose: bool) -> Iterator[str]:
    """A probe gets its rules and the archs where each holds; a rule on a binary gets a count."""
    probes: dict[tuple[str, str], dict[str, list[Result]]] = {}
    rules: dict[tuple[str, str], list[Result]] = {}
    for result in report.results:
        if result.status == PASS and result.location and not result.location.file.endswith(".toml"):
            own = probes.setdefault((result.target, result.kernel or ""), {})
            own.setdefault(result.rule, []).append(result)
        elif result.status == PASS:
            rules.setdefault((result.target, result.rule), []).append(result)
    is_brief = len(probes) > _MOST_LINES and not verbose
    failing = {(result.target, result.kernel or "") for result in report.results if result.is_bad}
    files = Counter(target for target, _ in probes.keys() | failing)
    whole = Counter(target for target, _ in probes.keys() - failing)
    previous = None
    for (target, kernel), own in sorted(probes.items(), key=lambda item: _first_line(item[1])):
        if not is_brief:
            rest = "  (apart from what fails below)" * ((target, kernel) in failing)
            yield printable(f"PASS {target}  {shorten(kernel)}{rest}")
        elif target != previous:
            some = f"{whole[target]} of " * (whole[target] < files[target])
            yield printable(f"PASS {target}  {some}{plural(files[target], 'probe')}")
        previous = target
        static = [
            (printable(rule), _archs(results)) for rule, results in own.items() if results[0].claim
        ]
        yield from (f"  {line}" for line in table(static) if not is_brief)
        for result in (r for results in own.values() for r in results if not r.claim):
            if not is_brief:
                yield from _indented(statement(result))
            elif result.message and not result.rule.lower().startswith("equals"):
                yield from _indented(f"{shorten(kernel)}  {statement(result)}")
    for (target, rule), results in rules.items():
        what = "nothing got worse" if rule == BASELINE else rule
        yield printable(
            f"PASS {target}  {what}  {plural(len(results), 'function')}  {_archs(results)}"
        )


def _first_line(rules: Mapping[str, Sequence[Result]]) -> tuple[str, int]:
    return min(result.location or ("", 0) for results in rules.values() for result in results)


def _waived(report: Report) -> Iterator[str]:
    counts = Counter((r.target, r.rule, r.why) for r in report.results if r.status == WAIVED)
    for (target, rule, why), count in counts.items():
        yield printable(f"WAIVED {target}  {rule}  ({count:,}): {why}")


def failures(
    bad: Sequence[Result], verbose: bool = False, illustrated: bool = True
) -> Iterator[str]:
    blocks = _blocks(bad, merges_archs=not verbose)
    if verbose or len(blocks) <= _MOST_IN_FULL:
        firsts = [r for own in blocks for r in own if r.function is own[0].function]
        evidence = gather_evidence(firsts) if illustrated else {}
        for own in sorted(blocks, key=lambda own: min(map(severity, own))):
            yield from _function(own, evidence)
        return
    groups = grouped(bad)
    shown = _most_telling(groups)
    evidence = gather_evidence([g.worst for g in shown[:_MOST_ILLUSTRATED]]) if illustrated else {}
    for group in shown:
        yield from _group(group, evidence)
    if hidden := len(bad) - sum(len(group.results) for group in shown):
        yield (
            f"... and {hidden:,} more in {plural(len(groups) - len(shown), 'group')}; --format "
            "json lists all."
        )
        totals = Counter(printable(result.rule) for result in bad).most_common(_MOST_LINES)
        yield from (
            f"  {line}" for line in table([(f"{n:,}", rule) for rule, n in totals], right=[0])
        )
        if any(result.claim for result in bad):
            yield (
                "To accept today's failures and gate only what gets worse: sassprobe baseline "
                "--help"
            )
        yield ""


def _blocks(bad: Sequence[Result], merges_archs: bool) -> list[list[Result]]:
    """A block for each function; archs that fail in the same words can share one."""
    functions: dict[object, list[Result]] = {}
    for result in bad:
        key = result.function or (result.target, result.kernel, result.location, result.message)
        functions.setdefault((key, result.toolkit), []).append(result)
    blocks: dict[object, list[Result]] = {}
    for alike, own in functions.items():
        if merges_archs and (function := own[0].function):
            said = tuple((result.rule, result.found, result.message) for result in own)
            alike = own[0].target, function.part, function.symbol, own[0].toolkit, said
        blocks.setdefault(alike, []).extend(own)
    return list(blocks.values())


def _most_telling(groups: Sequence[Group]) -> list[Group]:
    """Each rule's worst group, then each one's second worst, so that no rule drowns the others."""
    turns: Counter[str] = Counter()
    ranked = []
    for position, group in enumerate(groups):
        turns[group.worst.rule] += 1
        ranked.append((turns[group.worst.rule], position))
    return [groups[position] for position in sorted(p for _, p in sorted(ranked)[:_MOST_GROUPS])]


def _header(result: Result, about: str) -> str:
    function, where = result.function, place(result)
    where = where if where and not where.file.endswith(".toml") else None
    part = f" ({function.part})" if function and function.part else ""
    is_elsewhere = where and os.path.abspath(where.file) != os.path.abspath(result.target)
    parts = [
        f"{result.status.upper()} {result.target + part if is_elsewhere or not where else where}",
        about,
        f"CUDA {result.cuda}" if result.cuda else "",
        f"({where})" if is_elsewhere else "",
    ]
    return printable("  ".join(filter(None, parts)))


def _function(results: Sequence[Result], evidence: Mapping[Result, Evidence]) -> Iterator[str]:
    first = min(results, key=lambda result: result.status == FAIL)
    yield _header(first, Group(list(results)).title)
    said: set[str] = set()
    for result in results:
        if statement(result) not in said:
            said.add(statement(result))
            yield from _detail(result, evidence.get(result))
    yield from _footer(results)


def _group(group: Group, evidence: Mapping[Result, Evidence]) -> Iterator[str]:
    worst = group.worst
    yield _header(worst, group.title)
    if len(group.results) > 1 and worst.kernel:
        yield f"  the worst of {len(group.results):,}: {subject(worst)}"
    yield from _detail(worst, evidence.get(worst))
    yield from _footer([worst], with_command=worst in evidence or len(worst.kernel or "") < 80)


def _detail(result: Result, evidence: Evidence | None) -> Iterator[str]:
    yield from _indented(statement(result, evidence.remark if evidence else ""))
    instructions = evidence.instructions if evidence else ()
    yield from (f"    {line}" for line in _instruction_lines(instructions[:_MOST_INSTRUCTIONS]))
    if len(instructions) > _MOST_INSTRUCTIONS:
        yield f"    ... and {len(instructions) - _MOST_INSTRUCTIONS:,} more"


def _instruction_lines(instructions: Sequence[Instruction]) -> list[str]:
    rows, previous = [], None
    for instruction in instructions:
        source = instruction.source
        where = f"{os.path.basename(source.file)}:{source.line}" if source else ""
        text = source_text(source) if source and source != previous else ""
        text = text if len(text) <= 60 else f"{text[:56]} ..."
        rows.append(
            (f"{instruction.address:#06x}", printable(str(instruction)), printable(where), text)
        )
        previous = source
    return table(rows)


def _footer(results: Sequence[Result], with_command: bool = True) -> Iterator[str]:
    first = results[0]
    for note in first.function.notes if first.function else ():
        yield f"  ptxas {printable(note)}"
    gates = {r.location: r.why for r in results if r.location and r.location.file.endswith(".toml")}
    for location, why in gates.items():
        where = f"{display_path(location.file)}:{location.line}"
        yield printable(f"  why: {why} ({where})" if why else f"  gate: {where}")
    if first.function and with_command and os.path.exists(first.target):
        yield f"  see it: {show_command(first)}"
    yield ""
