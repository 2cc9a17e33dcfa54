"""The PTX that a cubin was made from, and other cubins of that PTX."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from sassprobe._files import decode, read_text
from sassprobe.binary.code import image_of
from sassprobe.binary.containers import Image, images_in
from sassprobe.binary.cubin import Cubin
from sassprobe.binary.provenance import provenance_of
from sassprobe.build.ptxas_options import parse_options
from sassprobe.errors import SassprobeError, Unfinished
from sassprobe.isa.arch import Arch
from sassprobe.loading.requests import Loaded
from sassprobe.targets.files import Kind, TargetFile
from sassprobe.toolkit.compile import compile_job
from sassprobe.toolkit.disassemble import opcodes_by_ptx_line
from sassprobe.toolkit.discover import Compiler, Toolkit
from sassprobe.toolkit.flags import ptxas_options
from sassprobe.toolkit.nvcc import CompileError, Job
from sassprobe.verify import fusions
from sassprobe.verify.ptx_text import functions_in, only_kernels, without_debugging

_TRITONS_OPTIONS = ("--regAllocOptLevel=2",)  # from 3.6; no cubin records it
_ENTRIES = re.compile(r"(?<!\S)(?:-e|--entry)[ =]\S+")
_NO_PTX = "it ships no PTX for this SASS; build it with -lineinfo, or with code=compute_{}"


def code_of(cubin: bytes, symbol: str) -> bytes:
    """Nothing if it has no such function."""
    entries = Cubin(cubin).functions(symbol.__eq__)
    return b"".join(cubin[entry.offset : entry.offset + entry.size] for entry in entries)


class Assembly:
    """Some kernels of one cubin, with their PTX. Each cubin is made when it is first asked for."""

    def __init__(
        self,
        cubin: bytes,
        ptx: str,
        symbols: set[str],
        options: Sequence[tuple[str, ...]],
        compiler: Compiler,
        toolkit: Toolkit,
    ) -> None:
        """One of `options` is thought to be what ptxas was given."""
        self.cubin, self.compiler, self._toolkit, self._guesses = cubin, compiler, toolkit, options
        self.ptx = only_kernels(without_debugging(ptx), symbols)
        self.symbols = symbols & {span.symbol for span in functions_in(self.ptx)}
        parsed = Cubin(cubin)
        self.arch, self.cuda = parsed.arch, parsed.cuda
        self._linking = ("-c",) if parsed.unit().is_relocatable else ()

    def assemble(self, ptx: str, options: tuple[str, ...]) -> bytes:
        flags = tuple(option for option in self._linking if option not in options) + options
        job = Job(self.compiler, Path("/kernels.ptx"), self.arch, text=ptx, ptxas_flags=flags)
        try:
            return compile_job(job, self._toolkit.cache).cubin
        except CompileError as error:
            if "Unsupported .version" in error.diagnostics:
                cure = "name a newer one with --cuda"
                raise Unfinished(
                    f"its PTX is too new for ptxas {self.compiler.tool}; {cure}"
                ) from None
            raise Unfinished(" ".join(str(error).splitlines()[:2])) from None

    @cached_property
    def unoptimised(self) -> bytes:
        return self.assemble(self.ptx, ("-O0", "--fmad=false"))

    @cached_property
    def reference(self) -> bytes:
        """Unoptimised, but with the sums fused that the optimiser fused."""
        if not fusions.may_fuse(self.ptx):
            return self.unoptimised
        try:
            lined = self.cubin if provenance_of(self.cubin).ptx else self.rebuilt
            opcodes = opcodes_by_ptx_line(self._toolkit, lined, self.arch)
            return self.assemble(fusions.with_fusions(self.ptx, opcodes), ("-O0", "--fmad=false"))
        except SassprobeError:
            return self.unoptimised  # then `unfused` decides

    @cached_property
    def options(self) -> tuple[str, ...]:
        """The guess that gives the cubin's code again, or else the first."""
        for guess in self._guesses if self._guesses[1:] else ():
            try:
                rebuilt = self.assemble(self.ptx, guess)
            except Unfinished:
                continue
            if all(code_of(rebuilt, name) == code_of(self.cubin, name) for name in self.symbols):
                return guess
        return self._guesses[0]

    @cached_property
    def rebuilt(self) -> bytes:
        return self.assemble(self.ptx, self.options)

    @cached_property
    def unfused(self) -> bytes:
        return self.assemble(self.ptx, (*self.options, "--fmad=false"))

    def is_reproduced(self, symbol: str) -> bool:
        return code_of(self.rebuilt, symbol) == code_of(self.cubin, symbol)

    def may_be_fused(self, symbol: str) -> bool:
        """Whether it may round otherwise than its reference does, and rightly so."""
        fuses = code_of(self.rebuilt, symbol) != code_of(self.unfused, symbol)
        if self.is_reproduced(symbol):
            return fuses
        ptx = only_kernels(self.ptx, {symbol})
        if self.reference is not self.unoptimised and provenance_of(self.cubin).ptx:
            opcodes = opcodes_by_ptx_line(self._toolkit, self.cubin, self.arch)
            if fusions.are_fusions_plain(ptx, opcodes):
                return False
        return fuses or fusions.may_fuse(ptx)


