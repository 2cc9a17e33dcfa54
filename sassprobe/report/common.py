"""What the formats share: a result in words, its place, and the order and grouping of failures."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sassprobe._files import display_path, path_from
from sassprobe.compare.kinds import KINDS
from sassprobe.report.findings import advice_for, other_lines, rank_of, why_a_hint
from sassprobe.report.hazards import described
from sassprobe.results import (
    ERROR,
    FAIL,
    PASS,
    SKIPPED,
    WAIVED,
    Asker,
    Report,
    Result,
    Topic,
    Worse,
)
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.names import family_name, shorten, split_variant

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_LONGEST_GLOB = 160


def printable(text: str) -> str:
    """One line, with control characters spelt out, so that a name cannot pose as output."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def without_commands(line: str) -> str:
    """GitHub's runner takes `##[` for a command anywhere in a line that is not one already."""
    return line.replace("##[", r"##\x5b")


def indented(text: str, indent: str = "  ") -> Iterator[str]:
    first, *rest = text.split("\n")
    yield indent + printable(first)
    yield from (f"{indent}  {printable(line.expandtabs())}" for line in rest)


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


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


def statement(result: Result, remark: str = "", root: Path | None = None) -> str:
    """`forbid F2I: found 2`. It may run to several lines."""
    rule, text = result.rule, result.assertion.text
    if result.assertion in (Topic.INPUT, Topic.UNCHECKED):
        return result.message
    if result.findings:
        finding = result.findings[0]
        where = f" ({finding.heat.words})" if finding.heat else ""
        more = f" There are {result.found} such places." if (result.found or 0) > 1 else ""
        said = " ".join(
            filter(None, (finding.summary, why_a_hint(finding), other_lines(finding, root)))
        )
        return f"{text}{where}: {said}{more} {result.message}".rstrip()
    if result.hazards:
        return f"{text}: {described(result.hazards)}\nOn the CPU, {result.message}"
    if result.ran_on:
        return _of_step(result)
    if rule is None or result.found is None:
        return f"{text}: {result.message}" if result.message else text
    found = f"found {result.found}"
    if rule.required and result.found:
        found = f"{result.found} {'is' if result.found == 1 else 'are'} not"
    if cycles := result.details and result.details.cycles:
        found += (
            f" with {plural(cycles.warps, 'warp')}{'' if cycles.calibrated else ', uncalibrated'}"
        )
        remark += "" if result.status is PASS else f"; bound by {cycles.bound_by}"
    if result.status is not PASS:
        remark = looked_at(result, root) + remark
    if result.message and not result.found and result.status is not PASS:
        return f"{text}: {result.message}{remark}"
    return f"{text}: {found}{remark}" + (f"; {result.message}" if result.message else "")


def _of_step(result: Result) -> str:
    """Its first line ends with how and where it ran."""
    text, method = result.assertion.text, (result.data or {}).get("method")
    first, *rest = (f"{text}: {result.message}" if result.message else text).split("\n")
    how = f"{method}, " if method and result.status is PASS else ""
    return "\n".join([f"{first} ({how}on the {result.ran_on.upper()})", *rest])


def looked_at(result: Result, root: Path | None = None) -> str:
    if not (result.details and result.details.loop):
        return ""
    loop, source = result.details.loop, result.details.loop_source
    line = ""
    if source:
        file = path_from(root, source.file) if root else display_path(source.file)
        line = f"{file}:{source.line}, "
    return f" ({loop.name} at {line}{loop.address:#06x})"


def identity_of(function: Function) -> dict[str, str]:
    """For JSON, where a Triton kernel's name stands apart from its configuration."""
    kernel, variant = split_variant(function.name)
    optional = {"variant": variant, "assembled": function.assembled}
    symbol = kernel if variant else function.symbol
    return {"kernel": kernel, "symbol": symbol, **{k: v for k, v in optional.items() if v}}


