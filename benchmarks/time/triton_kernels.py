"""The Triton subjects. The product and the attention are those of benchmarks/cycles."""

import sys
from pathlib import Path

import triton
import triton.language as tl

sys.path.append(str(Path(__file__).resolve().parents[1] / "cycles"))
from tiles_kernels import compile_attention, compile_kernel, compile_matmul


@triton.jit
def swiglu(y, a, b, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    gate = tl.load(a + at).to(tl.float32)
    tl.store(y + at, gate * tl.sigmoid(gate) * tl.load(b + at))


@triton.jit
def softmax(y, a, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(a + at).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(y + at, weights / tl.sum(weights))


@triton.jit
def rms_norm(y, a, b, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    row = tl.load(a + tl.program_id(0) * WIDTH + columns).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-5)
    tl.store(y + tl.program_id(0) * WIDTH + columns, row * scale * tl.load(b + columns))


@triton.jit
def bulk_matmul(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, SPECIALISED: tl.constexpr):
    """By TMA, with eight rows of tiles taking their blocks in turn."""
    tile, group = tl.program_id(0), 8 * (n // N)
    top, side = (tile // group * 8 + tile % 8) * M, tile % group // 8 * N
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [M, 64])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [N, 64])
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [M, N])
    total = tl.zeros((M, N), tl.float32)
    for first in tl.range(0, k, 64, warp_specialize=SPECIALISED):
        total = tl.dot(left.load([top, first]), right.load([side, first]).T, total)
    out.store([top, side], total.to(tl.float16))


def compiled(name):
    """A name is the kernel's, and then its parameters, as in softmax-4096-8."""
    kind, *words = name.split("-")
    if kind == "matmul":
        m, n, k, warps, stages = map(int, words[1:])
        return compile_matmul(words[0], (m, n, k), warps, stages, True, False)
    if kind == "bulk_matmul":
        m, n, warps, stages, is_specialised = map(int, words)
        types = dict.fromkeys("abc", "*fp16") | dict.fromkeys("mnk", "i32")
        constants = {"M": m, "N": n, "SPECIALISED": bool(is_specialised)}
        return compile_kernel(bulk_matmul, types, constants, warps, stages)
    if kind == "attention":
        return compile_attention(*map(int, words))
    kernel = {"swiglu": swiglu, "softmax": softmax, "rms_norm": rms_norm}[kind]
    types = dict.fromkeys(kernel.arg_names[:-1], "*fp16")
    return compile_kernel(kernel, types, {"WIDTH": int(words[0])}, int(words[1]), 1)
