"""What tells a function from its other builds, without decoding it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from sassprobe.binary.cubin import Cubin, FunctionEntry
from sassprobe.sass.function import Unit
from sassprobe.sass.names import signature


def identified(unit: Unit, cubin: Cubin) -> Unit:
    names = hashlib.sha256("\0".join(sorted(cubin.symbols())).encode("utf-8", "replace"))
    addresses = {at: signature(name) for at, name in cubin.addresses_in_bank_4().items()}
    return replace(unit, names_digest=names.hexdigest()[:8], addresses=addresses)


def digests(
    cubin: Cubin, unit: Unit, entries: Sequence[FunctionEntry]
) -> list[tuple[bytes, bytes]]:
    """Of each function as a whole, and of its literals. The same words may call other symbols."""
    banks, table, found = cubin.literal_banks(), ascii(unit.addresses).encode(), []
    data = memoryview(cubin.data)
    for entry in entries:
        bank = banks.get(entry.symbol)
        literals = hashlib.sha256(bank).digest() if bank else b""
        whole = hashlib.sha256(data[entry.offset : entry.offset + entry.size])
        linked = [(at, signature(name)) for at, name in sorted(entry.links.relocations.items())]
        whole.update(ascii((linked, entry.links.branch_targets)).encode() + literals + table)
        found.append((whole.digest(), literals))
    return found
