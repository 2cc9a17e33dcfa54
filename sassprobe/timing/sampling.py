"""Which blocks of a launch are emulated, and how many each of them stands for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from sassprobe.sass.geometry import Shape
from sassprobe.timing.sample import SampledBlock

# In work, of which the emulator does some ten million in a second.
_BUDGET = 4_000_000  # after which no more blocks start, if they are alike
_MOST_WORK = 30_000_000  # after which none does
_WORK_OF_A_TOUCH = 6
_FEW, _MANY = 6, 96  # blocks: if the first few are alike, and otherwise
_ALIKE = 1.02
_GROUP = 8  # a row of tiles often takes its blocks in turn with 2, 4 or 8 others
_GOLDEN = 0.6180339887498949  # its multiples fall evenly, however many of them are taken


def neighbours_of(grid: Shape) -> list[int]:
    """How far the blocks are that one is likely to share data with."""
    x, y, z = grid
    if y == z == 1:
        return [1, _GROUP]
    return [stride for stride, side in zip((1, x, x * y), grid, strict=True) if side > 1]


def centre_of(grid: Shape) -> int:
    """Where a side is 2, its first, so that it has a neighbour after it."""
    i, j, k = (side // 2 if side > 2 else 0 for side in grid)
    return i + grid[0] * (j + grid[1] * k)


def _spread(grid: Shape) -> Iterator[int]:
    """Each axis has its own irrational step, so that no row or column is favoured."""
    steps = iter((_GOLDEN, math.sqrt(2), math.sqrt(3)))
    x, y, z = ((side, next(steps) if side > 1 else 0) for side in grid)
    for n in range(1, 4 * _MANY):
        i, j, k = (int((0.5 + n * step) % 1 * side) for side, step in (x, y, z))
        yield i + grid[0] * (j + grid[1] * k)


def sample_blocks(grid: Shape, run: Callable[[int], SampledBlock]) -> list[SampledBlock]:
    """The ends and the centre's neighbours stand for themselves, and an even spread for the rest.

    The ends show how much of each buffer is used, and the neighbours what blocks share.
    """
    count, centre = math.prod(grid), centre_of(grid)
    blocks = {number: run(number) for number in sorted({0, centre})}

    def spent() -> float:
        return sum(b.work + _WORK_OF_A_TOUCH * b.tallies["sectors"].sum() for b in blocks.values())

    def are_alike() -> bool:
        works = [block.work for block in blocks.values()]
        return max(works) <= _ALIKE * min(works)

    for number in (*(centre + distance for distance in neighbours_of(grid)), count - 1):
        if number not in blocks and number < count and spent() < _MOST_WORK:
            blocks[number] = run(number)
    spread = {centre}
    for number in (number for number in _spread(grid) if 0 < number < count - 1):
        is_enough = len(spread) >= (_FEW if are_alike() else _MANY)
        if is_enough or spent() > (_BUDGET if are_alike() else _MOST_WORK):
            break
        blocks[number] = blocks.get(number) or run(number)
        spread.add(number)
    weight = 1 + (count - len(blocks)) / len(spread)
    return [block._replace(weight=weight if n in spread else 1) for n, block in blocks.items()]
