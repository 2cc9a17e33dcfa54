"""Sharing jobs out among workers on the CPU, with their answers cached."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from queue import SimpleQueue

from sassprobe.backends.client import Worker
from sassprobe.backends.jobs import Answer, Job
from sassprobe.loading.requests import Progress
from sassprobe.measure.step_cache import StepCache
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import in_parallel


def emulate(jobs: Sequence[Job], toolkit: Toolkit, progress: Progress) -> Iterator[Answer]:
    """Each core has a worker. A few jobs share all the cores among them."""
    if not jobs:
        return
    cache = StepCache(toolkit)
    keys = list(map(cache.key_of, jobs))
    answers = list(map(cache.get, keys))
    missing = [number for number, answer in enumerate(answers) if answer is None]
    count = min(toolkit.jobs, len(missing))
    by_cubin: dict[bytes, list[int]] = {}  # a worker that has loaded a cubin is quick to run more
    for number in missing:
        by_cubin.setdefault(jobs[number].cubin, []).append(number)
    shares = list(by_cubin.values()) if len(by_cubin) > 2 * count else [[n] for n in missing]
    idle: SimpleQueue[Worker] = SimpleQueue()

    def run(share: list[int]) -> None:
        worker = idle.get()
        try:
            for number in share:
                answers[number] = answer = worker.run(jobs[number], cores=toolkit.jobs // count)
                cache.put(keys[number], answer)
        finally:
            idle.put(worker)

    with ExitStack() as workers:
        for _ in range(count):
            idle.put(workers.enter_context(Worker("cpu", toolkit)))
        for done, _ in enumerate(in_parallel(run, shares, count), 1):
            progress("emulating", done, len(shares))
    yield from filter(None, answers)
