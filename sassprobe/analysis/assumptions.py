"""What an answer takes for granted, where the code does not say."""

from __future__ import annotations

from enum import IntFlag


class Assumption(IntFlag):
    NONE = 0
    BLOCK = 1  # the block has the shape that `Body.assumed_block` gives
    ALIGNED_POINTERS = 2  # a pointer among a kernel's parameters is a multiple of 256
    NO_WRAP = 4  # an index with a run-time part does not wrap around within a warp
    FULL_WARPS = 8  # a run-time bound, or a test of each thread's data, lets every lane through
    INITIALISED = 16  # no thread uses a register that it never wrote
    OWN_WINDOW = 32  # shared addresses count from the block's own start, whatever its cluster rank
    # Only `Coordinates` makes these.
    LONG_ROWS = 64  # an index is divided by a run-time size that is well over a warp
    DENSE = 128  # the run-time stride of the coordinate that this leaves to the lanes is one
    UNIT_STRIDE = 256  # so is any other that would put each lane or two in a row of its own
    WORST_STRIDES = 512  # one between a warp's few rows keeps them in different sectors
