"""The cures that `cycles` tries on each loop."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.edits import Edits
from sassprobe.lint.checks import slow_convert
from sassprobe.lint.edits import edits_for
from sassprobe.lint.inspection import Inspection
from sassprobe.sass.kinds import Space


class Cure(NamedTuple):
    check: str
    change: str  # continues "with"
    edits: Edits


def cures_of(body: Body) -> Iterator[Cure]:
    code = Inspection(body)
    shared = [access.site.address for access in code.accesses(Space.SHARED)]
    conversions = [a for finding in slow_convert.to_bytes(code) for a in finding.addresses]
    for check, change, addresses in (
        ("bank-conflict", "no bank conflicts", shared),
        ("slow-convert", "F2IP in place of F2I", conversions),
    ):
        if addresses:
            yield Cure(check, change, edits_for(code, [(check, addresses)]))
