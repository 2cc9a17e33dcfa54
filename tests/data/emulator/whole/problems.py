"""Whole kernels from real libraries, each with a seeded problem.

`PROBLEMS[name].solve(kernel)` launches the kernel, holds its outputs to NumPy, and returns them.
`hopper.json` has digests of what an H100 returned, with nvcc 13.0 and Triton 3.9. After a change,
take the CPU's new digests only if `pytest -m gpu tests/emulator/test_whole_kernels.py` passes on
Hopper.
"""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from sassprobe import TensorMap


class Triton(NamedTuple):
    """A kernel for Triton to compile. Its integers and pointers are multiples of 16."""

    path: str
    types: str  # of the arguments that are not constants
    constants: dict


class Problem(NamedTuple):
    source: str | Triton  # a path is from the repository's root
    kernel: str
    solve: Callable  # Triton's also takes `shared`, which only its compiler knows


def digest(outputs):
    return hashlib.sha256(b"".join(output.tobytes() for output in outputs)).hexdigest()[:16]


def integers(seed, shape, bits=31, dtype=np.int32):
    """Unlike NumPy's distributions, the raw stream is the same in every release."""
    return (np.random.PCG64(seed).random_raw(shape) >> np.uint64(64 - bits)).astype(dtype)


def reals(seed, shape, dtype=np.float32):
    """Between -2 and 2, with many exponents."""
    uniform = integers(seed, shape, 52, np.float64) / 2**51 - 1
    return (2 * uniform * np.abs(uniform)).astype(dtype)


def wide(array):
    return array.astype(np.float64)


# CUB

TILES, THREADS, ITEMS = 6, 128, 4
SHAPE, TILED = (TILES, THREADS * ITEMS), {"grid": TILES, "block": THREADS}


def reduce(x, kernel):
    totals = np.zeros(TILES, x.dtype)
    kernel.launch(x, totals, **TILED)
    assert_allclose(totals, wide(x).sum(axis=1), rtol=0, atol=1e-4)
    return [totals]


def scan(x, kernel):
    sums = np.zeros_like(x)
    kernel.launch(x, sums, **TILED)
    assert_allclose(sums, wide(x).cumsum(axis=1), atol=500 * np.finfo(x.dtype).eps)
    return [sums]


def sort(kernel):
    keys = np.round(reals(1, SHAPE), 2) + np.float32(0.005)  # many are equal, and none is zero
    places = np.tile(np.arange(SHAPE[1], dtype=np.int32), (TILES, 1))
    order, ordered = keys.argsort(axis=1, kind="stable"), np.sort(keys, axis=1)
    kernel.launch(keys, places, **TILED)
    assert_array_equal(keys, ordered)
    assert_array_equal(places, order)
    return [keys, places]


def histogram(kernel):
    samples, counts = integers(1, SHAPE, 6, np.uint8), np.zeros((TILES, 64), np.uint32)
    kernel.launch(samples, counts, **TILED)
    assert_array_equal(counts, [np.bincount(tile, minlength=64) for tile in samples])
    return [counts]


