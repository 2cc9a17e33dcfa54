import subprocess
import sys

import pytest

from sassprobe.backends.device import Device
from sassprobe.errors import InputError
from sassprobe.measure import theory
from sassprobe.measure.theory import UNITS, find_model, model_of

# Dense figures in 10^12 a second, in the order of UNITS. 0 is no such unit; None is not compared.
PUBLISHED = {
    "T4": (0.2544, 8.141, None, 0, 0, 65, 0, 0, 130, 0.320),
    "A100": (9.7, 19.5, 78, 19.5, 156, 312, 312, 0, 624, 2.039),
    "A100 40GB": (9.7, 19.5, 78, 19.5, 156, 312, 312, 0, 624, 1.555),
    "A100 PCIe": (9.7, 19.5, 78, 19.5, 156, 312, 312, 0, 624, None),
    "RTX 3090": (0.556, 35.6, 35.6, 0, 35.6, 71.2, 71.2, 0, 284.7, 0.936),
    "RTX 4090": (1.29, 82.6, 82.6, 0, 82.6, 165.2, 165.2, 330.3, 660.6, 1.008),
    "L4": (0.4733, 30.3, 30.3, 0, None, 121, 121, 242.5, 242.5, 0.300),
    "L40S": (1.43, 91.6, 91.6, 0, 183, 362, 362, 733, 733, 0.864),
    "H100 SXM": (33.5, 66.9, 133.8, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9, 3.35),
    "H100 PCIe": (None, 51.2, 102.4, 51.2, 378, 756, 756, 1513, 1513, 2.0),
    "H200": (33.5, 67, 133.8, 67, 494.5, 989, 989, 1979, 1979, 4.8),
    "B200": (37, 75, None, 37, 1125, 2250, 2250, 4500, 4500, 7.7),
    "RTX 5090": (1.637, 104.8, 104.8, 0, 104.8, 209.5, 209.5, 419, 838, 1.792),
}


def device(name: str, sm: int, sm_count: int) -> Device:
    return Device(name, sm, sm_count, 1980.0, 50 << 20, 2619.0, 5120)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_figures_are_reproduced(name: str) -> None:
    peaks = find_model(name).peaks
    for unit, figure in zip(UNITS, PUBLISHED[name], strict=True):
        if figure is not None:
            assert peaks[unit].per_second == pytest.approx(figure * 1e12, rel=0.005), unit


def test_every_model_is_compared() -> None:
    names = {entry["name"] for entry in theory._data()["model"]}
    assert names == {find_model(name).name for name in PUBLISHED}


def test_the_data_has_no_misspelt_key_repeated_unit_or_unused_source() -> None:
    keys = {"name", "aliases", "driver_names", "sm", "sm_count", "memory_gb_per_s", "absent"}
    cited = set()
    for entry in theory._data()["model"]:
        assert set(entry) <= keys | {"sources", "rates"}
        assert entry["sources"]
        cited.update(entry["sources"])
        units = list(entry.get("absent", ()))
        for rates in entry["rates"]:
            assert set(rates) <= {"clock_mhz", "per_clock", "derived_from", "note"}
            units += rates["per_clock"]
        assert len(units) == len(set(units))
        assert list(find_model(entry["name"]).peaks) == list(UNITS)
    assert cited == set(theory._data()["sources"])


def test_hopper_quotes_its_tensor_peaks_at_a_lower_clock() -> None:
    peaks = find_model("H100").peaks
    assert (peaks["fp32"].per_clock, peaks["fp32"].clock_mhz) == (256, 1980)
    assert (peaks["tensor_fp16"].per_clock, peaks["tensor_fp16"].clock_mhz) == (4096, 1830)


def test_unknown_is_not_absent() -> None:
    assert find_model("B200").peaks["fp16"].per_second is None
    assert find_model("T4").peaks["tensor_bf16"].per_second == 0.0


def test_a_derived_clock_says_so() -> None:
    assert "derived" in find_model("B200").peaks["tensor_fp16"].note
    assert "derived" not in find_model("H100").peaks["tensor_fp16"].note


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("H100", "H100 SXM"),
        ("h100-sxm", "H100 SXM"),
        (" h100_pcie ", "H100 PCIe"),
        ("NVIDIA H100 80GB HBM3", "H100 SXM"),
        ("rtx4090", "RTX 4090"),
        ("4090", "RTX 4090"),
        ("GeForce RTX 5090", "RTX 5090"),
        ("Tesla T4", "T4"),
    ],
)
def test_names_are_forgiving(typed: str, name: str) -> None:
    assert find_model(typed).name == name


@pytest.mark.parametrize("typed", ["", "H10", "L40", "GB200", "H100 NVL", "RTX 3090 Ti"])
def test_a_near_miss_is_refused_with_the_choices(typed: str) -> None:
    with pytest.raises(InputError, match="H100 SXM, H100 PCIe"):
        find_model(typed)


@pytest.mark.parametrize(
    ("found", "name"),
    [
        (device("Tesla T4", 75, 40), "T4"),
        (device("NVIDIA A100-SXM4-40GB", 80, 108), "A100 40GB"),
        (device("NVIDIA A100-SXM4-80GB", 80, 108), "A100 SXM 80GB"),
        (device("NVIDIA GeForce RTX 4090", 89, 128), "RTX 4090"),
        (device("NVIDIA L4", 89, 58), "L4"),
        (device("NVIDIA H100 80GB HBM3", 90, 132), "H100 SXM"),
        (device("NVIDIA H100 PCIe", 90, 114), "H100 PCIe"),
        (device("NVIDIA H200", 90, 132), "H200"),
        (device("NVIDIA B200", 100, 148), "B200"),
    ],
)
def test_a_device_is_recognised(found: Device, name: str) -> None:
    assert model_of(found) == find_model(name)


@pytest.mark.parametrize(
    "found",
    [
        device("NVIDIA H100 80GB HBM3", 90, 16),
        device("NVIDIA H100 NVL", 90, 132),
        device("NVIDIA H200 NVL", 90, 132),
        device("NVIDIA GH200 480GB", 90, 132),
        device("NVIDIA L40", 89, 142),
        device("NVIDIA GeForce RTX 4090 Laptop GPU", 89, 76),
    ],
)
def test_a_relative_does_not_borrow_peaks(found: Device) -> None:
    assert model_of(found) is None


def test_theory_needs_no_gpu_packages() -> None:
    script = (
        "import sys; sys.modules.update(numpy=None, pycuda=None); "
        "from sassprobe.measure.theory import find_model; find_model('H100')"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
