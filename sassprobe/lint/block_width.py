"""What an address says of the block's width, where that is a guess.

In `blockIdx.x * 128 + threadIdx.x * 16`, the ninth thread would take the next block's element. So
the kernel is written for blocks that are 8 threads wide.
"""

from __future__ import annotations

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.slices import Slices, launch_words
from sassprobe.ir.evaluate import signed
from sassprobe.ir.expr import Expr, const, inputs_of, substitute
from sassprobe.lint.inspection import Inspection
from sassprobe.semantics.meaning import Special, register

_WIDE = 16  # threads
_LARGE = 0x1001  # stands for any value that only the run knows


def is_for_narrow_blocks(code: Inspection, access: Access) -> bool:
    if not code.body.assumed_block or len(access.base) != 1:
        return False
    address = Slices(code.body).at(access.site, register(access.base[0].register))
    (address,) = substitute([address], launch_words(code.body))
    by_thread = _step(address, Special.THREAD_X)
    by_block = (_step(address, index) for index in (Special.BLOCK_X, Special.BLOCK_Y))
    widths = (step / by_thread for step in by_block if by_thread)
    return any(width.is_integer() and 1 < width < _WIDE for width in widths)


def _step(address: Expr, index: Special) -> int:
    """What it gains as that index goes from 0 to 1, while the others are 0."""
    start = {
        unknown: const(0 if isinstance(unknown.detail, Special) else _LARGE, unknown.width)
        for unknown in inputs_of([address])
    }
    first = substitute([address], start)[0].value
    second = substitute([address], start | {index.word: const(1)})[0].value
    return 0 if first is None or second is None else signed((second - first) % 2**32, 32)
