"""Where Triton's releases from 3.0 on differ."""

from types import SimpleNamespace

import pytest
import triton

from sassprobe.pytest_fixtures import TritonKernels
from sassprobe.targets.triton_cache import constants_of


@pytest.mark.parametrize("key", [1, "BLOCK", (1,)], ids=["3.0", "3.2", "3.3"])
def test_constants_have_their_names(key):
    source = SimpleNamespace(fn=SimpleNamespace(arg_names=["x", "BLOCK"]), constants={key: 64})
    assert constants_of(source) == {"BLOCK": 64}


@pytest.mark.parametrize("attribute", ["cache", "device_caches"], ids=["3.2", "3.3"])
def test_the_fixture_makes_a_kernel_forget_its_variants(attribute, tmp_path, monkeypatch):
    @triton.jit
    def kernel():
        pass

    del kernel.device_caches
    setattr(kernel, attribute, {0: "compiled by an earlier test"})
    TritonKernels(tmp_path, monkeypatch)
    assert getattr(kernel, attribute) == {}
