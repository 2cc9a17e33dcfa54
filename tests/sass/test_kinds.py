import pytest

import sassprobe
from sassprobe.isa.opcodes import known_opcodes
from sassprobe.sass import kinds
from sassprobe.sass.classify import kind_of, opcodes_of
from sassprobe.sass.datatypes import Rounding
from sassprobe.sass.instruction import Mnemonic, parse_text
from sassprobe.sass.kinds import Proxy, Reduction, Scope, Space
from sassprobe.sass.operation import Operation


def operation(text, immediate=None):
    return Operation(*parse_text(text), immediate)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("LDG.E.U8.CONSTANT R0, [R2.64]", {"bytes": 1, "scope": None, "is_read_only": True}),
        ("LDG.E.SYS R0, [R2]", {"space": Space.GLOBAL, "scope": None}),
        ("ST.E.64.STRONG.GPU [R2.64], R4", {"space": Space.GENERIC, "scope": Scope.GPU}),
        ("LDSM.16.MT88.4 R4, [R0]", {"bytes": 16, "matrices": 4, "is_transposed": True}),
        ("REDG.E.ADD.F64.RN.STRONG.GPU [R2.64], R4", {"bytes": 8, "returns": False}),
        ("ATOMS.CAST.SPIN R9, [R5], R8, R9", {"atomic": Reduction.COMPARE_AND_SWAP}),
        ("UBLKCP.G.S [UR6], [UR4], UR5", {"source": Space.SHARED, "proxy": Proxy.ASYNC}),
        ("BAR.ARV 0x6, 0xa0", {"arrives": True, "waits": False}),
        ("FENCE.VIEW.ASYNC.T", {"proxy": Proxy.TENSOR_MEMORY}),
        ("MEMBAR.SC.CTA", {"scope": Scope.BLOCK, "is_sequentially_consistent": True}),
        ("HMMA.1688.F32.TF32 R4, R36, R2, R4", {"shape": (16, 8, 8), "products": 1024}),
        ("F2I.U64.F64.TRUNC R2, R4", {"rounding": Rounding.ZERO}),
        ("FSETP.GEU.OR P0, PT, R0, R1, P1", {"or_unordered": True, "combination": Reduction.OR}),
        ("BRA.DIV UR4, 0x100", {"test": kinds.WarpTest.DIVERGED}),
    ],
)
def test_a_record_has_what_the_mnemonic_says(text, fields):
    kind = operation(text).kind
    assert {name: getattr(kind, name) for name in fields} == fields


@pytest.mark.parametrize(
    ("text", "result", "source"),
    [
        ("F2I.NTZ R0, R1", "S32", "F32"),
        ("I2F.F64.U16 R0, R1", "F64", "U16"),
        ("F2FP.SATFINITE.E5M2.F32.PACK_AB_MERGE_C R0, R1, R2, RZ", "E5M2", "F32"),
        ("F2FP.BF16.PACK_AB R0, R1, R2", "BF16", "F32"),
        ("HADD2.F32 R0, -RZ, R1.H1_H1", "F32", "F16"),
    ],
)
def test_a_conversion_has_both_types(text, result, source):
    kind = operation(text).kind
    assert (kind.result.name, kind.source.name) == (result, source)


@pytest.mark.parametrize(
    ("text", "immediate", "bits"),
    [
        ("FMUL R0, R1, 0.10000000149011611938", None, [0x3DCCCCCD]),
        ("DADD R0, R2, -2.5", None, [0xC004 << 48]),
        ("HFMA2.MMA R0, -RZ, RZ, 1, 5.9604644775390625e-08", None, [0x3C00, 1]),
        ("HFMA2.BF16_V2 R0, R1, 1, -0.0, R2", None, [0x3F80, 0x8000]),
        ("FSEL R0, R1, +QNAN , P0", 0x7FC12345, [0x7FC12345]),
        ("FSEL R0, R1, +QNAN , P0", None, [None]),
        ("HFMA2 R0, -RZ, RZ, +QNAN , -QNAN ", 0x7FC0FFFF, [0x7FC0, 0xFFFF]),
    ],
)
def test_an_immediate_keeps_its_bits(text, immediate, bits):
    reals = [o for o in operation(text, immediate).operands if o.kind.name == "REAL"]
    assert [operand.bits for operand in reals] == bits


def test_an_operand_keeps_its_sign_bars_and_selector():
    _, first, second = operation("HADD2 R0, -|R1|.H1_H1, |c[0x0][0x10]|").operands
    assert (first.sign, first.is_absolute, first.suffixes) == ("-", True, ("H1_H1",))
    assert second.is_absolute
    assert operation("BRX R4 -0x35d0").operands[0].value == -0x35D0


def test_a_nan_s_bits_come_from_the_cubin(write):
    source = "__global__ void k(float* x) { *x = *x > 1 ? __int_as_float(0x7fc12345) : x[1] * 2; }"
    (function,) = sassprobe.compile(write("k.cu", source), arch="sm_90").functions
    operands = [o for op in function._function.code.operations() for o in op.operands]
    assert 0x7FC12345 in {operand.bits or operand.value for operand in operands}


def test_every_opcode_has_a_record_even_with_no_modifiers():
    found = {type(kind_of(Mnemonic(opcode, ()))) for opcode in known_opcodes()}
    assert found == set(kinds.InstructionKind.__args__)
    assert "ATOMS" in opcodes_of(kinds.MBarrier)
    assert "FADD" not in opcodes_of(kinds.Access, kinds.Copy)
