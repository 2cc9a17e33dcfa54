"""`equals`: a `__device__` probe and its reference, on the same inputs.

Each runs in a kernel of its own. In one kernel the compiler could share their instructions, or
prove them equal and run neither.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import LoadedCubin
from sassprobe.isa.arch import Arch
from sassprobe.measure.inputs import ON_GPU, Phase, effort_on_cpu, phases
from sassprobe.measure.inspection import only_with_zeros
from sassprobe.measure.trials import INDEX_BITS, Example, Faulted, Trials
from sassprobe.results import FAIL, PASS
from sassprobe.rules.launches import PythonFunction
from sassprobe.rules.steps import Bounds, Range

SUPPORT_SOURCE = Path(__file__).with_name("support.cu")
SUPPORT_ON_CPU = Arch(90)  # one for all archs, and the one that hardware has confirmed
_SEARCH_STEP = 1 << INDEX_BITS // 2  # so two more runs narrow a trap down to one input


class Stretch(NamedTuple):
    """Some of one phase's inputs."""

    phase: int
    first: int
    size: int


class Equals(NamedTuple):
    cubin: bytes
    support: bytes  # support.cu, compiled
    describe: str  # kernels of the cubin
    apply: str
    reference: str | PythonFunction
    names: tuple[str, str]
    bounds: Bounds
    ranges: dict[int, Range]  # by the argument's position
    constants: tuple[int, ...]  # the immediates of both functions
    exchanges: bool  # whether a lane's result may depend on other lanes
    unset: tuple[str, ...]  # the `__constant__` variables that a run reads as zeros
    suspects: Stretch | None = None  # one of them made a function trap, and only that is looked for

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        trials = Trials(module, self)
        is_emulated = module.backend.processor == "cpu"
        effort = ON_GPU
        if is_emulated:
            effort = effort_on_cpu(trials.domains, trials.instructions_of_a_warp())
        planned = phases(trials.domains, effort, self.constants, self.exchanges)
        failures, kept = 0, list[Example]()
        for stretch in _stretches(planned, trials.capacity, self.suspects):
            trials.fill(planned[stretch.phase], stretch.first, stretch.size)
            # A trap on a GPU loses the memory.
            shown = trials.shown_input(0) if stretch.size == 1 else None
            try:
                trials.run()
            except Faulted as faulted:
                if faulted.place is not None:
                    shown = trials.shown_input(faulted.place)
                return _trap(self, stretch, shown, str(faulted), spoiled=not is_emulated)
            if not self.suspects:
                more, examples = trials.compare()
                failures, kept = failures + more, [*kept, *examples]
            heartbeat()
        if self.suspects:
            return Answer(PASS)  # the trap did not come again
        return _verdict(self, planned, failures, kept)


def _stretches(planned: list[Phase], step: int, suspects: Stretch | None) -> Iterator[Stretch]:
    wholes = [Stretch(number, 0, phase.inputs) for number, phase in enumerate(planned)]
    if suspects:
        wholes, step = [suspects], _SEARCH_STEP if suspects.size > _SEARCH_STEP else 1
    for phase, start, size in wholes:
        for first in range(start, start + size, step):
            yield Stretch(phase, first, min(step, start + size - first))


def _trap(
    job: Equals, stretch: Stretch, shown: list[str] | None, fault: str, spoiled: bool
) -> Answer:
    if shown is None:
        return Answer(FAIL, fault, spoiled=spoiled, sequel=job._replace(suspects=stretch))
    return Answer(FAIL, f"{fault}, on {', '.join(shown)}", {"arguments": shown}, spoiled=spoiled)


def _tried(job: Equals, planned: list[Phase]) -> str:
    if planned[0].is_exhaustive:
        return planned[0].description
    why = ", since a result depends on other lanes or on its thread" if job.exchanges else ""
    listed = "; ".join(dict.fromkeys(phase.description for phase in planned))
    return f"a sample of {sum(phase.inputs for phase in planned):,} inputs{why}: {listed}"


def _verdict(job: Equals, planned: list[Phase], failures: int, kept: list[Example]) -> Answer:
    inputs = sum(phase.inputs for phase in planned)
    is_exhaustive = planned[0].is_exhaustive and not job.unset
    data: dict[str, Any] = {"inputs": inputs, "exhaustive": is_exhaustive}
    data["method"] = "exhaustive" if is_exhaustive else "sample"
    worst = max(kept, key=lambda example: example.worst.badness, default=None)
    if worst:
        shown = {"arguments": worst.arguments, "results": worst.results}
        data["worst"] = {**worst.worst.figures(), **shown}
    if not failures or worst is None:
        said = f"agrees on {_tried(job, planned)}{only_with_zeros(job.unset)}"
        if worst and worst.worst.score:
            said += f"; the worst error is {worst.worst}, at {', '.join(worst.arguments)}"
        elif job.bounds:
            said += "; the worst error is 0"
        return Answer(PASS, said, data)

    # Where bits must match, the first to differ is usually the plainest.
    example = worst if job.bounds else kept[0]
    width = max(map(len, job.names))
    lines = [
        f"differs, among {example.phase.description}",
        *(f"  argument {n}: {value}" for n, value in enumerate(example.arguments, 1)),
        *(f"  {n:{width}} gives {o}" for n, o in zip(job.names, example.results, strict=True)),
        f"  {failures:,} of {inputs:,} inputs fail; the worst error is {worst.worst}, "
        f"at {', '.join(worst.arguments)}",
    ]
    if job.exchanges:
        lines.append("  a result depends on other lanes, whose inputs are not shown")
    if not job.bounds and _differ_only_as_nan_or_zero(example.results):
        lines.append("  `within 0 ulp` lets NaNs, and the two zeros, differ in their bits")
    data |= {"arguments": example.arguments, "results": example.results, "failures": failures}
    return Answer(FAIL, "\n".join(lines), data)


def _differ_only_as_nan_or_zero(outputs: Sequence[str]) -> bool:
    return all("nan" in shown for shown in outputs) or any("-0.0 " in shown for shown in outputs)
