"""Fill Triton's cache with what `torch.compile` generates for common layers. It needs a GPU.

python benchmarks/verify/torch_kernels.py [PART PARTS]
"""

import sys

import torch
import torch.nn.functional as F

HALF, BFLOAT = torch.float16, torch.bfloat16


def normal(*shape, dtype=torch.float32):
    return torch.randn(*shape, device="cuda").to(dtype)


def integers(limit, *shape, dtype=torch.int64):
    return torch.randint(limit, shape, device="cuda", dtype=dtype)


def rotary(x, cosine, sine):
    left, right = x.chunk(2, -1)
    return x * cosine + torch.cat((-right, left), -1) * sine


def adam(weight, gradient, mean, square):
    mean, square = mean.lerp(gradient, 0.1), square * 0.999 + 0.001 * gradient * gradient
    return weight - 1e-3 * mean / (square.sqrt() + 1e-8), mean, square


def quantise(x):
    scale = x.abs().amax(-1, keepdim=True).float().clamp(min=1e-5) / 127
    return (x / scale).round().clamp(-128, 127).to(torch.int8), scale


def unpack_nibbles(packed, scale):
    return (torch.stack((packed & 15, packed >> 4), -1).to(HALF) - 8) * scale


def gelu_gradient(gradient, x):
    return torch.ops.aten.gelu_backward(gradient, x)


def layers():
    """Each is a function and its arguments."""
    x, y, row = normal(96, 768), normal(96, 768), normal(768)
    half, bfloat, image = x.to(HALF), x.to(BFLOAT), normal(4, 16, 14, 14)
    whole, short = integers(99, 96, 768, dtype=torch.int32), (x * 9000).to(torch.int16)
    return [
        (lambda a, b: F.relu(a + b), x, row),
        (lambda a: F.gelu(a), bfloat),
        (lambda a: F.gelu(a, approximate="tanh"), half),
        (lambda a, b: F.silu(a) * b, bfloat, y.to(BFLOAT)),
        (lambda a: F.mish(a), x),
        (lambda a: F.hardswish(a) + F.leaky_relu(a), half),
        (lambda a: F.elu(a) + F.softplus(a), x),
        (lambda a, b: torch.sigmoid(a) * torch.tanh(b), x, y),
        (lambda a, b: F.dropout(a, 0.1) + b, half, y.to(HALF)),
        (gelu_gradient, x, y),
        (rotary, normal(8, 12, 64, dtype=BFLOAT), normal(12, 64), normal(12, 64)),
        (adam, x, y, x + 1, y.abs()),
        (lambda a, m, v: F.batch_norm(a, m, v, m, v).relu(), image, normal(16), normal(16).abs()),
        (lambda a: F.max_pool2d(a, 3, 2, 1), image),
        (lambda a: F.avg_pool2d(a, 2) * 2, image),
        (lambda a: F.interpolate(a, scale_factor=2, mode="bilinear"), image),
        (lambda a: F.pad(a, (1, 1, 1, 1), "reflect") + 1, image),
        (lambda a: a.permute(0, 2, 3, 1).contiguous() * 2, image),
        (lambda a, b: torch.cat((a * 2, b.exp()), 1), x, y),
        (lambda i, w: F.embedding(i, w) * 8, integers(96, 50), x),
        (lambda a: a.masked_fill(torch.ones_like(a).triu(1) > 0, -torch.inf), half),
        (unpack_nibbles, integers(256, 96, 64, dtype=torch.uint8), normal(96, 1, 1, dtype=HALF)),
        (lambda a: (a * 3).clamp(-448, 448).to(torch.float8_e4m3fn), bfloat),
        (lambda a, b: a // (b + 1) + a % 7, whole, whole.flip(0)),
        (lambda a, b: (-a).maximum(b).maximum(b >> 1), whole, whole.flip(0)),
        (lambda a, b: a.abs() > b, short, short.flip(0)),
        (lambda a, b: torch.where(a > b, a.log1p(), b.pow(3)), x.double(), y.double()),
        (lambda a, b: a.sin() * b.cos(), x, y),
        (lambda a: a.softmax(-1), bfloat),
        (lambda a: a.log_softmax(-1), normal(16, 20000)),
        (lambda a, w: F.layer_norm(a, (768,), w, w), x, row),
        (lambda a, w: F.rms_norm(a, (768,), w), bfloat, row.to(BFLOAT)),
        (lambda a, i: F.cross_entropy(a, i), x, integers(768, 96)),
        (quantise, half),
        (lambda a: a.sum(0), x),
        (lambda a: a.argmax(-1), x),
    ]


if __name__ == "__main__":
    part, parts = map(int, sys.argv[1:] or (0, 1))
    for function, *arguments in layers()[part::parts]:
        torch.compile(function, dynamic=False)(*arguments)
        print("compiled line", function.__code__.co_firstlineno, flush=True)
