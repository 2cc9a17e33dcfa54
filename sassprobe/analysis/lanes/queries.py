"""What the lane solver works out, besides the definitions of registers."""

from __future__ import annotations

from dataclasses import dataclass

from sassprobe.analysis.ssa import Definition, Site


@dataclass(frozen=True, slots=True)
class Unguarded:
    """A result, for the threads whose guard holds."""

    site: Site
    register: int

    @property
    def node(self) -> int:
        return self.site.node


@dataclass(frozen=True, slots=True)
class Active:
    """The threads that may reach a node."""

    node: int


@dataclass(frozen=True, slots=True)
class Taken:
    """The threads for which the jump that ends a node is taken."""

    node: int


Source = Definition | Unguarded
Query = Source | Active | Taken
