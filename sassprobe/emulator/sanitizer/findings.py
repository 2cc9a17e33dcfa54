"""What the sanitizer found, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassprobe.emulator import state as machine
from sassprobe.emulator.faults import KernelFault, Thread, describe_place, place_of
from sassprobe.emulator.launch import Launch, coordinates
from sassprobe.emulator.native.language import I64, view
from sassprobe.emulator.runtime import addressing
from sassprobe.emulator.sanitizer import state
from sassprobe.emulator.sanitizer.arena import party_of
from sassprobe.emulator.sanitizer.arrays import Arrays
from sassprobe.emulator.sanitizer.padding import Leaks, Verdict
from sassprobe.emulator.sanitizer.sites import Sites
from sassprobe.emulator.sanitizer.source_types import SourceTypes
from sassprobe.emulator.sanitizer.state import Agent, Kind, Party
from sassprobe.sass.classify import kind_of
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.kinds import Collective, MBarrier, Mma

_FAULT_CURES = {
    "out-of-bounds": "Test the index against the size before this access, or enlarge the memory.",
    "misaligned": "Align the address to the access's size, or use a narrower access.",
    "bad-sync": "Have every thread that a barrier, a mask or an mbarrier counts arrive there.",
    "trap": "Mend what the kernel asserts, or the launch that breaks it.",
}
_CURES = {
    Kind.NO_PROXY_FENCE: "Put fence.proxy.async after the stores, before the barrier that follows.",
    Kind.NO_RELEASE: "Arrive with .release and the scope .cluster, as cluster.sync() does.",
    Kind.ONLY_READ_AWAITED: "Wait with cp.async.bulk.wait_group, without .read.",
    Kind.NOT_IN_MASK: "Give the mask a bit for every lane that runs it: 0xffffffff for a warp.",
    Kind.SKIPPED_BARRIER: "Move the barrier out of the condition, or give all threads equal trips.",
    Kind.BLOCK_NOT_STARTED: "Put a cluster barrier before the first access to another block.",
    Kind.EXIT_IN_FLIGHT: "End the thread that copies with cp.async.bulk.wait_group.read 0.",
    Kind.EXIT_BEFORE_DELIVERY: "Wait for every copy that was started, or start none past the end.",
    Kind.UNSET_MBARRIER: "Put mbarrier.init before it, and then a barrier of the block or cluster.",
    Kind.EARLY_SUM: "Put wgmma.commit_group and wait_group before the first use of the sums.",
    Kind.BLOCK_EXITED: "Put a cluster barrier after the last access to another block.",
}
_ABSENT_LANE_CURE = "Keep that lane running and in the mask, or discard what it gives."
_MBARRIER_CURE = (
    "Check this mbarrier's count of arrivals, the parity that is awaited, "
    "and that expect_tx has exactly the bytes that are copied."
)
_BEFORE_COPY = (
    "a wait for the right phase of the copy's mbarrier, if the access is to follow the copy; "
    "if not, with a barrier or an mbarrier that its thread passes before the copy starts"
)
_UNWRITTEN_CURE = "Write that memory first, with zeros where a tile has no data, or discard it."
_PADDING_CURE = (
    "Clear the whole struct first. Or let its type show: sanitize the source or a -G build, "
    "in which an array or a parameter has that type."
)
_NEVER_SET_CURE = "Give the variable a value on every path, also in the threads of a tail."
_THEN_BARRIER = "in the thread that copies, and then a barrier if another thread uses the bytes"
_FLAG = "a flag, with __threadfence() before it is set and after it is seen; or make both atomic"
_WAITS = {
    Agent.COPY: f"cp.async.commit_group and wait_group {_THEN_BARRIER}",
    Agent.BULK: f"cp.async.bulk.commit_group and wait_group {_THEN_BARRIER}",
    Agent.WGMMA: "wgmma.commit_group and wait_group, before the tile is released or written",
    Agent.MBARRIER: "a wait for the phase of the mbarrier that counts the copy's bytes",
}
_MISSING_FENCES = {
    Kind.ONLY_READ_AWAITED: "a load follows a bulk store of which only the reads were awaited",
    Kind.NO_PROXY_FENCE: "no proxy fence comes between a store and an asynchronous access",
    Kind.NO_RELEASE: "nothing releases a store to the other block that uses it",
}
_ABSENCES = {Kind.BLOCK_NOT_STARTED: "may not have started", Kind.BLOCK_EXITED: "may have exited"}
_IN_FLIGHT = {Kind.EXIT_IN_FLIGHT: "reads", Kind.EXIT_BEFORE_DELIVERY: "writes"}
_RANKS: dict[int, int] = {
    Kind.OUTSIDE_ARRAY: -2,
    Kind.RACE_OF_CLUSTERS: -1,
    Kind.RACE_IN_WARP: 1,
}
_SINKS = {
    Kind.UNWRITTEN_STORED: "is stored to global memory",
    Kind.UNWRITTEN_ADDRESS: "decides an address",
    Kind.UNWRITTEN_BRANCH: "decides a branch",
}


class Act(NamedTuple):
    """One thread's part in a finding. Its instruction has the source line and the callers."""

    verb: str
    thread: Thread | None
    instruction: Instruction | None

    def __str__(self) -> str:
        return f"{self.verb}: {place_of(self.thread, self.instruction)}"


