"""Which of a fatbin's images the driver gives to a GPU."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from sassprobe.isa.arch import Arch, can_become


class Choice(NamedTuple):
    arch: Arch  # of the image
    is_ptx: bool
    runs_as: Arch  # the GPU's arch, with the suffix that its code is compiled for


def choice_for(gpu: Arch, sass: Collection[Arch], ptx: Collection[Arch]) -> Choice | None:
    """The newest SASS that the GPU can run, or else the newest PTX that it can compile."""
    if runnable := [arch for arch in sass if arch.runs_on(gpu.number)]:
        newest = max(runnable)
        # SASS that was not built for sm_90a, say, does not answer a request for that.
        is_as_asked = gpu.suffix in ("", newest.suffix)
        return Choice(newest, False, Arch(gpu.number, newest.suffix)) if is_as_asked else None
    fitting = [arch for arch in ptx if can_become(arch, gpu) and gpu.suffix in ("", arch.suffix)]
    if not fitting:
        return None
    newest = max(fitting, key=lambda arch: (arch.number, arch.suffix == "a", arch.suffix == "f"))
    return Choice(newest, True, Arch(gpu.number, newest.suffix))
