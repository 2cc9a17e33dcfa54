"""What the formats share: a result in words, its place, and the order and grouping of failures."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from sassprobe._files import display_path, read_text
from sassprobe.binary.code import prefetch
from sassprobe.compare.regressions import KINDS
from sassprobe.errors import SassprobeError
from sassprobe.results import (
    BASELINE,
    ERROR,
    FAIL,
    INPUT,
    PASS,
    SKIPPED,
    UNCHECKED,
    WAIVED,
    Report,
    Result,
)
from sassprobe.rules.evidence import Evidence, evidence_for
from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.names import family_name, shorten

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_LONGEST_GLOB = 160


def printable(text: str) -> str:
    """One line, with control characters spelt out, so that a name cannot pose as output."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> list[str]:
    widths, right = [max(map(len, column)) for column in zip(*rows, strict=True)], set(right)
    return [
        "  ".join(
            cell.rjust(width) if n in right else cell.ljust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def statement(result: Result, remark: str = "") -> str:
    """`forbid F2I: found 2`. It may run to several lines."""
    rule = result.claim
    if result.rule in (INPUT, UNCHECKED):
        return result.message
    if rule is None or result.found is None:
        return f"{result.rule}: {result.message}" if result.message else result.rule
    found = f"found {result.found}"
    if rule.required and result.found:
        found = f"{result.found} {'is' if result.found == 1 else 'are'} not"
    if result.message and not result.found and result.status != PASS:
        return f"{result.rule}: {result.message}{remark}"
    return f"{result.rule}: {found}{remark}" + (f"; {result.message}" if result.message else "")


def subject(result: Result, width: int = 90) -> str:
    """`quantize<half>  sm_90`"""
    parts = [shorten(result.kernel, width) if result.kernel else "", str(result.arch or "")]
    return printable("  ".join(filter(None, parts)))


def in_full(result: Result) -> str:
    """A result that stands alone, for the formats that list them one by one."""
    about = subject(result, 200).replace("  ", " on ")
    why = f"\nwhy: {result.why}" if result.why else ""
    notes = "".join(f"\nptxas {note}" for note in result.function.notes) if result.function else ""
    return (f"{about}: " if about else "") + statement(result) + why + notes


def place(result: Result) -> SourceLine | None:
    """The line to point at: the directive, else the function, else the gate."""
    location, source = result.location, result.function.source if result.function else None
    chosen = (
        source if source and (location is None or location.file.endswith(".toml")) else location
    )
    return SourceLine(display_path(chosen.file), chosen.line) if chosen else None


@lru_cache(maxsize=64)
def _lines_of(file: str) -> list[str]:
    try:
        return read_text(Path(file)).split("\n") if os.path.isfile(file) else []
    except SassprobeError:
        return []


def source_text(source: SourceLine) -> str:
    """Only from C-like sources: a binary's line table must not make us print just any file."""
    is_source = re.search(r"\.(cuh?|[ch](pp|xx|c|h)?|inl|inc|ptx|py)$", source.file, re.I)
    lines = _lines_of(source.file) if is_source else []
    if not 0 < source.line <= len(lines):
        return ""
    # nvcc gives the last line of an asm statement, which holds only its operands.
    above = reversed(lines[max(0, source.line - 30) : source.line])
    text = next((line for line in above if not line.lstrip().startswith((":", '"'))), "")
    text = text if re.search(r"\basm\b", text) else lines[source.line - 1]
    return printable(text.strip().expandtabs(2))


def show_command(result: Result) -> str:
    assert result.function
    name = result.function.name
    glob = name if len(name) <= _LONGEST_GLOB else result.function.symbol
    target = f"./{result.target}" if result.target.startswith("-") else result.target
    words = ["sassprobe", "show", target, "--arch", str(result.arch), "--kernel", glob]
    return printable(shlex.join(words))


def gather_evidence(results: Sequence[Result]) -> dict[Result, Evidence]:
    """This disassembles, so it is for the few failures that get printed in full."""
    failures = [
        (r, r.claim, r.function) for r in results if r.status == FAIL and r.claim and r.function
    ]
    needed = [(r, rule, f) for r, rule, f in failures if rule.metric in (None, "spills", "stack")]
    prefetch(function.code for _, _, function in needed)
    found = {}
    for result, rule, function in needed:
        try:
            found[result] = evidence_for(rule, function.code)
        except SassprobeError:
            continue  # the verdict stands without its illustration
    return found


def severity(result: Result) -> tuple[int, int, float]:
    """Sorts the worst first: errors, then what was lost, then by how far off it is."""
    kind = result.rule.removeprefix(f"{BASELINE} ")
    found = result.found or 0
    distance = result.claim.bound.distance(int(found)) if result.claim else found
    return result.status != ERROR, KINDS.index(kind) if kind in KINDS else 1, -distance


@dataclass
class Group:
    """One rule's bad results on all the instances and archs of one template, the worst first."""

    results: list[Result]

    @property
    def worst(self) -> Result:
        return self.results[0]

    @property
    def title(self) -> str:
        worst, names = self.worst, {result.kernel for result in self.results}
        archs = ", ".join(map(str, sorted({result.arch for result in self.results if result.arch})))
        name = shorten(worst.kernel or "")
        if len(names) > 1:
            family = family_name(worst.function.symbol if worst.function else worst.kernel or "")
            name = f"{shorten(family)} ({len(names):,} instances)"
        return printable("  ".join(filter(None, (name, archs))))


def grouped(results: Iterable[Result]) -> list[Group]:
    groups: dict[object, Group] = {}
    for result in sorted(results, key=severity):
        name = result.function.symbol if result.function else result.kernel
        about = family_name(name) if name else result.message
        key = result.target, result.status, result.rule, about, result.location, result.toolkit
        groups.setdefault(key, Group([])).results.append(result)
    return list(groups.values())


def skips(report: Report) -> list[str]:
    """What was not checked although it applies, one line for each reason."""
    reasons: dict[tuple[str, str], list[Result]] = {}
    for result in report.results:
        if result.status == SKIPPED and result.applies:
            reasons.setdefault((result.message, "" if result.kernel else result.target), []).append(
                result
            )
    lines = []
    for (message, target), own in reasons.items():
        verbs = ", ".join(sorted({result.rule.split()[0] for result in own}))
        lines.append(
            f"{target}: {message}"
            if target
            else f"{plural(len(own), 'check')} ({verbs}): {message}"
        )
    return lines


def summary(report: Report) -> str:
    counts = report.counts
    idle = sum(not result.applies for result in report.results)
    parts = [
        (counts[PASS], "passed"),
        (counts[FAIL], "failed"),
        (counts[ERROR], "could not be checked"),
        (counts[WAIVED], "waived"),
        (counts[SKIPPED] - idle, "skipped"),
        (idle, "for other archs or versions"),
    ]
    said = ", ".join(f"{n:,} {word}" for n, word in parts if n or word in ("passed", "failed"))
    tools = ", ".join(v if name == "gpu" else f"{name} {v}" for name, v in report.tools.items())
    return f"{said} ({tools})" if tools else said


def first_breaks(report: Report) -> list[str]:
    """Under several toolkits, each rule that holds with one and fails with a later one."""
    histories: dict[tuple[str, str, str], dict[str, bool]] = {}
    for result in report.results:
        if result.toolkit and result.status in (PASS, FAIL):
            history = histories.setdefault((result.target, subject(result), result.rule), {})
            history[result.toolkit] = history.get(result.toolkit, True) and result.status == PASS
    lines = []
    for (target, about, rule), history in histories.items():
        versions = sorted(history, key=lambda version: tuple(map(int, version.split("."))))
        broken = [version for version in versions if not history[version]]
        if broken and len(broken) < len(versions):
            holding = ", ".join(version for version in versions if history[version])
            lines.append(
                f"{target}  {about}  {rule}: first breaks with nvcc {broken[0]}; holds with "
                f"{holding}"
            )
    return lines
