"""What lies on the two sides of each fence and barrier. One that is moved keeps its count."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from sassprobe.binary.shortcuts import places_of
from sassprobe.compare.counting import counted_opcodes, is_strong_read
from sassprobe.isa.opcodes import OpcodeSet
from sassprobe.sass.classify import kind_of, opcodes_of
from sassprobe.sass.function import Code
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.kinds import Access, Barrier, Fence, Proxy, Scope, Space

_Test = Callable[[Mnemonic], bool]


class Separation(NamedTuple):
    name: str  # a key of `Profile.syncs`
    earlier: _Test
    separator: _Test
    later: _Test


def _global_access(mnemonic: Mnemonic) -> Access | None:
    kind = kind_of(mnemonic)
    is_global = isinstance(kind, Access) and kind.space in (Space.GLOBAL, Space.GENERIC)
    return kind if isinstance(kind, Access) and is_global and not kind.is_read_only else None


def _writes(mnemonic: Mnemonic) -> bool:
    return bool((access := _global_access(mnemonic)) and access.writes)


def _reads(mnemonic: Mnemonic) -> bool:
    return bool((access := _global_access(mnemonic)) and access.returns)


def _signals(mnemonic: Mnemonic) -> bool:
    return bool((access := _global_access(mnemonic)) and access.writes and access.scope)


def _is_fence(mnemonic: Mnemonic) -> bool:
    kind = kind_of(mnemonic)
    return isinstance(kind, Fence) and kind.proxy is Proxy.GENERIC


def _is_barrier(mnemonic: Mnemonic) -> bool:
    kind = kind_of(mnemonic)
    return isinstance(kind, Barrier) and kind.waits and kind.scope >= Scope.BLOCK


BY_FENCES = (
    Separation("fences between a write and a flag", _writes, _is_fence, _signals),
    Separation("fences between a flag and a read", is_strong_read, _is_fence, _reads),
)
BY_BARRIERS = Separation("barriers between a global write and a read", _writes, _is_barrier, _reads)


@cache
def _opcodes() -> OpcodeSet:
    accesses = (opcode for opcode in opcodes_of(Access).globs if opcode in counted_opcodes())
    return OpcodeSet(accesses) | opcodes_of(Barrier, Fence)


def separations_of(code: Code, ordering: Mapping[str, int], uses_shared: bool) -> dict[str, int]:
    """By the order of addresses. Beside shared memory, a barrier is taken to be for that."""
    wanted = list(BY_FENCES) if any(key.startswith("fence") for key in ordering) else []
    wanted += [BY_BARRIERS] if "barrier" in ordering and not uses_shared else []
    places = places_of(code, _opcodes(), range(code.size_bound())) if wanted else []
    counts = {}
    for name, earlier, separator, later in wanted:
        first = next((number for number, mnemonic in places if earlier(mnemonic)), None)
        last = next((number for number, mnemonic in reversed(places) if later(mnemonic)), None)
        if first is not None and last is not None:
            counts[name] = sum(first < n < last and separator(mnemonic) for n, mnemonic in places)
    return {name: count for name, count in counts.items() if count}
