"""Compiling a source for one arch, and finding which compiled functions each probe became.

Kernels are compiled as they are. `__device__` functions are compiled apart, as relocatable code,
where each stands alone with its arguments in registers.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from sassprobe.binary.containers import Image
from sassprobe.binary.cubin import Cubin
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.probe.directives import Probe, Source
from sassprobe.probe.source_blocks import block_in_source
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import GENERATED, SourceLine
from sassprobe.sass.names import base_name, qualified_name, signature
from sassprobe.toolkit.cache import Cache
from sassprobe.toolkit.compile import compile_job
from sassprobe.toolkit.discover import Compiler
from sassprobe.toolkit.flags import for_debugging, without_relocation
from sassprobe.toolkit.launch_sites import LaunchSite
from sassprobe.toolkit.nvcc import Compiled, CompileError, Job, line_marker
from sassprobe.toolkit.preprocessed import Head

_UNBOX = Path(__file__).with_name("unbox.cuh")
_TWIN = re.compile(r"9sassprobe4twin.*sassprobe_twin_(\d+)_")
_MANGLED_NAME = re.compile(rb"_Z\w+")
# The types that never need a twin, and the names that follow them.
_PLAIN_WORDS = re.compile(
    r"\b(?:static|inline|const|constexpr|__\w+__|void|bool|char|short|int|long|signed|unsigned"
    r"|float|double|u?int\d+_t|size_t|__half|__nv_bfloat16|(?:float|double|u?int)[234])\b"
    r"|\b\w+\s*(?=[(),])|[\s(),*]"
)


@dataclass
class Origin:
    """What a function in one of a build's cubins stands for."""

    symbol: str
    probe: Probe | None
    compiled: Compiled
    is_asked_for: bool = True  # false if only another probe's `faster` needs it


@dataclass(eq=False)
class Build:
    source: Source
    job: Job
    arch: Arch  # of its results; a GPU may run the SASS of an older one
    part: str = ""  # which of its objects this is, where a project builds it several ways
    origins: dict[Image, dict[str, Origin]] = field(default_factory=dict)
    missing: list[Probe] = field(default_factory=list)

    @property
    def symbols(self) -> set[str]:
        return {origin.symbol for cubin in self.origins.values() for origin in cubin.values()}

    def adopt(self, function: Function, origin: Origin) -> Function:
        """The function, with what only its compilation knows."""
        compiled, resources, source = origin.compiled, function.resources, None
        if origin.symbol in compiled.defined_at:
            source = SourceLine(*compiled.defined_at[origin.symbol])
        elif origin.probe:
            source = SourceLine(str(origin.probe.path), origin.probe.last_line)
        if resources.spills is None and not resources.marks_spills:
            resources = resources._replace(spills=compiled.spills.get(function.symbol))
        notes = tuple(text for of, text in compiled.notes if of in ("", function.symbol))
        sites = [LaunchSite(*fields) for fields in compiled.launches if function.is_kernel]
        return replace(
            function,
            block_in_source=block_in_source(origin.symbol, sites, compiled.defined_at),
            symbol=origin.symbol,
            arch=self.arch,
            resources=resources,
            part=self.part,
            source=source,
            notes=notes,
            launch=origin.probe.launch if origin.probe else function.launch,
        )


def choose_archs(source: Source, requested: ArchSet | None, compiler: Compiler) -> list[Arch]:
    declared = source.archs or requested or ArchSet.starting_at(Arch(0))
    chosen = declared & requested if requested else declared
    archs = chosen.expand(compiler.archs)
    if chosen.ranges and not archs:
        raise InputError(f"{compiler} knows no arch in {chosen}")
    return archs


