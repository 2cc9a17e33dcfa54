"""The GPU half of the Q8_0 gate: what the `equals`, `faster` and `run` lines in q8_0.cu call.

Each is handed the kernel under its line, from the cubin whose SASS was checked. A problem only
gives arguments. A check asserts; what it prints goes into the report, and a dict that it returns
is kept as figures. Only NumPy is needed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sassprobe.backends.kernels import Kernel

BLOCK = np.dtype([("scale", "<f2"), ("values", "i1", 32)])  # ggml's block_q8_0

THREADS = 128  # kThreads in q8_0.cu
WARPS = THREADS // 32
ROWS = 2  # kRows
BLOCKS_PER_SM = 5  # of the fused kernel, on Hopper

# Of sum(|w * x|), the size that rounding errors scale with; the result itself may cancel to zero.
# Activations rounded to FP16 or TF32 would exceed it many times over.
TOLERANCE = 1e-6

# (n, k) of a language model's head, which the kernels are tuned for.
RACE_SHAPES = [(32768, 896), (151936, 896)]

# Odd and even row counts, blocks at every alignment, and widths of one pass and of several.
SHAPES = [
    *((n, k) for n in (1, 2, 3, 4, 5, 8, 9, 67) for k in (32, 64, 96, 896, 992, 1024, 1056, 2080)),
    (20011, 160),
    (4099, 896),
    (131, 14336),
]


# The format, in NumPy


def quantize(values: np.ndarray) -> np.ndarray:
    """Finite float32 of shape (n, k) to blocks of shape (n, k / 32), as ggml does it."""
    groups = values.reshape(len(values), -1, 32)
    scale = np.abs(groups).max(axis=-1) / np.float32(127)
    blocks = np.empty(scale.shape, BLOCK)
    with np.errstate(divide="ignore", over="ignore"):
        blocks["scale"] = scale
        factor = np.float32(1) / scale
    factor[np.isinf(factor)] = 0
    scaled = (groups * factor[..., None]).astype(float)  # so that adding a half cannot round up
    blocks["values"] = np.trunc(scaled + np.copysign(0.5, scaled))
    return blocks


def dequantize(blocks: np.ndarray) -> np.ndarray:
    """Blocks to float32. Exact: an 11-bit scale times an 8-bit value fits in 24 bits."""
    values = blocks["scale"].astype(np.float32)[..., None] * blocks["values"]
    return values.reshape(len(blocks), -1)


# Test data


def integer_problem(n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Blocks and activations whose sums, in any order, are integers that float32 holds exactly."""
    assert 2 * 128 * 4 * k <= 2**24, f"k={k} is too long to sum exactly"
    rng = np.random.default_rng([n, k])
    blocks = np.empty((n, k // 32), BLOCK)
    blocks["scale"] = rng.choice([-2, -1, 1, 2], blocks.shape)
    blocks["values"] = rng.integers(-128, 128, (*blocks.shape, 32))
    return blocks, rng.integers(-4, 5, k).astype(np.float32)


def random_problem(n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([n, k])
    return quantize(rng.standard_normal((n, k), np.float32)), rng.standard_normal(k, np.float32)


def activation_cases(k: int) -> dict[str, np.ndarray]:
    """Activations that a careless conversion to fixed point would overflow, or round away."""
    rng = np.random.default_rng(k)
    normal = rng.standard_normal(k, np.float32)
    position = np.arange(k)
    return {
        "tiny": np.ldexp(normal, -100),
        "huge": np.ldexp(normal, 100),
        "blocks of every size": np.ldexp(normal, rng.integers(-140, 60, k // 32).repeat(32)),
        "outliers": np.where(position % 293 == 0, 10_000 * normal, normal),
        "zero blocks": np.where(position // 32 % 2, 0, normal),
        "just under a power of two": np.copysign(np.nextafter(np.float32(2), 0), normal),
    }


def quantizer_cases() -> dict[str, np.ndarray]:
    """Inputs, a block to a row, on which a nearly right quantiser differs from ggml's."""
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((4099, 32), np.float32)

    # A 127 in every block makes its scale 1, so the other values are rounded just as they stand.
    halves = np.resize(np.arange(-126.5, 127, dtype=np.float32), (9, 31))
    ties = np.insert(halves, 0, 127, axis=1)
    below = np.insert(np.nextafter(halves, np.float32(0)), 0, 127, axis=1)
    above = np.insert(np.nextafter(halves, 2 * halves), 0, 127, axis=1)

    return {
        "random": normal,
        "ties": ties,
        "next to ties": np.concatenate([below, above]),
        "scaled ties": np.concatenate([ties * s for s in rng.uniform(0.01, 9, 99).astype("f4")]),
        "zero blocks": np.float32([[0.0] * 32, [-0.0] * 32, normal[0], [0.0] * 32]),
        "one value": np.diag(normal[0]),
        "every magnitude": np.ldexp(normal[:274], np.arange(-149, 125)[:, None]),
    }


# Launching


def is_fused(kernel: Kernel) -> bool:
    return "matvec_q8_0" in kernel.name


def grid_for(kernel: Kernel, n: int) -> int:
    """The grid for either matvec, tuned on Hopper."""
    if not is_fused(kernel):
        return math.ceil(n / WARPS)
    # Fused blocks convert the activations first, so launch no more than are resident at once.
    # A multiple of 8 keeps their copies on cache lines.
    resident = max(BLOCKS_PER_SM * kernel.device.sm_count // 8, 1) * 8
    return min(math.ceil(n / (WARPS * ROWS)), resident)


def matvec(kernel: Kernel, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    n = len(weights)
    y = np.full(n, np.nan, np.float32)  # NaN shows a row that was left out
    kernel.launch(weights, x, y, n, len(x), grid=grid_for(kernel, n), block=THREADS)
    return y


def error_of(y: np.ndarray, weights: np.ndarray, x: np.ndarray) -> float:
    """The worst row's distance from float64, relative to its sum |w x|."""
    products = weights.astype(np.float64) * x
    return float(np.max(np.abs(y - products.sum(axis=1)) / np.abs(products).sum(axis=1)))


# The problems. The fused kernel's rival gets other weights, and the same x and y.


def matvec_problem(kernel: Kernel, blocks: np.ndarray, weights: np.ndarray, x: np.ndarray) -> dict:
    n, k = weights.shape
    y = np.full(n, np.nan, np.float32)
    return {
        "name": f"n={n} k={k}",
        "arguments": (blocks, x, y, n, k),
        "grid": grid_for(kernel, n),
        "block": THREADS,
        "rival": {"arguments": (weights, x, y, n, k), "grid": math.ceil(n / WARPS)},
    }


def on_integers(kernel: Kernel) -> Iterator[dict]:
    for n, k in SHAPES:
        blocks, x = integer_problem(n, k)
        problem = matvec_problem(kernel, blocks, dequantize(blocks), x)
        for grid in (1, 3, problem["grid"]):
            yield problem | {"grid": grid, "name": f"{problem['name']} grid={grid}"}


def against_fp32(kernel: Kernel) -> Iterator[dict]:
    for n, k in RACE_SHAPES:
        blocks, x = random_problem(1021, k)
        rows = np.arange(n) % len(blocks)  # rows repeat, to be quick to make
        yield matvec_problem(kernel, blocks[rows], dequantize(blocks)[rows], x) | {"cold": True}


def against_a_read(kernel: Kernel) -> Iterator[dict]:
    grid = 32 * kernel.device.sm_count
    for problem in against_fp32(kernel):
        blocks, checksums = problem["arguments"][0], np.zeros(grid * WARPS, np.uint32)
        yield problem | {"rival": {"arguments": (blocks, blocks.nbytes, checksums), "grid": grid}}


# The checks


def close_to_float64(kernel: Kernel) -> dict[str, float]:
    """Either matvec against float64 on the same weights, so quantisation error plays no part."""
    worst = 0.0
    for n, k in SHAPES:
        blocks, x = random_problem(n, k)
        weights = dequantize(blocks)
        y = matvec(kernel, blocks if is_fused(kernel) else weights, x)
        error = error_of(y, weights, x)
        assert error <= TOLERANCE, f"n={n} k={k}: off by {error:.1e} of sum |w x|"
        worst = max(worst, error)
    print(f"within {worst:.1e} of float64, relative to sum |w x|; the tolerance is {TOLERANCE:.0e}")
    return {"error": worst, "tolerance": TOLERANCE}


def takes_any_activations(kernel: Kernel) -> None:
    """The fused kernel holds activations in fixed point, which must not show in the results."""
    blocks, x = random_problem(1021, 1056)
    weights, cases = dequantize(blocks), activation_cases(len(x))
    worst = 0.0
    for case, values in cases.items():
        error = error_of(matvec(kernel, blocks, values), weights, values)
        assert error <= TOLERANCE, f"{case}: off by {error:.1e} of sum |w x|"
        worst = max(worst, error)
    for value in (np.inf, -np.inf, np.nan):
        x[77] = value
        assert not np.isfinite(matvec(kernel, blocks, x)).any(), f"an activation of {value} is lost"
    print(f"within {worst:.1e} of float64 on activations that are: {', '.join(cases)}")


def reads_every_byte(kernel: Kernel) -> None:
    """A read that skipped bytes would be a ceiling that nothing can reach."""
    sizes = (1, 15, 16, 34, 8191, 8192, 34 * 100_003)
    for size in sizes:
        data = np.random.default_rng(size).integers(1, 256, size, np.uint8)
        expected = np.bitwise_xor.reduce(np.pad(data, (0, -size % 4)).view(np.uint32))
        for grid in (1, 37):
            checksums = np.zeros(grid * WARPS, np.uint32)
            kernel.launch(data, size, checksums, grid=grid, block=THREADS)
            assert np.bitwise_xor.reduce(checksums) == expected, f"{size} bytes: wrong checksum"
    print(f"the checksum is right for {len(sizes)} sizes")


def same_bytes_as_ggml(kernel: Kernel) -> None:
    oracles = {"the NumPy reference": quantize}
    try:
        import gguf
    except ImportError:
        print("not compared with gguf directly: it is not installed")
    else:
        oracles["gguf"] = lambda values: gguf.quantize(values, gguf.GGMLQuantizationType.Q8_0)

    cases = quantizer_cases()
    for case, values in cases.items():
        count = len(values)
        output = np.full((count, BLOCK.itemsize), 0xA5, np.uint8)
        kernel.launch(values, output, count, grid=7, block=THREADS)
        for name, oracle in oracles.items():
            with np.errstate(all="ignore"):  # the extreme magnitudes overflow in gguf
                expected = oracle(values).view(np.uint8)
            wrong = np.flatnonzero((output != expected).any(axis=1))
            assert not wrong.size, (
                f"{case}: {wrong.size} blocks differ from {name}, first {wrong[0]}"
            )
    total = sum(map(len, cases.values()))
    print(f"{total} blocks equal to {' and '.join(oracles)}, byte for byte: {', '.join(cases)}")
