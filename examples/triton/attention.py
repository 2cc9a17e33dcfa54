import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def attention(
    q, k, v, out, length, scale, QUERIES: tl.constexpr, KEYS: tl.constexpr, WIDTH: tl.constexpr
):
    """out = softmax(scale * q @ k.T) @ v, one head at a time and without storing the scores.

    Each tensor is (heads, length, WIDTH), and length is a multiple of QUERIES and of KEYS.
    """
    head = tl.program_id(1) * length
    columns = tl.arange(0, WIDTH)[None, :]
    rows = head + tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]
    queries = tl.load(q + rows * WIDTH + columns)
    scale *= 1.4426950408889634  # log2(e), because the hardware's exponential is in base 2.

    peak = tl.full((QUERIES,), float("-inf"), tl.float32)
    weight = tl.zeros((QUERIES,), tl.float32)
    total = tl.zeros((QUERIES, WIDTH), tl.float32)
    for first in range(0, length, KEYS):
        tile = (head + first + tl.arange(0, KEYS)[:, None]) * WIDTH + columns
        scores = tl.dot(queries, tl.load(k + tile).T) * scale
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        # The sums so far are relative to the old peak.
        decay = tl.exp2(peak - new_peak)
        weight = weight * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(tl.float16), tl.load(v + tile), total * decay[:, None])
        peak = new_peak
    tl.store(out + rows * WIDTH + columns, total / weight[:, None])


def cubin_for(sm, aligned=True):
    """Compile ahead of time, with no GPU, for blocks of 128 threads.

    aligned=False plants a fault: with nothing known of the addresses of k and v, the main loop
    loads them two bytes at a time instead of by cp.async.
    """
    sizes = {"QUERIES": 64, "KEYS": 64, "WIDTH": 64}
    types = dict.fromkeys(["q", "k", "v", "out"], "*fp16") | {"length": "i32", "scale": "fp32"}
    types |= dict.fromkeys(sizes, "constexpr")
    # What Triton would learn from aligned arguments at a launch.
    names = ["q", "out", "length"] + (["k", "v"] if aligned else [])
    hints = {(attention.arg_names.index(name),): [["tt.divisibility", 16]] for name in names}
    source = triton.compiler.ASTSource(attention, types, sizes, hints)
    options = {"num_warps": 4, "num_stages": 3}
    return triton.compile(source, target=GPUTarget("cuda", sm, 32), options=options).asm["cubin"]
