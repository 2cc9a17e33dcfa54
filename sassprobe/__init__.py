"""Tests on the SASS that your CUDA really compiles to.

The names in `__all__` are the public API. Every submodule is private, and may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sassprobe.api import Change, Diff, Function, Instruction, Loop, Module, compile, diff, load
    from sassprobe.backends.tensor_maps import TensorMap
    from sassprobe.errors import CheckFailed, SassprobeError

__version__ = "0.1.0"
__all__ = [
    "Change",
    "CheckFailed",
    "Diff",
    "Function",
    "Instruction",
    "Loop",
    "Module",
    "SassprobeError",
    "TensorMap",
    "compile",
    "diff",
    "load",
]
_HOMES = {"CheckFailed": "errors", "SassprobeError": "errors", "TensorMap": "backends.tensor_maps"}


def __getattr__(name: str) -> Any:
    # Lazy, because pytest imports this package in every project of the environment.
    if name in __all__:
        home = _HOMES.get(name, "api")
        return getattr(import_module(f"sassprobe.{home}"), name)
    raise AttributeError(f"module 'sassprobe' has no attribute {name!r}")
