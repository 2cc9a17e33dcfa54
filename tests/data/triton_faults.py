"""Triton kernels in pairs: NAME_bad has one fault, and NAME_good mends it."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.language.extra.cuda import gdc_wait

BLOCK = tl.constexpr(1024)


@triton.jit
def block():
    return tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def quantise(x, out, scale):
    at = block()
    tl.store(out + at, tl.clamp(tl.load(x + at) * scale, -128.0, 127.0).to(tl.int8))


@triton.jit
def quantise_packed(x, out, scale):
    at = block()
    packed = tl.inline_asm_elementwise(
        """{
        .reg .s32 a, b, c, d, high;
        cvt.rzi.s32.f32 a, $1;
        cvt.rzi.s32.f32 b, $2;
        cvt.rzi.s32.f32 c, $3;
        cvt.rzi.s32.f32 d, $4;
        cvt.pack.sat.s8.s32.b32 high, d, c, 0;
        cvt.pack.sat.s8.s32.b32 $0, b, a, high;
        }""",
        "=r,f,f,f,f",
        [tl.load(x + at) * scale],
        dtype=tl.int8,
        is_pure=True,
        pack=4,
    )
    tl.store(out + at, packed)


@triton.jit
def rescale(x, out, scale):
    at = block()
    tl.store(out + at, tl.load(x + at) * tl.load(scale) + 1.0)


@triton.jit
def sum_quotients(x, out, n, divisor):
    at = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.int32)
    for first in range(0, n, BLOCK):
        total += tl.load(x + first + at) // divisor
    tl.store(out + at, total)


@triton.jit
def row_numbers(out, width, INDEX: tl.constexpr):
    at = tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, at // width)


@triton.jit
def product(a, b, out, k, TILE: tl.constexpr):
    """out = a @ b.T, where a and b have TILE rows of k elements."""
    side, steps = tl.arange(0, TILE), tl.arange(0, 32)
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, k, 32):
        at = side[:, None] * k + first + steps[None, :]
        total = tl.dot(tl.load(a + at), tl.load(b + at).T, total)
    tl.store(out + side[:, None] * TILE + side[None, :], total)


@triton.jit
def copy_row(x, out, starts, HINT: tl.constexpr):
    """Copy a row that starts at a multiple of 16, which only the hint can tell Triton."""
    start = tl.load(starts + tl.program_id(0))
    if HINT:
        start = tl.multiple_of(start, 16)
    tl.store(out + block(), tl.load(x + start + tl.arange(0, BLOCK)))


@triton.jit
def copy_within(x, out, n):
    at = block()
    tl.store(out + at, tl.load(x + at, mask=at < n), mask=at < n)


@triton.jit
def add_up(total, x, REDUCE: tl.constexpr):
    values = tl.load(x + block())
    if REDUCE:
        tl.atomic_add(total, tl.sum(values, axis=0), sem="relaxed")
    else:
        tl.atomic_add(total + tl.zeros((BLOCK,), tl.int32), values, sem="relaxed")


@triton.jit
def widened(low, high, other_low, other_high):
    return tl.minimum(low, other_low), tl.maximum(high, other_high)


@triton.jit
def spread(x, out, OWN: tl.constexpr):
    values = tl.load(x + block())
    if OWN:
        low, high = tl.reduce((values, values), 0, widened)
    else:
        low, high = tl.min(values, axis=0), tl.max(values, axis=0)
    tl.store(out, high - low)


@triton.jit
def first_field(x, out, STRIDE: tl.constexpr):
    at = block()
    tl.store(out + at, tl.load(x + at * STRIDE))


@triton.jit
def add_by_swapping(total, x):
    value = tl.load(x + tl.program_id(0))
    seen = tl.load(total)
    done = False
    while not done:
        found = tl.atomic_cas(total, seen, seen + value, sem="relaxed")
        done = found == seen
        seen = found


@triton.jit
def add_atomically(total, x):
    tl.atomic_add(total, tl.load(x + tl.program_id(0)), sem="relaxed")


@triton.jit
def load_then_wait(x, out):
    at = block()
    values = tl.load(x + at)
    gdc_wait()
    tl.store(out + at, values * 2)


@triton.jit
def wait_then_load(x, out):
    at = block()
    gdc_wait()
    tl.store(out + at, tl.load(x + at) * 2)


def case(kernel, types, warps=4, unaligned=(), **constants):
    """`types` are those of the arguments that `constants` leaves, in order."""
    names = [name for name in kernel.arg_names if name not in constants]
    signature = dict.fromkeys(kernel.arg_names, "constexpr")
    signature.update(zip(names, types.split(), strict=True))
    # What Triton would learn from aligned arguments at a launch.
    hints = {
        (kernel.arg_names.index(name),): [["tt.divisibility", 16]]
        for name in names
        if name not in unaligned and not signature[name].startswith("fp")
    }
    return triton.compiler.ASTSource(kernel, signature, constants, hints), warps


CASES = {
    "f2i_bad": case(quantise, "*fp32 *i8 fp32"),
    "f2i_good": case(quantise_packed, "*fp32 *i8 fp32"),
    # A scale that came from NumPy is FP64, and widens all that it touches.
    "fp64_bad": case(rescale, "*fp32 *fp32 *fp64"),
    "fp64_good": case(rescale, "*fp32 *fp32 *fp32"),
    "division_bad": case(sum_quotients, "*i32 *i32 i32 i32", unaligned=["divisor"]),
    "division_good": case(sum_quotients, "*i32 *i32 i32", divisor=7),
    "div64_bad": case(row_numbers, "*i32 i32", INDEX=tl.int64, unaligned=["width"]),
    "div64_good": case(row_numbers, "*i32 i32", INDEX=tl.int32, unaligned=["width"]),
    "spill_bad": case(product, "*fp16 *fp16 *fp32 i32", TILE=128, warps=2),
    "spill_good": case(product, "*fp16 *fp16 *fp32 i32", TILE=128, warps=4),
    "narrow_bad": case(copy_row, "*fp32 *fp32 *i32", HINT=False),
    "narrow_good": case(copy_row, "*fp32 *fp32 *i32", HINT=True),
    "tail_bad": case(copy_within, "*fp32 *fp32 i32", unaligned=["n"]),
    "tail_good": case(copy_within, "*fp32 *fp32 i32"),
    "total_bad": case(add_up, "*fp32 *fp32", REDUCE=False),
    "total_good": case(add_up, "*fp32 *fp32", REDUCE=True),
    "own_maximum_bad": case(spread, "*i32 *i32", OWN=True),
    "own_maximum_good": case(spread, "*i32 *i32", OWN=False),
    "unaligned_bad": case(first_field, "*fp32 *fp32", STRIDE=1, unaligned=["x"]),
    "unaligned_good": case(first_field, "*fp32 *fp32", STRIDE=1),
    # An array of 32-field records, against one array for each field.
    "strided_bad": case(first_field, "*fp32 *fp32", STRIDE=32),
    "strided_good": case(first_field, "*fp32 *fp32", STRIDE=1),
    "cas_bad": case(add_by_swapping, "*i32 *i32"),
    "cas_good": case(add_atomically, "*i32 *i32"),
    # Hopper multiplies FP8 only by wgmma, which needs 64 rows.
    "fp8_bad": case(product, "*fp8e4nv *fp8e4nv *fp32 i32", TILE=32),
    "fp8_good": case(product, "*fp8e4nv *fp8e4nv *fp32 i32", TILE=64),
    "early_load_bad": case(load_then_wait, "*fp32 *fp32"),
    "early_load_good": case(wait_then_load, "*fp32 *fp32"),
}


def compiled(name, arch=90):
    """Compile one of CASES ahead of time, with no GPU. FP8 and gdc_wait need sm_90 here."""
    source, warps = CASES[name]
    return triton.compile(source, target=GPUTarget("cuda", arch, 32), options={"num_warps": warps})
