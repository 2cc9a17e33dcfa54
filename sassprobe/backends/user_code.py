"""Calling the Python functions that a user names, and saying what went wrong in them."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from sassprobe._files import display_path
from sassprobe.errors import InputError
from sassprobe.rules.launches import PythonFunction

_PACKAGE = Path(__file__).parents[1]
_GPU_LIBRARIES = {
    *("torch", "triton", "cupy", "cupyx", "pycuda", "cuda", "numba", "jax", "jaxlib", "warp"),
    *("tensorflow", "cutlass", "nvidia", "nvmath", "pynvml", "tensorrt", "flash_attn"),
}
_ABSENT = re.compile(r"No module named '(\w+)")  # pytest.importorskip quotes this too
# How those libraries say that they are installed but have no GPU.
_NO_GPU = re.compile(
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|libcuda\.so|cuInit|0 active drivers"
    r"|cudaError(?:NoDevice|InsufficientDriver)|CUDA driver library|CUDA_ERROR_NO_DEVICE",
    re.I,
)


def load_function(function: PythonFunction) -> Callable[..., Any]:
    """Its file is run afresh. Its folder is importable only meanwhile, so that folders do not see
    each other."""
    file = function.file.absolute()
    if not file.is_file():
        raise InputError(f"there is no {display_path(file)}")
    spec = spec_from_file_location(f"sassprobe_user_{file.stem}", file)
    assert spec and spec.loader
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    sys.dont_write_bytecode = True
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(file.parent))
        sys.dont_write_bytecode = wrote_bytecode
        for name in set(sys.modules) - before - {spec.name}:
            if Path(getattr(sys.modules[name], "__file__", None) or "").parent == file.parent:
                del sys.modules[name]
    found: Callable[..., Any] | None = getattr(module, function.name, None)
    if not callable(found):
        raise InputError(f"{display_path(file)} has no function {function.name}")
    return found


def _is_ours(frame: traceback.FrameSummary) -> bool:
    """A wheel has the catalogue's functions within the package."""
    path = Path(frame.filename)
    return path.is_relative_to(_PACKAGE) and not path.is_relative_to(_PACKAGE / "probes")


def is_from_sassprobe(error: BaseException) -> bool:
    return _is_ours(traceback.extract_tb(error.__traceback__)[-1])


def blame(error: BaseException) -> str:
    """The innermost line of the user's own Python, and what it said."""
    frames = traceback.extract_tb(error.__traceback__)
    users = [f for f in frames if not _is_ours(f) and not re.search("/numpy/|^<", f.filename)]
    frame = (users or frames)[-1]
    return f"{Path(frame.filename).name}:{frame.lineno}: {str(error).strip() or frame.line}"


def why_it_needs_a_gpu(error: BaseException) -> str:
    """Nothing unless the error comes from a GPU library that is absent, or that finds no GPU."""
    if (absent := _ABSENT.search(str(error))) and absent[1] in _GPU_LIBRARIES:
        return f"it imports {absent[1]}, a GPU library that is not installed"
    return "it uses a library that needs a GPU" if _NO_GPU.search(str(error)) else ""
