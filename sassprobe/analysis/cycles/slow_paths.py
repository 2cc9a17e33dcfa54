"""The edges of a loop that lead into a true slow path. All other code is ordinary."""

from __future__ import annotations

import math
from collections.abc import Iterator

from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import EdgeKind
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.roles import Role
from sassprobe.isa.opcodes import group, is_slow_path
from sassprobe.sass.instruction import UNNAMED
from sassprobe.sass.operation import Operation

_DIAGNOSTICS = {"vprintf": "a printf", "__assertfail": "a failed assert"}
_LONGEST_TEST = 4  # instructions in a block that only sorts out an infinite argument
_LONGEST_RETRY = 8  # instructions around a wait's loop

Edge = tuple[int, int]


def slow_edges(body: Body, loop: Loop, unnamed_are_slow: bool) -> dict[Edge, str]:
    """Each edge, with what lies behind it in words."""
    edges = dict(_calls(body, loop, unnamed_are_slow))
    for node in loop.nodes:
        detours = (target for target, kind in body.graph.edges[node] if kind is EdgeKind.DETOUR)
        edges.update(((node, target), "the detour of a diverged warp") for target in detours)
    for inner in {body.forest.innermost.get(node, loop) for node in loop.nodes} - {loop}:
        if body.loops.of(inner) is Role.WAIT and _is_retry(body, loop, inner):
            edges.update(dict.fromkeys(_entries(body, inner), "the retry of a wait"))
        elif is_slow_loop(body, inner):
            reason = "the maths library's path for a huge argument"
            edges.update(dict.fromkeys(_entries(body, inner), reason))
            edges.update(dict.fromkeys(_infinity_test(body, inner), reason))
    return edges


def is_slow_loop(body: Body, loop: Loop) -> bool:
    """A loop within a helper is as ordinary as the call that leads to it."""
    return body.loops.of(loop) is Role.SLOW_PATH and not body.graph.is_in_helper(loop.headers[0])


def _slow_callee(name: str, unnamed_are_slow: bool) -> str:
    if is_slow_path(name):
        return f"the slow path {name.rpartition('$')[2]}"
    if name == UNNAMED and unnamed_are_slow:
        return "a subroutine with no name"
    return _DIAGNOSTICS.get(name, "")


def _calls(body: Body, loop: Loop, unnamed_are_slow: bool) -> Iterator[tuple[Edge, str]]:
    for node in loop.nodes:
        call = body.graph.jump(node)
        reasons = [_slow_callee(name, unnamed_are_slow) for name in call.callees] if call else []
        if call and reasons and all(reasons):
            for target, kind in body.graph.edges[node]:
                if not (call.is_predicated and kind is EdgeKind.FALL_THROUGH):
                    yield (node, target), reasons[0]


def _entries(body: Body, loop: Loop) -> list[Edge]:
    predecessors = body.graph.predecessors
    edges = ((node, header) for header in loop.headers for node in predecessors[header])
    return [edge for edge in edges if edge[0] not in loop.nodes]


def _arm_of(body: Body, node: int) -> int:
    """The first node of the straight code that leads to this one."""
    parent = body.dominators.parent
    while parent[node] and body.graph.successors[parent[node]] == [node]:
        node = parent[node]
    return node


def _operations(body: Body, node: int) -> list[Operation]:
    return [body.operations[number] for number in body.graph.spans[node]]


def _is_retry(body: Body, loop: Loop, wait: Loop) -> bool:
    """Whether a branch can skip the wait without skipping any work."""
    arm = _arm_of(body, wait.headers[0])
    nodes = [node for node in loop.nodes - wait.nodes if body.dominators.dominates(arm, node)]
    around = [operation for node in nodes for operation in _operations(body, node)]
    is_idle = all(operation.opcode in group("bookkeeping") for operation in around)
    return is_idle and len(around) <= _LONGEST_RETRY


def _infinity_test(body: Body, slow: Loop) -> list[Edge]:
    """sinf takes an infinite argument aside only after it has found it to be huge."""
    test = body.dominators.parent[_arm_of(body, slow.headers[0])]
    operations = _operations(body, test)
    values = (operand.value for operation in operations for operand in operation.operands)
    if len(operations) > _LONGEST_TEST or math.inf not in values:
        return []
    return [(node, test) for node in body.graph.predecessors[test]]
