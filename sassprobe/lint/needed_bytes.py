"""Which bytes of a result anything goes on to use, through permutes, masks and moves."""

from __future__ import annotations

from sassprobe.analysis.ssa import Site
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import computes
from sassprobe.sass.kinds import Access, Operator
from sassprobe.sass.operands import Kind

_ALL = frozenset(range(4))
_DEEPEST = 5  # instructions; beyond them every byte counts as needed
_AND = 0xC0  # LOP3's table for its first two sources
_SPREADS_SIGN = 8  # in one of the four digits of a PRMT's selector


def needed_bytes(code: Inspection, site: Site, depth: int = 0) -> frozenset[int]:
    """Byte 0 is the lowest."""
    written = code[site].writes or ()
    if len(written) != 1 or depth > _DEEPEST:
        return _ALL
    needed: frozenset[int] = frozenset()
    for user in code.body.ssa.users(site):
        needed |= _needed_by(code, user, written[0], depth + 1)
        if needed == _ALL:
            break
    return needed


def _needed_by(code: Inspection, user: Site, register: int, depth: int) -> frozenset[int]:
    operation, kind = code[user], code[user].kind
    sources = operation.sources
    places = [
        n for n, s in enumerate(sources) if s.kind is Kind.REGISTER and s.register == register
    ]
    if not places:
        return _ALL
    if isinstance(kind, Access) and kind.is_store:
        return frozenset(range(min(kind.bytes, 4)))
    if operation.mnemonic.is_move:
        return needed_bytes(code, user, depth)
    if len(sources) < 3 or sources[1].kind is not Kind.INTEGER:
        return _ALL
    constant = int(sources[1].value)
    if computes(kind, Operator.LOGIC) and sources[-1].value == _AND and places == [0]:
        return frozenset(byte for byte in _ALL if constant >> 8 * byte & 0xFF)
    if not computes(kind, Operator.PERMUTE) or operation.modifiers:
        return _ALL
    # Each digit chooses one of eight bytes: four of the first source, then four of the third.
    digits = [constant >> 4 * byte & 0xF for byte in needed_bytes(code, user, depth)]
    chosen = [digit for digit in digits if 2 * (digit >> 2 & 1) in places]
    if any(digit & _SPREADS_SIGN for digit in chosen):
        return _ALL
    return frozenset(digit & 3 for digit in chosen)