def build(
    source: Source,
    job: Job,
    cache: Cache,
    all_kernels: bool,
    also_wanted: Callable[[Probe], bool],
) -> Build:
    """`also_wanted` picks the `__device__` functions to compile although they have no directive."""
    result, arch = Build(source, job, job.arch), job.arch
    bound: set[Probe] = set()
    has_kernels = False
    if all_kernels or any(probe.declaration.kind != "device" for probe in source.probes):
        compiled = compile_job(job, cache)
        cubin = _cubin(compiled, arch)
        symbols, kernels = cubin.symbols(), cubin.kernels()
        owners = _owners(source, compiled, [symbol for symbol in symbols if symbol in kernels])
        alone = _owners(source, compiled, [symbol for symbol in symbols if symbol not in kernels])
        bound.update(owners.values())
        has_kernels = bool(kernels)
        result.origins[Image.of_cubin(compiled.cubin)] = {
            symbol: Origin(symbol, owners.get(symbol), compiled)
            for symbol in symbols
            if symbol not in alone or not (alone[symbol].directives or also_wanted(alone[symbol]))
        }
    races = ((probe, step) for probe, step in source.steps() if step.verb == "faster")
    rivals = [rival for probe, step in races for rival in source.resolve(step.name, probe)]
    # A file with nothing else to check is checked by its __device__ functions.
    take_all = all_kernels and not has_kernels and not source.probes
    unbound = [f for f in source.functions if f not in bound and f.declaration.kind != "kernel"]
    asked_for = [
        function
        for function in unbound
        if function.directives
        or also_wanted(function)
        or (take_all and function.declaration.kind == "device" and function.path == source.path)
    ]
    if wanted := [f for f in unbound if f in asked_for or f in rivals]:
        origins = _device_functions(result, wanted, cache)
        for origin in origins.values():
            origin.is_asked_for = origin.probe in asked_for
        bound.update(origin.probe for origin in origins.values() if origin.probe)
        if origins:
            result.origins[Image.of_cubin(next(iter(origins.values())).compiled.cubin)] = origins
    result.missing = [probe for probe in source.probes if probe not in bound]
    return result


def _cubin(compiled: Compiled, arch: Arch) -> Cubin:
    cubin = Cubin(compiled.cubin, "f" if arch.suffix == "f" else "")
    if cubin.arch != arch:
        raise InputError(
            f"nvcc compiled it for {cubin.arch}, not for {arch}; take the other -arch out of the "
            "flags, an options file, NVCC_APPEND_FLAGS or NVCC_PREPEND_FLAGS"
        )
    return cubin


def _owners(source: Source, compiled: Compiled, symbols: Sequence[str]) -> dict[str, Probe]:
    """The function of the source that defines each symbol, by the line that the compiler gives."""
    if source.is_ptx:
        by_name = {function.declaration.name: function for function in source.functions}
        return {symbol: by_name[symbol] for symbol in symbols if symbol in by_name}
    if not symbols:
        return {}
    real_path = lru_cache(os.path.realpath)
    by_line: dict[tuple[str, int], list[str]] = {}
    for symbol in symbols:
        file, line = compiled.defined_at.get(symbol, ("", 0))
        if not _TWIN.search(symbol):
            by_line.setdefault((real_path(file), line), []).append(symbol)
    owners: dict[str, Probe] = {}
    for function in sorted(source.functions, key=lambda function: not function.directives):
        file, lines = real_path(function.path), range(function.first_line, function.last_line + 1)
        here = [s for line in lines for s in by_line.get((file, line), ()) if s not in owners]
        named = [symbol for symbol in here if base_name(symbol) == function.declaration.name]
        if here and not named:
            others = {f.declaration.name for f in source.functions if f is not function}
            named = [symbol for symbol in here if base_name(symbol) not in others]
        owners.update(dict.fromkeys(named, function))
    return owners


def _relocatable(build: Build, kept: Sequence[Probe]) -> Job:
    in_headers = (function for function in kept if function.path != build.source.path)
    heads = tuple(Head(os.path.realpath(f.path), f.first_line, f.last_line) for f in in_headers)
    return build.job._replace(flags=(*without_relocation(build.job.flags), "-rdc=true"), kept=heads)


