"""What a kernel's indices say of its block's width, where that is a guess."""

from __future__ import annotations

import numpy as np

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.body import Body
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.slices import Slices, launch_words
from sassprobe.analysis.ssa import Site
from sassprobe.ir.evaluate import signed
from sassprobe.ir.expr import Expr, const, inputs_of, substitute
from sassprobe.isa.occupancy import WARP, rounded_up
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import computes_integer
from sassprobe.sass.kinds import Operator
from sassprobe.sass.launch import MOST_THREADS
from sassprobe.sass.operands import Kind
from sassprobe.semantics.meaning import Special, register

_WIDE = 16  # threads
_LARGE = 0x1001  # stands for any value that only the run knows


def is_for_narrow_blocks(code: Inspection, access: Access) -> bool:
    """In `blockIdx.x * 128 + threadIdx.x * 16`, a ninth thread would be the next block's first."""
    if not code.body.assumed_block or len(access.base) != 1:
        return False
    address = Slices(code.body).at(access.site, register(access.base[0].register))
    (address,) = substitute([address], launch_words(code.body))
    by_thread = _step(address, Special.THREAD_X)
    by_block = (_step(address, index) for index in (Special.BLOCK_X, Special.BLOCK_Y))
    widths = (step / by_thread for step in by_block if by_thread)
    return any(width.is_integer() and 1 < width < _WIDE for width in widths)


def least_stride(body: Body) -> int | None:
    """Of the loops such as `for (i = threadIdx.x; i < n; i += 256)`.

    In a larger block, threads would do each other's work.
    """
    strides = []
    for node in body.forest.innermost:
        for site in (Site(node, number) for number in body.graph.spans[node]):
            stride = _stride_of_counter(body, site)
            if stride and _counts_from_thread(body, site) and not _is_of_a_team(body, site, stride):
                strides.append(stride)
    return min(strides, default=None)


def _stride_of_counter(body: Body, site: Site) -> int | None:
    """If the instruction adds whole warps to what it gave on the last trip."""
    operation = body.operations[site.number]
    if not computes_integer(operation.kind, Operator.ADD):
        return None
    terms = [source for source in operation.sources if not source.is_zero]
    if [term.kind for term in terms] != [Kind.REGISTER, Kind.INTEGER]:
        return None
    stride = int(terms[1].value)
    is_warps = 0 < stride <= MOST_THREADS and stride % WARP == 0
    return stride if is_warps and site in body.ssa.through_moves(site, forwards=False) else None


def _counts_from_thread(body: Body, site: Site) -> bool:
    lanes = body.first_trip
    first = lanes.operand(site, body.operations[site.number].sources[0])
    if not isinstance(first, Value) or first.cases.shape[1] == 1:
        return False
    return bool((np.diff(first.cases) == 1).all())


def _is_of_a_team(body: Body, site: Site, stride: int) -> bool:
    """Some of the block's warps may share a loop, and step by their own number."""
    lanes = body.first_trip
    running = lanes.running(site)
    return running != lanes.threads.running and stride <= rounded_up(running.bit_count(), WARP)


def _step(address: Expr, index: Special) -> int:
    """What it gains as that index goes from 0 to 1, while the others are 0."""
    start = {
        unknown: const(0 if isinstance(unknown.detail, Special) else _LARGE, unknown.width)
        for unknown in inputs_of([address])
    }
    first = substitute([address], start)[0].value
    second = substitute([address], start | {index.word: const(1)})[0].value
    return 0 if first is None or second is None else signed((second - first) % 2**32, 32)
