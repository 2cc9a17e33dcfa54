"""Kernels of the kinds in Triton's tutorials, and of the kinds that `torch.compile` generates.

Run as a program, it compiles them for the arch that it is given into Triton's cache.
"""

import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.language.extra import libdevice

BLOCK = tl.constexpr(256)


@triton.jit
def places(n):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    return index, index < n


@triton.jit
def pointwise_add(y, x, z, n):
    i, inside = places(n)
    tl.store(y + i, tl.load(x + i, inside) + tl.load(z + i, inside), inside)


@triton.jit
def pointwise_dropout(y, x, z, n):
    i, inside = places(n)
    is_kept = tl.rand(n, i) > 0.1
    tl.store(y + i, tl.where(is_kept, tl.load(x + i, inside) / 0.9, 0.0), inside)


@triton.jit
def pointwise_bias_relu(y, x, z, n):
    i, inside = places(n)
    value = tl.load(x + i, inside) + tl.load(z + i % 768, inside, eviction_policy="evict_last")
    tl.store(y + i, tl.maximum(value, 0, tl.PropagateNan.ALL), inside)


@triton.jit
def pointwise_gelu(y, x, z, n):
    i, inside = places(n)
    value = tl.load(x + i, inside).to(tl.float32)
    tl.store(y + i, value * 0.5 * (libdevice.erf(value * 0.7071067811865476) + 1), inside)


@triton.jit
def pointwise_swiglu(y, x, z, n):
    i, inside = places(n)
    gate, up = tl.load(x + i, inside).to(tl.float32), tl.load(z + i, inside).to(tl.float32)
    tl.store(y + i, gate * tl.sigmoid(gate) * up, inside)


@triton.jit
def pointwise_batch_norm(y, x, z, n):
    i, inside = places(n)
    channel = i // 49 % 64
    mean, variance = tl.load(z + channel, inside), tl.load(z + 64 + channel, inside)
    scaled = (tl.load(x + i, inside) - mean) * (1 / libdevice.sqrt(variance + 1e-5))
    tl.store(y + i, scaled * tl.load(z + 128 + channel, inside) + mean, inside)


@triton.jit
def pointwise_rotary(y, x, z, n):
    i, inside = places(n)
    partner = tl.where(i % 64 < 32, -tl.load(x + i + 32, inside), tl.load(x + i - 32, inside))
    cosine, sine = tl.load(z + i % 64, inside), tl.load(z + 64 + i % 64, inside)
    tl.store(y + i, tl.load(x + i, inside) * cosine + partner * sine, inside)


@triton.jit
def pointwise_permute(y, x, z, n):
    i, inside = places(n)
    tl.store(y + i, tl.load(x + i % 12 * 1536 + i // 12 % 128 + i // 1536 * 128, inside), inside)


@triton.jit
def pointwise_quantise(y, x, z, n):
    i, inside = places(n)
    scaled = libdevice.nearbyint(tl.load(x + i, inside) * tl.load(z))
    tl.store(y + i, tl.minimum(tl.maximum(scaled, -128.0), 127.0).to(tl.int8), inside)


@triton.jit
def pointwise_embedding(y, x, z, n):
    i, inside = places(n)
    row = tl.load(z + i // 128, inside)
    row = tl.where(row < 0, row + 50257, row)
    tl.store(y + i, tl.load(x + row * 128 + i % 128, inside), inside)


@triton.jit
def softmax(y, x, z, n):
    column = tl.arange(0, BLOCK)
    i = tl.program_id(0) * n + column
    row = tl.load(x + i, column < n, -float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + i, powers / tl.sum(powers, 0), column < n)


@triton.jit
def layer_norm(y, x, z, n):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row = tl.load(x + i).to(tl.float32)
    centred = row - tl.sum(row, 0) / BLOCK
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / BLOCK + 1e-5)
    tl.store(y + i, centred * scale * tl.load(z + tl.arange(0, BLOCK)))


@triton.jit
def row_sum(y, x, z, n):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        column = start + tl.arange(0, BLOCK)
        total += tl.load(x + tl.program_id(0) * n + column, column < n, 0.0)
    tl.store(y + tl.program_id(0), tl.sum(total, 0))


@triton.jit
def matmul(y, x, z, n):
    side, total = tl.arange(0, 32), tl.zeros([32, 32], tl.float32)
    for k in tl.range(0, n, 32, num_stages=1):
        left = tl.load(x + side[:, None] * n + k + side[None, :])
        total += tl.dot(left, tl.load(z + (k + side[:, None]) * 32 + side[None, :]))
    tl.store(y + side[:, None] * 32 + side[None, :], total)


TYPES = {
    pointwise_add: "fp32 fp32 fp32",
    pointwise_dropout: "fp32 fp32 fp32",
    pointwise_bias_relu: "fp16 fp16 fp16",
    pointwise_gelu: "bf16 bf16 bf16",
    pointwise_swiglu: "bf16 bf16 bf16",
    pointwise_batch_norm: "fp32 fp32 fp32",
    pointwise_rotary: "fp32 fp32 fp32",
    pointwise_permute: "fp16 fp16 fp16",
    pointwise_quantise: "i8 fp32 fp32",
    pointwise_embedding: "fp32 fp32 i64",
    softmax: "fp32 fp32 fp32",
    layer_norm: "fp16 fp16 fp16",
    row_sum: "fp32 fp32 fp32",
    matmul: "fp32 fp16 fp16",
}

if __name__ == "__main__":
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(4)}
    for kernel, types in TYPES.items():
        signature = dict(zip("yxz", (f"*{name}" for name in types.split()), strict=True))
        source = triton.compiler.ASTSource(kernel, signature | {"n": "i32"}, {}, aligned)
        target = GPUTarget("cuda", int(sys.argv[1]), 32)
        triton.compile(source, target=target, options={"enable_fp_fusion": True})
