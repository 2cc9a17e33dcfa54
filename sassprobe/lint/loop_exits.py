"""What decides whether a loop goes on."""

from __future__ import annotations

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site
from sassprobe.lint.inspection import Inspection
from sassprobe.sass.kinds import Access, Arithmetic, InstructionKind, Space
from sassprobe.sass.operands import Kind

_GRID_SHAPE = range(12, 24)  # bytes of constant bank 0, from where the block's shape starts
_LONGEST_SEARCH = 64  # instructions
_LONGEST_STEP = 12  # instructions that work out a loop's step


def is_a_search(code: Inspection, loop: Loop) -> bool:
    """Whether it is short, and each trip waits for global memory to learn if there is another."""
    own = (node for node in loop.nodes if not code.is_library(node))
    is_short = sum(len(code.body.graph.spans[node]) for node in own) <= _LONGEST_SEARCH
    return is_short and any(_reads_global(code[site].kind) for site in _deciding(code, loop))


def steps_by_the_grid(code: Inspection, loop: Loop) -> bool:
    """Whether its counter gains a multiple of the grid's size on each trip."""
    steps: list[Site] = []
    for site in _deciding(code, loop):
        if isinstance(code[site].kind, Arithmetic):
            made = (
                code.body.ssa.producers(site, [register]) for register in code[site].reads or ()
            )
            invariants = (ones for ones in made if all(s.node not in loop.nodes for s in ones))
            steps += (producer for producers in invariants for producer in producers)
    for site in steps:
        if _reads_the_grid(code, site):
            return True
        if len(steps) < _LONGEST_STEP:
            steps += (producer for producer in code.producers(site) if producer not in steps)
    return False


def _deciding(code: Inspection, loop: Loop) -> list[Site]:
    """The loop's own instructions behind its exits, as far back as any loads."""
    spans = code.body.graph.spans
    found = dict.fromkeys(Site(node, spans[node][-1]) for node, _ in loop.exits)
    pending = list(found)
    while pending:
        for site in code.body.ssa.producers(pending.pop()):
            if site.node in loop.nodes and site not in found:
                found[site] = None
                pending += [] if _reads_global(code[site].kind) else [site]
    return list(found)


def _reads_global(kind: InstructionKind) -> bool:
    return isinstance(kind, Access) and kind.reads and kind.space is Space.GLOBAL


def _reads_the_grid(code: Inspection, site: Site) -> bool:
    start = code.function.arch.block_shape_offset
    constants = (o for o in code[site].operands if o.kind is Kind.CONSTANT and o.bank == 0)
    return any(int(constant.value) - start in _GRID_SHAPE for constant in constants)
