"""Theoretical peaks of known GPUs, from peaks.toml. Nothing here needs a GPU."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib import resources
from typing import Any

from sassprobe import _toml
from sassprobe.backends.device import Device
from sassprobe.errors import InputError

UNITS: dict[str, str] = {
    "fp64": "FP64",
    "fp32": "FP32",
    "fp16": "FP16",
    "tensor_fp64": "FP64 tensor",
    "tensor_tf32": "TF32 tensor",
    "tensor_fp16": "FP16 tensor",
    "tensor_bf16": "BF16 tensor",
    "tensor_fp8": "FP8 tensor",
    "tensor_int8": "INT8 tensor",
    "memory": "Memory",
}


@dataclass(frozen=True)
class Peak:
    """One unit's dense limit. A multiply-add is two operations; memory counts bytes."""

    unit: str
    per_clock: float | None  # for one SM
    clock_mhz: float | None  # the clock that the published figure assumes
    per_second: float | None  # None when unknown, 0.0 when the hardware has no such unit
    note: str


@dataclass(frozen=True)
class Model:
    name: str
    sm: int
    sm_count: int
    peaks: dict[str, Peak]  # every key of UNITS, in its order
    sources: tuple[str, ...]


def find_model(name: str) -> Model:
    """The model that a user means, by its name, an alias or the driver's name for it."""
    entries = _data()["model"]
    for entry in entries:
        spellings = map(_plain, [entry["name"], *entry.get("aliases", ())])
        if _plain(name) in spellings or _has_driver_name(entry, name):
            return _model(entry)
    raise InputError(f"no peaks are known for {name!r}; choose one of: {', '.join(model_names())}")


def model_names() -> list[str]:
    """The oldest arch first."""
    return [entry["name"] for entry in _data()["model"]]


def model_of(device: Device) -> Model | None:
    """The device's model. A MIG slice or a cut-down part has none, whatever its name."""
    for entry in _data()["model"]:
        same_chip = (entry["sm"], entry["sm_count"]) == (device.sm, device.sm_count)
        if same_chip and _has_driver_name(entry, device.name):
            return _model(entry)
    return None


@cache
def _data() -> dict[str, Any]:
    text = resources.files("sassprobe.measure").joinpath("peaks.toml").read_text(encoding="utf-8")
    return _toml.loads(text)


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|rtx|[\W_]", "", name.lower())


def _has_driver_name(entry: dict[str, Any], name: str) -> bool:
    return any(fnmatchcase(name.strip().lower(), glob.lower()) for glob in entry["driver_names"])


def _model(entry: dict[str, Any]) -> Model:
    peaks = {unit: Peak(unit, None, None, None, "no source gives this rate") for unit in UNITS}
    for unit in entry.get("absent", ()):
        peaks[unit] = Peak(unit, 0.0, None, 0.0, "the hardware has no such unit")
    for rates in entry["rates"]:
        clock = float(rates["clock_mhz"])
        notes = [rates["note"]] if "note" in rates else []
        if "derived_from" in rates:
            notes.append(f"clock derived from the published {rates['derived_from']}")
        for unit, per_clock in rates["per_clock"].items():
            per_second = entry["sm_count"] * per_clock * clock * 1e6
            peaks[unit] = Peak(unit, float(per_clock), clock, per_second, "; ".join(notes))
    if "memory_gb_per_s" in entry:
        peaks["memory"] = Peak("memory", None, None, entry["memory_gb_per_s"] * 1e9, "")
    sources = tuple(_data()["sources"][key] for key in entry["sources"])
    return Model(entry["name"], entry["sm"], entry["sm_count"], peaks, sources)
