"""The branches with which CUDA divides or takes a root, which the source does not have.

They only choose how a value is computed. So an unwritten operand spoils the result, and is no
finding unless that result is used.
"""

from __future__ import annotations

from enum import Enum, auto

from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import EdgeKind, reach
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import is_slow_path


class Part(Enum):
    TEST = auto()  # the branch that decides on the call
    CALL = auto()
    ROUTINE = auto()  # any instruction of the routine, or of one that it calls


def parts_of_slow_paths(body: Body) -> dict[int, Part]:
    """By the instruction's number."""
    try:
        graph = body.graph
    except InputError:
        return {}
    outside = set(range(len(graph))) - graph.in_helpers
    parts: dict[int, Part] = {}
    for node in outside:
        call = graph.jump(node)
        if not (call and call.callees and all(map(is_slow_path, call.callees))):
            continue
        entries = (target for target, kind in graph.edges[node] if kind is EdgeKind.CALL)
        for inner in reach(entries, graph.successors, outside):
            parts.update(dict.fromkeys(graph.spans[inner], Part.ROUTINE))
        parts[graph.spans[node][-1]] = Part.CALL
        test, *others = graph.predecessors[node]
        if not (others or call.is_predicated) and len(graph.successors[test]) > 1:
            parts[graph.spans[test][-1]] = Part.TEST
    return parts
