"""What tells a function from its other builds, without decoding it.

Baselines store these digests, so what goes into them must not change.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from sassprobe.binary.cubin import Cubin, FunctionEntry
from sassprobe.sass.data import ADDRESS_BANK, LITERAL_BANK
from sassprobe.sass.names import signature


def names_digest(cubin: Cubin) -> str:
    """Of its functions' names, by which the cubin is known again in another build."""
    names = "\0".join(sorted(cubin.symbols()))
    return hashlib.sha256(names.encode("utf-8", "replace")).hexdigest()[:8]


def code_digests(cubin: Cubin, entries: Sequence[FunctionEntry]) -> list[bytes]:
    """Of each function's words, its literals, and the symbols that the same words may refer to."""
    data, words = cubin.module_data, memoryview(cubin.data)
    bank = data.bank(ADDRESS_BANK, "")
    addresses = {r.offset: signature(r.symbol.name) for r in (bank.relocations if bank else ())}
    table, found = ascii(addresses).encode(), []
    for entry in entries:
        literals = data.bank(LITERAL_BANK, entry.symbol)
        linked = [(at, signature(name)) for at, name in sorted(entry.links.relocations.items())]
        digest = hashlib.sha256(words[entry.offset : entry.offset + entry.size])
        digest.update(ascii((linked, entry.links.branch_targets)).encode())
        if literals and literals.contents:
            digest.update(hashlib.sha256(literals.contents).digest())
        digest.update(table)
        found.append(digest.digest())
    return found