def _device_functions(build: Build, wanted: Sequence[Probe], cache: Cache) -> dict[str, Origin]:
    source, job = build.source, _relocatable(build, wanted)
    twins = [function for function in wanted if _may_pass_through_memory(source, function)]
    try:
        compiled = compile_job(job._replace(text=_kept(source, wanted, twins)), cache)
    except CompileError as error:
        if "sassprobe" not in error.diagnostics or not twins:
            raise
        # A signature that no twin fits is still checked, with the loads that its ABI adds.
        compiled = compile_job(job._replace(text=_kept(source, wanted, [])), cache)
    cubin = _cubin(compiled, build.arch)
    kernels = cubin.kernels()
    owners = _owners(source, compiled, [s for s in cubin.symbols() if s not in kernels])
    origins = {s: Origin(s, owner, compiled) for s, owner in owners.items() if owner in wanted}
    for symbol in _only_for_the_host(build, origins, wanted, cache):
        del origins[symbol]
    for entry in cubin.functions(lambda symbol: bool(_TWIN.search(symbol))):
        if twin := _TWIN.search(entry.symbol):
            plain = [s for s, origin in origins.items() if origin.probe is twins[int(twin[1])]]
            # If the function was not inlined into its twin, the twin holds only a call.
            if len(plain) == 1 and plain[0] not in entry.links.relocations.values():
                origins[entry.symbol] = origins.pop(plain[0])
    return origins


def _only_for_the_host(
    build: Build, origins: Mapping[str, Origin], wanted: Sequence[Probe], cache: Cache
) -> list[str]:
    """The instances of `__host__ __device__` templates that no device code uses.

    Keeping a template keeps all of its instances. Where it is not kept, debug information names
    those that device code reaches, inlined or not.
    """
    doubted = {
        symbol: origin.probe
        for symbol, origin in origins.items()
        if origin.probe and _may_have_host_instances(origin.probe, symbol)
    }
    if not doubted:
        return []
    others = [function for function in wanted if function not in doubted.values()]
    job = _relocatable(build, others)
    job = job._replace(flags=for_debugging(job.flags), text=_kept(build.source, others, []))
    try:
        mentioned = set(_MANGLED_NAME.findall(compile_job(job, cache).cubin))
    except CompileError:
        return []  # it does not build with -G, so all are checked
    reached = {signature(name.decode()) for name in mentioned}
    return [symbol for symbol in doubted if signature(symbol) not in reached]


def _may_have_host_instances(function: Probe, symbol: str) -> bool:
    """A macro may stand for `__host__ __device__`, and `constexpr` may imply it."""
    is_for_device = "__device__" in function.head and "__host__" not in function.head
    return "<" in qualified_name(symbol) and not is_for_device


def _may_pass_through_memory(source: Source, function: Probe) -> bool:
    declaration = function.declaration
    return bool(
        not source.is_ptx
        and declaration.name
        and declaration.is_plain
        and declaration.end
        and declaration.kind == "device"
        and _PLAIN_WORDS.sub("", function.head)
    )


def _kept(source: Source, wanted: Sequence[Probe], twins: Sequence[Probe]) -> str:
    """The source, edited within its lines so that the compiler keeps these functions."""
    keep = ".visible " if source.is_ptx else "__attribute__((used)) "
    in_source = [f.declaration for f in wanted if f.path == source.path]
    edits = [(declared.specifiers_at, keep) for declared in in_source if not declared.is_exported]
    for number, twin in enumerate(twins):
        declaration = twin.declaration
        macro = f" SASSPROBE_TWIN({number}, {declaration.name}, ({declaration.parameters})) "
        if twin.path == source.path:
            edits.append((declaration.end or 0, macro))
        else:
            for namespace in reversed(declaration.scope):
                macro = f"namespace {namespace} {{{macro}}}"
            edits.append((len(source.text), f"\n{line_marker(Path(GENERATED, 'twins'))}{macro}"))
    text = source.text
    for offset, insertion in sorted(
        edits, key=lambda edit: (edit[0], edit[1] == keep), reverse=True
    ):
        text = text[:offset] + insertion + text[offset:]
    return with_header(_UNBOX, source.path, text) if twins else text


def with_header(header: Path, path: Path, text: str) -> str:
    """Pasted rather than included, so that the cache key covers it wherever we are installed."""
    code = header.read_text("utf-8")
    # The user's `#define N 1024` must not reach our template parameters.
    names = sorted(set(re.findall(r"\b(?!SASSPROBE)[A-Z]\w*", code)))
    hide = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in names)
    restore = "".join(f'#pragma pop_macro("{name}")\n' for name in names)
    marker = line_marker(Path(GENERATED, header.name))
    return f"{hide}{marker}{code}\n{restore}{line_marker(path)}{text}"
