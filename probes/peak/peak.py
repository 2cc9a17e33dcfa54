"""Verify each measuring kernel against NumPy, then time it on random data.

Every function returns one row of `sassprobe peak`. A multiply-add counts as two operations.
Timed data is random because zeros draw less power, and so keep a clock that real work does not.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from sassprobe.backends.buffers import Buffer
    from sassprobe.backends.kernels import Kernel, Launch

Array = NDArray[Any]
Row = dict[str, Any]

STAMP = np.dtype([(name, np.int64) for name in ("sm", "start", "end", "nanoseconds")])
LAUNCH_SECONDS = 0.008  # long enough that starting a kernel costs about 0.1%
WARM_SECONDS = 0.15  # lets the clock leave idle; under seconds of tensor load it sinks further
SAMPLES = 5

# These repeat the constants of the .cu files. The arithmetic checks fail if the two drift apart.
FMA_THREADS, FMA_CHAINS, FMA_STEPS = 1024, 8, 128
MMA_ROWS, MMA_COLUMNS, MMA_STEPS = 2, 4, 8
WGMMA_THREADS, WGMMA_M, WGMMA_N, WGMMA_STEPS = 256, 64, 256, 4
MEMORY_THREADS, MEMORY_LOADS = 256, 8

MMA_THREADS = 256  # the most that can launch however many registers a kernel takes
MEMORY_TRIPS = 4


def fma_fp64(kernel: Kernel) -> Row:
    # NumPy has no fused multiply-add, so its FP64 reference rounds twice a step.
    return _fma(kernel, "fp64", "DFMA", np.float64, tolerance=1e-12, uniform=True)


def fma_fp32(kernel: Kernel) -> Row:
    return _fma(kernel, "fp32", "FFMA", np.float32, tolerance=1e-6)


def fma_fp16(kernel: Kernel) -> Row:
    return _fma(kernel, "fp16", "HFMA2", np.float16, tolerance=0, lanes=2)


def mma_fp64(kernel: Kernel) -> Row:
    m, k = (16, 8) if kernel.device.sm == 90 else (8, 4)
    return _mma(kernel, "DMMA", FP64, m, k)


def mma_tf32(kernel: Kernel) -> Row:
    return _mma(kernel, "HMMA", TF32, 16, 8)


def mma_fp16(kernel: Kernel) -> Row:
    return _mma(kernel, "HMMA", FP16, 16, 16 if kernel.device.sm >= 80 else 8)


def mma_bf16(kernel: Kernel) -> Row:
    return _mma(kernel, "HMMA", BF16, 16, 16)


def mma_fp8(kernel: Kernel) -> Row:
    return _mma(kernel, "QMMA", FP8, 16, 32)


def mma_int8(kernel: Kernel) -> Row:
    m, k = (16, 32) if kernel.device.sm >= 80 else (8, 16)
    return _mma(kernel, "IMMA", INT8, m, k)


def wgmma_tf32(kernel: Kernel) -> Row:
    return _wgmma(kernel, "HGMMA", TF32, 8)


def wgmma_fp16(kernel: Kernel) -> Row:
    return _wgmma(kernel, "HGMMA", FP16, 16)


def wgmma_bf16(kernel: Kernel) -> Row:
    return _wgmma(kernel, "HGMMA", BF16, 16)


def wgmma_fp8(kernel: Kernel) -> Row:
    return _wgmma(kernel, "QGMMA", FP8, 32)


def wgmma_int8(kernel: Kernel) -> Row:
    return _wgmma(kernel, "IGMMA", INT8, 32)


def memory_read(kernel: Kernel) -> Row:
    block_bytes = MEMORY_TRIPS * MEMORY_THREADS * MEMORY_LOADS * 16
    blocks = max(16 * kernel.device.l2_bytes, 256 << 20) // block_bytes
    # Repeating is faster than drawing. The odd period keeps any two blocks' data apart.
    period = np.random.default_rng(0).integers(1 << 32, size=(1 << 20) + 1, dtype=np.uint32)
    data = np.resize(period, blocks * block_bytes // 4)
    warps = blocks * MEMORY_THREADS // 32
    sums, stamps = kernel.upload(np.zeros(warps, np.uint32)), kernel.upload(np.zeros(warps, STAMP))
    launch = kernel.bind(data, sums, stamps, MEMORY_TRIPS, grid=blocks, block=MEMORY_THREADS)

    launch()
    _assert_same(
        sums.read().reshape(blocks, -1).sum(axis=1, dtype=np.uint32),
        data.reshape(MEMORY_TRIPS, blocks, -1).sum(axis=(0, 2), dtype=np.uint32),
    )

    seconds, seen = _sample(kernel, launch, stamps)
    return _row("memory", "LDG.128 (read)", data.nbytes / seconds, None, seen)


class Format(NamedTuple):
    """An input type of the tensor cores."""

    unit: str
    encode: Callable[[Array], Array]
    accumulator: type[np.generic]


def _bf16(values: Array) -> Array:
    return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def _e4m3(values: Array) -> Array:
    """Truncate values below 448. Scaled by 2^-8, FP16 has E4M3's bias and its subnormals."""
    bits = (values / 256).astype(np.float16).view(np.uint16)
    return (bits >> 8 & 0x80 | bits >> 7 & 0x7F).astype(np.uint8)


