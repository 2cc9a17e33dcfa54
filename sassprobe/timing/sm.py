"""The cycles in which one SM takes its resident blocks from start to end.

The busiest warp's path is given to the simulator as a loop, each lap of which is a block's life.
A few windows stand for a long path.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.cycles.simulation import SCHEDULERS, demands_of, simulate
from sassprobe.analysis.cycles.steps import Step, step_of, steps_of
from sassprobe.analysis.cycles.trace import FETCH_LINE, Executed
from sassprobe.isa.banks import ROW_BYTES, SECTOR_BYTES
from sassprobe.isa.timing import Mechanism, Timing
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import Copy, Space
from sassprobe.timing.caches import LINE_SECTORS
from sassprobe.timing.devices import Mechanisms
from sassprobe.timing.edits import Workload
from sassprobe.timing.estimate import STALLS
from sassprobe.timing.profile import Counts
from sassprobe.timing.sample import SampledBlock
from sassprobe.timing.windows import Window, windows_of

_FAR = (Mechanism.GLOBAL, Mechanism.COPY, Mechanism.COMMIT)
_START_SCOREBOARD = 0
_BUDGET = 50_000  # simulated steps


class Life(NamedTuple):
    cycles: float
    stalls: Counts  # one warp's cycles at each instruction, with a column for each of STALLS
    awaited: Counts  # the same cycles, where a wait is that of the instruction that it awaits


class Multiprocessor:
    def __init__(self, workload: Workload, timing: Timing, mechanisms: Mechanisms) -> None:
        sample, profile, traffic, self._is_gone = workload
        self._profile, self._timing, self._mechanisms = profile, timing, mechanisms
        self._sites = list(sample.sites.values())
        self._block_warps = -(-sample.geometry.block.threads // 32)
        self._traffic, self._shared = traffic, sample.shared
        self._executed = [
            Executed(site.operation, site.control, wavefronts=needed, ideal=ideal)
            for site, needed, ideal in zip(
                self._sites,
                (profile.shared / profile.executed).tolist(),
                (profile.ideal / profile.executed).tolist(),
                strict=True,
            )
        ]
        tags = (profile.lines + profile.local_lines) / mechanisms.l1_lines
        fills = traffic.l2_sectors * (~traffic.writes & (profile.cached > 0)) / LINE_SECTORS
        banks = profile.shared + profile.cached + fills
        self._wavefronts = np.maximum(banks, tags) / profile.executed
        self._dram_lines = traffic.awaits_dram * traffic.l2_requests / profile.executed

    def _placed(self, step: Step, row: int) -> Step:
        """With what its accesses were seen to cost."""
        profile, traffic, mechanisms = self._profile, self._traffic, self._mechanisms
        share = float(profile.requests[row] / profile.executed[row])
        if step.name == "constant" and share:
            step.interval *= float(profile.ways[row] / profile.requests[row])
        elif step.name in ("global_load", "global_store", "copy", "local") or self._wavefronts[row]:
            step.wavefronts = float(self._wavefronts[row])
            step.bytes = float(traffic.l2_sectors[row] / profile.executed[row]) * SECTOR_BYTES
        if step.name in ("global_load", "copy"):
            step.latency = self._latency(row, step.latency) if share else mechanisms.l1_latency
        elif step.name == "local" and traffic.awaits_l2[row] and not traffic.writes[row]:
            step.latency = self._latency(row, self._timing.numbers["global_load_latency"])
        return step

    def _latency(self, row: int, l2: float) -> float:
        traffic, l1, dram = (
            self._traffic,
            self._mechanisms.l1_latency,
            self._mechanisms.dram_latency,
        )
        return float(
            l1 + traffic.awaits_l2[row] * (l2 - l1) + traffic.awaits_dram[row] * (dram - l2)
        )

    def _slowest(self, row: int, lines: float) -> float:
        """How much longer than one line the last of so many takes, since DRAM's latency varies."""
        spread = self._mechanisms.dram_spread * math.log(max(lines, 1))
        return float(self._traffic.awaits_dram[row] * spread)

    def _add_slowest_lines(self, steps: list[Step], rows: list[int]) -> None:
        """A warp awaits a batch of loads together, and a barrier makes it await its block's."""
        warps = self._block_warps if any(step.joins_block for step in steps) else 1
        lines = 0.0
        scoreboards: set[int | None] = set()
        for step, row in zip(steps, rows, strict=True):
            if any(scoreboard in scoreboards for scoreboard, _ in step.waits):
                lines, scoreboards = 0.0, set()
            if step.name in ("global_load", "copy"):
                lines += self._dram_lines[row] * warps
                step.latency += self._slowest(row, lines)
            if step.name in ("global_load", "commit"):
                scoreboards.add(step.write_scoreboard)

    def bulk_cycles(self, resident: int) -> float:
        """Of all SMs together. Only as much can be in flight as shared memory has room for."""
        cycles, room = 0.0, max(self._shared, ROW_BYTES)
        for row, site in enumerate(self._sites):
            kind = site.operation.kind
            if isinstance(kind, Copy) and not kind.bytes and kind.source is Space.GLOBAL:
                latency = self._latency(row, self._timing.numbers["copy_latency"])
                latency += self._slowest(row, room / ROW_BYTES)
                cycles += self._profile.sectors[row] * SECTOR_BYTES * latency / (room * resident)
        return cycles

    def demands(self) -> dict[str, Counts]:
        """The cycles of all SMs together for which each instruction holds each unit."""
        found: dict[str, Counts] = {}
        banks = ROW_BYTES / self._timing.numbers["shared_rate"]
        for row, executed in enumerate(self._executed):
            step = self._placed(step_of(executed, self._timing, 1), row)
            for unit, demand in demands_of(step).items():
                if demand and unit != "l2":
                    cycles = demand * (banks if unit == "lsu" else 1 / SCHEDULERS)
                    found.setdefault(unit, np.zeros(len(self._executed)))[row] = cycles
        if "|" not in self._timing.pipes["fp32"]:  # there is no second half
            found.pop("fma", None)
        if "tensor" in found and "fp64" in found and np.array_equal(found["tensor"], found["fp64"]):
            del found["tensor"]
        executions = self._profile.executed * ~self._is_gone
        return {unit: cycles * executions for unit, cycles in found.items()}

    def life(self, block: SampledBlock, resident: int) -> Life:
        """With this many blocks like it on the SM."""
        count = len(self._sites)
        cycles, stalls, awaited = 0.0, np.zeros((count, len(STALLS))), np.zeros(count)
        # Warps with less to do count as fewer of the busiest.
        warps = max(1, round(resident * self._block_warps * block.balance))
        together = max(1, round(self._block_warps * block.balance))
        rows = np.searchsorted(self._profile.pcs, block.path)
        for window in windows_of(rows, block.path_length):
            steps = self._steps(window)
            kept = window.rows[~self._is_gone[window.rows]]
            simulated = simulate(steps, self._timing, warps, together, _BUDGET)
            run, taken = simulated.run, simulated.cycles * window.laps
            raisers = _raisers(steps)
            is_far = np.array([steps[place].mechanism in _FAR for place in raisers])
            waited, fixed = np.array(run.waited), np.roll([step.stall for step in steps], 1)
            rest = (np.array(run.spent) - waited - run.at_barrier - fixed).clip(0)
            spent = np.stack([waited * is_far, waited * ~is_far, run.at_barrier, fixed, rest], 1)
            spent *= taken / spent.sum()
            places = np.append(kept, kept[-1])[: len(steps)]
            np.add.at(stalls, places, spent)
            np.add.at(awaited, places[raisers], spent[:, :2].sum(1))
            np.add.at(awaited, places, spent[:, 2:].sum(1))
            cycles += taken
        return Life(cycles, stalls, awaited)

    def _steps(self, window: Window) -> list[Step]:
        rows, pcs = window.rows.tolist(), self._profile.pcs[window.rows].tolist()
        trace = [self._executed[row] for row in rows]
        for place in range(len(rows) - window.has_ends):
            following = (place + 1) % len(rows)
            if pcs[following] != pcs[place] + 1:
                line = self._sites[rows[following]].instruction.address // INSTRUCTION_BYTES
                is_far = pcs[place] - pcs[following] > self._timing.numbers["near_code"]
                trace[place] = trace[place]._replace(
                    jumps=True, target=line % FETCH_LINE, closes=is_far
                )
        kept = [place for place, row in enumerate(rows) if not self._is_gone[row]]
        plain = steps_of([trace[place] for place in kept], self._timing)
        steps = [self._placed(step, rows[place]) for step, place in zip(plain, kept, strict=True)]
        self._add_slowest_lines(steps, [rows[place] for place in kept])
        if window.has_ends:
            # The next block's start is awaited as a load is, so that it overlaps others' work.
            start = Step("start", Mechanism.GLOBAL, 1, (), _START_SCOREBOARD, None)
            steps.append(replace(start, latency=self._mechanisms.turnover_cycles))
            steps[0].waits += ((_START_SCOREBOARD, 0),)
        return steps


def _raisers(steps: list[Step]) -> list[int]:
    """For each step, the last to raise a scoreboard that it awaits, or else itself."""
    latest: dict[int | None, int] = {}
    raisers = list(range(len(steps)))
    for place in range(-len(steps), len(steps)):
        step = steps[place]
        if raised := [latest[board] for board, _ in step.waits if board in latest]:
            raisers[place] = max(raised, key=lambda earlier: steps[earlier].latency) % len(steps)
        latest[step.read_scoreboard] = latest[step.write_scoreboard] = place
    return raisers
