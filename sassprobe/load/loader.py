"""Turning targets of every kind into functions, and saying what could not be turned."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sassprobe._files import decode, read_text
from sassprobe.binary.containers import UNKNOWN, Image, images_in
from sassprobe.binary.cubin import is_cubin
from sassprobe.binary.scan import Demand, scan
from sassprobe.errors import InputError, SassprobeError, ToolError
from sassprobe.isa.arch import Arch, ArchRange, ArchSet
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.load.targets import BINARY, LISTING, SOURCE, TargetFile
from sassprobe.probe.build import Build, build, choose_archs
from sassprobe.probe.directives import Probe, Source, read_source
from sassprobe.results import ERROR, INPUT, SKIPPED, UNCHECKED, Report, Result
from sassprobe.sass.function import Function
from sassprobe.sass.listing import members_without_sass, parse_listing
from sassprobe.sass.names import KernelFilter
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import in_parallel

Progress = Callable[[str, int, int], None]  # what is being done, how much is, and of how much
_PTX_FUNCTION = re.compile(
    r"^(?:\.visible |\.weak )?\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)", re.M
)
_NO_RULES = (
    "nothing to check: no rule is for it; give --rule or --baseline, or run `sassprobe init`"
)


def no_progress(_what: str, _done: int, _total: int) -> None:
    pass


@dataclass(eq=False)
class Request:
    """One file to read, and what was learnt in reading it."""

    file: TargetFile
    archs: ArchSet | None = None
    kernels: KernelFilter = field(default_factory=KernelFilter)
    flags: tuple[str, ...] = ()
    only_probes: bool = False
    reads_directives: bool = True  # if not, they still say which functions are worth compiling

    source: Source | None = None
    held: set[Arch] = field(default_factory=set)  # every arch that it has SASS for
    symbols: defaultdict[Arch, set[str]] = field(default_factory=lambda: defaultdict(set))
    cubins: list[Image] = field(default_factory=list)  # of every arch
    is_broken: bool = False

    def __post_init__(self) -> None:
        self.label = self.file.label

    def covers(self, name: str, arch: Arch) -> bool:
        return (self.archs is None or arch in self.archs) and self.kernels.matches(name)

    def lacks(self) -> list[ArchRange]:
        spans = self.archs.ranges if self.archs else ()
        return [span for span in spans if not any(map(span.covers, self.held))]


class Loaded(NamedTuple):
    request: Request
    function: Function
    probe: Probe | None = None
    build: Build | None = None
    is_selected: bool = True  # false for a function that only a `faster` directive needs


class Loader:
    def __init__(
        self,
        toolkit: Toolkit,
        report: Report,
        exact: bool = False,
        extra_opcodes: Collection[str] = (),
        progress: Progress = no_progress,
    ) -> None:
        self.toolkit, self.report, self.progress = toolkit, report, progress
        self._exact, self._extra_opcodes = exact, extra_opcodes

    def load(self, requests: Sequence[Request], demand: Demand) -> Iterator[Loaded]:
        """Ask about each function before taking the next; problems go to the report."""
        of_kind = {
            kind: [r for r in requests if r.file.kind == kind] for kind in (SOURCE, BINARY, LISTING)
        }
        yield from self._sources(of_kind[SOURCE], demand)
        yield from self._binaries(of_kind[BINARY], demand)
        for request in of_kind[LISTING]:
            yield from self._listing(request)
        self.report.tools.update({name: str(tool) for name, tool in self.toolkit.used.items()})

    def _note(self, request: Request, status: str, message: str, arch: Arch | None = None) -> None:
        self.report.results.append(
            Result(request.label, UNCHECKED, status, message=message, arch=arch)
        )

    def _fail(self, request: Request, error: SassprobeError, arch: Arch | None = None) -> None:
        request.is_broken = True
        self.report.results.append(Result.of_error(request.label, error, arch))

    def _sources(self, requests: Sequence[Request], demand: Demand) -> Iterator[Loaded]:
        jobs = [(request, arch) for request in requests for arch in self._source_archs(request)]
        owners: dict[Image, tuple[Request, Build]] = {}
        builds = in_parallel(lambda job: self._build(*job), jobs, self.toolkit.jobs)
        for done, ((request, arch), built) in enumerate(zip(jobs, builds, strict=True), 1):
            self.progress("compiling", done, len(jobs))
            if isinstance(built, SassprobeError):
                self._fail(request, built, arch)
                continue
            if request.reads_directives:
                self._report_missing(request, built)
            owners.update(dict.fromkeys(built.origins, (request, built)))
        if not owners:
            return
        # Probes are small, and their directives may ask about anything.
        if any(request.source and request.source.probes for request in requests):
            demand |= Demand(EVERYTHING)

        def wanted(image: Image, symbol: str) -> bool:
            request, built = owners[image]
            origin = built.origins[image].get(symbol)
            return origin is not None and bool(origin.probe or not request.only_probes)

        for image, functions, error in scan(owners, self.toolkit, demand, wanted, self._exact):
            request, built = owners[image]
            if error:
                self._fail(request, error, built.arch)
            for function in functions:
                origin = built.adopt(image, function)
                request.symbols[function.arch].add(function.symbol)
                selected = origin.is_asked_for and request.kernels.matches(function.symbol)
                yield Loaded(request, function, origin.probe, built, selected)

    def _source_archs(self, request: Request) -> list[Arch]:
        try:
            source = request.source = read_source(request.file.path, self._extra_opcodes)
            if request.only_probes and not source.probes:
                raise InputError(
                    "nothing to check: it has no `// sass:` rule; add one, or use --rule"
                )
            archs = choose_archs(source, request.archs, self.toolkit)
        except SassprobeError as error:
            self._fail(request, error)
            return []
        request.held.update(archs)
        if others := ", ".join(map(str, request.lacks())):
            self._note(request, SKIPPED, f"it is meant for {source.archs}, not for {others}")
        return archs

    def _build(self, request: Request, arch: Arch) -> Build | SassprobeError:
        assert request.source
        # Globs may hold template arguments or parameters, which a bare name lacks.
        named = KernelFilter(re.split(r"[<(]", glob)[0] for glob in request.kernels.globs)

        def is_named(function: Probe) -> bool:
            name = function.declaration.name or "?"
            return bool(named) and (
                named.matches(name)
                or named.matches(function.name)
                or any(f"{len(name)}{name}" in glob for glob in request.kernels.globs)
            )

        try:
            return build(
                self.toolkit, request.source, arch, request.flags, not request.only_probes, is_named
            )
        except SassprobeError as error:
            return error

    def _report_missing(self, request: Request, built: Build) -> None:
        cuda = self.toolkit.compiler.nvcc.version
        for probe in built.missing:
            due = [d for d in probe.directives if not d.claim.conditions.unmet(built.arch, cuda)]
            if due:
                message = (
                    f"this directive belongs to no function compiled for {built.arch}. If an #if "
                    "leaves it out there, add an `on` condition; if it is a template, instantiate "
                    "it"
                )
                if probe.declaration.kind == "function":
                    message += "; if it is host code, it needs __device__ or __global__"
                self.report.results.append(
                    Result(
                        request.label, INPUT, ERROR, message=message, arch=built.arch,
                        kernel=probe.declaration.name, location=due[0].location,
                    )
                )  # fmt: skip

    def _binaries(self, requests: Sequence[Request], demand: Demand) -> Iterator[Loaded]:
        owners: dict[Image, Request] = {}
        for request in requests:
            try:
                owners.update(dict.fromkeys(self._cubins(request), request))
            except SassprobeError as refusal:
                self._fail(request, refusal)

        def wanted(image: Image, symbol: str) -> bool:
            owners[image].symbols[image.arch].add(symbol)
            return owners[image].kernels.matches(symbol)

        scanned = scan(owners, self.toolkit, demand, wanted, self._exact)
        for done, (image, functions, error) in enumerate(scanned, 1):
            self.progress("reading", done, len(owners))
            request = owners[image]
            if isinstance(error, ToolError):
                self._note(request, ERROR, str(error), image.arch)
                request.is_broken = True
            elif error:
                self._fail(
                    request,
                    InputError(f"{image.part}: {error}") if image.part else error,
                    image.arch,
                )
            for function in functions:
                yield Loaded(request, function)

    def _cubins(self, request: Request) -> list[Image]:
        images = images_in(request.file.region(), self.toolkit, request.file.path.parent)
        if not images and request.file.was_named:
            raise InputError("nothing to check: it holds no device code")
        if request.only_probes:
            raise InputError(_NO_RULES)
        fatbins: dict[str, list[Image]] = {}
        for image in images:
            fatbins.setdefault(image.part, []).append(image)
        for own in fatbins.values():
            self._report_uncompiled(request, own)
        request.cubins = [image for image in images if image.kind == "cubin"]
        request.held.update(image.arch for image in request.cubins)
        return [i for i in request.cubins if request.archs is None or i.arch in request.archs]

    def _report_uncompiled(self, request: Request, fatbin: Sequence[Image]) -> None:
        """PTX and LTO become SASS only later, so no rule can be checked on them."""
        compiled = {image.arch.number for image in fatbin if image.kind == "cubin"}
        for image in fatbin:
            if image.kind == "cubin" or image.arch.number in compiled:
                continue
            if compiled and image.kind != UNKNOWN:
                if (request.archs is None or image.arch in request.archs) and is_cubin(
                    image.read()
                ):
                    raise InputError(
                        f"it is damaged: its {image.arch} SASS is filed as {image.kind}"
                    )
                if request.archs is None:
                    message = (
                        f"its {image.kind} for {image.arch} has no SASS of that arch beside it"
                    )
                    self._note(request, SKIPPED, message, image.arch)
                continue
            if image.kind == "PTX":
                functions = _PTX_FUNCTION.findall(decode(image.read()))
                if not any(map(request.kernels.matches, functions)):
                    continue
            number = str(image.arch).removeprefix("sm_")
            cure = {
                "PTX": f"build it with -gencode arch=compute_{number},code=sm_{number}",
                "LTO": "check the device-linked binary",
                UNKNOWN: "it is damaged, or needs a newer cuobjdump",
            }[image.kind]
            message = f"{image.part or 'it'} holds only {image.kind}, and no SASS; {cure}"
            self._note(request, ERROR, message, image.arch)
            request.is_broken = True

    def _listing(self, request: Request) -> Iterator[Loaded]:
        file = request.file
        try:
            text = read_text(file.path) if file.data is None else decode(file.data)
            functions = parse_listing(text, request.label)
            if not functions:
                raise InputError("nothing to check: the listing holds no SASS")
            if request.only_probes:
                raise InputError(_NO_RULES)
        except SassprobeError as error:
            self._fail(request, error)
            return
        for member in members_without_sass(text):
            self._note(request, ERROR, f"{member} holds only PTX or LTO, and no SASS")
        request.held.update(function.arch for function in functions)
        for function in functions:
            if request.archs is None or function.arch in request.archs:
                request.symbols[function.arch].add(function.symbol)
                if request.kernels.matches(function.symbol):
                    yield Loaded(request, function)
