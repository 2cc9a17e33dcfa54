import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(a, b, c, K):
    sums = tl.zeros((128, 128), tl.float32)
    for k in tl.range(0, K, 64, warp_specialize=True):
        sums = tl.dot(a.load([0, k]), b.load([0, k]).T, sums)
    c.store([0, 0], sums.to(tl.float16))


factor = "tensordesc<fp16[128,64]>"
types = {"a": factor, "b": factor, "c": "tensordesc<fp16[128,128]>", "K": "i32"}
triton.compile(
    ASTSource(matmul, types), target=GPUTarget("cuda", 100, 32), options={"num_warps": 4}
)
