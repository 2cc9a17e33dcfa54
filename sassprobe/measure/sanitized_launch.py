"""The worker's job for `sanitize`: each problem of a LAUNCH, under the sanitizer."""

from __future__ import annotations

from collections import Counter
from contextlib import redirect_stdout, suppress
from io import StringIO
from typing import TYPE_CHECKING, NamedTuple

from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.protocol import Fault
from sassprobe.errors import Unfinished
from sassprobe.measure.launches import materialise
from sassprobe.results import FAIL, PASS
from sassprobe.rules.hazards import Hazard
from sassprobe.rules.launches import LaunchDescription
from sassprobe.sass.data import unset_caution
from sassprobe.targets.triton_cache import Variant

if TYPE_CHECKING:
    from sassprobe.backends.sanitizing import SanitizingCpu


class SanitizedLaunch(NamedTuple):
    cubin: bytes
    kernel: str
    launch: LaunchDescription
    variant: Variant | None
    parameter_names: tuple[str, ...]
    debug_cubin: bytes = b""

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        from sassprobe.backends import sanitizing  # which loads LLVM
        from sassprobe.backends.cpu import Cpu

        assert isinstance(module.backend, Cpu)
        settings = module.backend.toolkit, module.backend.metered
        first = sanitizing.SanitizingCpu(*settings)
        tally = self._run(first, heartbeat)
        if first.needs_unoptimised(self.cubin, self.kernel):
            try:
                again = sanitizing.UnoptimisedCpu(*settings)
                with redirect_stdout(StringIO()):  # the first run has printed the same
                    second = self._run(again, heartbeat)
                tally.hazards = second.hazards | tally.hazards
                first.lacked_types |= again.lacked_types
            except (Unfinished, AssertionError) as error:
                tally.caution = f"{sanitizing.UNCHECKED}: {error}"
        return tally.answer()

    def _run(self, cpu: SanitizingCpu, heartbeat: Heartbeat) -> _Tally:
        kernel = Kernel(LoadedCubin(cpu, self.cubin), self.kernel, self.parameter_names)
        tally, cpu.debug_cubin = _Tally(cpu), self.debug_cubin
        with suppress(Fault):  # of a launch that the problem function itself makes
            for problem in materialise(self.launch, kernel, self.variant):
                launch = kernel.bind(*problem.ours.arguments, **problem.ours.geometry)
                tally.note("")  # the launches by which the function prepared it
                with cpu.sampling(), suppress(Fault):  # the next problem may show more
                    launch.finish()
                tally.note(problem.name)
                heartbeat()
        tally.note("")
        return tally


class _Tally:
    def __init__(self, cpu: SanitizingCpu) -> None:
        self._cpu = cpu
        self.hazards: dict[object, Hazard] = {}
        self.caution = ""
        self._counts: Counter[str] = Counter()
        self._remarks: list[str] = []

    def note(self, problem: str) -> None:
        """Take what the back end has seen since the last call."""
        cpu = self._cpu
        for hazard in cpu.hazards:
            self.hazards.setdefault(hazard.identity, hazard._replace(problem=problem))
        if outcome := cpu.last:
            self._counts.update(blocks=outcome.blocks, blocks_run=outcome.blocks_run)
            if outcome.unfinished:
                self._remarks.append(f"the CPU could not finish it: {outcome.unfinished}")
        cpu.hazards, cpu.last = (), None

    def answer(self) -> Answer:
        run, blocks = self._counts["blocks_run"], self._counts["blocks"]
        extent = f"{run:,} of its {blocks:,} blocks ran"
        if run == blocks:
            extent = f"all {blocks:,} blocks ran" if blocks > 1 else "its one block ran"
        # One launch is a sample of the inputs, even if all its blocks run.
        data = {"method": "sample", **self._counts, "hazards": list(self.hazards.values())}
        data["caution"] = unset_caution(self._cpu.unset_constants) or self.caution
        data["lacked_types"] = self._cpu.lacked_types
        return Answer(FAIL if self.hazards else PASS, "; ".join([extent, *self._remarks]), data)
