"""What tells a function from its other builds, without decoding it.

Baselines store the digests of names and of code, so what goes into them must not change.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cache

from sassprobe.binary.cubin import Cubin, FunctionEntry
from sassprobe.sass.data import ADDRESS_BANK, LITERAL_BANK, Section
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


def fingerprints(cubin: Cubin, entries: Sequence[FunctionEntry]) -> list[bytes]:
    """Of all that an analysis can learn of each function from its cubin.

    Other functions' code is left out, unless it may call them, or there is one line table for all.
    """
    data, words, unit = cubin.module_data, memoryview(cubin.data), cubin.unit()
    common = hashlib.sha256(ascii(unit).encode())
    private: dict[str, list[Section]] = {}
    for section in data.sections.values():
        if section.is_private:
            private.setdefault(section.name.split(".", 3)[3], []).append(section)
        else:
            common.update(section.contents + ascii(section._replace(contents=b"")).encode())
    whole = cache(lambda: hashlib.sha256(cubin.data).digest())
    found = []
    for entry in entries:
        name, links, digest = entry.symbol, entry.links, common.copy()
        digest.update(words[entry.offset : entry.offset + entry.size])
        tables = links, cubin.attributes(name), private.get(name), data.code_relocations.get(name)
        digest.update(ascii(tables).encode())
        if unit.has_lines or links.callees or links.calls_pointers:
            digest.update(whole())
        found.append(digest.digest())
    return found
