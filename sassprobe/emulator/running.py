"""Running a launch to its end, on as many cores as give the same result."""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Callable

from sassprobe._limits import BLOCK_INSTRUCTIONS, LAUNCH_INSTRUCTIONS, Limit
from sassprobe.emulator import system_calls
from sassprobe.emulator.faults import KernelFault, fault_at, place_of, reported_fault, thread_of
from sassprobe.emulator.launch import Launch, warps_of
from sassprobe.emulator.native.compiler import Instance
from sassprobe.emulator.native.jit import jit
from sassprobe.emulator.runtime import scheduler
from sassprobe.emulator.runtime.divergence import PC_MASK
from sassprobe.emulator.state import Cluster, Status, Warp
from sassprobe.emulator.waiting import TimedWaits
from sassprobe.errors import Unfinished
from sassprobe.sass.names import qualified_name

_BUDGET = 2_000_000  # instructions between pauses, at which Ctrl-C and the limits are seen
_FIRST_BUDGET = _BUDGET >> 7  # where others wait, since it is likely to wait too
_PATIENCE = (
    64_000_000  # instructions, after which a cluster's lanes stop waiting for those that yield
)
_REPEATS = 3  # of a state, which show that nothing will change
_SETTLED = 2  # turns spent waiting, after which the others have seen what a cluster stored
_LONG_AFTER_A_FAULT = 1 << 23  # instructions of one cluster
_AN_AGE = 1 << 42  # nanoseconds, after which any wait with a time limit has given up
MOST_RESIDENT_WARPS = scheduler.SMS * 64


def run(
    launch: Launch,
    jobs: int = 1,
    enough: float = math.inf,
    has_failed: Callable[[], bool] = lambda: False,
) -> int:
    """Returns how many instructions its warps ran. Raises KernelFault or Unfinished.

    Where blocks can see each other's order, one core runs them, so that every run is the same.
    Once `enough` instructions have run, a cluster starts only if another seems to wait for it.
    The last cluster starts only when the others have gone as far as they can without it, so that
    a wait for too few of them ends early. Once it `has_failed`, a block that runs long is given up.
    """
    communicates = launch.module.survey(launch.kernel).communicates
    launch.native.is_alone = communicates or jobs == 1
    try:
        return _Run(launch, 1 if communicates else jobs, communicates, enough, has_failed).finish()
    finally:
        launch.free()


class _Resident:
    """A cluster's memory, and what has been seen of the cluster in it."""

    def __init__(self, cluster: Cluster, budget: int) -> None:
        self.cluster, self.ticket, self.budget = cluster, -1, budget
        self.states: set[int] = set()
        self.repeats, self.has_aged = 0, False
        self.waiting_turns = 0  # in a row
        self.counted = 0  # of its instructions, in the launch's total

    def observe(self, launch: Launch) -> bool:
        """Whether it is the same cluster as at the last pause."""
        if self.ticket != self.cluster.ticket:
            self.ticket, self.states, self.repeats = self.cluster.ticket, set(), 0
            self.has_aged, self.waiting_turns = False, 0
            return False
        state = launch.digest(self.cluster)
        self.repeats = self.repeats + 1 if state in self.states else 0
        self.states.add(state)
        waits = self.repeats or (self.cluster.yields and self.budget == _BUDGET)
        self.waiting_turns = self.waiting_turns + 1 if waits else 0
        if not self.repeats:
            self.budget = min(2 * self.budget, _BUDGET)
        return True


