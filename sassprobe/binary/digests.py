"""What tells a function from its other builds, without decoding it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from sassprobe.binary.cubin import Cubin, FunctionEntry
from sassprobe.sass.data import ADDRESS_BANK, LITERAL_BANK
from sassprobe.sass.function import Unit
from sassprobe.sass.names import signature


def identified(unit: Unit, cubin: Cubin) -> Unit:
    names = hashlib.sha256("\0".join(sorted(cubin.symbols())).encode("utf-8", "replace"))
    bank = cubin.module_data.bank(ADDRESS_BANK, "")
    addresses = {r.offset: signature(r.symbol.name) for r in bank.relocations} if bank else {}
    return replace(unit, names_digest=names.hexdigest()[:8], addresses=addresses)


def digests(
    cubin: Cubin, unit: Unit, entries: Sequence[FunctionEntry]
) -> list[tuple[bytes, bytes]]:
    """Of each function as a whole, and of its literals. The same words may call other symbols."""
    table, found = ascii(unit.addresses).encode(), []
    data = memoryview(cubin.data)
    for entry in entries:
        bank = cubin.module_data.bank(LITERAL_BANK, entry.symbol)
        literals = hashlib.sha256(bank.contents).digest() if bank and bank.contents else b""
        whole = hashlib.sha256(data[entry.offset : entry.offset + entry.size])
        linked = [(at, signature(name)) for at, name in sorted(entry.links.relocations.items())]
        whole.update(ascii((linked, entry.links.branch_targets)).encode() + literals + table)
        found.append((whole.digest(), literals))
    return found
