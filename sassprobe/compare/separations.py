"""What lies on the two sides of each fence and barrier. One that is moved keeps its count."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import dropwhile, pairwise
from typing import NamedTuple

from sassprobe.binary.shortcuts import places_of
from sassprobe.compare.counting import ACQUIRES, counted_opcodes, global_access, is_strong_read
from sassprobe.isa.opcodes import OpcodeSet
from sassprobe.sass.classify import kind_of, opcodes_of
from sassprobe.sass.function import Code
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.kinds import Access, Barrier, CacheControl, Fence, Proxy, Scope

_Test = Callable[[Mnemonic], bool]


class Separation(NamedTuple):
    name: str  # a key of `Profile.syncs`
    earlier: _Test
    separator: _Test
    later: _Test


def _writable_access(mnemonic: Mnemonic) -> Access | None:
    """One to memory that may change meanwhile."""
    access = global_access(mnemonic)
    return access if access and not access.is_read_only else None


def _writes(mnemonic: Mnemonic) -> bool:
    return bool((access := _writable_access(mnemonic)) and access.writes)


def _writes_data(mnemonic: Mnemonic) -> bool:
    """An atomic whose result is used takes a lock or a ticket."""
    return _writes(mnemonic) and not _reads(mnemonic)


def _reads(mnemonic: Mnemonic) -> bool:
    return bool((access := _writable_access(mnemonic)) and access.returns)


def _signals(mnemonic: Mnemonic) -> bool:
    return bool((access := _writable_access(mnemonic)) and access.writes and access.scope)


def _is_fence(mnemonic: Mnemonic) -> bool:
    kind = kind_of(mnemonic)
    return isinstance(kind, Fence) and kind.proxy is Proxy.GENERIC


def _is_barrier(mnemonic: Mnemonic) -> bool:
    kind = kind_of(mnemonic)
    return isinstance(kind, Barrier) and kind.waits and kind.scope >= Scope.BLOCK


RELEASING = Separation("fences between a write and a flag", _writes_data, _is_fence, _signals)
ACQUIRING = Separation("fences between a flag and a read", is_strong_read, _is_fence, _reads)
BY_BARRIERS = Separation("barriers between a global write and a read", _writes, _is_barrier, _reads)
# Two more keys of `Profile.syncs`.
ACQUIRING_READS, FENCED_BYTES = "acquiring reads", "bytes stored before the last fence"


@cache
def _opcodes() -> OpcodeSet:
    accesses = (opcode for opcode in opcodes_of(Access).globs if opcode in counted_opcodes())
    return OpcodeSet(accesses) | opcodes_of(Barrier, Fence, CacheControl)


def separations_of(code: Code, tables: Mapping[str, Mapping[str, int]]) -> dict[str, int]:
    """By the order of addresses. Beside shared memory, a barrier is taken to be for that."""
    has_fences = any(key.startswith("fence") for key in tables["ordering"])
    uses_shared = any(key.startswith(("LDS", "STS", "LDGSTS")) for key in tables["accesses"])
    wanted = [RELEASING, ACQUIRING] if has_fences else []
    wanted += [BY_BARRIERS] if "barrier" in tables["ordering"] and not uses_shared else []
    if not (wanted or ACQUIRES in tables["syncs"]):
        return {}
    mnemonics = [mnemonic for _, mnemonic in places_of(code, _opcodes(), range(code.size_bound()))]
    counts = {separation.name: _between(mnemonics, separation) for separation in wanted}
    counts[ACQUIRING_READS] = sum(
        is_strong_read(read) and kind_of(following) == CacheControl(invalidates_l1=True)
        for read, following in pairwise(mnemonics)
    )
    fenced = map(_writable_access, dropwhile(lambda one: not _is_fence(one), reversed(mnemonics)))
    counts[FENCED_BYTES] = sum(access.bytes for access in fenced if access and access.is_store)
    return {name: count for name, count in counts.items() if count}


def _between(mnemonics: Sequence[Mnemonic], separation: Separation) -> int:
    from_first = list(dropwhile(lambda one: not separation.earlier(one), mnemonics))
    to_last = dropwhile(lambda one: not separation.later(one), reversed(from_first))
    return sum(map(separation.separator, to_last))
