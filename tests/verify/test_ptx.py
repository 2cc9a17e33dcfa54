"""Cutting kernels out of PTX, and writing the optimiser's fusions into it."""

import re

import pytest

from sassprobe.verify.fusions import are_fusions_plain, may_fuse, with_fusions
from sassprobe.verify.ptx_text import functions_in, only_kernels, without_debugging

MODULE = """\
.target sm_90, debug
.extern .func (.param .b32 r) vprintf(.param .b64 a);
.func pointed_at() { ret; }
.func inner() { ret; }
.func (.param .b32 r) outer()
{ { call inner; } ret; }  // .entry ghost() {
.global .u64 table[1] = {pointed_at};
.visible .entry wanted() .maxntid 32, 1, 1
{
  .loc 1 2 3
  call outer;
}
.visible .entry other() { call vprintf; }
.file 1 "a//b.cu"
.section .debug_str { .b8 1 }
"""


def test_a_kernel_keeps_what_it_reaches_and_its_lines():
    cut = only_kernels(without_debugging(MODULE), {"wanted"})
    kept = [span.symbol for span in functions_in(cut)]
    assert kept == ["pointed_at", "inner", "outer", "wanted"]
    assert cut.splitlines()[10] == MODULE.splitlines()[10]
    assert not re.search(r"debug|\.loc|\.file|ghost", cut)


def kernel(*statements):
    """The statements start on line 2."""
    return "\n".join([".entry k() {", *statements, "}"])


def computed(ptx, **values):
    """The value of %d, by a tiny interpreter."""
    meanings = {
        "mov": lambda x: x,
        "neg": lambda x: -x,
        "mul": lambda x, y: x * y,
        "add": lambda x, y: x + y,
        "sub": lambda x, y: x - y,
        "fma": lambda x, y, z: x * y + z,
    }
    for name, operands in re.findall(r"\b(mov|neg|mul|add|sub|fma)\.\S+ (.*?);", ptx):
        target, *sources = re.findall(r"%(\w+)", operands)
        values[target] = meanings[name](*(values[source] for source in sources))
    return values["d"]


@pytest.mark.parametrize("between", ["mov.b32 %q, %p;", "neg.f32 %q, %p;"])
@pytest.mark.parametrize(
    "total", ["add.f32 %d, %c, %q;", "sub.f32 %d, %q, %c;", "sub.f32 %d, %c, %q;"]
)
def test_an_fma_has_the_value_of_the_sum_though_a_factor_is_overwritten(between, total):
    ptx = kernel("mul.f32 %p, %a, %b;", f"{between} mov.b32 %a, %c;", total)
    fused = with_fusions(ptx, {4: {"FFMA"}})
    assert "fma.rn.f32" in fused.splitlines()[3]
    assert computed(fused, a=2, b=3, c=100) == computed(ptx, a=2, b=3, c=100)
    assert with_fusions(ptx, {2: {"FMUL"}, 4: {"FADD"}}) == ptx


@pytest.mark.parametrize(
    "statements",
    [
        ["mul.rn.f32 %p, %a, %b;", "add.f32 %d, %p, %c;"],
        ["mul.f32 %p, %a, %b;", "add.rn.f32 %d, %p, %c;"],
        ["mul.f32 %p, %a, %b;", "abs.f32 %p, %p;", "add.f32 %d, %p, %c;"],
    ],
)
def test_a_fusion_that_ptx_forbids_is_not_copied(statements):
    ptx = kernel(*statements)
    assert not may_fuse(ptx)
    assert with_fusions(ptx, {len(statements) + 1: {"FFMA"}}) == ptx


def test_of_two_products_the_one_that_vanished_is_fused():
    ptx = kernel("mul.f32 %p, %a, %a;", "mul.f32 %q, %b, %b;", "add.f32 %d, %p, %q;")
    opcodes = {2: {"FMUL"}, 4: {"FFMA"}}
    assert "%addend, %p" in with_fusions(ptx, opcodes)
    assert are_fusions_plain(ptx, opcodes)
    assert not are_fusions_plain(ptx, {**opcodes, 3: {"FMUL"}})
    assert not are_fusions_plain(ptx, {**opcodes, 4: {"FFMA", "FADD"}})
