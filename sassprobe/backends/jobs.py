"""What a worker process is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from sassprobe.results import Status

if TYPE_CHECKING:
    from sassprobe.backends.kernels import LoadedCubin

Heartbeat = Callable[[], None]  # tells the client that a long job has not hung


class Job(Protocol):
    """Plain data, which is pickled."""

    @property
    def cubin(self) -> bytes: ...

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer: ...


@dataclass(frozen=True)
class Answer:
    """The status is SKIPPED if the CPU cannot finish the job."""

    status: Status
    message: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    found: float | None = None  # the figure that was held to a bound
    needs_gpu: bool = False  # then no emulator could finish it
    spoiled: bool = False  # the worker cannot be used again
    sequel: Job | None = None  # for a new worker, which can then say more
    is_repeatable: bool = True  # a hang or a crash may be the machine's fault
