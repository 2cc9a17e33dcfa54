import pytest

from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet, Version, VersionSet

KNOWN = [Arch(n) for n in (75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121)]


@pytest.mark.parametrize("text", ["90", "9.0", "SM90", "sm_90", "compute_90", " Sm-90 "])
def test_an_arch_can_be_spelt_in_many_ways(text):
    assert Arch.parse(text) == Arch(90)


@pytest.mark.parametrize("text", ["", "sm_9", "sm_90b", "hopper", "sm_90-sm_80", "sm_80-sm_90a"])
def test_what_is_no_arch_is_refused(text):
    with pytest.raises(InputError, match="arch"):
        ArchSet.parse(text)


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("sm_90", "90 90a", "89 100"),
        ("sm_90a", "90a", "90"),
        ("sm_100", "100 100a 100f", "103"),
        ("sm_86+", "86 90a 120 999", "80"),
        ("sm_80 - sm_89", "80 86 89", "75 90"),
        ("sm_75, sm_80", "75 80", "86"),
    ],
)
def test_sets(text, inside, outside):
    archs = ArchSet.parse(text)
    assert all(Arch.parse(name) in archs for name in inside.split())
    assert not any(Arch.parse(name) in archs for name in outside.split())
    assert ArchSet.parse(str(archs)) == archs


def test_a_range_stands_for_main_archs_and_a_name_for_itself():
    expanded = ArchSet.parse("sm_86+, sm_87, sm_90a").expand(KNOWN)
    assert " ".join(map(str, expanded)) == "sm_86 sm_87 sm_89 sm_90 sm_90a sm_100 sm_120"


def test_which_gpus_run_an_arch():
    assert [sm for sm in (80, 86, 89, 90) if Arch(86).runs_on(sm)] == [86, 89]
    assert [sm for sm in (100, 103) if Arch(100, "a").runs_on(sm)] == [100]


@pytest.mark.parametrize(
    ("built", "gpus"),
    [(80, [80, 86, 89]), (86, [86, 89]), (87, [87]), (100, [100, 103]), (101, [101])],
)
def test_tegra_shares_code_with_no_other_gpu(built, gpus):
    assert [sm for sm in (80, 86, 87, 88, 89, 100, 101, 103) if Arch(built).runs_on(sm)] == gpus


def test_versions():
    versions = [Version(12, 4), Version(12, 9), Version(13, 0), Version(13, 10)]
    held = {
        text: [str(v) for v in versions if v in VersionSet.parse(text)]
        for text in ("12.9", "13.0+", "12", "12.5-13.2")
    }
    assert held == {
        "12.9": ["12.9"],
        "13.0+": ["13.0", "13.10"],
        "12": ["12.4", "12.9"],
        "12.5-13.2": ["12.9", "13.0"],
    }
    with pytest.raises(InputError, match="not a CUDA version"):
        VersionSet.parse("latest")
