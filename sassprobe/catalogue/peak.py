"""Running the catalogue's kernels that measure peak rates."""

from __future__ import annotations

from sassprobe.backends.client import GpuWorker
from sassprobe.catalogue.index import catalogue_folder
from sassprobe.gate.check import check
from sassprobe.gate.config import Config
from sassprobe.gate.plan import plan_check
from sassprobe.loading.requests import Progress
from sassprobe.measure.bench import native_archs, require_device
from sassprobe.measure.mode import ONLY_GPU
from sassprobe.measure.peak import Peaks, peaks_of
from sassprobe.targets.paths import Place
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit


def measure_peaks(toolkit: Toolkit, progress: Progress) -> Peaks:
    with GpuWorker(toolkit) as gpu:
        device = require_device(gpu)
    selection = Selection((Place(catalogue_folder() / "peak"),), native_archs(device, toolkit))
    report = check(plan_check(selection, Config()), [toolkit], ONLY_GPU, progress)
    return peaks_of(device, report)