class Assemblies:
    """Finds each cubin's PTX: within it, beside it in Triton's cache, or in its fatbin."""

    def __init__(self, toolkit: Toolkit) -> None:
        self._toolkit = toolkit
        self._shipped: dict[TargetFile, list[Image]] = {}

    def of(self, cubin: bytes, symbols: set[str], loaded: Loaded) -> Assembly:
        """`loaded` is any of the functions for which the cubin was read or generated."""
        ptx, recorded, virtual_arch = provenance_of(cubin)
        file, given = loaded.request.file, ""
        if loaded.build:
            given = ptxas_options(loaded.build.job.flags)
        elif file.variant and not ptx and os.path.isfile(file.path.with_suffix(".ptx")):
            ptx = read_text(file.path.with_suffix(".ptx"))
        elif image := self._in_fatbin(loaded, virtual_arch):
            ptx, given = ptx or decode(image.read()), image.options
        if not ptx:
            raise Unfinished(_NO_PTX.format(virtual_arch or loaded.function.arch.number))
        options = parse_options(_ENTRIES.sub("", given if recorded is None else recorded)).used
        guesses = [options, (*options, *_TRITONS_OPTIONS)] if file.variant else [options]
        return Assembly(cubin, ptx, symbols, guesses, self._compiler(loaded), self._toolkit)

    def _in_fatbin(self, loaded: Loaded, virtual_arch: int) -> Image | None:
        """PTX for another arch may have come from other source, through `__CUDA_ARCH__`."""
        file, sass = loaded.request.file, image_of(loaded.function)
        if sass.assembled_from or file.kind is not Kind.BINARY:
            return sass.assembled_from
        if file not in self._shipped:
            images = images_in(file.region(), self._toolkit, file.path.parent)
            self._shipped[file] = [image for image in images if image.kind == "PTX"]
        wanted = Arch(virtual_arch, (sass.built_for or sass.arch).suffix)
        return next(
            (i for i in self._shipped[file] if (i.part, i.arch) == (sass.part, wanted)), None
        )

    def _compiler(self, loaded: Loaded) -> Compiler:
        if loaded.build:
            return loaded.build.job.compiler
        if loaded.request.file.variant and not self._toolkit.root:
            for compiler in self._tritons:
                if compiler.tool.version == loaded.function.cuda:
                    self._toolkit.used["ptxas"] = compiler.tool
                    return compiler
        return self._toolkit.compiler

    @cached_property
    def _tritons(self) -> list[Compiler]:
        """Triton brings its own ptxas, and a second one for newer archs."""
        spec = find_spec("triton")
        folders = (spec and spec.submodule_search_locations) or ()
        programs = (p for f in folders for p in sorted(Path(f).glob("backends/nvidia/bin/ptxas*")))
        return [Toolkit(program).compiler for program in programs]
