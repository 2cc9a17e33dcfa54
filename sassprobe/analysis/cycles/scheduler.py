"""One of an SM's four schedulers, taking its warps around a loop. The others do the same."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sassprobe.analysis.cycles.memory import Memory
from sassprobe.analysis.cycles.register_file import RegisterFile
from sassprobe.analysis.cycles.steps import IN_LSU, LSU, WGMMA_SCOREBOARD, Step
from sassprobe.isa.timing import PIPES, Mechanism

_NEVER = float("inf")
_QUEUED_READ = 5  # cycles after a queued instruction has left its pipe


class Run(NamedTuple):
    """Each list has, for each step, the cycles that one warp spends there in one iteration."""

    cycles: float
    spent: list[float]  # since the step before it
    waited: list[float]  # of those, for a scoreboard
    at_barrier: list[float]
    on_registers: list[float]


class _Block:
    def __init__(self) -> None:
        self.warps: list[_Warp] = []
        self.arrived: list[_Warp] = []


class _Warp:
    def __init__(self, steps: Sequence[Step], place: int, block: _Block) -> None:
        self.place, self.step, self.block = place, steps[place], block
        self.ready = 0.0
        self.copied = 0.0  # when its last cp.async lands
        self.opens = 0.0  # when its barrier does
        self.held_since = 0.0  # while that is not yet known
        self.issued = [-_NEVER] * 32
        self.laps: list[tuple[float, int]] = []  # the time, and the place in `issued`
        self.raised: list[list[float]] = [[] for _ in range(WGMMA_SCOREBOARD + 1)]
        block.warps.append(self)


class Scheduler:
    def __init__(
        self,
        steps: Sequence[Step],
        numbers: Mapping[str, float],
        warps: int,
        block_warps: int,
        copies: float,
    ) -> None:
        """`warps` and `block_warps` are this scheduler's. The SM has `copies` times as many."""
        self._steps, self._numbers, self._copies = steps, numbers, copies
        in_step = any(step.joins_block for step in steps)
        self._registers, self._memory = RegisterFile(numbers), Memory(numbers, copies, in_step)
        self._open = [0.0] * (LSU + 1)  # when each pipe takes another instruction
        self._busy = [0.0] * LSU  # when one with a queue has worked that off
        depths = {
            PIPES.index(name): int(numbers[f"{name}_queue"]) for name in ("xu", "adu", "wgmma")
        }
        self._queues = {pipe: deque([0.0] * depth, depth) for pipe, depth in depths.items()}
        self._arrivals = self._joint_rate = 0.0
        self._waited, self._at_barrier, self._on_registers = ([0.0] * len(steps) for _ in range(3))

        # Warps drift apart unless a barrier holds them, so they start spread over the loop.
        together = block_warps if in_step else 1
        blocks = [_Block() for _ in range(0, warps, together)]
        self._warps = [
            _Warp(steps, len(steps) * (n // together) // len(blocks), blocks[n // together])
            for n in range(warps)
        ]

    def run(self, warming: int, laps: int) -> Run:
        """The first lap of a warp may be a part of one."""
        steps, warps, is_open, admit = (
            self._steps,
            self._warps[:],
            self._open,
            self._registers.admit,
        )
        now, unfinished, length = 0.0, len(warps), len(steps)
        while unfinished:
            # It stays with a warp while it can, and then takes the one that has waited longest.
            chosen, start = warps[0], _NEVER
            for warp in warps:
                ready = warp.ready
                if ready < start:
                    step = warp.step
                    pipe = is_open[step.pipe]
                    if step.second_pipe and (is_open[step.second_pipe] < pipe) is step.takes_either:
                        pipe = is_open[step.second_pipe]
                    if pipe > ready:
                        ready = pipe
                    if ready <= now:
                        chosen, start = warp, now
                        break
                    if ready < start:
                        chosen, start = warp, ready
            warp, step, now = chosen, chosen.step, start
            reads = step.reads_with_reuse
            if warp is not warps[0]:
                reads = step.reads
                warps.remove(warp)
                warps.append(warps[0])
                warps[0] = warp

            if step.is_fixed:
                if step.bypass_distance:
                    now = max(now, warp.issued[-step.bypass_distance] + step.bypass_age)
                now = admit(step, reads, now)
                if step.takes_either and is_open[step.pipe] > start:
                    is_open[step.second_pipe] = now + step.interval
                elif step.pipe:
                    is_open[step.pipe] = now + step.interval
                    if step.second_pipe and not step.takes_either:
                        is_open[step.second_pipe] = now + step.interval
                if step.write_scoreboard is not None or step.read_scoreboard is not None:
                    self._raise(warp, now + step.interval, now + step.interval + step.latency)
                warp.issued.append(now)
                if now > start or step.replay:
                    self._on_registers[warp.place] += now - start
                    now += step.replay
                    for other in warps:  # the pipeline stood still, and their stall counts with it
                        if other.ready > start:
                            other.ready += now - start
            else:
                self._raise(warp, *self._hand_over(warp, now))
                warp.issued.append(now)

            warp.ready = now + step.stall
            place = warp.place + 1
            if place == length:
                place = 0
                warp.laps.append((now, len(warp.issued)))
                unfinished -= len(warp.laps) == warming + laps
                if len(warp.laps) > 2 * (warming + laps):  # it is starving the others
                    warp.ready = _NEVER
                    self._note_starvation()
            warp.place = place
            warp.step = step = steps[place]
            if step.waits or step.awaits_barrier:
                self._wait(warp)
            now += 1
        return self._summary(warming)

    def _note_starvation(self) -> None:
        """From here on the warps run one after another, so their own rates do not add up."""
        times = [time for warp in self._warps for time in warp.issued if time >= 0]
        start, end = max(times) / 4, max(times)
        laps = sum(time > start for time in times) / len(self._steps)
        self._joint_rate = self._joint_rate or laps / (end - start)

    def _raise(self, warp: _Warp, read: float, done: float) -> None:
        for scoreboard, until in (
            (warp.step.read_scoreboard, read),
            (warp.step.write_scoreboard, done),
        ):
            if scoreboard is not None:
                raised = warp.raised[scoreboard]
                raised.append(max(until, raised[-1]) if raised else until)

    def _wait(self, warp: _Warp) -> None:
        stalled = warp.ready
        for scoreboard, allowed in warp.step.waits:
            if len(raised := warp.raised[scoreboard]) > allowed:
                warp.ready = max(warp.ready, raised[-1 - allowed])
        if warp.ready > stalled:
            self._waited[warp.place] += warp.ready - stalled
        if warp.step.awaits_barrier:
            if warp.opens == _NEVER:
                warp.held_since, warp.ready = warp.ready, _NEVER
            else:
                self._pass_barrier(warp, warp.ready, warp.opens)

    def _pass_barrier(self, warp: _Warp, ready: float, opens: float) -> None:
        warp.ready = max(ready, opens)
        if opens > ready:
            self._at_barrier[warp.place] += opens - ready

    def _hand_over(self, warp: _Warp, now: float) -> tuple[float, float]:
        """To a unit with no fixed latency. Returns when its operands are read, and it is done."""
        step, mechanism = warp.step, warp.step.mechanism
        if mechanism is Mechanism.CONTROL:
            return now, now
        self._registers.read_later(step, now)
        if mechanism in IN_LSU:
            read, done = self._memory.access(step, now)
            self._open[LSU] = self._memory.has_room_at
            if mechanism is Mechanism.COPY:
                warp.copied = done
            elif mechanism is Mechanism.COMMIT:
                done = max(done, warp.copied)
            return read, done
        if mechanism is Mechanism.BARRIER:
            return self._arrive(warp, now)

        start = max(now, self._busy[step.pipe])
        if mechanism is Mechanism.WGMMA:
            end = start + step.interval  # its turns in the banks count only towards their load
            read, done, leaves = end, end + step.latency, end
        else:
            second_operand = max(0, sum(step.reads) - 1)
            end = start + step.interval + second_operand
            read, done = end + _QUEUED_READ + 1, start + step.latency + 2 * second_operand
            leaves = end + _QUEUED_READ
        self._busy[step.pipe] = end
        queue = self._queues[step.pipe]
        queue.append(leaves)
        self._open[step.pipe] = queue[0]
        return read, done

    def _arrive(self, warp: _Warp, now: float) -> tuple[float, float]:
        """A barrier queues behind the accesses before it."""
        numbers, block = self._numbers, warp.block
        self._arrivals = max(now, self._arrivals, self._memory.idle_at - numbers["barrier_arrival"])
        self._arrivals += numbers["barrier_arrival"] * self._copies
        opens = self._arrivals + numbers["barrier_latency"]
        if not warp.step.joins_block:
            warp.opens = opens
            return opens, opens
        block.arrived.append(warp)
        warp.opens = _NEVER
        if len(block.arrived) == len(block.warps):
            for waiting in block.arrived:
                if waiting.ready == _NEVER:
                    self._pass_barrier(waiting, waiting.held_since, opens)
                waiting.opens = opens
            block.arrived = []
        return opens, opens

    def _summary(self, warming: int) -> Run:
        length, rate, laps = len(self._steps), 0.0, 0
        spent = [0.0] * length
        for warp in self._warps:
            (first, _), (last, end) = warp.laps[warming - 1], warp.laps[-1]
            rate += (len(warp.laps) - warming) / (last - first)
            laps += len(warp.laps)
            times = warp.issued[end - length - 1 : end]
            spent = [total + b - a for total, a, b in zip(spent, times, times[1:], strict=False)]
        count = len(self._warps)
        waits = self._waited, self._at_barrier, self._on_registers
        return Run(
            count / (self._joint_rate or rate),
            [total / count for total in spent],
            *([total / laps for total in totals] for totals in waits),
        )
