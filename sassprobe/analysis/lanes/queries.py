"""What the lane solver works out, besides the definitions of registers.

They are tuples, which are quick to make and to hash. Their tags keep them from being equal.
"""

from __future__ import annotations

from typing import NamedTuple

from sassprobe.analysis.ssa import Definition, Site


class Unguarded(NamedTuple):
    """A result, for the threads whose guard holds."""

    site: Site
    register: int
    tag: str = "unguarded"

    @property
    def node(self) -> int:
        return self.site.node


class Active(NamedTuple):
    """The threads that may reach a node."""

    node: int
    tag: str = "active"


class Taken(NamedTuple):
    """The threads for which the jump that ends a node is taken."""

    node: int
    tag: str = "taken"


Source = Definition | Unguarded
Query = Source | Active | Taken
