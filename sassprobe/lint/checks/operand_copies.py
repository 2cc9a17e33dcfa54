"""Moves that only shuffle the operands of tensor instructions in a loop.

An MMA takes each operand in consecutive registers. If the fragments arrive in another order, they
are copied on every trip, and each copy takes an issue slot. The cure is for fragments that ldmatrix
loads, so with any others it is only a hint.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.kinds import (
    Access,
    InstructionKind,
    Mma,
    Scope,
)
from sassprobe.sass.operands import Kind, is_uniform

_FEWEST_COPIES = 3  # and at least one for each MMA


def _is_product(kind: InstructionKind) -> bool:
    """Whether it is an MMA with operands in registers, as tcgen05's are not."""
    return isinstance(kind, Mma) and kind.scope is not Scope.BLOCK


def find(code: Inspection) -> Iterator[Finding]:
    # A wgmma with no destination only commits a group.
    products = [site for site in code.select(_is_product) if not code[site].operands[0].is_zero]
    for loop in dict.fromkeys(filter(None, map(code.loop_of, products))):
        in_loop = [site for site in products if code.loop_of(site) is loop]
        sites = (Site(node, n) for node in sorted(loop.nodes) for n in code.body.graph.spans[node])
        moves = [site for site in sites if _copies_a_register(code, site) and code.loop_of(site)]
        enough = max(_FEWEST_COPIES, len(in_loop))
        copies = [s for s in moves if _only_feeds_products(code, s)] if len(moves) >= enough else []
        if len(copies) >= enough:
            summary = (
                f"{len(copies)} moves on each trip only rearrange the operands of "
                f"{len(in_loop)} {code[in_loop[0]].opcode}."
            )
            finding = code.finding(copies, summary, "fragment_order", len(copies) / len(in_loop))
            finding = finding.wasting(code.workload.cycles(copies))
            fits = any(_follows_ldmatrix(code, copy) for copy in copies)
            yield finding.as_hint("" if fits else "the operands do not come from ldmatrix")


def _follows_ldmatrix(code: Inspection, move: Site) -> bool:
    kinds = (code[site].kind for site in code.body.ssa.through_moves(move, forwards=False))
    return any(isinstance(kind, Access) and kind.matrices for kind in kinds)


def _copies_a_register(code: Inspection, site: Site) -> bool:
    if not code[site].mnemonic.is_move:
        return False
    source = code[site].sources[-1]
    return (
        source.kind is Kind.REGISTER
        and source.register is not None
        and not is_uniform(source.register)
    )


def _only_feeds_products(code: Inspection, move: Site) -> bool:
    loop = code.loop_of(move)
    assert loop
    users = code.only_users(move, lambda u: _is_product(code[u].kind) or u.node not in loop.nodes)
    return any(node in loop.nodes for node, _ in users)


CHECK = Check("operand-copies", Severity.SLOW, __doc__, find)
