"""What a cubin says about how a function is launched, which its instructions do not show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from sassprobe.sass.launch import Block
from sassprobe.sass.operands import Operand


class Parameter(NamedTuple):
    offset: int  # from `Attributes.parameter_base`
    size: int


class MemberMask(NamedTuple):
    """The lanes that take part in a warp-wide instruction."""

    operand: Operand | None = None  # holds the mask when the instruction runs; None for all lanes
    is_known: bool = True  # never before sm_90


class Attributes(NamedTuple):
    parameters: tuple[Parameter, ...] = ()
    parameter_base: int | None = None  # in constant bank 0
    cluster: tuple[int, int, int] | None = None  # `__cluster_dims__`
    needs_cluster: bool = False  # a launch without a cluster is refused
    max_cluster_blocks: int | None = None
    blocks_are_clusters: bool = False  # the grid is counted in clusters
    required_block: Block | None = None  # PTX's `.reqntid`
    max_block: Block | None = None  # `__launch_bounds__`; only the product of its sides binds
    barriers: int = 0  # one more than the highest barrier's number
    static_shared: int = 0  # in bytes, without the reserved part
    reserved_shared: int = 0  # the system's part, which comes before the static part
    frame: int = 0  # bytes of local memory for each thread
    stack: int | None = None  # with its callees' frames; None if that has no bound
    # The shuffles, votes and `__syncwarp`s, by address. A `__syncwarp` may be a NOP.
    warp_wide: Mapping[int, MemberMask] = MappingProxyType({})

    def laid_out(self, arguments: Sequence[bytes]) -> bytes:
        """Each at its parameter's offset."""
        packed = bytearray(max((offset + size for offset, size in self.parameters), default=0))
        for raw, (offset, size) in zip(arguments, self.parameters, strict=True):
            packed[offset : offset + size] = raw
        return bytes(packed)
