"""mma.sync on FP64, which is a chain of fused multiply-adds."""

from __future__ import annotations

from functools import cache

from sassprobe.emulator.native.language import Arena, Pointer, call, copy_bytes, u32
from sassprobe.emulator.runtime.elements import bit_in_rows, table
from sassprobe.emulator.runtime.matrices import is_whole
from sassprobe.emulator.state import LANES, ROW_BYTES, Status, Step, Warp
from sassprobe.emulator.steps import Row
from sassprobe.emulator.translation import Translation, translates
from sassprobe.semantics.tensor import MultiplyDoubles
from sassprobe.semantics.tensor_layouts import Fragment

_ARENA = Arena()


@cache
def _sources(left: Fragment, right: Fragment, sums: Fragment) -> Pointer[u32]:
    """For each K and each word of the sums, that word of the left and of the right factor."""
    cells = [(row, column) for row in range(sums.lines) for column in range(sums.length)]
    words = sorted(
        (bit_in_rows(sums.place(*cell)) // 32 + high, cell, high)
        for cell in cells
        for high in (0, LANES)
    )
    sources = (
        bit_in_rows(factor.place(line, k)) // 32 + high
        for k in range(left.length)
        for _, cell, high in words
        for factor, line in zip((left, right), cell, strict=True)
    )
    return table(_ARENA, sources)


@translates(MultiplyDoubles)
def _translate(to: Translation, effect: MultiplyDoubles) -> None:
    words = len(effect.addend)
    left, right, addend = (to.rows(*part) for part in (effect.left, effect.right, effect.addend))
    results = to.results(3 * words, may_be_registers=False)
    to.call(
        multiply_doubles,
        left=left,
        right=right,
        addend=addend,
        results=results,
        words=words,
        depth=effect.layouts[0].length,
        sources=_sources(*effect.layouts).address,
        update=to.computation(results, effect.updated),
    )


def multiply_doubles(
    warp: Warp,
    lanes: int,
    left: Row,
    right: Row,
    addend: Row,
    results: Row,
    words: int,
    depth: int,
    sources: Pointer[u32],
    update: Step,
) -> int:
    if not is_whole(warp, lanes):
        return Status.FAULT
    copy_bytes(results.address, addend.address, words * ROW_BYTES)
    count = words * LANES
    for k in range(depth):
        for word in range(count):
            pair = sources + 2 * (k * count + word)
            results[count + word], results[2 * count + word] = left[pair[0]], right[pair[1]]
        call(update.function, warp, update.operands, lanes)
    return Status.NEXT
