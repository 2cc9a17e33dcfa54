"""Which inputs `equals` tries."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sassprobe._limits import SWEEP_INSTRUCTIONS
from sassprobe.backends.layouts import Lane, Layout, edge_values
from sassprobe.errors import InputError
from sassprobe.isa.occupancy import WARP
from sassprobe.rules.steps import Range

SWEEP, CROSS_EDGES, ANY_EDGE, RANDOM, SHORT = range(5)  # the same as in support.cu
SEED = 0x5A55
_SHORT_VALUES, _SHORT_VARIANTS = 1 << 16, 4  # see `short_value` in support.cu
_SAMPLES_IN_A_SWEEP = 128  # so that a sample takes a fraction of a second
_LEAST_SAMPLE = 1 << 10
_TO_SWEEP, _TO_DRAW = 80, 240  # about the instructions in which support.cu makes one lane


class Effort(NamedTuple):
    """The most inputs of each phase."""

    swept: int
    crossed: int
    random: int
    of_argument: int


ON_GPU = Effort(swept=1 << 32, crossed=1 << 27, random=1 << 24, of_argument=1 << 32)


def effort_on_cpu(arguments: Sequence[Sequence[Domain]], instructions: int) -> Effort:
    """For functions that cost a warp this many. They are counted, so every run does the same."""
    budget, lanes = SWEEP_INSTRUCTIONS.value * WARP, sum(map(len, arguments))
    swept, drawn = (budget // (instructions + lanes * cost) for cost in (_TO_SWEEP, _TO_DRAW))
    if drawn >= ON_GPU.swept:
        return ON_GPU
    sample = 1 << max(drawn // _SAMPLES_IN_A_SWEEP, _LEAST_SAMPLE).bit_length() - 1
    of_argument = max(sample, min(_SHORT_VALUES, 16 * sample))
    return Effort(min(max(swept, _LEAST_SAMPLE), ON_GPU.swept), 4 * sample, sample, of_argument)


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

    def edges_with(self, constants: Sequence[int]) -> tuple[int, ...]:
        """Its edges, and the values next to these 32-bit words of the code."""
        lane, ranks = self
        near = {bits for word in constants for bits in lane.values_near(word)}
        wanted = (bits for bits in sorted(near) if ranks is None or lane.rank(bits) in ranks)
        return (*self.edges, *wanted)


class Phase(NamedTuple):
    description: str
    inputs: int
    modes: tuple[tuple[int, int], ...]  # for each lane of each argument: a mode, and its divisor
    constants: tuple[int, ...] = ()  # their neighbours count as edge values
    is_exhaustive: bool = False


def domains_of(arguments: Sequence[Layout], ranges: Mapping[int, Range]) -> list[list[Domain]]:
    """A range holds for each lane of its argument."""
    domains = []
    for position, argument in enumerate(arguments):
        span = ranges.get(position)
        domains.append([Domain(lane, span and lane.ranks_in(span)) for lane in argument.lanes])
        if any(domain.size < 1 for domain in domains[-1]):
            raise InputError(f"the type of argument {position + 1} has no value in {span}")
    return domains


def count_text(number: int) -> str:
    return (
        f"2^{number.bit_length() - 1}" if number.bit_count() == 1 and number > 1 else f"{number:,}"
    )


def phases(
    arguments: Sequence[Sequence[Domain]],
    effort: Effort = ON_GPU,
    constants: Sequence[int] = (),
    exchanges: bool = False,
) -> list[Phase]:
    """`constants` are those in the code. If lanes exchange values, an input is a whole warp's."""
    lanes = [domain for argument in arguments for domain in argument]
    total = math.prod(domain.size for domain in lanes)
    if total <= effort.swept and not exchanges:
        modes = _sweeping(arguments, range(len(arguments)))
        return [Phase(f"all {count_text(total)} inputs", total, modes, is_exhaustive=True)]
    planned = [_edges_crossed(lanes, effort, exchanges), random_phase(arguments, effort.random)]
    if constants:
        description = "values near the code's constants"
        planned.append(Phase(description, effort.random // 2, _any_edge(lanes), tuple(constants)))
    for position, argument in enumerate(arguments):
        size = math.prod(domain.size for domain in argument)
        if size <= effort.of_argument:
            description = f"all {count_text(size)} values of argument {position + 1}"
            modes = _sweeping(arguments, [position])
            planned.append(Phase(description, max(size, effort.random), modes))
        elif effort.of_argument >= _SHORT_VALUES:
            inputs = min(_SHORT_VARIANTS * _SHORT_VALUES, 2 * effort.of_argument)
            planned.append(Phase("short values", inputs, _short(arguments, position)))
    return planned


def random_phase(arguments: Sequence[Sequence[Domain]], inputs: int) -> Phase:
    return Phase(f"{inputs:,} random inputs (seed {SEED})", inputs, _sweeping(arguments, ()))


def _any_edge(lanes: Sequence[Domain]) -> tuple[tuple[int, int], ...]:
    return ((ANY_EDGE, 0),) * len(lanes)


def _edges_crossed(lanes: Sequence[Domain], effort: Effort, exchanges: bool) -> Phase:
    counts = [len(domain.edges) for domain in lanes]
    crossed = math.prod(counts)
    if exchanges:  # in order, they would meet only their neighbours
        return Phase(f"{effort.random:,} draws of edge values", effort.random, _any_edge(lanes))
    if crossed <= effort.crossed:
        modes = tuple((CROSS_EDGES, math.prod(counts[:n])) for n in range(len(lanes)))
        return Phase(f"all {crossed:,} combinations of edge values", crossed, modes)
    description = f"{effort.crossed:,} of the {crossed:.1e} combinations of edge values"
    return Phase(description, effort.crossed, _any_edge(lanes))


def _short(arguments: Sequence[Sequence[Domain]], chosen: int) -> tuple[tuple[int, int], ...]:
    """Each lane of one argument goes through its short values, by an odd step of its own."""
    return tuple(
        (SHORT, 1 + 40_502 * number) if position == chosen else (RANDOM, 0)
        for position, argument in enumerate(arguments)
        for number in range(len(argument))
    )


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
