"""Triton's record of a compiled kernel: its launch, its shared memory, and what tells it apart."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe._files import display_path, read_text
from sassprobe.errors import InputError
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.function import Function
from sassprobe.sass.launch import MOST_THREADS, Block
from sassprobe.sass.names import split_variant

_HASH = re.compile(r"[A-Z2-7]{52}|[0-9a-f]{32,64}|[\w-]{43}")  # as Triton's releases name folders
_PARAMETERS = re.compile(r"tt\.func public @.*")
_ELEMENT = re.compile(r"!tt\.(?:ptr<|tensordesc<(?:tensor<)?(?:\d+x)+)(\w+)")
_DOT = re.compile(r"= tt\.dot\b.*: tensor<([\dx]+)x\D.*?\* tensor<(?:\d+x)*(\d+)x\D")
_SHAPE = re.compile(r"tensor<(\d+(?:x\d+)*)x\D")
_PLACE = re.compile(r'^#loc\d* = loc\("(.*\.py)":(\d+):(\d+)', re.M)
_FIRST_IRS = ("ttir", "glir")  # of a Triton kernel, and of a Gluon kernel
_OTHER_IRS = ("ttgir", "source")  # an entry may have only one of these
# Triton 3.3 added a hidden argument with the first of these keys, and 3.5 one with the second.
_SCRATCH = ("global_scratch_size", "profile_scratch_size")
_USUAL = {"num_ctas": 1, "maxnreg": None}


class Variant(NamedTuple):
    name: str
    configuration: str
    warps: int
    shared: int  # dynamic
    places: tuple[tuple[str, int, int], ...] = ()  # each file, line and column that its IR names
    scratch: tuple[int, ...] = ()  # for each hidden argument, its bytes for one block
    cluster: tuple[int, ...] = (1, 1, 1)  # the blocks of one program

    @property
    def sources(self) -> list[str]:
        """Its own file, and those of the functions that it calls."""
        return list(dict.fromkeys(file for file, _, _ in self.places))

    def symbol_for(self, symbol: str) -> str:
        """It reads as a template's instance, and so is selected, grouped and paired as one."""
        return f"{symbol}<{self.configuration}>" if symbol == self.name else symbol

    def adopt(self, function: Function) -> Function:
        if function.symbol != self.name:
            return function
        known = function.resources
        resources = known._replace(
            shared=(known.shared or 0) + self.shared,
            required_block=known.required_block or Block(self.warps * WARP),
        )
        return replace(function, symbol=self.symbol_for(function.symbol), resources=resources)


def _variant(metadata: Mapping[str, Any], ir: str, constants: Mapping[str, object]) -> Variant:
    """`ir` is its first IR, if that was kept. A cache records no constants, only their effect."""
    warps, shared = metadata["num_warps"], metadata["shared"]
    if not (
        type(warps) is type(shared) is int and 0 < warps * WARP <= MOST_THREADS and shared >= 0
    ):
        raise ValueError("`num_warps` or `shared` is out of range")
    options = {key: metadata[key] for key in ("num_warps", "num_stages") if key in metadata}
    options |= {k: metadata[k] for k, usual in _USUAL.items() if metadata.get(k, usual) != usual}
    settings = {**constants, **({"tile": tile} if (tile := _tile(ir)) else {}), **options}
    parameters = _PARAMETERS.search(ir)
    parts = [
        *dict.fromkeys(_ELEMENT.findall(parameters[0]) if parameters else ()),
        *(f"{key}={value}" for key, value in settings.items()),
    ]
    configuration = ", ".join(re.sub(r"[^\w=.+-]+", "_", part) for part in parts)
    scratch = tuple(int(metadata[key] or 0) for key in _SCRATCH if key in metadata)
    cluster = metadata.get("cluster_dims") or (metadata.get("num_ctas", 1), 1, 1)
    name = str(metadata["name"])
    return Variant(name, configuration, warps, shared, (), scratch, tuple(map(int, cluster)))


def variant_of(kernel: Any) -> Variant:
    """For a kernel object that Triton compiled."""
    ir = next((kernel.asm[kind] for kind in _FIRST_IRS if kind in kernel.asm), "")
    return _variant(kernel.metadata._asdict(), ir, constants_of(getattr(kernel, "src", None)))


def _tile(ir: str) -> str:
    """M, N and K of its products, or else the shape of its largest tensor."""
    products = []
    for left, columns in _DOT.findall(ir):
        *rows, depth = left.split("x")
        products.append("x".join((*rows, columns, depth)))
    if products:
        return "+".join(dict.fromkeys(products))
    shapes: list[str] = sorted(set(_SHAPE.findall(ir)))
    return max(shapes, key=lambda shape: math.prod(map(int, shape.split("x"))), default="")


def variant_beside(cubin: Path, constants: Mapping[str, object] | None = None) -> Variant | None:
    record = cubin.with_suffix(".json")
    if cubin.suffix != ".cubin" or not os.path.isfile(record):
        return None
    text = read_text(record)
    if '"num_warps"' not in text and not os.path.exists(cubin.with_name(f"__grp__{record.name}")):
        return None  # some other tool's
    try:
        metadata = {"name": cubin.stem, **json.loads(text)}
        ir = _ir_beside(cubin, _FIRST_IRS)
        found = _PLACE.findall(ir or _ir_beside(cubin, _OTHER_IRS))
        places = tuple((file, int(line), int(column)) for file, line, column in found)
        return _variant(metadata, ir, constants or {})._replace(places=places)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"Triton's {display_path(record)} is damaged ({error}); remove its folder, and "
            "compile again"
        ) from None


def _ir_beside(cubin: Path, kinds: Sequence[str]) -> str:
    paths = (cubin.with_suffix(f".{kind}") for kind in kinds)
    return next((read_text(path) for path in paths if os.path.isfile(path)), "")


def constants_of(source: Any) -> dict[str, object]:
    """The `constexpr` arguments in the `src` of one of Triton's compiled kernels."""
    names = getattr(getattr(source, "fn", None), "arg_names", ())
    constants: dict[str, object] = {}
    for key, value in getattr(source, "constants", {}).items():
        # By release, a key is the argument's name, its index, or a path of indices.
        index = key[0] if isinstance(key, tuple) and len(key) == 1 else key
        name = names[index] if isinstance(index, int) and index < len(names) else key
        plain = getattr(value, "value", value)
        if isinstance(name, str) and isinstance(plain, int | float | str):
            constants[name] = plain
    return constants


def without_hash(cubin: Path) -> Path:
    """A place that stays the same when the kernel is edited."""
    is_hashed = _HASH.fullmatch(cubin.parent.name)
    return cubin.parent.parent / "*" / cubin.name if is_hashed else cubin


def shown_label(label: str, kernel: str | None) -> str:
    """For people. A variant's name tells it apart, so the hash of its folder is left out."""
    return str(without_hash(Path(label))) if kernel and split_variant(kernel)[1] else label
