"""What a `problem()` returns, and how the buffers of two kernels differ after it."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.distances import Worst, worst_of
from sassprobe.backends.kernels import Kernel
from sassprobe.backends.layouts import Lane
from sassprobe.backends.user_code import load_function
from sassprobe.errors import InputError, did_you_mean
from sassprobe.rules.launches import PythonFunction
from sassprobe.rules.steps import Bounds

_LAUNCH_KEYS = ("arguments", "grid", "block", "shared", "cluster")
_KEYS = (*_LAUNCH_KEYS, "rival", "cold", "name", "variables")


class Setting(NamedTuple):
    arguments: tuple[Any, ...]
    geometry: dict[str, Any]


class Problem(NamedTuple):
    name: str
    ours: Setting
    rivals: Setting
    is_cold: bool  # whether it is timed with its buffers out of L2
    variables: Mapping[str, np.dtype[Any] | None]  # their types; None for one that is scratch


def problems_of(function: PythonFunction, kernel: Kernel) -> Iterator[Problem]:
    """If the function takes an argument, that is the kernel."""
    make = load_function(function)
    parameters = inspect.signature(make).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(needed) > 1:
        raise InputError(f"{function} must take no argument, or just the kernel")
    return problems_in(make(kernel) if needed else make(), str(function))


def problems_in(returned: Any, function: str) -> Iterator[Problem]:
    is_one = isinstance(returned, Mapping) or not isinstance(returned, Iterable)
    number = 0
    for number, given in enumerate([returned] if is_one else returned, 1):
        ours = _setting(given, _KEYS, function)
        launch = {key: given[key] for key in _LAUNCH_KEYS if key in given}
        rival = given.get("rival", {})
        rivals = _setting(
            launch | rival if isinstance(rival, dict) else rival, _LAUNCH_KEYS, function
        )
        name = str(given.get("name", "" if is_one else f"problem {number}"))
        yield Problem(name, ours, rivals, bool(given.get("cold")), _variables(given, function))
    if not number:
        raise InputError(f"{function} gave no problem, so nothing was checked")


def _setting(given: Any, keys: tuple[str, ...], function: str) -> Setting:
    form = '{"arguments": (...), "grid": ..., "block": ...}'
    if not isinstance(given, Mapping):
        raise InputError(f"{function} gave a {type(given).__name__}; it must give {form}")
    for key in given:
        if key not in keys:
            raise InputError(
                f"{function} gave the unknown key {key!r}{did_you_mean(str(key), keys)}"
            )
    if "grid" not in given or not isinstance(given.get("arguments"), tuple | list):
        raise InputError(f"{function} must give {form}")
    geometry = {"block": None} | {key: given[key] for key in _LAUNCH_KEYS[1:] if key in given}
    return Setting(tuple(given["arguments"]), geometry)


def _variables(given: Mapping[str, Any], function: str) -> dict[str, np.dtype[Any] | None]:
    try:
        types = given.get("variables", {}).items()
        return {name: None if dtype is None else np.dtype(dtype) for name, dtype in types}
    except (AttributeError, TypeError):
        raise InputError(
            f"in {function}, `variables` must map each name to a NumPy type or to None"
        ) from None


class Difference(NamedTuple):
    worst: Worst
    element: str  # continues the argument's name, as in "[3, 5].scale"
    values: tuple[str, str]
    size: int


def differences(ours: NDArray[Any], theirs: NDArray[Any], bounds: Bounds) -> Iterator[Difference]:
    """One for each field of a structured array, whose padding is not compared."""
    for field in ours.dtype.names or ():
        for found in differences(ours[field], theirs[field], bounds):
            yield found._replace(element=f"[{field!r}]{found.element}")
    if ours.dtype.names or not ours.size:
        return
    if ours.dtype.kind == "c":
        for part in ("real", "imag"):
            for found in differences(getattr(ours, part), getattr(theirs, part), bounds):
                yield found._replace(element=f"{found.element}.{part}")
        return
    kind, size = ours.dtype.kind, ours.dtype.itemsize
    if ours.dtype.name == "bfloat16":
        lane = Lane("b", 2)
    elif kind in "iuf" and size <= 8 and (kind, size) != ("f", 1):
        lane = Lane(kind, size)
    else:  # its bytes must match
        lane, bounds = Lane("u", 1), {}
    bits = [np.ascontiguousarray(side).reshape(-1).view(f"u{lane.size}") for side in (ours, theirs)]
    worst = worst_of(lane, bits[0], bits[1], bounds)
    index = np.unravel_index(worst.position * lane.size // size, ours.shape or (1,))
    a, b = (lane.show(side[worst.position : worst.position + 1]) for side in bits)
    yield Difference(worst, f"[{', '.join(map(str, index))}]", (a, b), len(bits[0]))