class Finding(NamedTuple):
    kind: str  # out-of-bounds, misaligned, uninitialised, race, bad-sync or trap
    summary: str
    acts: tuple[Act, ...]  # the last is where it showed
    cure: str
    times: int = 1
    is_certain: bool = True

    @property
    def is_of_a_variable(self) -> bool:
        """One that was never set."""
        return self.cure == _NEVER_SET_CURE

    @classmethod
    def of_fault(cls, fault: KernelFault) -> Finding:
        act = Act("stops", fault.thread, fault.instruction)
        cure = _FAULT_CURES[fault.kind]
        if fault.kind == "bad-sync" and fault.instruction:
            is_mbarrier = isinstance(kind_of(fault.instruction.mnemonic), MBarrier)
            cure = _MBARRIER_CURE if is_mbarrier else cure
        return cls(fault.kind, fault.what, (act,), cure)


def distinct(findings: Sequence[Finding]) -> list[Finding]:
    """One for each kind and pair of source lines."""
    merged: dict[object, Finding] = {}
    for finding in findings:
        code = (act.instruction for act in finding.acts if act.instruction)
        key = finding.kind, finding.is_certain, frozenset(i.sources or i.address for i in code)
        first = merged.get(key)
        merged[key] = first._replace(times=first.times + finding.times) if first else finding
    return list(merged.values())


