"""A wait between the wgmma of one batch.

ptxas adds one after every wgmma if it cannot show that the accumulators are left alone meanwhile,
as when the kernel has a call, which an assert is. The tensor cores then idle between them.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.kinds import (
    Completion,
    InstructionKind,
    Mma,
    Scope,
    Wait,
)


def _is_wgmma(kind: InstructionKind) -> bool:
    return isinstance(kind, Mma) and kind.scope is Scope.WARPGROUP


def _is_wait(kind: InstructionKind) -> bool:
    return isinstance(kind, Wait) and Completion.WGMMA_GROUP in kind.groups


def find(code: Inspection) -> Iterator[Finding]:
    drains = {site for site in code.select(_is_wait) if code[site].groups_left == 0}
    ordered = sorted([*code.select(_is_wgmma), *drains], key=lambda site: site.number)
    for _, in_loop in groupby(ordered, code.loop_of):
        batches = [
            list(same) for is_wait, same in groupby(in_loop, drains.__contains__) if not is_wait
        ]
        for is_single, run in groupby(batches, lambda batch: len(batch) == 1):
            singles = [batch[0] for batch in run]
            if is_single and _could_be_one_batch(code, singles):
                summary = (
                    f"{len(singles)} wgmma in a row are each waited for before the next starts."
                )
                yield code.finding(singles, summary, "untouched_accumulators")


def _could_be_one_batch(code: Inspection, singles: list[Site]) -> bool:
    """Two into different accumulators may be the two products of attention."""
    return len(singles) > 2 or (
        len(singles) == 2 and code[singles[0]].writes == code[singles[1]].writes
    )


CHECK = Check("serial-wgmma", Severity.SLOW, __doc__, find)
