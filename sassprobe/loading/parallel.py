"""Analysing many functions on all cores, where that pays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from sassprobe.loading.requests import Progress, no_progress
from sassprobe.sass.function import Function
from sassprobe.toolkit.process import in_processes

_WORTH_FORKING = 100_000  # instructions to analyse
STRETCH = 60_000  # instructions that a worker takes at a time
_Answer = TypeVar("_Answer")


def shared_out(
    work: Callable[[int], _Answer],
    functions: Sequence[Function],
    jobs: int,
    progress: Progress = no_progress,
    stretch: int = STRETCH,
    cost: int = 1,
) -> list[_Answer]:
    """`work` takes a function's number. Its answer must be plain data.

    `cost` is how many times as long as a plain analysis it takes for each instruction.
    """
    sizes = [cost * function.code.size_bound() for function in functions]
    if sum(sizes) < max(_WORTH_FORKING, stretch):
        return list(map(work, range(len(functions))))
    stretches, answers = list(_stretches(sizes, stretch)), []
    alone = (list(map(work, numbers)) for numbers in stretches)
    for part in in_processes(work, stretches, jobs) if jobs > 1 else alone:
        answers += part
        progress("analysing", len(answers), len(functions))
    return answers


def _stretches(sizes: Sequence[int], stretch: int) -> Iterator[range]:
    start = total = 0
    for number, size in enumerate(sizes, 1):
        total += size
        if total >= stretch or number == len(sizes):
            yield range(start, number)
            start, total = number, 0
