from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sassprobe._globs import glob_regex
from sassprobe.isa.occupancy import resident_warps
from sassprobe.sass.names import KernelFilter, family_name, shorten, signature

QUANTIZE = "_ZN3ops8quantizeI6__halfEEvPKT_Pii"


@pytest.mark.parametrize(
    "glob",
    [
        QUANTIZE,
        "quantize",
        "ops::quantize",
        "quantize<*>",
        "quantize<half>",
        "ops::quantize<__half>(__half const*, int*, int)",
        "*quant*",
    ],
)
def test_a_kernel_is_matched_by_each_of_its_names(glob):
    assert KernelFilter([glob]).matches(QUANTIZE)


@pytest.mark.parametrize("glob", ["quant", "ops", "s::quantize", "quantize<float>", "[q]uantize"])
def test_a_part_of_a_name_matches_nothing(glob):
    assert not KernelFilter([glob]).matches(QUANTIZE)


def test_names():
    assert signature(QUANTIZE) == "ops::quantize<__half>(__half const*, int*, int)"
    assert family_name(QUANTIZE) == "ops::quantize<*>"
    assert signature("_Znonsense") == "_Znonsense"
    assert len(shorten("k<" + "some::Type, " * 50 + ">")) <= 90


@pytest.mark.parametrize("scope", ["CUB_200802_SM_900", "_V_300500_SM_800_900"])
def test_a_name_outlasts_a_librarys_version_and_archs(scope):
    symbol = f"_ZN3cub{len(scope)}{scope}4SortIN4cuda3std3__44plusEEEvv"
    assert signature(symbol) == "cub::Sort<cuda::std::plus>()"
    assert KernelFilter([f"cub::{scope}::Sort<*>"]).matches(symbol)


@given(st.text("ab*?", max_size=7), st.text("ab", max_size=7))
def test_globs_agree_with_fnmatch(glob, text):
    assert bool(glob_regex(glob).fullmatch(text)) == fnmatchcase(text, glob)


@pytest.mark.parametrize(
    ("sm", "registers", "warps"), [(90, 32, 64), (90, 33, 48), (90, 168, 12), (75, 64, 32)]
)
def test_occupancy(sm, registers, warps):
    assert resident_warps(sm, registers) == warps