class Reader:
    def __init__(
        self,
        launch: Launch,
        sanitizer: state.Sanitizer,
        sites: Sites,
        arrays: Arrays,
        chosen: Sequence[int],
        types: SourceTypes | None,
    ) -> None:
        """`chosen` has the number of each ticket's cluster."""
        self._launch, self._sanitizer, self._sites, self._chosen = launch, sanitizer, sites, chosen
        self._arrays, self._leaks = arrays, Leaks(launch, sanitizer, types)

    def findings(self) -> Iterator[Finding]:
        table = view(
            self._sanitizer.findings, 2 * state.MOST_FINDINGS * state.FINDING_BYTES // 8, I64
        )
        slots = table.reshape(2 * state.MOST_FINDINGS, -1)[:, 0].nonzero()[0].tolist()
        entries = [
            state.Finding(self._sanitizer.findings + slot * state.FINDING_BYTES) for slot in slots
        ]
        for entry in sorted(entries, key=_precedence):
            if finding := self._finding(entry, party_of(entry, False), party_of(entry, True)):
                yield finding._replace(times=entry.times)

    def _finding(self, entry: state.Finding, earlier: Party, later: Party) -> Finding | None:
        kind = Kind(entry.kind)
        if kind in _SINKS:
            return self._unwritten(kind, earlier.pc, later)
        if kind is Kind.BELOW_SHARED:
            summary = f"it {_verb(later)} {self._place(entry.memory, entry.offset)}"
            act = self._act(_verb(later), later)
            return Finding("out-of-bounds", summary, (act,), _FAULT_CURES["out-of-bounds"])
        if kind is Kind.OUTSIDE_ARRAY:
            return self._overrun(entry.offset, later)
        if kind is Kind.DIVIDED_WARP:
            acts = self._act("waits", earlier), self._act("waits", later)
            summary = "the lanes of one warp wait at different barriers"
            return Finding("bad-sync", summary, acts, _CURES[Kind.SKIPPED_BARRIER])
        if kind is Kind.UNSET_MBARRIER:
            summary = (
                f"nothing has initialised the mbarrier at {self._place(entry.memory, entry.offset)}"
            )
            return Finding("uninitialised", summary, (self._act("uses it", later),), _CURES[kind])
        if kind in _IN_FLIGHT:
            summary = (
                f"the block may exit while a bulk copy still {_IN_FLIGHT[kind]} its shared memory"
            )
            return Finding("race", summary, (self._act("starts it", later),), _CURES[kind])
        if kind is Kind.EARLY_SUM:
            summary = f"a race between a wgmma and what follows it, in R{entry.offset}"
            acts = self._act(_verb(earlier), earlier), self._act(_verb(later), later)
            return Finding("race", summary, acts, _CURES[kind])
        if kind in _ABSENCES:
            block = f"block {machine.SHARED_MEMORY - entry.memory} of its cluster"
            summary = f"it {_verb(later)} the shared memory of {block}, which {_ABSENCES[kind]}"
            return Finding("race", summary, (self._act(_verb(later), later),), _CURES[kind])
        if kind is Kind.NOT_IN_MASK:
            summary = f"lane {later.lane} is not in its own member mask, {entry.mask:#x}"
            return Finding("bad-sync", summary, (self._act("runs it", later),), _CURES[kind])
        if kind is Kind.SKIPPED_BARRIER:
            if not self._sites.follows(earlier.pc, later.pc):
                return None
            acts = self._act("goes on without it", earlier), self._act("waits", later)
            return Finding("bad-sync", "part of the block skips a barrier", acts, _CURES[kind])
        return None if self._is_excused(earlier, later) else self._race(entry, earlier, later)

    def _overrun(self, offset: int, party: Party) -> Finding | None:
        meant = self._arrays.meant_by[party.pc]
        nearest = min(meant, key=lambda array: max(array.start - offset, offset - array.end))
        if not self._arrays.are_confirmed(self._sanitizer, nearest.memory):
            return None
        act = self._act(_verb(party), party)
        summary = f"it {act.verb.split()[0]} {nearest.place(offset)}"
        return Finding("out-of-bounds", summary, (act,), _FAULT_CURES["out-of-bounds"])

    def _is_excused(self, *parties: Party) -> bool:
        """A load that a compare-and-swap checks may race. The swap itself is judged instead."""
        seeds = view(self._sanitizer.seeds_swap.address, self._launch.module.code_size)
        return any(seeds[party.pc] for party in parties)

    def _race(self, entry: state.Finding, earlier: Party, later: Party) -> Finding:
        acts = self._act(_verb(earlier), earlier), self._act(_verb(later), later)
        place = self._place(entry.memory, entry.offset)
        if (kind := Kind(entry.kind)) in _MISSING_FENCES:
            return Finding("race", f"{_MISSING_FENCES[kind]}, at {place}", acts, _CURES[kind])
        first, second = (act.thread for act in acts)
        assert first and second
        if agent := earlier.flags >> state.AGENT_SHIFT:
            between, order = "an asynchronous access and what follows it", _WAITS[Agent(agent)]
        elif later.flags >> state.AGENT_SHIFT == Agent.MBARRIER and entry.memory < 0:
            between, order = "a thread and a bulk copy", _BEFORE_COPY
        elif earlier.ticket != later.ticket:
            between, order = "two blocks", _FLAG
        elif first.block != second.block:
            between, order = "two blocks of a cluster", "a cluster barrier"
        elif earlier.warp != later.warp:
            between, order = (
                "two warps",
                "__syncthreads(), or another barrier that both threads pass",
            )
        elif earlier.pc == later.pc and earlier.flags == later.flags:
            between, order = "two lanes", "__syncwarp(); or let one lane store, or use an atomic"
        else:
            between, order = "two lanes", "__syncwarp()"
        return Finding(
            "race", f"a race between {between}, at {place}", acts, f"Order them with {order}."
        )

    def _unwritten(self, kind: Kind, origin: int, sink: Party) -> Finding | None:
        instruction = self._launch.module.locate(origin).instruction
        use = self._act("uses it", sink)
        if instruction and isinstance(kind_of(instruction.mnemonic), Collective):
            summary = (
                f"a shuffle reads a lane that takes no part in it, and the result {_SINKS[kind]}"
            )
            return Finding(
                "bad-sync", summary, (Act("shuffles", None, instruction), use), _ABSENT_LANE_CURE
            )
        memory, offset = view(
            self._sanitizer.first_unwritten.address + 16 * origin, 2, I64
        ).tolist()
        verdict = Verdict.VALUE
        is_product = instruction and isinstance(kind_of(instruction.mnemonic), Mma)
        if kind is Kind.UNWRITTEN_STORED and not is_product:
            sources = self._arrays.names_at(max(memory, machine.SHARED_MEMORY), offset)
            verdict = self._leaks.judge(origin, sink.pc, sources if memory else [])
        if verdict is Verdict.PADDING:
            return None
        if origin == state.NEVER_SET or self._sites.stands_for_an_unset_variable(origin):
            summary = f"a variable that was never set {_SINKS[kind]}"
            finding = Finding("uninitialised", summary, (use,), _NEVER_SET_CURE)
        else:
            summary = f"a value that was never written {_SINKS[kind]}"
            if memory:
                summary += f"; it came from {self._place(memory, offset)}"
            acts = Act("reads it", None, instruction), use
            finding = Finding("uninitialised", summary, acts, _UNWRITTEN_CURE)
        if verdict is Verdict.UNKNOWN:
            summary = f"unless it is only a struct's padding, {finding.summary}"
            return finding._replace(summary=summary, cure=_PADDING_CURE, is_certain=False)
        return finding

    def _place(self, memory: int, offset: int) -> str:
        if memory > 0:
            address = (memory << machine.REGION_BITS) + machine.BUFFER_START + offset
            return describe_place(self._launch, address, addressing.IN_GLOBAL)
        if memory == machine.LOCAL_MEMORY:
            return describe_place(
                self._launch, offset % self._launch.native.local_bytes, addressing.IN_LOCAL
            )
        array = self._arrays.at(machine.SHARED_MEMORY, offset)
        if array and self._arrays.are_confirmed(self._sanitizer, machine.SHARED_MEMORY):
            return array.place(offset)
        return describe_place(self._launch, offset, addressing.IN_SHARED)

    def _act(self, verb: str, party: Party) -> Act:
        geometry = self._launch.geometry
        rank, warp = divmod(party.warp, -(-geometry.block.threads // machine.LANES))
        lane = 0 if party.flags >> state.AGENT_SHIFT == Agent.MBARRIER else party.lane
        cluster = coordinates(self._chosen[party.ticket], geometry.clusters)
        within = coordinates(rank, geometry.cluster_shape)
        x, y, z = (
            c * side + w for c, side, w in zip(cluster, geometry.cluster_shape, within, strict=True)
        )
        thread = Thread(coordinates(warp * machine.LANES + lane, geometry.block), (x, y, z))
        return Act(verb, thread, self._launch.module.locate(party.pc).instruction)


def _precedence(entry: state.Finding) -> tuple[int, ...]:
    """Of races between the same lines, one that lacks a wait has the best cure, then the widest."""
    earlier, later = party_of(entry, False), party_of(entry, True)
    is_synchronous = not earlier.flags >> state.AGENT_SHIFT
    is_symptom = entry.kind != Kind.UNSET_MBARRIER
    return is_symptom, is_synchronous, _RANKS.get(entry.kind, 0), later.pc, earlier.pc, entry.kind


def _verb(party: Party) -> str:
    verb = {state.READS: "reads", state.WRITES: "writes"}.get(
        party.flags & (state.READS | state.WRITES), "updates"
    )
    return f"{verb} asynchronously" if party.flags >> state.AGENT_SHIFT else verb
