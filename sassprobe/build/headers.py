"""The headers with directives that a compilation includes."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from sassprobe.errors import SassprobeError
from sassprobe.probe.directives import Source, read_source
from sassprobe.probe.sources import header_has_directives
from sassprobe.toolkit.compile import own_headers
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import Job
from sassprobe.toolkit.process import in_parallel


class Headers:
    """Each is read once, so that all who include it share its probes."""

    def __init__(self, opcodes: Collection[str], toolkit: Toolkit) -> None:
        self._opcodes, self._toolkit = opcodes, toolkit
        self._by_real_path: dict[str, Source | None] = {}
        self._listed: dict[Job, list[str] | SassprobeError] = {}

    @property
    def any_has_directives(self) -> bool:
        return any(self._by_real_path.values())

    def at(self, path: str | Path) -> Source | None:
        """None if it has no directives."""
        real = os.path.realpath(path)
        if real not in self._by_real_path:
            is_spelt_plainly = (
                os.path.realpath(os.path.abspath(path)) == real
            )  # no link before `..`
            file = Path(path if is_spelt_plainly else real)
            has_directives = header_has_directives(file)
            self._by_real_path[real] = read_source(file, self._opcodes) if has_directives else None
        return self._by_real_path[real]

    def prefetch(self, jobs: Iterable[Job]) -> None:
        """Ask nvcc about these in parallel."""

        def ask(job: Job) -> list[str] | SassprobeError:
            try:
                return own_headers(job, self._toolkit.cache)
            except SassprobeError as error:
                return error

        new = [job for job in dict.fromkeys(jobs) if job not in self._listed]
        self._listed.update(zip(new, in_parallel(ask, new, self._toolkit.jobs), strict=True))

    def included_by(self, job: Job) -> list[Source]:
        """Without those whose `arch` line leaves out the job's."""
        self.prefetch([job])
        paths = self._listed[job]
        if isinstance(paths, SassprobeError):
            raise paths
        headers = dict.fromkeys(filter(None, map(self.at, paths)))
        return [header for header in headers if header.archs is None or job.arch in header.archs]
