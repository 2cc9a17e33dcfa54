"""Real libraries' kernels give on the CPU the bits that they gave on Hopper."""

import json
from pathlib import Path

import pytest

from sassprobe.backends.cpu import Cpu

HOPPER = json.loads((Path(__file__).parents[1] / "data/emulator/whole/hopper.json").read_text())
QUICK = ["matmul", "attention"]


@pytest.fixture(scope="module")
def digest(whole, toolkit):
    cpu = Cpu(toolkit)
    return lambda name, sm: whole.digest(whole.solve(name, sm, cpu))


def test_the_record_has_every_problem(whole):
    assert list(HOPPER) == list(whole.problems)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in HOPPER]
)
def test_hoppers_code(digest, name):
    assert digest(name, 90) == HOPPER[name]


@pytest.mark.slow
@pytest.mark.parametrize("sm", [75, 80, 100, 120])
def test_other_archs_agree_with_hopper(whole, digest, sm):
    cub = [name for name in HOPPER if str(whole.problems[name].source).endswith("cub.cu")]
    # Triton does not compile for sm_75. For sm_100, ptxas fuses other products into their sums.
    further = {75: [], 100: ["philox", "softmax"]}.get(sm, ["philox", "softmax", "layer_norm"])
    names = [*cub, *further]
    assert {name: digest(name, sm) for name in names} == {name: HOPPER[name] for name in names}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["matmul", "ampere_gemm"])
def test_blackwell_adds_as_hopper_does_and_ampere_does_not(digest, name):
    assert digest(name, 120) == HOPPER[name] != digest(name, 80)


@pytest.mark.gpu
def test_hopper_gives_what_the_cpu_does(whole, digest, toolkit, hopper):
    """Not held to the record, since another version of Triton adds in another order."""
    gpu = pytest.importorskip("sassprobe.backends.gpu").Gpu(toolkit)
    on_gpu = {name: whole.digest(whole.solve(name, 90, gpu)) for name in whole.problems}
    assert on_gpu == {name: digest(name, 90) for name in whole.problems}
