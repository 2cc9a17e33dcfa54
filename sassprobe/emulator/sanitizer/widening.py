"""ptxas may widen a load of shared memory over a neighbour that the source does not read."""

from __future__ import annotations

from sassprobe.analysis.body import Body
from sassprobe.errors import InputError
from sassprobe.sass.instruction import INSTRUCTION_BYTES


def unused_words(body: Body, address: int) -> list[int]:
    """The numbers of those among a load's words that nothing reads."""
    number = address // INSTRUCTION_BYTES
    try:
        registers = enumerate(sorted(body.operations[number].writes or ()))
        return [word for word, register in registers if not _may_be_read(body, address, register)]
    except InputError:
        return []


def _may_be_read(body: Body, address: int, register: int) -> bool:
    graph, seen = body.graph, set[int]()
    pending = [(node, address // INSTRUCTION_BYTES + 1) for node in graph.nodes_at(address)]
    if not pending or graph.summaries:  # it cannot see all that follows
        return True
    while pending:
        node, first = pending.pop()
        for operation in (body.operations[n] for n in graph.spans[node] if n >= first):
            if operation.reads is None or register in operation.reads:
                return True
            if not operation.guard and register in (operation.writes or ()):
                break
        else:
            if not graph.successors[node] and not body.function.is_kernel:
                return True
            pending += [(later, 0) for later in graph.successors[node] if later not in seen]
            seen.update(graph.successors[node])
    return False
