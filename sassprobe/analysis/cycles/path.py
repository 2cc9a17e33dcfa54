"""The one path through a loop that is simulated: the longest that stays off what is rare."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.roles import Role
from sassprobe.errors import InputError

_LONGEST_TEST = 4  # instructions in a block that only decides whether a slow path is needed


class Choice(NamedTuple):
    """What was assumed of a branch that could go either way within the loop."""

    address: int
    is_taken: bool
    avoids_rare_code: bool


class Path(NamedTuple):
    nodes: list[int]
    choices: list[Choice]
    inner_loops: int  # those that do work; each is taken once


def _rare_nodes(body: Body, loop: Loop) -> set[int]:
    """Slow paths, calls such as printf, the retries of a wait, and detours for a diverged warp."""
    graph, innermost = body.graph, body.forest.innermost
    rare = set()
    for node in loop.nodes:
        jump, inner = graph.jump(node), innermost[node]
        is_slow = inner is not loop and body.loops.of(inner) is Role.SLOW_PATH
        is_retry = inner is not loop and body.loops.of(inner) is Role.WAIT
        calls_elsewhere = jump is not None and jump.opcode == "CALL" and "ABS" in jump.modifiers
        if is_slow or is_retry or calls_elsewhere or graph.is_in_helper(node):
            rare.add(node)
        rare.update(set(graph.successors[node]) - set(graph.usual_successors[node]))
    return rare


def _forward(body: Body, loop: Loop, node: int) -> Iterator[int]:
    is_back_edge = body.forest.is_back_edge
    return (s for s in body.graph.successors[node] if s in loop.nodes and not is_back_edge(node, s))


def path_through(body: Body, loop: Loop) -> Path:
    graph, rare = body.graph, _rare_nodes(body, loop)
    # For each node, the best way on to a back edge: the fewest rare instructions, then the most.
    score: dict[int, tuple[int, int]] = {}
    following: dict[int, int | None] = {}
    for node in sorted(loop.nodes, key=body.forest.position.__getitem__, reverse=True):
        ways: dict[int | None, tuple[int, int]] = {
            successor: score[successor]
            for successor in _forward(body, loop, node)
            if successor in score
        }
        if node in loop.latches:
            ways[None] = 0, 0
        if ways:
            best = following[node] = max(ways, key=ways.__getitem__)
            size = len(graph.spans[node])
            only_tests = size <= _LONGEST_TEST and not rare.isdisjoint(ways)
            is_rare = node in rare or only_tests
            score[node] = ways[best][0] - (size if is_rare else 0), ways[best][1] + size

    starts = [header for header in loop.headers if header in score]
    if not starts:
        raise InputError("no path goes once around the loop, so its cycles are not known")
    nodes = [max(starts, key=score.__getitem__)]
    while (successor := following[nodes[-1]]) is not None:
        nodes.append(successor)

    for node in graph.summaries.keys() & nodes:
        graph.require_every_call(graph.addresses_of_block(min(graph.summaries[node].blocks)).start)

    choices = []
    for node, chosen in zip(nodes, [*nodes[1:], nodes[0]], strict=True):
        others = [s for s in _forward(body, loop, node) if s != chosen]
        if others and (jump := graph.jump(node)):
            least = score[chosen][0] if chosen != nodes[0] else 0
            is_rare = all(other not in score or score[other][0] < least for other in others)
            choices.append(Choice(jump.address, graph.is_jump(node, chosen), is_rare))
    inner = {body.forest.innermost[node] for node in nodes} - {loop}
    return Path(nodes, choices, sum(body.loops.of(each) is not Role.WAIT for each in inner))
