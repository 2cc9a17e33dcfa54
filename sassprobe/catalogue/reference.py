"""The manual's reference of lint's checks, made from their files and their cures.

`make reference` runs this module.
"""

from __future__ import annotations

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from sassprobe._files import write_text
from sassprobe.catalogue.cures import Cure, Example, cures
from sassprobe.lint.registry import Check, all_checks

_INTRODUCTION = """\
# Lint's checks

<!-- `make reference` writes this page from sassprobe/lint/checks and probes/cures. -->

This page lists what [lint](lint.md) looks for, and how to cure each fault.
`sassprobe lint --explain NAME` prints the same for one check, with the faulty code beside each
cure. A `wrong` or `slow` finding fails the run. A `hint`
fails only where a rule names its check.
"""


def _markdown(prose: str) -> str:
    """Names such as __restrict__ must not turn bold."""
    outside_backticks = r"[_*<](?=(?:[^`]*`[^`]*`)*[^`]*$)"
    return re.sub(outside_backticks, r"\\\g<0>", " ".join(prose.split()))


def _example(example: Example, language: str) -> Iterator[str]:
    yield from (_markdown(example.about), "")
    if example.code:
        yield from (f"```{language}", example.code, "```", "")


def _cure(cure: Cure) -> Iterator[str]:
    fault = html.escape(cure.before.about.removeprefix("A trap: "), quote=False)
    yield from (f"<details><summary>The fault: {fault}</summary>", "")
    yield from _example(cure.after, "cuda")
    if cure.triton:
        yield from _example(cure.triton._replace(about=f"In Triton: {cure.triton.about}"), "python")
    yield from ("</details>", "")


def _check(check: Check) -> Iterator[str]:
    yield from (f"## {check.name}", "")
    for paragraph in check.reason.split("\n\n"):
        yield from (_markdown(paragraph), "")
    source = f"probes/cures/{check.name.replace('-', '_')}.cu"
    yield from (f"Its group is `{check.severity.value}`. [Its cures](../{source}), by case:", "")
    for cure in cures().values():
        yield from _cure(cure) if cure.check == check.name else ()


def reference() -> str:
    checks = all_checks().values()
    lines = [_INTRODUCTION, "| Check | Group | Finds |", "|---|---|---|"]
    for check in checks:
        finds = _markdown(check.reason.split("\n")[0])
        lines.append(f"| [`{check.name}`](#{check.name}) | {check.severity.value} | {finds} |")
    return "\n".join([*lines, "", *(line for check in checks for line in _check(check))])


if __name__ == "__main__":
    write_text(Path(sys.argv[1]), reference())
