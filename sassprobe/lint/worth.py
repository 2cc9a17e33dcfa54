"""Which findings of slow code are too small a part of the work to fail a run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check
from sassprobe.sass.instruction import INSTRUCTION_BYTES

_MORE_OF_A_PASS = 0.15  # a pass over global memory may run longer than the other loops
_NEGLIGIBLE = 0.005  # of the function's work, even in such a loop

_RUNS_ONCE = "it runs once, and the work is in loops"
_SMALL_PART = "it seems to be under {:.0%} of the work; a LAUNCH would tell"
_ONE_THREAD = "only one thread of a block runs it"


def weighed(check: Check, code: Inspection, findings: Sequence[Finding]) -> list[Finding]:
    """The same findings, of which some have become hints."""
    wastes = _Wastes(code, findings)

    def excuse(finding: Finding) -> str:
        if check.is_cheap_once and not finding.heat and code.works_in_loops:
            return _RUNS_ONCE
        if not finding.waste:
            return ""
        if not wastes.is_much(finding):
            return _SMALL_PART.format(finding.least_share)
        return _ONE_THREAD if _is_for_one_thread(code, finding) else ""

    return [one if one.is_hint else one.as_hint(excuse(one)) for one in findings]


def _sites_of(code: Inspection, finding: Finding) -> list[Site]:
    """Of an instruction in a subroutine, the call that is made most often."""
    numbers = (address // INSTRUCTION_BYTES for address in finding.addresses)
    return [
        max(code.body.ssa.sites(n), key=lambda site: code.workload.runs([site])) for n in numbers
    ]


def _is_for_one_thread(code: Inspection, finding: Finding) -> bool:
    try:
        masks = (code.body.lanes.running(site) for site in _sites_of(code, finding))
        return code.body.block.threads > 1 and all(mask.bit_count() == 1 for mask in masks)
    except InputError:  # the finding stands without its lanes
        return False


class _Wastes:
    """Unrolling makes many findings of one line, so those with one cure are weighed together."""

    def __init__(self, code: Inspection, findings: Sequence[Finding]) -> None:
        self._code = code
        self._by_cure: dict[str, dict[Loop | None, float]] = defaultdict(lambda: defaultdict(float))
        for finding in (finding for finding in findings if finding.waste):
            sites = _sites_of(code, finding)
            for_each_run = finding.waste / code.workload.runs(sites)
            for site in sites:
                waste = for_each_run * code.workload.runs([site])
                self._by_cure[finding.cure][code.loop_of(site)] += waste

    def is_much(self, finding: Finding) -> bool:
        """With those that run no more often, so that a main loop does not speak for a prologue."""
        workload, by_loop = self._code.workload, self._by_cure[finding.cure]
        loops = {self._code.loop_of(site) for site in _sites_of(self._code, finding)}
        share_of_a_pass = finding.least_share + _MORE_OF_A_PASS
        for loop in (loop for loop in loops if loop and workload.is_a_pass(loop)):
            is_much_of_it = by_loop[loop] >= share_of_a_pass * workload.of_loop(loop)
            if is_much_of_it and by_loop[loop] >= _NEGLIGIBLE * workload.total:
                return True
        most_trips = max(map(workload.trips, loops))
        together = sum(by_loop[loop] for loop in by_loop if workload.trips(loop) <= most_trips)
        return together >= finding.least_share * workload.total