def load_and_store(kernel):
    x = integers(1, TILES * THREADS * ITEMS - 77, 14, np.int16)
    y = np.zeros_like(x)
    kernel.launch(x, y, len(x), **TILED)
    assert_array_equal(y, x + np.arange(len(x)) // ITEMS % THREADS)
    return [y]


def device_scan(kernel):
    tiles = 150  # more than one look back reaches
    x = integers(1, tiles * THREADS * ITEMS - 77, 12)
    sums, state = np.zeros_like(x), kernel.upload(np.ones(tiles + 32, np.uint64))
    kernel.sibling("start_device_scan").launch(state, tiles, grid=2, block=THREADS)
    kernel.launch(x, sums, state, len(x), grid=tiles, block=THREADS)
    assert_array_equal(sums, x.cumsum())
    return [sums]


# cuRAND


def generate(kernel):
    types = np.uint32, np.float32, np.float32, np.float64, np.uint32
    bits, uniform, normal, wide_normal, counts = drawn = [np.zeros((256, 8), of) for of in types]
    kernel.launch(*drawn, grid=2, block=128)
    assert_allclose([bits.mean() / 2**32, uniform.mean()], 0.5, atol=0.03)
    assert_allclose([normal.std(), wide_normal.std()], 1, atol=0.07)
    assert_allclose(counts.mean(axis=0), 4 << 2 * np.arange(8), rtol=0.1)
    return drawn


# Triton, which adds two arguments for scratch memory


def matmul(kernel, shared):
    (m, n, k), half = (128, 192, 320), np.float16
    a, b, c = reals(1, (m, k), half), reals(2, (k, n), half), np.zeros((m, n), np.float32)
    kernel.launch(a, b, c, n, k, None, None, grid=(m // 64, n // 64), block=128, shared=shared)
    assert_allclose(c, wide(a) @ wide(b), atol=1e-3)
    return [c]


def fp8_matmul(kernel, shared):
    (m, n, k), blocks = (128, 192, 320), (2, 3)
    # E5M2 is the upper byte of a half.
    a, b = (reals(rows, (rows, k), np.float16).view(np.uint16) >> 8 for rows in (m, n))
    c, maps = np.zeros((m, n), np.float32), np.zeros((*blocks, 2, 128), np.uint8)
    arguments = a.astype(np.uint8), b.astype(np.uint8), c, n, k, maps, None
    kernel.launch(*arguments, grid=blocks, block=128, shared=shared)
    assert_allclose(c, wide((a << 8).view(np.float16)) @ (b << 8).view(np.float16).T, atol=0.2)
    return [c]


def softmax_of(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def attention(kernel, shared):
    heads, length, scale = 2, 256, 0.25
    q, k, v = (reals(seed, (heads, length, 64), np.float16) for seed in range(3))
    out, grid = np.zeros_like(q), (length // 64, heads)
    kernel.launch(q, k, v, out, length, scale, None, None, grid=grid, block=128, shared=shared)
    assert_allclose(out, softmax_of(scale * wide(q) @ k.swapaxes(1, 2)) @ v, atol=2e-3)
    return [out]


def softmax(kernel, shared):
    x = 20 * reals(1, (12, 784))
    y = np.zeros_like(x)
    kernel.launch(x, y, x.shape[1], None, None, grid=len(x), block=128, shared=shared)
    assert_allclose(y, softmax_of(wide(x)), rtol=1e-4, atol=1e-30)
    return [y]


def layer_norm(kernel, shared):
    x, gain = reals(1, (12, 784), np.float16), reals(2, 784, np.float16)
    y = np.zeros(x.shape, np.float32)
    kernel.launch(x, gain, y, x.shape[1], None, None, grid=len(x), block=128, shared=shared)
    centred = x - wide(x).mean(axis=1, keepdims=True)
    assert_allclose(y, centred / np.sqrt(centred.var(axis=1)[:, None] + 1e-5) * gain, atol=1e-5)
    return [y]


# CUTLASS 4.2. Its host code would fill in these Params, which are given here by their offsets.
# No side of a matrix is a multiple of the tile's.


def int32s(*numbers):
    return tuple(map(np.int32, numbers))


def int64s(*numbers):
    return tuple(map(np.int64, numbers))


def ampere_gemm(kernel):
    (m, n, k), half = (200, 248, 168), np.float16
    a, b, c = reals(1, (m, k), half), reals(2, (n, k), half), reals(3, (m, n), half)
    d = np.zeros_like(c)
    factor_steps = int64s(k, 16 * k, 64 - 48 * k, 64)
    output_steps = int64s(*(2 * n * rows for rows in (1, 2, -1, -1, 8, 64, 128, 16)))
    params = {
        0: int32s(m, n, k, 2, 2, 1),  # the problem, in elements and in tiles
        32: (factor_steps, a, np.int64(k), factor_steps, b, np.int64(k)),
        128: (output_steps, c, np.int64(n), output_steps, d, np.int64(n)),
        288: (np.float32(1.5), np.float32(0.5)),  # alpha and beta
        336: np.int32(192),  # K, in whole tiles
    }
    kernel.launch(params, grid=(2, 2), block=128, shared=49152)
    assert_allclose(d, 1.5 * wide(a) @ b.T + 0.5 * c, rtol=1e-3, atol=1e-3)
    return [d]


def hopper_gemm(kernel):
    """Two blocks share six tiles, and K has more steps than the pipeline has stages."""
    (m, n, k), half = (328, 504, 392), np.float16
    a, b, d = reals(1, (m, k), half), reals(2, (n, k), half), np.zeros((m, n), half)

    def batch_of_one(matrix, box, swizzle):
        layout = {"shape": (1, *matrix.shape), "strides": (0, matrix.strides[0])}
        return TensorMap(matrix, (1, *box), swizzle=swizzle, **layout)

    params = {
        4: int32s(m, n, k),
        128: batch_of_one(a, (128, 64), 128),
        384: batch_of_one(b, (256, 64), 128),
        640: int32s(0xC000, 0x4000, 0x8000),  # the bytes of a stage: in all, of A, and of B
        768: (np.float32(0), None, None, None, np.float32(1.5)),  # beta and alpha
        1152: batch_of_one(d, (128, 32), 64),
        1408: np.int32(0x2000),
        1576: int64s(1, 0, 1, 0),  # the scheduler's divisors: the cluster's sides,
        1608: (np.int64(6), np.uint64(0xAAAAAAAAAAAAAAAB), *int32s(2, 0)),  # the tiles,
        1632: (*int64s(2, 0), *int32s(1, 0)),  # and those along N
        1656: (np.int64(6), *int32s(0, 1, 3, 2, 1, 1, 1)),  # their order, and their counts
    }
    kernel.launch(params, grid=(1, 2), block=384, shared=214016)
    assert_allclose(d, 1.5 * wide(a) @ b.T, rtol=1e-3, atol=1e-3)
    return [d]


HERE = "tests/data/emulator/whole"
CUB, CURAND, TRITON = f"{HERE}/cub.cu", f"{HERE}/curand.cu", f"{HERE}/triton_kernels.py"
ATTENTION = Triton(
    "examples/triton/attention.py",
    "*fp16 *fp16 *fp16 *fp16 i32 fp32",
    {"QUERIES": 64, "KEYS": 64, "WIDTH": 64},
)
MATMUL = Triton("examples/triton/matmul.py", "*fp16 *fp16 *fp32 i32 i32", {"TILE": 64})
FP8_MATMUL = Triton(TRITON, "*fp8e5 *fp8e5 *fp32 i32 i32", {"TILE": 64})
PROBLEMS = {
    problem.kernel: problem
    for problem in (
        Problem(CUB, "reduce_ints", partial(reduce, integers(1, SHAPE, 20))),
        Problem(CUB, "reduce_floats", partial(reduce, reals(1, SHAPE))),
        Problem(CUB, "scan_floats", partial(scan, reals(1, SHAPE))),
        Problem(CUB, "scan_doubles", partial(scan, reals(1, SHAPE, np.float64))),
        Problem(CUB, "radix_sort", sort),
        Problem(CUB, "merge_sort", sort),
        Problem(CUB, "histogram_by_atomics", histogram),
        Problem(CUB, "histogram_by_sorting", histogram),
        Problem(CUB, "load_and_store", load_and_store),
        Problem(CUB, "device_scan", device_scan),
        Problem(CURAND, "xorwow", generate),
        Problem(CURAND, "philox", generate),
        Problem(CURAND, "mrg32k3a", generate),
        Problem(MATMUL, "matmul", matmul),
        Problem(FP8_MATMUL, "fp8_matmul", fp8_matmul),
        Problem(ATTENTION, "attention", attention),
        Problem(Triton(TRITON, "*fp32 *fp32 i32", {"TILE": 1024}), "softmax", softmax),
        Problem(Triton(TRITON, "*fp16 *fp16 *fp32 i32", {"TILE": 1024}), "layer_norm", layer_norm),
        Problem("examples/cutlass/ampere_gemm.cu", "ampere_gemm", ampere_gemm),
        Problem("examples/cutlass/gemm.cu", "gemm", hopper_gemm),
    )
}
