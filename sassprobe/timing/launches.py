"""From a cubin and the description of a LAUNCH to its time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassprobe.analysis.cycles.edits import Edits
from sassprobe.backends.cpu import Metered
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.isa.timing import Timing
from sassprobe.measure.launches import materialise
from sassprobe.rules.launches import LaunchDescription
from sassprobe.targets.triton_cache import Variant
from sassprobe.timing.devices import find_target
from sassprobe.timing.estimate import Estimate
from sassprobe.timing.model import estimate
from sassprobe.timing.observer import Observer
from sassprobe.timing.sample import Sample
from sassprobe.toolkit.discover import Toolkit


def samples_of(
    cubin: bytes,
    symbol: str,
    launch: LaunchDescription,
    toolkit: Toolkit,
    variant: Variant | None = None,
    metered: Metered = lambda run: run(),
) -> Iterator[tuple[str, Sample]]:
    """Each of the launch's problems, with its name."""
    observer = Observer(toolkit, metered)
    kernel = Kernel(LoadedCubin(observer, cubin), symbol)
    for problem in materialise(launch, kernel, variant, observer.described):
        bound = kernel.bind(*problem.ours.arguments, **problem.ours.geometry)
        yield problem.name, observer.sample_of(bound)


def time_launch(
    cubin: bytes,
    symbol: str,
    launch: LaunchDescription,
    device: str,
    toolkit: Toolkit,
    variant: Variant | None = None,
    timing: Timing | None = None,
    edits: Sequence[Edits] = (),
    metered: Metered = lambda run: run(),
) -> list[Estimate]:
    """One for each of the launch's problems. A Fault or a SassprobeError says why there is none.

    `variant` is Triton's record of the kernel, and `timing` a user's calibration of the SM.
    """
    target = find_target(device)
    return [
        estimate(sample, target, timing, edits)._replace(problem=name)
        for name, sample in samples_of(cubin, symbol, launch, toolkit, variant, metered)
    ]
