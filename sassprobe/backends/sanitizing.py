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
from sassprobe.binary.cubin import Cubin
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.module import Module
from sassprobe.emulator.sanitizer import unoptimised
from sassprobe.emulator.sanitizer.findings import Act, Finding
from sassprobe.emulator.sanitizer.running import Outcome, SanitizedProgram, sanitize
from sassprobe.errors import SassprobeWarning, Unfinished
from sassprobe.rules.hazards import Hazard, Party
from sassprobe.sass.data import unset_caution
from sassprobe.toolkit.discover import Toolkit

UNCHECKED = "the arrays and the unset variables that ptxas has optimised away were not checked"
_SHARE_OF_UNOPTIMISED = 1 / 16  # of the usual sample


class SanitizingCpu(Cpu):
    """A launch with findings raises a Fault, and leaves them in `hazards`."""

    program_type = SanitizedProgram
    hazards: tuple[Hazard, ...] = ()
    last: Outcome | None = None
    debug_cubin = b""  # a -G build of the code that it loads
    lacked_types = False  # then that would have told unwritten values from padding
    unset_constants: tuple[str, ...] = ()  # that its launches may have read
    _doubts_arrays = False
    _may_sample = False

    def needs_unoptimised(self, cubin: bytes, kernel: str) -> bool:
        """Whether its launches must run again on an `UnoptimisedCpu`."""
        return self._doubts_arrays or unoptimised.may_hide_faults(Cubin(cubin), kernel)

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
        self._doubts_arrays |= outcome.doubts_arrays
        self.hazards += tuple(map(_hazard_of, outcome.findings))
        if outcome.findings:
            raise Fault(outcome.findings[0].summary)
        return outcome.instructions

    def _sanitize(self, launch: Launch) -> Outcome:
        return sanitize(launch, self._may_sample)


class UnoptimisedCpu(SanitizingCpu):
    """It runs an unoptimised copy of the cubin, and finds only the faults that ptxas hides."""

    def load(self, cubin: bytes) -> CpuCode:
        self._original = Module(cubin, self.memory, self.toolkit)
        self._gaps = unoptimised.gaps_for(self._original.cubin)
        return super().load(unoptimised.assembled(self._original.cubin, self._gaps, self.toolkit))

    def _sanitize(self, launch: Launch) -> Outcome:
        assert isinstance(launch.program, SanitizedProgram)
        launch.program.gaps = self._gaps
        outcome = sanitize(launch, self._may_sample, _SHARE_OF_UNOPTIMISED)
        modules = launch.module, self._original
        faults = filter(unoptimised.counts, outcome.findings)
        found = [unoptimised.in_original(finding, launch.kernel, *modules) for finding in faults]
        return outcome._replace(findings=found)


def hazards_of(
    launch: SingleLaunch, toolkit: Toolkit, debug_cubin: Callable[[], bytes]
) -> tuple[Hazard, ...]:
    """Runs all its blocks. If there is no hazard, writable arrays are copied back."""
    cpu, second = SanitizingCpu(toolkit), UnoptimisedCpu(toolkit)

    def finished(backend: SanitizingCpu) -> kernels.Launch:
        kernel = Kernel(LoadedCubin(backend, launch.cubin), launch.kernel)
        bound = kernel.bind(*launch.arguments, **launch.geometry)
        with suppress(Fault):
            bound.finish()
        if backend.lacked_types and not backend.debug_cubin and (with_types := debug_cubin()):
            backend.hazards, backend.debug_cubin = (), with_types
            return finished(backend)
        return bound

    bound = finished(cpu)
    if not cpu.hazards and cpu.needs_unoptimised(launch.cubin, launch.kernel):
        try:
            with second.sampling():
                finished(second)
        except Unfinished as error:
            warnings.warn(f"{UNCHECKED}: {error}", SassprobeWarning, stacklevel=2)
    if hazards := cpu.hazards + second.hazards:
        return hazards
    if caution := unset_caution(cpu.unset_constants):
        warnings.warn(caution, SassprobeWarning, stacklevel=2)
    for array, contents in bound.changes():
        array[...] = contents
    return ()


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
