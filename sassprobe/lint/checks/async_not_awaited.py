"""Shared memory that is read while its cp.async may be in flight.

A barrier does not wait for a copy, and wait_group N leaves the newest N groups running. A read is
reported if its addresses are those of a running copy, or if no copy at all can have finished.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Site
from sassprobe.lint.events import START, Events
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.footprints import Footprints
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity

_READS = ("LDS", "LDSM")
_OTHER_WRITES = ("STS", "STSM", "ATOMS", "UTMALDG", "UBLKCP", "ST")
_OLDEST = 16  # groups; older ones are all alike


def find(code: Inspection) -> Iterator[Finding | Skip]:
    if not (code.has("LDGSTS") and code.has(*_READS)):
        return
    if code.has("ARRIVES"):
        yield Skip("its copies signal an mbarrier")
        return
    events = Events(code, "LDGDEPBAR", "DEPBAR", *_READS)
    footprints, exactly = Footprints(code, everyone=True), Footprints(code)
    copies = code.sites("LDGSTS")

    def collide(copy: Site, read: Site, among: Footprints) -> bool:
        written, wanted = among[copy], among[read]
        return bool(written and wanted and written.overlaps(wanted))

    def aged(site: Site, commits: int) -> int | None:
        """The commits since a copy began, or None once it has been waited for."""
        operation = code[site]
        if operation.opcode == "LDGDEPBAR":
            return min(commits + 1, _OLDEST)
        if operation.opcode == "DEPBAR" and operation.operands[0].text == "SB0":
            return None if commits > operation.operands[1].value else commits
        return commits

    early: dict[Site, Site] = {}
    meanwhile: dict[object, list[Site]] = {}
    for copy in filter(footprints.__getitem__, copies):
        if (key := events.after(copy)) not in meanwhile:
            walked = dict.fromkeys(site for site, _ in events.walk([copy], 0, aged))
            meanwhile[key] = [site for site in walked if code[site].opcode in _READS]
        for site in meanwhile[key]:
            may_collide = collide(copy, site, footprints)
            if may_collide and _is_unavoidable(code, copy, site) and collide(copy, site, exactly):
                early.setdefault(site, copy)
    if not early and not all(map(footprints.__getitem__, [*copies, *code.sites(*_READS)])):
        early = dict.fromkeys(_before_any_arrives(code), copies[0]) if copies else {}
        if not early:
            yield Skip("which stage of its buffer is read depends on the run")
    for read_site, copy in early.items():
        summary = (
            f"{code[read_site].mnemonic} reads what the cp.async at {at(copy)} writes, and no "
            "wait between them covers that copy's group."
        )
        yield code.finding([read_site], summary, "wait_for_copy")


def _is_unavoidable(code: Inspection, copy: Site, read: Site) -> bool:
    """Whether no commit or wait between them may be skipped. If one may, the run decides."""
    body = code.body
    position, dominates = body.forest.position, body.dominators.dominates
    if (position[read.node], read.number) < (position[copy.node], copy.number):
        return read.node == copy.node and not code[copy].guard  # around a loop of one block
    # A copy that the whole block may skip is often skipped on just the trip that leaves a loop.
    if not dominates(copy.node, read.node):
        around = body.divergence.branches_around(copy.node)
        if all(body.lanes.taken(branch).is_guess for branch in around):
            return False
    between = (
        site
        for site in code.sites("LDGDEPBAR", "DEPBAR")
        if position[copy.node] < position[site.node] < position[read.node]
    )
    return all(dominates(site.node, read.node) for site in between)


def _before_any_arrives(code: Inspection) -> list[Site]:
    """The reads that, on their first trip, no finished copy and no store can have supplied."""
    body, finished = code.body, _OLDEST + 1
    events = Events(code, "LDGSTS", "LDGDEPBAR", "DEPBAR", *_READS, *_OTHER_WRITES)

    def oldest(site: Site, commits: int) -> int:
        """-1 until the first copy."""
        operation = code[site]
        if commits == finished or operation.opcode in _OTHER_WRITES:
            return finished
        if operation.opcode == "LDGSTS":
            return max(commits, 0)
        if operation.opcode == "LDGDEPBAR" and commits >= 0:
            return min(commits + 1, _OLDEST)
        is_wait = operation.opcode == "DEPBAR" and operation.operands[0].text == "SB0"
        return finished if is_wait and commits > operation.operands[1].value else commits

    def first_trip(site: Site, commits: int) -> int | None:
        return None if code[site].opcode in _READS else oldest(site, commits)

    def is_on_every_trip(site: Site) -> bool:
        loop = code.loop_of(site)
        latches = loop.latches if loop else ()
        return not code[site].guard and all(
            body.dominators.dominates(site.node, n) for n in latches
        )

    ages: dict[Site, int] = {}
    for site, age in events.walk([START], -1, first_trip):
        if code[site].opcode in _READS:
            ages[site] = max(age, ages.get(site, age))
    return [site for site, age in ages.items() if 0 <= age < finished and is_on_every_trip(site)]


CHECK = Check("async-not-awaited", Severity.WRONG, __doc__, find)
