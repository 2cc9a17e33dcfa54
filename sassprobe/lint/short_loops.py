"""What a register holds on each trip of a short loop whose counters are constants."""

from __future__ import annotations

from sassprobe.analysis.body import Body
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site
from sassprobe.ir.expr import Expr, const, substitute
from sassprobe.sass.kinds import Branch, WarpTest
from sassprobe.sass.operands import is_predicate
from sassprobe.semantics import Undefined, lift
from sassprobe.semantics.meaning import Jump, register

_LONGEST = 40  # instructions


def values_on_each_trip(body: Body, loop: Loop, site: Site, wanted: int, most: int) -> list[int]:
    """Just before an instruction. It is empty unless the loop ends within `most` trips."""
    nodes = sorted(loop.nodes & body.graph.usual, key=body.forest.position.__getitem__)
    sites = [Site(node, number) for node in nodes for number in body.graph.spans[node]]
    sites = [step for step in sites if not _tests_divergence(body, step)]
    branches = [step for step in sites if isinstance(body.operations[step.number].kind, Branch)]
    if len(sites) > _LONGEST or branches != sites[-1:]:
        return []
    try:
        meanings = [lift(body.operations[step.number], body.function.arch) for step in sites]
    except Undefined:
        return []
    jumps = [effect.when for effect in meanings[-1].effects if isinstance(effect, Jump)]
    known, values = _first_values(body, sites), []
    for _ in range(most if jumps else 0):
        for step, meaning in zip(sites, meanings, strict=True):
            if step == site:
                values.append(known.get(register(wanted), register(wanted)).value)
            guard, *results = substitute([meaning.guard, *meaning.writes.values()], known)
            for number, result in zip(meaning.writes, results, strict=True):
                if guard.value == 1 and result.value is not None:
                    known[register(number)] = result
                elif guard.value != 0:
                    known.pop(register(number), None)
        (goes_on,) = substitute([meanings[-1].guard & jumps[0]], known)
        if goes_on.value is None or None in values:
            return []
        if not goes_on.value:
            return [value for value in values if value is not None]
    return []


def _tests_divergence(body: Body, site: Site) -> bool:
    kind = body.operations[site.number].kind
    return isinstance(kind, Branch) and kind.test is WarpTest.DIVERGED


def _first_values(body: Body, sites: list[Site]) -> dict[Expr, Expr]:
    known: dict[Expr, Expr] = {}
    seen: set[int] = set()
    for site in sites:
        operation = body.operations[site.number]
        for number in set(operation.reads or ()) - seen:
            held = None if is_predicate(number) else body.first_trip.value(site, number)
            if isinstance(held, Value) and held.constant is not None:
                known[register(number)] = const(held.constant)
        seen.update(operation.reads or (), operation.writes or ())
    return known
