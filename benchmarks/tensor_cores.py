"""Holds the emulator's tensor cores to dot products that an A100, an Ada and a B200 computed.

    python benchmarks/tensor_cores.py results.npz

The results are Khattak and Mikaitis's (github.com/north-numerical-computing/MATLAB-tensor-core).
For each GPU and type, the file has float32 arrays such as `A100_fp16_a`, `_b`, `_c` and `_d`: the
factors, the addend and the result, with a row for each dot product.
"""

import sys

import numpy as np

from sassprobe.conformance import suite, tensor_forms
from sassprobe.isa.arch import Arch
from sassprobe.semantics.tensor_layouts import Fragment
from sassprobe.toolkit.discover import Toolkit

ARCHS = {"A100": Arch(80), "Ada": Arch(89), "B200": Arch(100)}
TYPES = {"fp16": "f16", "bf16": "bf16", "tf32": "tf32", "E4M3": "e4m3"}


def encoded(values, kind):
    if kind == "f16":
        return values.astype(np.float16).view(np.uint16).astype(np.uint32)
    if kind == "e4m3":  # scaled so that its bits are a half's, one place lower
        half = encoded(values / 256, "f16")
        return half >> 15 << 7 | half >> 7 & 0x7F
    return values.view(np.uint32) >> (16 if kind == "bf16" else 0)


def first_line(values, kind, lines, length):
    """A warp's fragment for each row of values, which become the first line of its matrix."""
    bits = tensor_forms.BITS[kind]
    fragment = Fragment(lines, length, bits, run=32 // bits)
    words = np.zeros((len(values), 32, fragment.words), np.uint32)
    for position, column in enumerate(encoded(values, kind).T):
        lane, bit = fragment.place(0, position)
        words[:, lane, bit // 32] |= column << bit % 32
    return words


def dot_products(toolkit, arch, kind, a, b, c):
    k = a.shape[1]
    text = f"mma.sync.aligned.m16n8k{k}.row.col.f32.{kind}.{kind}.f32"
    forms = [form for form in tensor_forms.forms_for(arch) if form.text == text]
    parts = first_line(a, kind, 16, k), first_line(b, kind, 8, k), first_line(c, "f32", 16, 8)
    rows = np.concatenate(parts, axis=2).reshape(32 * len(a), -1)
    results = suite.tensor_launch(toolkit, arch, forms, rows).run("cpu", toolkit)
    return results[::32, 0, :1]


def main(path):
    recorded, toolkit, wrong = np.load(path), Toolkit(), 0
    for name in (key.removesuffix("_d") for key in recorded if key.endswith("_d")):
        gpu, kind = name.split("_")
        a, b, c, d = (recorded[f"{name}_{part}"] for part in "abcd")
        computed = dot_products(toolkit, ARCHS[gpu], TYPES[kind], a, b, c)
        same = int((computed == d.view(np.uint32)).sum())
        print(f"{name:12} {same:,} of {len(d):,} results have the same bits")
        wrong += len(d) - same
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
