"""Accesses that run only after their own code has tested the low bits of their address."""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.pointers import Parameter
from sassprobe.analysis.ssa import Site, Written, is_copy, walk
from sassprobe.lint.fallbacks import decisions
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import computes
from sassprobe.sass.kinds import Arithmetic, Comparison, Operator, Space
from sassprobe.sass.operands import Kind, Operand, is_predicate
from sassprobe.sass.operation import Operation

_LOW_BITS = (1, 3, 7, 15, 31, 63, 127)
_LONGEST_TEST, _LONGEST_SUM = 16, 16  # instructions


def follows_alignment_test(code: Inspection, access: Access) -> bool:
    """Then it is most likely the fallback beside a wide access."""
    bases = [base.site for base in access.base if isinstance(base, Written)]
    bases += code.body.ssa.producers(access.site, _registers(access.operand.terms))
    addresses = _summed(code, bases, words=2)
    roots = code.pointers.roots(access) if access.space is Space.GLOBAL else frozenset()
    offsets = {root.offset for root in roots if isinstance(root, Parameter)}

    def has_the_address(site: Site) -> bool:
        """A test may also add up the low word again, for itself."""
        operands = (o for step in _summed(code, [site], words=1) for o in code[step].operands)
        parameters = filter(code.is_parameter, operands)
        return site in addresses or any(parameter.value in offsets for parameter in parameters)

    for decision in decisions(code, access.site):
        predicates = list(filter(is_predicate, code[decision].reads or ()))
        for test in _logic_behind(code, code.body.ssa.producers(decision, predicates)):
            is_mask = _keeps_low_bits(code, test)
            if is_mask and any(map(has_the_address, _logic_behind(code, [test]))):
                return True
    return False


def _summed(code: Inspection, sites: list[Site], words: int) -> list[Site]:
    """These, and what they add up. A sum of two words also writes a high word or a carry."""

    def terms(site: Site) -> list[Site]:
        addends = _addends(code[site]) if len(code[site].writes or ()) >= words else ()
        return code.body.ssa.producers(site, _registers(addends))

    return list(walk(sites, terms, _LONGEST_SUM))


def _addends(operation: Operation) -> Sequence[Operand]:
    """Those that it does not scale."""
    kind, sources = operation.kind, operation.sources
    if not isinstance(kind, Arithmetic):
        return ()
    if kind.operator is Operator.MULTIPLY_ADD:
        return sources[2:3]
    if kind.operator is Operator.ADD:
        return sources[1:2] if kind.shifts_first else sources
    return ()


def _registers(operands: Sequence[Operand]) -> list[int]:
    return [operand.register for operand in operands if operand.register is not None]


def _logic_behind(code: Inspection, sites: list[Site]) -> list[Site]:
    """These, and their producers as far back as moves, comparisons and bitwise steps go."""

    def inputs(site: Site) -> list[Site]:
        kind = code[site].kind
        is_bitwise = computes(kind, Operator.LOGIC, Operator.PREDICATES)
        is_logic = is_bitwise or isinstance(kind, Comparison) or is_copy(code[site])
        return code.body.ssa.producers(site) if is_logic else []

    return list(walk(sites, inputs, _LONGEST_TEST))


def _keeps_low_bits(code: Inspection, site: Site) -> bool:
    masks = (source.value for source in code[site].sources[:3] if source.kind is Kind.INTEGER)
    return computes(code[site].kind, Operator.LOGIC) and any(mask in _LOW_BITS for mask in masks)
