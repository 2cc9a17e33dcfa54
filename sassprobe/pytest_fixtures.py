"""What the fixtures `sass` and `triton_kernels` give."""

from __future__ import annotations

import gc
import os
import sys
from pathlib import Path
from typing import Any

import pytest

from sassprobe import api
from sassprobe.errors import InputError
from sassprobe.targets.files import Files, Found, Kind, TargetFile
from sassprobe.targets.inline_code import is_code
from sassprobe.targets.triton_cache import constants_of, variant_beside


class Sass:
    def __init__(self, folder: Path, config: pytest.Config) -> None:
        self._folder, self._cuda = folder, config.getoption("sass_cuda")
        self._archs, self._build = config.getoption("sass_arch"), config.getoption("sass_build")

    def _find(self, given: Any) -> Any:
        is_path = isinstance(given, os.PathLike) or (isinstance(given, str) and not is_code(given))
        return self._folder / given if is_path and os.path.exists(self._folder / given) else given

    def compile(self, source: str | os.PathLike[str], **options: Any) -> api.Module:
        options = {"cuda": self._cuda, "arch": self._archs, "build": self._build, **options}
        return api.compile(self._find(source), **options)

    def load(self, target: Any, **options: Any) -> api.Module:
        return api.load(self._find(target), **{"cuda": self._cuda, "arch": self._archs, **options})

    def diff(self, old: Any, new: Any, **options: Any) -> api.Diff:
        return api.diff(self._find(old), self._find(new), **{"arch": self._archs, **options})


class TritonKernels:
    """It gives a test empty caches, and reads what is in them afterwards.

    A hook would not do, since `torch.compile` has other processes compile.
    """

    def __init__(self, folder: Path, patch: pytest.MonkeyPatch) -> None:
        try:
            import triton
        except ImportError:
            raise InputError("the fixture triton_kernels needs Triton; install it") from None
        self._cache = folder / "triton"
        self._constants: dict[str, dict[str, object]] = {}  # by the cubin's path
        patch.setenv("TRITON_CACHE_DIR", str(self._cache))
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(folder / "inductor"))
        if knobs := getattr(triton, "knobs", None):  # from Triton 3.4 on
            patch.delitem(vars(knobs.cache), "dir", raising=False)  # it would hide the variable
        self._note_constants(triton.compiler.CompiledKernel, patch)
        _forget_compiled_kernels(triton.runtime)

    def _note_constants(self, compiled_kernel: Any, patch: pytest.MonkeyPatch) -> None:
        """The cache does not record them, and only Triton 3.4 and later have a hook for this."""
        initialise = compiled_kernel.__init__

        def noting(kernel: Any, src: Any, metadata_group: Any, *rest: Any, **named: Any) -> None:
            self._constants.update(dict.fromkeys(metadata_group.values(), constants_of(src)))
            initialise(kernel, src, metadata_group, *rest, **named)

        patch.setattr(compiled_kernel, "__init__", noting)

    def __call__(self, *globs: str) -> api.Module:
        """The kernels that have been compiled so far, or those of them that match."""
        __tracebackhide__ = True
        files = []
        for cubin in sorted(self._cache.rglob("*.cubin")):
            variant = variant_beside(cubin, self._constants.get(str(cubin)))
            files.append(TargetFile(cubin, Kind.BINARY, Found.IN_FOLDER, given_variant=variant))
        if not files:
            raise InputError("Triton has compiled no kernel in this test; run one first")
        module = api.load(Files("<triton>", tuple(files)))
        return module.kernel(*globs) if globs else module


def _forget_compiled_kernels(runtime: Any) -> None:
    """Otherwise a kernel that an earlier test ran would not be compiled again."""
    if "torch._dynamo" in sys.modules:
        sys.modules["torch"].compiler.reset()
    if utilities := sys.modules.get("torch._inductor.utils"):
        (getattr(utilities, "clear_caches", None) or utilities.clear_inductor_caches)()
    for live in gc.get_objects():
        if issubclass(type(live), (runtime.JITFunction, runtime.Autotuner)):
            for name in ("device_caches", "cache"):  # a kernel's was `cache` up to Triton 3.2
                if isinstance(compiled := vars(live).get(name), dict):
                    compiled.clear()
