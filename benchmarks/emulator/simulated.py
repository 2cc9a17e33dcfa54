"""The kernels of kernels.cu in numba's CUDA simulator. It prints each one's seconds for an element.

numba pins its own llvmlite, so speed.py runs this in another environment.
"""

import json
import math
import os
import time

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numpy as np
from numba import cuda

SIDE, BLOCKS = 256, 4


def saxpy(y, x, n):
    i = cuda.grid(1)
    if i < n:
        y[i] += 2.5 * x[i]


def stencil(y, x, n):
    i = cuda.grid(1)
    if SIDE <= i < n - SIDE:
        y[i] = x[i] - 0.25 * (x[i - 1] + x[i + 1] + x[i - SIDE] + x[i + SIDE])


def filter(y, x, n):
    i = cuda.grid(1)
    if i + 32 <= n:
        y[i] = sum(x[i + k] * x[k] for k in range(32))


def matmul(y, x, n):
    a = cuda.shared.array((16, 16), np.float32)
    b = cuda.shared.array((16, 16), np.float32)
    ty, tx = divmod(cuda.threadIdx.x, 16)
    row, column = cuda.blockIdx.x // 16 * 16 + ty, cuda.blockIdx.x % 16 * 16 + tx
    result = 0.0
    for k in range(0, SIDE, 16):
        a[ty, tx], b[ty, tx] = x[row * SIDE + k + tx], x[(k + ty) * SIDE + column]
        cuda.syncthreads()
        result += sum(a[ty, j] * b[j, tx] for j in range(16))
        cuda.syncthreads()
    y[row * SIDE + column] = result


def total(y, x, n):
    """The simulator has no shuffles, so one thread adds up the block."""
    partial = cuda.shared.array(256, np.float32)
    partial[cuda.threadIdx.x] = sum(x[i] for i in range(cuda.grid(1), n, cuda.gridsize(1)))
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        y[cuda.blockIdx.x] = sum(partial[t] for t in range(256))


def histogram(y, x, n):
    bins = cuda.shared.array(256, np.int32)
    bins[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), n, cuda.gridsize(1)):
        cuda.atomic.add(bins, int(x[i] * 256), 1)
    cuda.syncthreads()
    cuda.atomic.add(y, cuda.threadIdx.x, bins[cuda.threadIdx.x])


def gelu(y, x, n):
    i = cuda.grid(1)
    v = 4 * x[i] - 2
    y[i] = v / (1 + math.exp(-1.5957691 * (v + 0.044715 * v * v * v)))


def gravity(y, x, n):
    i, pull = cuda.grid(1), 0.0
    for j in range(SIDE):
        d = x[j] - x[i]
        r = 1 / math.sqrt(d * d + 0.01)
        pull += d * r * r * r
    y[i] = pull


def mandelbrot(y, x, n):
    i, a, b, steps = cuda.grid(1), 0.0, 0.0, 0
    re, im = 3 * (i % SIDE) / SIDE - 2, i // SIDE / (n // SIDE)
    while steps < 100 and a * a + b * b < 4:
        a, b, steps = a * a - b * b + re, 2 * a * b + im, steps + 1
    y[i] = steps


def hash(y, x, n):
    i = h = cuda.grid(1)
    for round in range(16):
        h = ((h ^ h >> 15) * 0x2C1B3C6D + round) & 0xFFFFFFFF
    y[i] = h >> 8


def seconds_for_an_element(kernel):
    n = 256 * BLOCKS * (64 if kernel in (total, histogram) else 1)
    x = np.random.default_rng(0).random(1 << 16, np.float32)
    start = time.process_time()
    cuda.jit(kernel)[BLOCKS, 256](np.zeros_like(x), x, n)
    return (time.process_time() - start) / n


KERNELS = saxpy, stencil, filter, matmul, total, histogram, gelu, gravity, mandelbrot, hash
print(json.dumps({kernel.__name__: seconds_for_an_element(kernel) for kernel in KERNELS}))
