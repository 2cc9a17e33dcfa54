"""Following every path through the few instructions that a check cares about."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.ssa import Site
from sassprobe.lint.inspection import Inspection

START = Site(ENTRY, -1)
_State = TypeVar("_State", bound=Hashable)


class Events:
    """A call of code that is not here ends a path, since it may do anything."""

    def __init__(self, code: Inspection, *opcodes: str) -> None:
        self._code = code
        self._in_node: dict[int, list[Site]] = {}
        self._following: dict[Site, Sequence[Site]] = {}
        for number in sorted(n for o in {*opcodes, "CALL"} for n in code.numbers.get(o, ())):
            operation = code.body.operations[number]
            if not operation.never_runs and (
                operation.opcode != "CALL" or operation.calls_elsewhere
            ):
                for site in code.body.ssa.sites(number):
                    self._in_node.setdefault(site.node, []).append(site)

    def _next(self, site: Site) -> Sequence[Site]:
        if site not in self._following and (later := self._later_in_node(site)):
            self._following[site] = [later]
        if site not in self._following:
            successors, found = self._code.body.graph.successors, []
            pending = list(successors[site.node])
            seen = set(pending)
            while pending:
                node = pending.pop()
                if node in self._in_node:
                    found.append(self._in_node[node][0])
                else:
                    pending += (each for each in successors[node] if each not in seen)
                    seen.update(successors[node])
            self._following[site] = found
        return self._following[site]

    def _later_in_node(self, site: Site) -> Site | None:
        sites = self._in_node.get(site.node, [])
        position = bisect_right(sites, site)
        return sites[position] if position < len(sites) else None

    def after(self, site: Site) -> tuple[Site, ...]:
        """Sites with the same events just after them have the same walks."""
        return tuple(self._next(site))

    def walk(
        self, starts: Iterable[Site], state: _State, step: Callable[[Site, _State], _State | None]
    ) -> Iterator[tuple[Site, _State]]:
        """Each event that follows, with each state that it is met in. None ends a path."""
        pending = [(site, state) for start in starts for site in self._next(start)]
        seen: set[tuple[Site, _State]] = set()
        while pending:
            site, before = met = pending.pop()
            if met not in seen and self._code[site].opcode != "CALL":
                seen.add(met)
                yield met
                if (after := step(site, before)) is not None:
                    pending += ((each, after) for each in self._next(site))

    def until(self, starts: Iterable[Site], ends: Callable[[Site], bool]) -> list[Site]:
        """With those that end a path."""
        walked = self.walk(starts, True, lambda site, _: None if ends(site) else True)
        return sorted((site for site, _ in walked), key=lambda site: site.number)
