"""The CPU back end under the sanitizer."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sassprobe.backends import kernels
from sassprobe.backends.cpu import Cpu, CpuCode
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.protocol import Fault
from sassprobe.backends.single_launch import SingleLaunch
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.module import Module
from sassprobe.emulator.sanitizer import unoptimised
from sassprobe.emulator.sanitizer.findings import Act, Finding
from sassprobe.emulator.sanitizer.running import Outcome, SanitizedProgram, sanitize
from sassprobe.errors import SassprobeWarning, Unfinished
from sassprobe.rules.hazards import Hazard, Party
from sassprobe.sass.data import unset_caution
from sassprobe.toolkit.discover import Toolkit

UNCHECKED_ARRAYS = "the local arrays that ptxas keeps in registers were not checked"
_SHARE_OF_UNOPTIMISED = 1 / 16  # of the usual sample


class SanitizingCpu(Cpu):
    """A launch with findings raises a Fault, and leaves them in `hazards`."""

    program_type = SanitizedProgram
    hazards: tuple[Hazard, ...] = ()
    last: Outcome | None = None
    debug_cubin = b""  # a -G build of the code that it loads
    lacked_types = False  # then that would have told unwritten values from padding
    unset_constants: tuple[str, ...] = ()  # that its launches may have read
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
        assert isinstance(launch.program, SanitizedProgram)
        launch.program.debug_cubin = self.debug_cubin or launch.program.debug_cubin
        self.unset_constants += tuple(v.name for v in launch.module.unset_constants(launch.kernel))
        self.last = outcome = self._sanitize(launch)
        self.lacked_types |= outcome.lacks_types
        self.hazards += tuple(map(_hazard_of, outcome.findings))
        if outcome.findings:
            raise Fault(outcome.findings[0].summary)
        return outcome.instructions

    def _sanitize(self, launch: Launch) -> Outcome:
        return sanitize(launch, self._may_sample)


class UnoptimisedCpu(SanitizingCpu):
    """It runs an unoptimised copy of the cubin, and finds only overruns of local arrays."""

    def load(self, cubin: bytes) -> CpuCode:
        self._original = Module(cubin, self.memory, self.toolkit)
        return super().load(unoptimised.assembled(cubin, self.toolkit))

    def _sanitize(self, launch: Launch) -> Outcome:
        outcome = sanitize(launch, self._may_sample, _SHARE_OF_UNOPTIMISED)
        modules = launch.module, self._original
        overruns = filter(unoptimised.is_local_overrun, outcome.findings)
        found = [unoptimised.in_original(finding, launch.kernel, *modules) for finding in overruns]
        return outcome._replace(findings=found)


def hazards_of(
    launch: SingleLaunch, toolkit: Toolkit, debug_cubin: Callable[[], bytes]
) -> tuple[Hazard, ...]:
    """Runs all its blocks. If there is no hazard, writable arrays are copied back."""
    cpu, second = SanitizingCpu(toolkit), UnoptimisedCpu(toolkit)

    def bound_on(backend: SanitizingCpu) -> kernels.Launch:
        kernel = Kernel(LoadedCubin(backend, launch.cubin), launch.kernel)
        return kernel.bind(*launch.arguments, **launch.geometry)

    def finished() -> kernels.Launch:
        bound = bound_on(cpu)
        try:
            bound.finish()
        except Fault:
            if not cpu.lacked_types or not (with_types := debug_cubin()):
                raise
            cpu.hazards, cpu.debug_cubin = (), with_types
            bound = bound_on(cpu)
            bound.finish()
        return bound

    with suppress(Fault):
        bound = finished()
        if unoptimised.may_have_promoted(launch.cubin, launch.kernel):
            try:
                with second.sampling():
                    bound_on(second).finish()
            except Unfinished as error:
                warnings.warn(f"{UNCHECKED_ARRAYS}: {error}", SassprobeWarning, stacklevel=2)
        if caution := unset_caution(cpu.unset_constants):
            warnings.warn(caution, SassprobeWarning, stacklevel=2)
        for array, contents in bound.changes():
            array[...] = contents
    return cpu.hazards + second.hazards


def _hazard_of(finding: Finding) -> Hazard:
    parties = tuple(map(_party_of, finding.acts))
    return Hazard(
        finding.kind, finding.summary, parties, finding.cure, finding.times, "", finding.is_certain
    )


def _party_of(act: Act) -> Party:
    thread, block = act.thread or (None, None)
    if (code := act.instruction) is None:
        return Party(act.verb, thread, block, None, "", ())
    # The lines within CUDA's own headers say nothing to a user.
    sources = code.sources[code.sources.index(code.source) :] if code.source else ()
    return Party(act.verb, thread, block, code.address, str(code), sources)