FP64 = Format("tensor_fp64", lambda values: values.astype(np.float64), np.float64)
TF32 = Format("tensor_tf32", lambda values: values.astype(np.float32), np.float32)
FP16 = Format("tensor_fp16", lambda values: values.astype(np.float16), np.float32)
BF16 = Format("tensor_bf16", _bf16, np.float32)
FP8 = Format("tensor_fp8", _e4m3, np.float32)
INT8 = Format("tensor_int8", lambda values: values.astype(np.int8), np.int32)


class Loop:
    """A kernel that takes (operands..., out, stamps, trips), with a block for each SM."""

    def __init__(self, kernel: Kernel, threads: int, block_out: Array) -> None:
        self._kernel, self._threads, self._blocks = kernel, threads, kernel.device.sm_count
        self._out = kernel.upload(np.zeros((self._blocks, *block_out.shape), block_out.dtype))
        self._stamps = kernel.upload(np.zeros(self._blocks * threads // 32, STAMP))

    def result(self, operands: list[Array], trips: int) -> Array:
        self._bind(operands, trips)()
        return self._out.read()

    def measure(self, operands: list[Array], unit: str, instruction: str, trip_ops: int) -> Row:
        """`trip_ops` is what one block does in one trip."""
        trips = 16
        for _ in range(2):  # the first estimate is mostly the cost of a launch
            seconds = self._kernel.time(self._bind(operands, trips), rounds=1)
            trips = max(16, round(trips * LAUNCH_SECONDS / seconds))
        seconds, seen = _sample(self._kernel, self._bind(operands, trips), self._stamps)
        ops = trip_ops * trips * self._blocks
        # Each SM has a counter of its own, and is busy from its first warp's start to its last end.
        by_sm = (seen[seen["sm"] == sm] for sm in np.unique(seen["sm"]))
        cycles = sum(int(warps["end"].max() - warps["start"].min()) for warps in by_sm)
        return _row(unit, instruction, ops / seconds, ops / cycles, seen)

    def _bind(self, operands: list[Array], trips: int) -> Launch:
        return self._kernel.bind(
            *operands, self._out, self._stamps, trips, grid=self._blocks, block=self._threads
        )


def _fma(
    kernel: Kernel,
    unit: str,
    opcode: str,
    dtype: type[np.generic],
    tolerance: float,
    lanes: int = 1,
    uniform: bool = False,
) -> Row:
    random, width, trips = np.random.default_rng(0), FMA_THREADS * lanes, 2
    start = random.standard_normal((FMA_CHAINS, width)).astype(dtype)
    # Just under 1 in size: the chains stay finite, and every step still shows in the result.
    factor = (random.uniform(0.98, 0.998, width) * random.choice([-1, 1], width)).astype(dtype)
    if uniform:
        factor = factor[0]
    addend = random.standard_normal(width).astype(dtype)
    operands = [start, factor, addend]
    loop = Loop(kernel, FMA_THREADS, start)

    expected = start
    for _ in range(trips * FMA_STEPS):
        expected = (expected.astype(np.float64) * factor + addend).astype(dtype)
    _assert_same(loop.result(operands, trips), expected, tolerance * float(np.abs(expected).max()))

    return loop.measure(operands, unit, opcode, 2 * start.size * FMA_STEPS)


def _mma(kernel: Kernel, opcode: str, form: Format, m: int, k: int) -> Row:
    warps, trips = MMA_THREADS // 32, 2
    shapes = (MMA_ROWS, m, k), (MMA_COLUMNS, 8, k)
    a, b = (_small_integers(shape) for shape in shapes)
    tiles = np.einsum("imk,jnk->ijmn", a, b).reshape(-1, m, 8) * trips * MMA_STEPS
    expected = np.stack([_deal(tiles.astype(form.accumulator), run=2)] * warps)
    loop = Loop(kernel, MMA_THREADS, expected)

    def fragments(values: Array) -> Array:
        encoded = form.encode(values)
        return _deal(encoded, run=max(1, 4 // encoded.itemsize))

    _assert_same(loop.result([fragments(a), fragments(b)], trips), expected)

    operands = [fragments(_noise(shape)) for shape in shapes]
    instruction = f"{opcode} (mma.sync m{m}n8k{k})"
    return loop.measure(operands, form.unit, instruction, 2 * expected.size * k * MMA_STEPS)


def _deal(tiles: Array, run: int) -> Array:
    """Lay tiles out as mma.sync's fragments: [tile, row, column] to [tile, lane, element].

    Four lanes share a row, with `run` adjacent elements each. A lane's later registers hold the
    same place in the next eight rows, and then in the next columns.
    """
    count, rows, columns = tiles.shape
    split = tiles.reshape(count, rows // 8, 8, columns // (4 * run), 4, run)
    return split.transpose(0, 2, 4, 3, 1, 5).reshape(count, 32, -1)


def _wgmma(kernel: Kernel, opcode: str, form: Format, k: int) -> Row:
    groups, trips = WGMMA_THREADS // 128, 3
    shapes = (WGMMA_M, WGMMA_STEPS * k), (WGMMA_N, WGMMA_STEPS * k)
    a, b = (_small_integers(shape) for shape in shapes)
    expected = np.stack([(a @ b.T * trips).astype(form.accumulator)] * groups)
    loop = Loop(kernel, WGMMA_THREADS, expected)

    _assert_same(loop.result([form.encode(a), form.encode(b)], trips), expected)

    operands = [form.encode(_noise(shape)) for shape in shapes]
    instruction = f"{opcode} (wgmma m{WGMMA_M}n{WGMMA_N}k{k})"
    return loop.measure(operands, form.unit, instruction, 2 * expected.size * k * WGMMA_STEPS)


def _small_integers(shape: tuple[int, ...]) -> Array:
    """Exact in every format, with sums that stay exact in FP8's short accumulator."""
    return np.random.default_rng(shape).integers(-3, 4, shape)


def _noise(shape: tuple[int, ...]) -> Array:
    """Values that fill INT8's range, and that every other format holds too."""
    return np.random.default_rng(shape).normal(0, 40, shape).clip(-127, 127)


def _assert_same(found: Array, expected: Array, tolerance: float = 0) -> None:
    expected = np.broadcast_to(expected, found.shape)
    wrong = ~(np.abs(found.astype(np.float64) - expected) <= tolerance)  # NaN is wrong too
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} results differ from NumPy's; "
        f"the first is {found[wrong][0]}, not {expected[wrong][0]}"
    )


def _sample(kernel: Kernel, launch: Launch, stamps: Buffer) -> tuple[float, Array]:
    """The median time, and the stamps of that same launch: the clock drifts between launches."""
    warm = time.monotonic() + WARM_SECONDS
    while time.monotonic() < warm:
        kernel.time(launch, rounds=1)
    samples = [(kernel.time(launch, rounds=1), stamps.read()) for _ in range(SAMPLES)]
    return sorted(samples, key=lambda sample: sample[0])[SAMPLES // 2]


def _row(
    unit: str, instruction: str, per_second: float, per_clock: float | None, seen: Array
) -> Row:
    return {
        "unit": unit,
        "instruction": instruction,
        "per_second": per_second,
        "per_clock": per_clock,
        "clock_mhz": float(1e3 * (seen["end"] - seen["start"]).sum() / seen["nanoseconds"].sum()),
    }
