"""What lint finds in a function's new code, where that is why `diff` calls it worse."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import check_named
from sassprobe.lint.review import review
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import INSTRUCTION_BYTES


class Reason(NamedTuple):
    check: str
    finding: Finding


def reasons_for(checks: Iterable[str], old: Function, new: Function) -> Iterator[Reason]:
    """For each check, the worst finding that the old code lacks, or else its worst."""
    sides = Inspection(Body(old)), Inspection(Body(new))
    for name in checks:
        before, after = (review(check_named(name), side).findings for side in sides)
        known = {finding.summary for finding in before}
        fresh = [finding for finding in after if finding.summary not in known]
        for finding in (fresh or after)[:1]:
            listing = new.code.listing()
            sources = (listing[at // INSTRUCTION_BYTES].source for at in finding.addresses)
            yield Reason(name, finding._replace(source=next(filter(None, sources), None)))
