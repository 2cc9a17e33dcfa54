"""Machine code for this processor. Each function is compiled once, and kept in the cache."""

from __future__ import annotations

import hashlib
import importlib
import threading
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from sassprobe.emulator.native.compiler import Instance, Module
from sassprobe.toolkit.cache import Cache, digest

_PAGE_LINES, _LINE_BYTES = 64, 64
_PACKAGE = Path(__file__).parents[2]


class Jit:
    """What it loads stays for the life of the process."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
        self._processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        self.has_wide_vectors = "+avx512f" in self._processor[1]
        self._machine = self._new_machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._new_machine())
        self._identity = digest(llvmlite.__version__, self._processor, _sources_digest())
        self._addresses: dict[str, int] = {}
        self._lock = threading.RLock()

    def _new_machine(self) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(llvm.get_process_triple())
        return target.create_target_machine(*self._processor, opt=2, jit=True)

    def address(
        self, symbol: str, build: Callable[[], Module], store: Cache, optimise: bool
    ) -> int:
        """`build` makes a module that defines the symbol. It is called on a cache miss."""
        with self._lock:
            if symbol not in self._addresses:
                key = digest("machine code", self._identity, symbol)
                if not (cached := store.get(key)):
                    module = build()
                    needs = [(f.__module__, f.__name__) for f, _ in module.needs]
                    cached = needs, self._compile(symbol, module, optimise)
                    store.put(key, *cached)
                for home, name in cached[0]:
                    self.function(Instance(getattr(importlib.import_module(home), name)), store)
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(cached[1]))
                self._engine.finalize_object()
                self._addresses[symbol] = self._engine.get_function_address(symbol)
            return self._addresses[symbol]

    def function(self, instance: Instance, store: Cache) -> int:
        def build() -> Module:
            module = Module()
            module.define(instance, is_exported=True)
            return module

        return self.address(instance.symbol, build, store, optimise=True)

    def _compile(self, symbol: str, module: Module, optimise: bool) -> bytes:
        # Each object starts a page. With no offset, all would compete for a few cache sets.
        offset = zlib.crc32(symbol.encode()) % _PAGE_LINES * _LINE_BYTES
        padding = f'module asm ".text"\nmodule asm ".skip {offset}"'
        attributes = 'attributes #0 = { nounwind "prefer-vector-width"="512" }'
        parsed = llvm.parse_assembly(f"{padding}\n{module}\n{attributes}")
        parsed.triple, parsed.data_layout = self._machine.triple, str(self._machine.target_data)
        if optimise:
            tuning = llvm.create_pipeline_tuning_options(speed_level=2)
            tuning.loop_vectorization = tuning.slp_vectorization = True
            passes = llvm.create_pass_builder(self._machine, tuning)
            passes.getModulePassManager().run(parsed, passes)
        code: bytes = self._machine.emit_object(parsed)
        return code


def _sources_digest() -> bytes:
    """Of all that machine code is made from."""
    hasher = hashlib.sha256()
    for package in ("emulator", "ir", "sass", "semantics"):
        for path in sorted((_PACKAGE / package).rglob("*.py")):
            hasher.update(path.read_bytes())
    return hasher.digest()


@cache
def jit() -> Jit:
    return Jit()
