"""What the driver puts into constant bank 0, before a kernel's parameters."""

from __future__ import annotations

import math
import struct
from collections.abc import Set
from fractions import Fraction
from functools import cache

from sassprobe.emulator.runtime.scheduler import SMS
from sassprobe.emulator.state import LOCAL_WINDOW, SHARED_WINDOW
from sassprobe.ir.evaluate import rounded
from sassprobe.ir.floats import SINGLE
from sassprobe.isa.arch import Arch
from sassprobe.isa.tables import read_table
from sassprobe.sass.datatypes import Rounding
from sassprobe.sass.geometry import Geometry

_LAYOUTS = {  # for `struct`; any other is one word
    **dict.fromkeys(
        ("block", "grid", "cluster", "clusters", "cluster_reciprocals", "environment"), "3I"
    ),
    **dict.fromkeys(("shared_window", "local_window", "grid_id", "descriptor"), "Q"),
    **dict.fromkeys(("bank_0_address", "bank_3_address", "parameters_address"), "Q"),
}


@cache
def _fields(arch: Arch) -> dict[str, tuple[int, struct.Struct]]:
    tables = read_table("driver_constants")
    offsets = tables[str(max(int(first) for first in tables if int(first) <= arch.number))]
    return {
        name: (at, struct.Struct("<" + _LAYOUTS.get(name, "I"))) for name, at in offsets.items()
    }


def field_at(offset: int, arch: Arch) -> tuple[str, int] | None:
    """The name of the driver's constant there, and which of its words that is."""
    for name, (start, layout) in _fields(arch).items():
        if start <= offset < start + layout.size:
            return name, (offset - start) // 4
    return None


def is_provided(offset: int, arch: Arch) -> bool:
    return offset >= arch.parameters_offset or field_at(offset, arch) is not None


def asks_for_reserved_shared(operands: Set[str], arch: Arch) -> bool:
    """Whether code with these operands finds out where the system's shared memory is."""
    offsets = [hex(_fields(arch)[name][0]) for name in ("reserved_shared_end", "groups_scratch")]
    endings = tuple(f"{before}{offset}]" for offset in offsets for before in "[+")
    constants = [operand for operand in operands if operand.startswith("c[0x0]")]
    if "SR_SMEMSZ" in operands or any(operand.endswith(endings) for operand in constants):
        return True
    # Unoptimised code moves the offset to a register first.
    is_indexed = any(operand.startswith("c[0x0][R") for operand in constants)
    return is_indexed and not operands.isdisjoint(offsets)


def groups_scratch(reserved_shared: range) -> int:
    """The address of the shared memory that cooperative groups has for tiles of several warps."""
    return reserved_shared.start + len(reserved_shared) // 4


def driver_constants(
    arch: Arch,
    geometry: Geometry,
    *,
    stack: int,
    all_shared: int,
    reserved_shared: range,
    bank_0_address: int,
    bank_3_address: int,
    workspace_address: int,
) -> bytearray:
    """`workspace_address` is where a cooperative launch keeps the barrier of its grid."""
    cluster = geometry.cluster_shape
    values: dict[str, tuple[int, ...]] = {
        "block": geometry.block,
        "grid": geometry.grid,
        "shared_window": (SHARED_WINDOW << 32,),
        "local_window": (LOCAL_WINDOW << 32,),
        "stack": (stack,),
        "dynamic_shared": (geometry.shared,),
        "all_shared": (all_shared,),
        "reserved_shared": (len(reserved_shared),),
        "reserved_shared_end": (reserved_shared.stop,),
        "groups_scratch": (groups_scratch(reserved_shared),),
        "grid_id": (1,),
        "sms": (SMS,),
        "bank_0_address": (bank_0_address,),
        "bank_3_address": (bank_3_address,),
        "parameters_address": (bank_0_address + arch.parameters_offset,),
        "environment": (0, workspace_address >> 32, workspace_address & 0xFFFFFFFF),
        "has_cluster": (geometry.cluster is not None,),
        "cluster": cluster,
        # The code multiplies a block's index by one and cuts the product, so it must not be low.
        "cluster_reciprocals": tuple(rounded(Fraction(1, n), SINGLE, Rounding.UP) for n in cluster),
        "clusters": geometry.clusters,
        "cluster_size": (math.prod(cluster),),
        "descriptor": (0,),
        "alias_scope": (0,),
    }
    bank = bytearray(arch.parameters_offset)
    for name, (offset, layout) in _fields(arch).items():
        layout.pack_into(bank, offset, *values[name])
    return bank
