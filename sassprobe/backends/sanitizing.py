"""The CPU back end under the sanitizer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sassprobe.backends.cpu import Cpu
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.protocol import Fault
from sassprobe.backends.single_launch import SingleLaunch
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.sanitizer.findings import Act, Finding
from sassprobe.emulator.sanitizer.running import Outcome, SanitizedProgram, sanitize
from sassprobe.rules.hazards import Hazard, Party
from sassprobe.toolkit.discover import Toolkit


class SanitizingCpu(Cpu):
    """A launch with findings raises a Fault, and leaves them in `hazards`."""

    program_type = SanitizedProgram
    hazards: tuple[Hazard, ...] = ()
    last: Outcome | None = None
    _may_sample = False

    @contextmanager
    def sampling(self) -> Iterator[None]:
        """For launches whose results nobody reads."""
        self._may_sample = True
        try:
            yield
        finally:
            self._may_sample = False

    def _run(self, launch: Launch) -> int:
        self.last = outcome = sanitize(launch, self._may_sample)
        self.hazards += tuple(map(_hazard_of, outcome.findings))
        if outcome.findings:
            raise Fault(outcome.findings[0].summary)
        return outcome.instructions


def hazards_of(launch: SingleLaunch, toolkit: Toolkit) -> tuple[Hazard, ...]:
    """Runs all its blocks. If there is no hazard, writable arrays are copied back."""
    cpu = SanitizingCpu(toolkit)
    kernel = Kernel(LoadedCubin(cpu, launch.cubin), launch.kernel)
    with suppress(Fault):
        kernel.launch(*launch.arguments, **launch.geometry)
    return cpu.hazards


def _hazard_of(finding: Finding) -> Hazard:
    parties = tuple(map(_party_of, finding.acts))
    return Hazard(finding.kind, finding.summary, parties, finding.cure, finding.times, "")


def _party_of(act: Act) -> Party:
    thread, block = act.thread or (None, None)
    if (code := act.instruction) is None:
        return Party(act.verb, thread, block, None, "", ())
    # The lines within CUDA's own headers say nothing to a user.
    sources = code.sources[code.sources.index(code.source) :] if code.source else ()
    return Party(act.verb, thread, block, code.address, str(code), sources)
