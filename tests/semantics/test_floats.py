"""What Hopper's record cannot show: the forms of later archs, and those that are refused."""

import ctypes
import re
import subprocess

import numpy as np
import pytest

import sassprobe
from sassprobe.conformance import inputs, record, suite
from sassprobe.conformance.forms import Snippet
from sassprobe.ir.expr import const, substitute
from sassprobe.isa.arch import Arch
from sassprobe.sass.instruction import parse_text
from sassprobe.sass.operands import (
    FIRST_PREDICATE,
    FIRST_UNIFORM,
    FIRST_UNIFORM_PREDICATE,
    is_predicate,
)
from sassprobe.sass.operation import Operation
from sassprobe.semantics import Undefined, lift
from sassprobe.semantics.lifting import definition_of
from sassprobe.semantics.meaning import register
from sassprobe.toolkit.disassemble import list_cubin


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_100a", "sm_120a"])
def test_fp4_fp6_and_scales_are_what_the_toolkits_host_code_gives(
    arch, cubin, data, toolkit, made_once
):
    def build(path):
        source, nvcc = data / "small_formats.cu", toolkit.compiler.bin / "nvcc"
        shared = ["-shared", "-Xcompiler=-fPIC", "-cudart=none"]
        subprocess.run([nvcc, "-x", "c++", *shared, source, "-o", path], check=True)

    rows = inputs.operands("f32", 1 << 15, seed=5)
    expected, found = np.zeros((2, len(rows), 14), np.uint32)
    host = ctypes.CDLL(str(made_once("small_formats.so", "host", build)))
    host.on_host(rows.ctypes, expected.ctypes, len(rows))

    path = cubin("small_formats.cu", arch)
    listing = list_cubin(toolkit, path.read_bytes(), Arch.parse(arch))
    assert all(f".{name}." in listing for name in ("E2M1", "E2M3", "E3M2", "E8"))
    sassprobe.load(path).launch(rows, found, grid=len(rows) // 128, block=128, on="cpu")
    np.testing.assert_array_equal(found, expected)


def test_sm_120s_uniform_floats_mean_what_their_recorded_twins_do():
    def meaning(text, word):
        return lift(Operation(*parse_text(text), word.bits >> 32 & 0xFFFFFFFF), Arch(120)).writes

    def uniform(number):
        first = FIRST_UNIFORM_PREDICATE - FIRST_PREDICATE if is_predicate(number) else FIRST_UNIFORM
        return first + number

    renamed = {register(n): register(uniform(n)) for n in (*range(18), *range(256, 263))}
    words = [w for w in record.words() if w.family in ("float32", "convert") and "64" not in w.text]
    twins = [w for w in words if definition_of(parse_text(f"U{w.text}")[1]) and not w.reads_uniform]
    assert len({word.opcode for word in twins}) == 16
    for word in twins[::3]:
        writes = meaning(word.text, word)
        expected = dict(
            zip(map(uniform, writes), substitute([*writes.values()], renamed), strict=True)
        )
        assert (
            meaning("U" + re.sub(r"\b([RP][\dZT]+)\b(?<!\.RZ)", r"U\1", word.text), word)
            == expected
        )


def test_a_warps_extreme_of_floats_is_what_shuffles_give(toolkit):
    direct, shuffled = [], []
    for operation in ("min", "max", "min.NaN", "max.NaN", "min.abs", "max.abs.NaN"):
        start = "and.b32 d, a, 0x7fffffff;" if "abs" in operation else "mov.b32 d, a;"
        step = (
            f"shfl.sync.bfly.b32 t, d, {{}}, 31, -1; {operation.replace('.abs', '')}.f32 d, d, t;"
        )
        direct.append(f"redux.sync.{operation}.f32 d, a, -1;")
        shuffled.append(start + "".join(step.format(1 << bit) for bit in range(5)))
    batch = [Snippet(ptx, "warp", "f32", ptx) for ptx in direct + shuffled]
    results = suite.sample_launch(toolkit, Arch(100, "a"), batch, seed=5).run("cpu", toolkit)
    np.testing.assert_array_equal(results[:, :6], results[:, 6:])


@pytest.mark.parametrize(
    ("text", "operand", "result"),
    [
        ("F2F.FTZ.F16.F32 R0, R2", 0x387FE000, 0x0400),
        ("F2F.FTZ.BF16.F64 R0, R2", 0x380FE000_00000000, 0x0080),
        ("F2F.FTZ.F32.F64.RM R0, R2", 0xB80FFFFF_E0000000, 0x80800000),
        ("FMUL.FTZ R0, R2, R3", 0x3F000000_80FFFFFF, 0x80000000),
    ],
)
def test_a_conversion_keeps_the_least_normal_where_a_product_is_flushed(text, operand, result):
    """An H100's results, for ties that the record's sample lacks."""
    written = lift(Operation(*parse_text(text)), Arch(90)).writes[0]
    words = {register(2): const(operand), register(3): const(operand >> 32)}
    assert substitute([written], words)[0].value == result


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("F2FP.F16.F32.PACK_AB.RS R0, R1, R2, R3", "F2FP"),
        ("F2FP.SATFINITE.E4M3.F32.PACK_AB_MERGE_C.RS R0, R1, R2, R3", "F2FP.RS"),
        ("F2FP.SATFINITE.E4M3.F32.PACK_AB_MERGE_C.RZ R0, R1, R2, R3", "F2FP.RZ"),
        ("F2FP.E4M3.F32.PACK_AB_MERGE_C R0, R1, R2, R3", "F2FP.E4M3"),
        ("HFMA2.OOB R0, R1, R2, R3", "HFMA2.OOB"),
        ("HFMA2.F32 R0, R1, R2, R3", "HFMA2.F32"),
        ("HADD2.BF16_V2.FTZ R0, R1, R2", "HADD2.FTZ"),
        ("HADD2 R0, R1.H1_H0, R2", "R1.H1_H0"),
        ("FADD R0, R1.H1, R2", "R1.H1"),
        ("FMNMX.IS_A R0, R1, R2, PT", "FMNMX.IS_A"),
        ("F2IP.U8.F32.RELU R0, R1, R2, R3", "F2IP.RELU"),
        ("I2FP.F16x2.S4x2 R0, R1", "I2FP"),
    ],
)
def test_what_no_gpu_has_confirmed_is_refused_by_name(text, what):
    with pytest.raises(Undefined) as refusal:
        lift(Operation(*parse_text(text)), Arch(100))
    assert what in refusal.value.what