class _Run:
    def __init__(
        self,
        launch: Launch,
        jobs: int,
        communicates: bool,
        enough: float,
        has_failed: Callable[[], bool],
    ) -> None:
        self._enough, self._count, self._has_failed = enough, launch.native.count, has_failed
        self._launch, self._jobs, self._communicates = launch, jobs, communicates
        address = jit().function(Instance(scheduler.work), launch.module.toolkit.cache)
        self._work: Callable[[int], int] = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(
            address
        )
        self._executed = 0
        self._threads: list[threading.Thread] = []
        self._errors: dict[float, BaseException] = {}  # by ticket
        self._last_ticket = math.inf  # of those that must still finish
        self._lock = threading.Lock()
        self._timed_waits = TimedWaits(launch)

    def finish(self) -> int:
        native = self._launch.native
        holds_last = self._communicates and self._count > 1
        try:
            native.count -= holds_last
            self._serve(is_first=True)
            if holds_last and self._only_the_last_is_left():
                native.taken[0], native.count = native.count, self._count
                self._serve()
            for thread in self._threads:
                thread.join()
        finally:  # also on Ctrl-C, since the others use memory that is about to go
            self._last_ticket = -1
            for thread in self._threads:
                thread.join()
        if self._errors:
            raise self._errors[min(self._errors)]
        return self._executed

    def _only_the_last_is_left(self) -> bool:
        has_ended = self._errors or self._executed > self._enough
        return not has_ended and self._launch.native.count == self._count - 1

    def _count_instructions(self, resident: _Resident) -> None:
        executed = resident.cluster.executed_before + resident.cluster.executed
        with self._lock:
            self._executed += executed - resident.counted
        resident.counted = executed

    def _new_resident(self, budget: int) -> _Resident:
        with self._lock:
            return _Resident(self._launch.new_cluster(), budget)

    def _serve(self, is_first: bool = False) -> None:
        """Run clusters until none is left. If one waits for a later one, keep both."""
        residents = [self._new_resident(_BUDGET)]
        while residents:
            resident = residents.pop(0)
            try:
                self._launch.native.has_waiters = bool(residents)
                has_more = self._advance(resident.cluster, resident.budget)
                self._count_instructions(resident)
                if not has_more:
                    for waiting in residents:  # it may have stored what they wait for
                        waiting.repeats, waiting.waiting_turns = 0, 0
                    residents.sort(key=_ticket)  # in a chain, the earliest can go on
                    continue
                residents.append(resident)
                self._after_pause(resident, residents)
            except Exception as error:
                self._stop_after(resident.cluster.ticket, error)
                return
            if is_first and not self._threads:  # by now it is worth starting them
                self._threads = [
                    threading.Thread(target=self._serve) for _ in range(self._jobs - 1)
                ]
                for thread in self._threads:
                    thread.start()

    def _stop_after(self, ticket: int, error: Exception) -> None:
        """Earlier clusters finish, so that the first fault is the one reported."""
        with self._lock:
            self._errors[ticket] = error
            self._last_ticket = min(self._last_ticket, ticket)
            self._launch.native.count = min(self._launch.native.count, ticket)

    def _advance(self, cluster: Cluster, budget: int) -> bool:
        """Until it pauses. Returns whether it has more to do."""
        launch = self._launch
        cluster.budget, cluster.yields = budget, 0
        while (status := self._work(cluster.address)) != Status.FINISHED:
            if cluster.ticket > self._last_ticket:
                break
            if status == Status.PAUSED:
                return True
            if status == Status.DEADLOCK:
                raise self._stuck(cluster, "bad-sync", "a deadlock: each thread waits for another")
            warp = warps_of(cluster)[cluster.turn]
            if status == Status.NEEDS_CODE:
                launch.program.translate_from(warp.pc)
            elif status == Status.CALLS_HOST:
                system_calls.perform(launch, warp)
            else:
                raise reported_fault(launch, warp)
        return False

    def _after_pause(self, resident: _Resident, residents: list[_Resident]) -> None:
        cluster, native = resident.cluster, self._launch.native
        self._enforce(LAUNCH_INSTRUCTIONS, self._executed, cluster)
        self._enforce(BLOCK_INSTRUCTIONS, cluster.executed // cluster.size, cluster)
        if cluster.executed > _LONG_AFTER_A_FAULT and self._has_failed():
            raise Unfinished("a block went on for long after the first fault")
        if self._executed > self._enough:
            native.count = min(native.count, native.taken[0])
        if not cluster.live_warps or not resident.observe(self._launch):
            return
        cluster.is_impatient = (
            cluster.is_impatient or resident.repeats > 0 or cluster.executed > _PATIENCE
        )
        cluster.is_timeless = self._timed_waits.hold(cluster)
        resident.has_aged &= bool(cluster.is_timeless)
        has_room = (len(residents) + 1) * cluster.warp_count <= MOST_RESIDENT_WARPS
        started = min(native.taken[0], native.count)
        can_start = self._communicates and has_room and started < self._count
        if started == self._count - 1:
            can_start &= all(other.waiting_turns >= _SETTLED for other in residents)
        if can_start and resident.waiting_turns:
            native.taken[0], native.count = started, max(native.count, started + 1)
            residents.insert(0, self._new_resident(_FIRST_BUDGET))
        elif all(other.repeats >= _REPEATS for other in residents) and not _age(residents):
            what = "a deadlock or an endless loop: nothing changes any more"
            raise self._stuck(min(residents, key=_ticket).cluster, "bad-sync", what)

    def _enforce(self, limit: Limit, executed: int, cluster: Cluster) -> None:
        if executed > limit.value:
            launch, (warp, lane, pc) = self._launch, _first_live_thread(cluster)
            place = place_of(thread_of(launch, warp, lane), launch.module.locate(pc).instruction)
            name = qualified_name(launch.kernel)
            raise Unfinished(f"{name} is still running ({place}), {limit.refusal()}")

    def _stuck(self, cluster: Cluster, kind: str, what: str) -> KernelFault:
        return fault_at(self._launch, *_first_live_thread(cluster), kind, what)


def _ticket(resident: _Resident) -> int:
    return resident.ticket


def _age(residents: list[_Resident]) -> bool:
    """Let the time limits of waits run out. Returns whether there were any left to try."""
    young = [r for r in residents if r.cluster.is_timeless and not r.has_aged]
    for resident in young:
        resident.cluster.clock += _AN_AGE
        resident.repeats, resident.has_aged = 0, True
    return bool(young)


def _first_live_thread(cluster: Cluster) -> tuple[Warp, int, int]:
    """Its warp, its lane and its pc. One that can run comes before one that waits."""
    warps = warps_of(cluster)
    warp = max(warps, key=lambda warp: (bool(warp.active | warp.ready), bool(warp.live)))
    lanes = warp.active or warp.ready or warp.live or 1
    lane = (lanes & -lanes).bit_length() - 1
    if warp.active:
        return warp, lane, warp.pc
    following = warp.lane_pcs[lane] & PC_MASK
    return warp, lane, following if warp.ready else following - 1
