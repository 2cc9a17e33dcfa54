"""The load-store unit and L2, as one scheduler sees them.

The SM's other schedulers run the same loop, so each access here stands for `copies` of it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

from sassprobe.analysis.cycles.steps import Step
from sassprobe.isa.banks import ROW_BYTES

_CYCLES_PER_REGISTER = 2  # on the way in, and for each wavefront on the way out
_READ_LATENCY = 7  # from an access's last register to its read scoreboard
_AHEAD = 8  # cycles by which an access may enter before the one it replaces has left


class Memory:
    def __init__(self, numbers: Mapping[str, float], copies: float, in_step: bool) -> None:
        """`in_step` says that barriers keep the schedulers together."""
        self._copies, self._slack = copies, 0 if in_step else numbers["lsu_slack"]
        self._wavefront = copies * ROW_BYTES / numbers["shared_rate"]
        self._byte = copies / numbers["l2_rate"]
        self._store_cycles = numbers["store_cycles"]
        self._queue = _history(numbers["lsu_queue"])
        self._backlog = _history(numbers["lsu_backlog_queue"])
        self._entry = self._exit = self._banks = self._l2 = 0.0

    @property
    def has_room_at(self) -> float:
        return self._queue[0]

    @property
    def idle_at(self) -> float:
        return max(self._exit, self._banks)

    def access(self, step: Step, now: float) -> tuple[float, float]:
        """When its registers are read, and when it is done."""
        registers = max(1, sum(step.reads))
        self._entry = max(now, self._entry, self._backlog[0] - _AHEAD) + max(
            _CYCLES_PER_REGISTER * registers, self._store_cycles * (registers - 1)
        )
        read = self._entry + _READ_LATENCY
        self._queue.append(read)

        start = max(self._entry - _CYCLES_PER_REGISTER, self._exit)
        leaving = _CYCLES_PER_REGISTER * step.wavefronts
        self._exit = start + (max(leaving, self._copies) if leaving else 0)
        # Schedulers drift apart, so a short burst may have more than its share of the banks.
        banks = self._banks = (
            max(self._banks, now - self._slack) + step.wavefronts * self._wavefront
        )
        if step.bytes:
            self._l2 = max(self._l2, start) + step.bytes * self._byte
            self._backlog.append(max(start + leaving, banks))
            return read, max(self._l2, banks) + step.latency
        done = max(start + leaving + step.latency, banks)
        self._backlog.append(done - step.latency)
        return read, done


def _history(length: float) -> deque[float]:
    return deque([0.0] * int(length), int(length))
