"""The tensor cores. `conform` holds each form's results to Hopper's."""

import numpy as np
import pytest

from sassprobe.conformance import suite, tensor_forms
from sassprobe.conformance.comparison import Comparison, Verdict
from sassprobe.emulator.faults import KernelFault
from sassprobe.isa.arch import Arch
from sassprobe.sass.instruction import parse_text
from sassprobe.sass.operation import Operation
from sassprobe.semantics import Undefined, lift, tensor
from sassprobe.semantics.tensor_numbers import real_sum

HOPPER = Arch(90)
HALVES = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"


@pytest.fixture(scope="module")
def launch(emulated):
    return emulated("emulator/tensor.cu", "sm_90a")


def forms_with(arch, *texts):
    return [next(f for f in tensor_forms.forms_for(arch) if text in f.text) for text in texts]


def verdicts(toolkit, forms):
    return [o.verdict for o in Comparison.of(toolkit, HOPPER, on_gpu=False).samples(forms)]


def test_some_forms_give_hoppers_results(toolkit):
    texts = "m16n8k32.row.col.f16.f16", "s32.u8.s8", "f64.rz", "shared -1 -1 1 1", "n16k32.f32.e4m3"
    assert verdicts(toolkit, forms_with(HOPPER, *texts)) == [Verdict.SAME] * len(texts)


def test_a_model_that_is_one_bit_off_does_not(toolkit, monkeypatch):
    monkeypatch.setattr(tensor, "real_sum", lambda *of: real_sum(*of)._replace(aligned_bits=24))
    assert verdicts(toolkit, forms_with(HOPPER, HALVES)) == [Verdict.DIFFERENT]


@pytest.mark.parametrize(("sm", "expected"), [(75, 1), (80, 1), (120, 1 + 2**-22)])
def test_each_arch_keeps_its_own_bits_of_a_product(toolkit, sm, expected):
    """Eight products of 2^-25 are added to 1. Before Hopper, each is cut to nothing."""
    rows = np.zeros((128, 7), np.uint32)
    rows[:, :2].view(np.float16)[:] = 2**-12
    rows[:, 2:3].view(np.float16)[:] = 2**-13
    rows[:, 3:].view(np.float32)[:] = 1
    products = suite.tensor_launch(toolkit, Arch(sm), forms_with(Arch(sm), HALVES), rows)
    assert (products.run("cpu", toolkit).view(np.float32) == expected).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("types", "left", "right", "product"),
    [
        ("f32.e3m2.e2m1", 0b011111, 0b101100, 28 * -1.5),
        ("f32.e2m1.e2m3", 0b011100, 0b000011, 6 * 0.375),
    ],
)
def test_narrow_floats_lie_in_bytes_and_have_no_infinity(toolkit, types, left, right, product):
    rows = np.zeros((128, 10), np.uint32)
    rows[:, :4], rows[:, 4:6] = left * 0x01010101, right * 0x01010101
    products = suite.tensor_launch(toolkit, Arch(120), forms_with(Arch(120), types), rows)
    assert (products.run("cpu", toolkit).view(np.float32) == 32 * product).all()


def test_wmma(launch):
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape).astype(np.float16) for shape in ((32, 16), (16, 8)))
    c = np.zeros((32, 8), np.float32)
    launch("wmma_product", a, b, c)
    assert (c == a.astype(np.float32) @ b).all()


def test_only_the_lanes_that_name_a_row_need_an_address(launch):
    words = np.ones(32, np.uint32)
    launch("load_matrix", words, 32, 7 * 16)
    assert words[::4].tolist() == list(range(8))


def test_a_sparse_product_has_half_the_terms(launch):
    sums = np.zeros(32, np.float32)
    launch("sparse_tf32", sums, 0x4E4E4E4E)
    assert (sums == 4).all()


def test_no_warp_passes_a_wait_before_all_four_have_read(launch):
    sums = np.zeros(128, np.float32)
    launch("release_after_wait", sums, 256, block=128)
    assert (sums == 16).all()


def test_a_group_may_be_empty(launch):
    marks = np.zeros(128, np.int32)
    launch("commit_nothing", marks, block=128)
    assert marks.all()


@pytest.mark.parametrize(
    ("kernel", "arguments", "block", "kind", "says"),
    [
        ("load_matrix", (16, 112), 32, "bad-sync", "only lanes 0x0000ffff run it.*LDSM"),
        ("load_matrix", (32, 4096), 32, "out-of-bounds", "16 bytes.*thread 7 .*LDSM"),
        ("load_matrix", (32, 8), 32, "misaligned", "thread 7 .*LDSM"),
        ("sparse_tf32", (0x44444444,), 20, "bad-sync", "only lanes 0x000fffff run it.*HMMA"),
        ("sparse_tf32", (0x44944444,), 32, "trap", "must be 0x4 or 0xe, and is 0x9"),
        ("release_after_wait", (8192,), 128, "out-of-bounds", "shared memory.*HGMMA"),
    ],
)
def test_faults(launch, kernel, arguments, block, kind, says):
    with pytest.raises(KernelFault, match=says) as raised:
        launch(kernel, np.zeros(128, np.uint32), *arguments, block=block)
    assert raised.value.kind == kind


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("HMMA.884.F32.F32.STEP0 R8, R4.ROW, R6.COL, R8", "HMMA.884"),
        ("QMMA.SF.16832.F32.E4M3.E4M3.E8 R8, R4, R2, R8, R12, R13, URZ", "QMMA.SF"),
        ("OMMA.SF.16864.F32.E2M1.E2M1.E8 R8, R4, R2, R8, R12, R13, URZ", "OMMA"),
        ("UTCHMMA gdesc[UR4], gdesc[UR6], tmem[UR8], tmem[UR10], idesc[UR11], UPT", "UTCHMMA"),
        ("LDSM.U8.MT1616 R4, [R2]", "LDSM.U8.MT1616"),
        ("HMMA.SP.16832.F32 R8, R4, R12, R8, R16, 0x2", "this selector"),
        ("QGMMA.64x8x32.F32.E4M3.E4M3 R24, gdesc[UR4].tnspA, R24", "tnspA"),
        ("HGMMA.64x512x16.F32 R24, gdesc[UR4], R24", "64x512x16"),
    ],
)
def test_what_has_no_definition_is_refused_by_name(text, name):
    with pytest.raises(Undefined) as raised:
        lift(Operation(*parse_text(text)), Arch(120))
    assert name in raised.value.what
