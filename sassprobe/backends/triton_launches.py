"""What Triton's launcher adds to a launch: the block, shared memory, clusters and scratch."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sassprobe.backends.arguments import shape_of
from sassprobe.errors import InputError
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.attributes import Attributes
from sassprobe.targets.triton_cache import Variant


def with_tritons_part(
    arguments: tuple[Any, ...], given: Mapping[str, Any], variant: Variant, attributes: Attributes
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """`given` has the keywords of a launch. As in Triton, its grid counts programs."""
    geometry = dict(given)
    if geometry.get("block") is None:
        geometry["block"] = variant.warps * WARP
    geometry["shared"] = geometry.get("shared") or variant.shared
    blocks: tuple[int, ...] = shape_of(geometry["grid"], "grid")
    if math.prod(variant.cluster) > 1 and geometry.get("cluster") is None:
        blocks = tuple(np.multiply(blocks, variant.cluster).tolist())
        geometry["cluster"] = variant.cluster
        if not attributes.blocks_are_clusters:
            geometry["grid"] = blocks
    visible = len(attributes.parameters) - len(variant.scratch)
    if len(arguments) == visible:
        sizes = (size * math.prod(blocks) for size in variant.scratch)
        return (*arguments, *(np.zeros(n, np.uint8) if n > 0 else None for n in sizes)), geometry
    hidden = arguments[visible:]
    is_whole = len(arguments) == len(attributes.parameters)
    if not is_whole or any(isinstance(value, int | float) and value for value in hidden):
        raise InputError(
            f"{variant.name} takes {visible} arguments, not {len(arguments)}; a constexpr is not "
            "passed, and nor is an argument that Triton specialised to 1 or None"
        )
    return arguments, geometry
