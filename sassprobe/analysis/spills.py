"""Which instructions made the values that ptxas spilled."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.body import Body
from sassprobe.analysis.ssa import Site, Written, is_copy
from sassprobe.isa.opcodes import LOCAL
from sassprobe.sass.operands import Kind

_WORD = 4  # bytes


class Spill(NamedTuple):
    """The value that one instruction made, and the stores that put it on the stack."""

    definition: int  # its address
    stores: tuple[int, ...]
    slots: frozenset[int]  # the offsets of the stack's words that hold it


def spills_of(body: Body) -> list[Spill]:
    """In the order of the definitions. A caller's register that a callee saves has none."""
    marked = [i for i in body.code.select(LOCAL) if i.is_spill]
    accesses = [a for i in marked for site in body.sites(i)[:1] for a in body.accesses.at(site)]
    reloads = {access.site.number for access in accesses if access.reads}
    stored: defaultdict[int, list[tuple[Access, int]]] = defaultdict(list)
    for access in (access for access in accesses if access.writes):
        first = body.operations[access.site.number].sources[-1].register
        for word in range(max(1, access.size // _WORD)):
            sites = [access.site] if first is None else _makers(body, access.site, first + word)
            # A value that was reloaded and is stored again was counted at its first store.
            for site in (site for site in sites if site.number not in reloads):
                stored[site.address].append((access, access.offset + _WORD * word))
    return [
        Spill(
            address,
            tuple(dict.fromkeys(access.site.address for access, _ in words)),
            frozenset(slot for _, slot in words),
        )
        for address, words in sorted(stored.items())
    ]


def _makers(body: Body, reader: Site, register: int) -> list[Site]:
    """The definitions of a register, through copies of other registers."""
    makers, seen, pending = [], set(), [(reader, register)]
    while pending:
        for definition in body.ssa.definitions(*pending.pop()):
            if isinstance(definition, Written) and definition not in seen:
                seen.add(definition)
                operation = body.operations[definition.site.number]
                is_move = is_copy(operation) and len(operation.writes or ()) == 1
                source = operation.sources[-1] if is_move else None
                if source and source.kind is Kind.REGISTER and source.register is not None:
                    pending.append((definition.site, source.register))
                else:
                    makers.append(definition.site)
    return makers
