"""Triton's record of a compiled kernel: its launch, its shared memory, and what tells it apart."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe._files import display_path, read_text
from sassprobe.errors import InputError
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.function import Function
from sassprobe.sass.launch import MOST_THREADS, Block

_HASH = re.compile(r"[A-Z2-7]{52}|[0-9a-f]{32,64}|[\w-]{43}")  # as Triton's releases name folders
_PARAMETERS = re.compile(r"tt\.func public @.*")
_ELEMENT = re.compile(r"!tt\.(?:ptr<|tensordesc<(?:tensor<)?(?:\d+x)+)(\w+)")
_DOT = re.compile(r"= tt\.dot\b.*: tensor<([\dx]+)x\D.*?\* tensor<(?:\d+x)*(\d+)x\D")
_SHAPE = re.compile(r"tensor<(\d+(?:x\d+)*)x\D")
_SOURCE = re.compile(r'^#loc\d* = loc\("(.*\.py)"', re.M)
_USUAL = {"num_ctas": 1, "maxnreg": None}


class Variant(NamedTuple):
    name: str
    configuration: str
    warps: int
    shared: int  # dynamic
    sources: tuple[str, ...] = ()  # its own file, then those of the functions that it calls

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


def variant_of(metadata: Mapping[str, Any], ir: str, constants: Mapping[str, object]) -> Variant:
    """`ir` is its TTIR, if that was kept. A cache records no constants, only their effect."""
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
    sources = tuple(dict.fromkeys(_SOURCE.findall(ir)))
    return Variant(str(metadata["name"]), configuration, warps, shared, sources)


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
    record, ir = cubin.with_suffix(".json"), cubin.with_suffix(".ttir")
    if cubin.suffix != ".cubin" or not os.path.isfile(record):
        return None
    text = read_text(record)
    if '"num_warps"' not in text and not os.path.exists(cubin.with_name(f"__grp__{record.name}")):
        return None  # some other tool's
    try:
        metadata = {"name": cubin.stem, **json.loads(text)}
        return variant_of(metadata, read_text(ir) if os.path.isfile(ir) else "", constants or {})
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"Triton's {display_path(record)} is damaged ({error}); remove its folder, and "
            "compile again"
        ) from None


def constants_of(source: Any) -> dict[str, object]:
    """The `constexpr` arguments in the `src` of one of Triton's compiled kernels."""
    names = getattr(getattr(source, "fn", None), "arg_names", ())
    constants: dict[str, object] = {}
    for key, value in getattr(source, "constants", {}).items():
        name = names[key[0]] if isinstance(key, tuple) and len(key) == 1 and names else key
        plain = getattr(value, "value", value)
        if isinstance(name, str) and isinstance(plain, int | float | str):
            constants[name] = plain
    return constants


def without_hash(cubin: Path) -> Path:
    """A place that stays the same when the kernel is edited."""
    is_hashed = _HASH.fullmatch(cubin.parent.name)
    return cubin.parent.parent / "*" / cubin.name if is_hashed else cubin


def stale_kernels(entries: Iterable[tuple[Path, Variant]]) -> Iterator[str]:
    """Those with entries that their sources may no longer give. Triton never removes one."""
    older: dict[
        str, set[tuple[str, bool]]
    ] = {}  # by source: each kernel, and whether it is its own
    recompiled: set[str] = set()
    for cubin, variant in entries:
        for source in filter(os.path.isfile, variant.sources) if os.path.isfile(cubin) else ():
            if os.stat(cubin).st_mtime_ns >= os.stat(source).st_mtime_ns:
                recompiled.add(source)
            else:
                older.setdefault(source, set()).add((variant.name, source == variant.sources[0]))
    for source, kernels in older.items():
        words = set(re.findall(r"\w+", read_text(Path(source))))
        gone = {name for name, is_its_own in kernels if is_its_own and name not in words}
        if names := sorted({name for name, _ in kernels} if source in recompiled else gone):
            yield (
                f"some entries of {', '.join(names)} were compiled before {display_path(source)} "
                "changed, and may be stale; empty the cache, and compile again"
            )
