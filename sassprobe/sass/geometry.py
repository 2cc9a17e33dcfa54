"""The shape of a launch, and whether a kernel allows it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch
from sassprobe.isa.occupancy import most_block_shared
from sassprobe.sass.attributes import Attributes
from sassprobe.sass.launch import Block

Shape = tuple[int, int, int]
_LARGEST_GRID = (1 << 31) - 1, 65_535, 65_535
_MOST_CLUSTER_BLOCKS = 16


class Geometry(NamedTuple):
    grid: Shape  # in blocks
    block: Block
    shared: int = 0  # dynamic bytes
    cluster: Shape | None = None

    @property
    def cluster_shape(self) -> Shape:
        return self.cluster or (1, 1, 1)

    @property
    def clusters(self) -> Shape:
        x, y, z = (
            blocks // side for blocks, side in zip(self.grid, self.cluster_shape, strict=True)
        )
        return x, y, z

    def allowed_for(self, name: str, kernel: Attributes, arch: Arch) -> Geometry:
        """With the cluster that the kernel asks for. Raises where the driver would refuse it."""
        self._require_block(name, kernel, arch)
        if kernel.cluster and self.cluster not in (None, kernel.cluster):
            needed, given = _text(kernel.cluster), _text(self.cluster_shape)
            raise InputError(f"{name} needs a cluster of {needed}, not {given}")
        cluster, grid = kernel.cluster or self.cluster, self.grid
        if kernel.needs_cluster and not cluster:
            raise InputError(f"{name} must be launched in clusters; give their shape")
        if cluster and kernel.blocks_are_clusters:
            grid = grid[0] * cluster[0], grid[1] * cluster[1], grid[2] * cluster[2]
        require_possible_grid(grid)
        if cluster:
            most = kernel.max_cluster_blocks or (_MOST_CLUSTER_BLOCKS if arch.number >= 90 else 1)
            if min(cluster) < 1 or math.prod(cluster) > most:
                raise InputError(
                    f"a cluster of {name} on {arch} has 1 to {most} blocks, not {_text(cluster)}"
                )
            if any(blocks % side for blocks, side in zip(grid, cluster, strict=True)):
                raise InputError(
                    f"a grid of {_text(grid)} is not made of whole clusters of {_text(cluster)}"
                )
        return self._replace(grid=grid, cluster=cluster)

    def _require_block(self, name: str, kernel: Attributes, arch: Arch) -> None:
        block = Block.parse(_text(self.block))
        if kernel.required_block not in (None, block):
            raise InputError(f"{name} needs a block of {kernel.required_block}, not {block}")
        if kernel.max_block and block.threads > kernel.max_block.threads:
            raise InputError(
                f"{name} allows {kernel.max_block.threads} threads in a block, not {block.threads}"
            )
        shared, most = kernel.static_shared + self.shared, most_block_shared(arch.number)
        if self.shared < 0 or shared > most:
            raise InputError(
                f"{name} would have {shared:,} bytes of shared memory; {arch} allows 0 to {most:,}"
            )


def require_possible_grid(grid: Shape) -> None:
    if not all(0 < side <= most for side, most in zip(grid, _LARGEST_GRID, strict=True)):
        raise InputError(
            f"no GPU runs a grid of {_text(grid)}: it may be 1 to {_text(_LARGEST_GRID)}"
        )


def index_text(index: Sequence[int]) -> str:
    """Of a thread or a block, without the zeros at its end."""
    x, y, z = index
    return f"({x}, {y}, {z})" if z else f"({x}, {y})" if y else str(x)


def _text(shape: tuple[int, ...]) -> str:
    return ",".join(map(str, shape))
