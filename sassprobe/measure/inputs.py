"""Which inputs `equals` tries."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sassprobe.errors import InputError
from sassprobe.measure.layouts import Lane, Layout, edge_values
from sassprobe.rules.steps import Range

SWEEP, CROSS_EDGES, ANY_EDGE, RANDOM = range(4)  # the same as in support.cu
SEED = 0x5A55
_MOST_SWEPT = 1 << 32
_RANDOM_INPUTS = 1 << 24
_MOST_CROSSED = 1 << 27


class Domain(NamedTuple):
    """The values that one lane of an argument takes."""

    lane: Lane
    ranks: range | None = None  # all, if None

    @property
    def size(self) -> int:
        return 1 << self.lane.bits if self.ranks is None else self.ranks.stop - self.ranks.start

    @property
    def edges(self) -> tuple[int, ...]:
        lane, ranks = self
        usual = edge_values(lane.kind, lane.size)
        if ranks is None:
            return usual
        wanted = {*map(lane.rank, usual), *ranks[:2], *ranks[-2:]}
        return tuple(lane.unrank(rank) for rank in sorted(wanted) if rank in ranks)


class Phase(NamedTuple):
    description: str
    inputs: int
    modes: tuple[tuple[int, int], ...]  # for each lane of each argument: a mode, and its divisor


def domains_of(arguments: Sequence[Layout], ranges: Mapping[int, Range]) -> list[list[Domain]]:
    """A range holds for each lane of its argument."""
    domains = []
    for position, argument in enumerate(arguments):
        span = ranges.get(position)
        domains.append([Domain(lane, span and lane.ranks_in(span)) for lane in argument.lanes])
        if any(domain.size < 1 for domain in domains[-1]):
            raise InputError(f"the type of argument {position + 1} has no value in {span}")
    return domains


def _count(number: int) -> str:
    return (
        f"2^{number.bit_length() - 1}" if number.bit_count() == 1 and number > 1 else f"{number:,}"
    )


def phases(arguments: Sequence[Sequence[Domain]]) -> list[Phase]:
    lanes = [domain for argument in arguments for domain in argument]
    total = math.prod(domain.size for domain in lanes)
    if total <= _MOST_SWEPT:
        modes = _sweeping(arguments, range(len(arguments)))
        return [Phase(f"all {_count(total)} inputs", total, modes)]
    counts = [len(domain.edges) for domain in lanes]
    crossed = math.prod(counts)
    if crossed <= _MOST_CROSSED:
        modes = tuple((CROSS_EDGES, math.prod(counts[:n])) for n in range(len(lanes)))
        planned = [Phase(f"all {crossed:,} combinations of edge values", crossed, modes)]
    else:
        description = f"{_MOST_CROSSED:,} of the {crossed:.1e} combinations of edge values"
        planned = [Phase(description, _MOST_CROSSED, ((ANY_EDGE, 0),) * len(lanes))]
    description = f"{_RANDOM_INPUTS:,} random inputs (seed {SEED})"
    planned.append(Phase(description, _RANDOM_INPUTS, _sweeping(arguments, ())))
    for position, argument in enumerate(arguments):
        if (size := math.prod(domain.size for domain in argument)) <= _MOST_SWEPT:
            description = f"all {_count(size)} values of argument {position + 1}"
            inputs = max(size, _RANDOM_INPUTS)
            planned.append(Phase(description, inputs, _sweeping(arguments, [position])))
    return planned


def _sweeping(
    arguments: Sequence[Sequence[Domain]], swept: Sequence[int]
) -> tuple[tuple[int, int], ...]:
    """The swept lanes are the digits of the input's number, and the others are random."""
    modes, divisor = [], 1
    for position, argument in enumerate(arguments):
        for domain in argument:
            modes.append((SWEEP, divisor) if position in swept else (RANDOM, 0))
            divisor *= domain.size if position in swept else 1
    return tuple(modes)
