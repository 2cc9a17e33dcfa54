"""The host side of probes/q8_0. The GPU is held to these references, so they are held to gguf."""

import importlib.util
import re
from pathlib import Path
from types import SimpleNamespace

import gguf
import numpy as np
import pytest

from sassprobe.measure.problems import problems_in

PROBE = Path(__file__).resolve().parents[2] / "probes" / "q8_0"
Q8_0 = gguf.GGMLQuantizationType.Q8_0

spec = importlib.util.spec_from_file_location("q8_0_probe", PROBE / "q8_0.py")
probe = importlib.util.module_from_spec(spec)
spec.loader.exec_module(probe)

CASES = probe.quantizer_cases()


class FakeKernel:
    """Stands in for a Kernel, to show that the checks can fail."""

    device = SimpleNamespace(sm_count=2, l2_bytes=1024)

    def __init__(self, spoil=lambda x: x):
        self.name, self.spoil = "matvec_q8_0", spoil

    def launch(self, weights, x, y, n, k, **geometry):
        matrix = probe.dequantize(weights) if weights.dtype == probe.BLOCK else weights
        with np.errstate(invalid="ignore"):
            y[:n] = matrix.astype(np.float64) @ self.spoil(x)


@pytest.fixture
def small_shapes(monkeypatch):
    monkeypatch.setattr(probe, "SHAPES", [(9, 96), (67, 896)])
    monkeypatch.setattr(probe, "RACE_SHAPES", [(64, 32)])


@pytest.mark.parametrize("case", CASES)
def test_quantize_gives_the_bytes_of_gguf(case):
    values = CASES[case]
    assert values.dtype == np.float32
    assert np.isfinite(values).all()
    with np.errstate(all="ignore"):
        expected = gguf.quantize(values, Q8_0)
    np.testing.assert_array_equal(probe.quantize(values).view(np.uint8), expected)


def test_rows_of_several_blocks_match_gguf_both_ways():
    values = np.random.default_rng(1).standard_normal((7, 896), np.float32)
    blocks, expected = probe.quantize(values), gguf.quantize(values, Q8_0)
    np.testing.assert_array_equal(blocks.view(np.uint8), expected)
    np.testing.assert_array_equal(probe.dequantize(blocks), gguf.dequantize(expected, Q8_0))


@pytest.mark.parametrize(
    ("case", "rounding"),
    [("ties", np.rint), ("next to ties", lambda v: np.trunc(v + np.copysign(np.float32(0.5), v)))],
)
def test_cases_expose_the_tempting_roundings(case, rounding):
    blocks = probe.quantize(CASES[case])[:, 0]
    assert (blocks["scale"] == 1).all()
    assert (blocks["values"] != rounding(CASES[case])).any()


def test_integer_sums_are_exact_in_any_order():
    blocks, x = probe.integer_problem(*max(probe.SHAPES, key=lambda shape: shape[1]))
    products = probe.dequantize(blocks).astype(np.float64) * x
    assert (products == np.trunc(products)).all()
    assert np.abs(products).sum(axis=1).max() <= 2**24
    assert (blocks["values"].min(), blocks["values"].max()) == (-128, 127)


def test_both_kernels_get_the_same_product_and_share_y(small_shapes):
    problems = list(problems_in(probe.on_integers(FakeKernel()), "on_integers"))
    assert len(problems) == 3 * len(probe.SHAPES)
    for _, ours, rivals, *_ in problems:
        assert np.array_equal(probe.dequantize(ours.arguments[0]), rivals.arguments[0])
        assert ours.arguments[2] is rivals.arguments[2]


@pytest.mark.parametrize("spoil", [lambda x: x.astype(np.float16), lambda x: x * np.nan])
def test_tolerance_refuses_half_precision_and_nan(small_shapes, spoil):
    assert probe.close_to_float64(FakeKernel())["error"] < probe.TOLERANCE
    with pytest.raises(AssertionError, match="off by"):
        probe.close_to_float64(FakeKernel(spoil=spoil))


def fixed_point(bits):
    """Rounds activations as the fused kernel does, which gives each 32 of them 30 bits."""

    def spoil(x):
        groups = x.astype(np.float64).reshape(-1, 32)
        _, exponent = np.frexp(np.abs(groups).max(axis=1, keepdims=True))
        unit = np.ldexp(1.0, np.maximum(exponent - bits, -126))
        return (np.rint(groups / unit) * unit).reshape(-1)

    return spoil


def test_activation_cases_need_the_kernels_30_bits():
    assert all(x.dtype == np.float32 for x in probe.activation_cases(64).values())
    probe.takes_any_activations(FakeKernel(spoil=fixed_point(30)))
    with pytest.raises(AssertionError, match="outliers: off by"):
        probe.takes_any_activations(FakeKernel(spoil=fixed_point(22)))


def test_an_activation_that_is_not_finite_must_show():
    with pytest.raises(AssertionError, match="is lost"):
        probe.takes_any_activations(FakeKernel(spoil=lambda x: np.nan_to_num(x, posinf=0)))


@pytest.mark.parametrize(("n", "grid"), [(1, 1), (9, 2), (151936, 8)])
def test_fused_grid_is_no_more_than_the_rows_or_the_gpu_need(n, grid):
    assert probe.grid_for(FakeKernel(), n) == grid


def test_races_are_cold_and_the_read_is_of_the_same_bytes(small_shapes):
    (problem,) = problems_in(probe.against_a_read(FakeKernel()), "against_a_read")
    blocks, size, _ = problem.rivals.arguments
    assert (problem.is_cold, size) == (True, 64 * 34)
    assert blocks is problem.ours.arguments[0]


def test_python_and_cuda_agree_on_the_block_size():
    source = (PROBE / "q8_0.cu").read_text()
    assert int(re.search(r"kThreads = (\d+);", source)[1]) == probe.THREADS
    assert int(re.search(r"kRows = (\d+);", source)[1]) == probe.ROWS
