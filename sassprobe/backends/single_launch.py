"""One launch of a kernel, as `Module.launch` makes it: on the GPU's worker, or on the CPU here."""

from __future__ import annotations

import atexit
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe.backends.arguments import arrays_in
from sassprobe.backends.client import GpuWorker
from sassprobe.backends.device import Device, Processor
from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.triton_launches import with_tritons_part
from sassprobe.binary.cubin import Cubin
from sassprobe.errors import CheckFailed, InputError, SassprobeError, ToolError
from sassprobe.isa.arch import Arch
from sassprobe.results import FAIL, PASS
from sassprobe.targets.triton_cache import Variant
from sassprobe.toolkit.discover import Toolkit

_gpu_lock = threading.Lock()


class SingleLaunch(NamedTuple):
    cubin: bytes
    kernel: str
    arguments: tuple[Any, ...]
    geometry: dict[str, Any]  # the keywords of `Kernel.launch`

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        """The answer has the arrays that changed, by their places in `arrays_in`."""
        launch = Kernel(module, self.kernel).bind(*self.arguments, **self.geometry)
        launch.finish()
        places = {id(array): place for place, array in enumerate(arrays_in(self.arguments))}
        changed = {places[id(array)]: contents for array, contents in launch.changes()}
        return Answer(PASS, data={"changed": changed})


def as_triton_would(launch: SingleLaunch, variant: Variant) -> SingleLaunch:
    attributes = Cubin(launch.cubin).attributes(launch.kernel)
    arguments, geometry = with_tritons_part(launch.arguments, launch.geometry, variant, attributes)
    return launch._replace(arguments=arguments, geometry=geometry)


@cache
def _gpu_worker(cuda: Path | None) -> GpuWorker:
    """It stays for later launches, since it is slow to start."""
    worker = GpuWorker(Toolkit(cuda))
    atexit.register(worker.close)
    return worker


def gpu_here(toolkit: Toolkit) -> Device | str:
    """The GPU, or why there is none to use."""
    with _gpu_lock:
        return _gpu_worker(toolkit.root).device


def choose_processor(on: str | None, arch: Arch, toolkit: Toolkit) -> Processor:
    if on not in (None, "cpu", "gpu"):
        raise InputError(f'`on` is "cpu", "gpu" or None, not {on!r}')
    if on == "cpu":
        return "cpu"
    device = gpu_here(toolkit)
    if isinstance(device, Device) and arch.runs_on(device.sm):
        return "gpu"
    if on == "gpu":
        reason = f"there is {device}" if isinstance(device, str) else f"this one is sm_{device.sm}"
        raise ToolError(f'no GPU here runs {arch}: {reason}. With on="cpu" it is emulated.')
    return "cpu"


def launch_once(launch: SingleLaunch, processor: Processor, toolkit: Toolkit) -> None:
    __tracebackhide__ = True
    answer = _on_gpu(launch, toolkit) if processor == "gpu" else _on_cpu(launch, toolkit)
    arrays = arrays_in(launch.arguments)
    for place, contents in answer.data["changed"].items():
        if arrays[place].flags.writeable:
            arrays[place][...] = contents


def _on_cpu(launch: SingleLaunch, toolkit: Toolkit) -> Answer:
    from sassprobe.backends.cpu import Cpu  # which loads LLVM

    try:
        return launch.perform(LoadedCubin(Cpu(toolkit), launch.cubin), lambda: None)
    except CheckFailed as fault:
        raise CheckFailed(str(fault)) from None


def _on_gpu(launch: SingleLaunch, toolkit: Toolkit) -> Answer:
    __tracebackhide__ = True
    with _gpu_lock:
        answer = _gpu_worker(toolkit.root).run(launch)
    if answer.status is not PASS:
        raise (CheckFailed if answer.status is FAIL else SassprobeError)(answer.message)
    if answer.message:  # the kernel's printf
        sys.stdout.write(f"{answer.message}\n")
    return answer
