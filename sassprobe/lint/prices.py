"""A finding's price: what the simulator says that curing every copy of its line would save."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from sassprobe.analysis.cycles.path import whole_function
from sassprobe.analysis.cycles.prediction import LoopModel
from sassprobe.analysis.loops import Loop
from sassprobe.errors import InputError
from sassprobe.lint.edits import can_be_priced, edits_for
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection

WORTH_CURING = 0.02  # of a launch's time
_RESCHEDULING = 1.05  # the compiler would also reorder the cured code, and may gain that much more


class Place(NamedTuple):
    """The findings of one check that one edit of the source would cure."""

    check: str
    findings: list[Finding]  # the worst first

    @property
    def cured(self) -> tuple[str, list[int]]:
        addresses = (address for finding in self.findings for address in finding.addresses)
        return self.check, list(dict.fromkeys(addresses))


def places_of(check: str, findings: Sequence[Finding]) -> list[Place]:
    """Of those that can be priced."""
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        if can_be_priced(check, finding):
            alike.setdefault((finding.cure, finding.source), []).append(finding)
    return [Place(check, same) for same in alike.values()]


def cycles_saved(code: Inspection, places: Sequence[Place]) -> dict[Finding, int]:
    """In an iteration of each place's hottest loop, or in a whole function that has no loop."""
    models: dict[Loop | None, LoopModel] = {}
    saved: dict[Finding, int] = {}
    for place in places:
        try:
            loop = _loop_of(code, place.findings[0])
            if loop is None and code.body.loops.main:
                continue
            if loop not in models:
                models[loop] = LoopModel(code.body, loop or whole_function(code.body))
            model = models[loop]
            before, after = model.cycles(), model.cycles_with(edits_for(code, [place.cured]))
        except InputError:
            continue
        price = min(math.ceil((before - after) * _RESCHEDULING), round(before))
        saved.update((f, max(0, price)) for f in place.findings if _loop_of(code, f) is loop)
    return saved


def _loop_of(code: Inspection, finding: Finding) -> Loop | None:
    sites = code.body.sites_at(finding.addresses[0])
    return code.loop_of(max(sites, key=code.heat)) if sites else None