def subject(result: Result, width: int = 90) -> str:
    """`quantize<half>  sm_90`"""
    parts = [shorten(result.kernel, width) if result.kernel else "", str(result.arch or "")]
    return printable("  ".join(filter(None, parts)))


def in_full(result: Result, root: Path | None = None) -> str:
    """A result that stands alone, for the formats that list them one by one."""
    about = subject(result, 200).replace("  ", " on ")
    why = f"\nwhy: {result.why}" if result.why else ""
    notes = (
        "".join(f"\nptxas {note}" for note in result.function.notes or ())
        if result.function
        else ""
    )
    cure = f"\ninstead: {advice_for(result.findings[0])}" if result.findings else ""
    return (f"{about}: " if about else "") + statement(result, root=root) + cure + why + notes


def place(result: Result) -> SourceLine | None:
    """The line to point at: the directive, else the function, else the gate."""
    chosen = result.origin.location
    if result.origin.asker is not Asker.DIRECTIVE and result.function:
        chosen = result.function.source or chosen
    if result.findings:
        chosen = result.findings[0].source or chosen
    if result.hazards and result.hazards[0].lines:
        chosen = result.hazards[0].lines[0]
    return SourceLine(display_path(chosen.file), chosen.line) if chosen else None


class Repository(NamedTuple):
    """For the formats that GitHub lays over a repository's files."""

    root: Path
    at_fault: Mapping[Result, SourceLine]
    unplaced: int = 0  # the failures whose lines were not looked up

    def path(self, file: str) -> str:
        return path_from(self.root, file or ".")

    def place(self, result: Result) -> tuple[str, int | None]:
        where = self.at_fault.get(result) or place(result)
        return (self.path(where.file), where.line) if where else (self.path(result.target), None)


def show_command(result: Result) -> str:
    assert result.function
    return show_command_of(result.function, result.target)


def show_command_of(function: Function, target: str) -> str:
    glob = function.name if len(function.name) <= _LONGEST_GLOB else function.symbol
    target = f"./{target}" if target.startswith("-") else target
    words = ["sassprobe", "show", target, "--arch", str(function.arch), "--kernel", glob]
    if function.launch.block and "--with" not in function.show_options:
        words += "--block", str(function.launch.block)
    words += function.show_options
    return printable(shlex.join(words))


def severity(result: Result) -> tuple[float, ...]:
    """Sorts the worst first: errors, then what was lost, then by how far off it is."""
    if result.findings:
        return True, 1, *rank_of(result.check, result.findings[0])
    found = result.found or 0
    distance = result.rule.bound.distance(found) if result.rule else found
    rank = KINDS.index(result.assertion.kind) if isinstance(result.assertion, Worse) else 1
    return result.status is not ERROR, rank, -distance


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
        is_general = not name or (result.status is ERROR and result.details)
        about = family_name(name) if name and not is_general else result.message
        cause: object = result.message if result.status is ERROR else None
        if result.findings:
            cause = result.findings[0].source, result.findings[0].cure
        if result.hazards:
            cause = result.hazards[0].identity
        asked = result.target, result.assertion.text, result.origin, result.toolkit
        key = asked, result.status, about, cause
        groups.setdefault(key, Group([])).results.append(result)
    return list(groups.values())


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
    if emulated := [result.data or {} for result in report.results if result.ran_on == "cpu"]:
        samples = sum(data.get("method") == "sample" for data in emulated)
        said += f"; {plural(len(emulated), 'step')} ran on the CPU, {samples:,} on a sample"
    tools = ", ".join(v if name == "gpu" else f"{name} {v}" for name, v in report.tools.items())
    return f"{said} ({tools})" if tools else said


def first_breaks(report: Report) -> list[str]:
    """Under several toolkits, each rule that holds with one and fails with a later one."""
    histories: dict[tuple[str, str, str], dict[str, bool]] = {}
    for result in report.results:
        if result.toolkit and result.status in (PASS, FAIL):
            history = histories.setdefault(
                (result.target, subject(result), result.assertion.text), {}
            )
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
