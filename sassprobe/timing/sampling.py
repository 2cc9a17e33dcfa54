"""Which blocks of a launch are emulated, and how many each of them stands for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from sassprobe.sass.geometry import Shape
from sassprobe.timing.sample import SampledBlock

_BUDGET = 4_000_000  # of work, after which no more blocks start
_WORK_OF_A_TOUCH = 6
_FEW, _MANY = 6, 96  # blocks: if the first few are alike, and otherwise
_ALIKE = 1.02
_GOLDEN = 0.6180339887498949  # its multiples fall evenly, however many of them are taken


def strides_of(grid: Shape) -> list[int]:
    """From a block to its neighbour along each axis that has more than one."""
    x, y, _ = grid
    return [stride for stride, side in zip((1, x, x * y), grid, strict=True) if side > 1]


def centre_of(grid: Shape) -> int:
    x, y, z = grid
    return x // 2 + x * (y // 2 + y * (z // 2))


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
    blocks = {number: run(number) for number in dict.fromkeys((0, centre, count - 1))}

    def has_time() -> bool:
        spent = (block.work + _WORK_OF_A_TOUCH * len(block.touches) for block in blocks.values())
        return sum(spent) < _BUDGET

    def are_alike() -> bool:
        works = [block.work for block in blocks.values()]
        return max(works) <= _ALIKE * min(works)

    for number in (centre - stride for stride in strides_of(grid)):
        if number not in blocks and has_time():
            blocks[number] = run(number)
    spread = {centre}
    for number in _spread(grid):
        # Blocks that differ are worth a few more, whatever those cost.
        is_enough = len(spread) >= (_FEW if are_alike() else _MANY)
        if is_enough or (not has_time() and (are_alike() or len(spread) >= _FEW)):
            break
        blocks[number] = blocks.get(number) or run(number)
        spread.add(number)
    weight = 1 + (count - len(blocks)) / len(spread)
    return [block._replace(weight=weight if n in spread else 1) for n, block in blocks.items()]
