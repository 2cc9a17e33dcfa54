"""Reading sources: compiling each for its archs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sassprobe.binary.containers import Image
from sassprobe.binary.scan import Demand, scan
from sassprobe.errors import InputError, SassprobeError
from sassprobe.isa.arch import Arch
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.reading import Examiner, Loaded, Progress, Reading, Request
from sassprobe.loading.selection import Selection
from sassprobe.probe.build import Build, build, choose_archs
from sassprobe.probe.directives import Probe, Source, read_source
from sassprobe.results import SKIPPED, Result
from sassprobe.sass.names import KernelFilter
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import in_parallel


def read_sources(
    requests: Sequence[Request],
    selection: Selection,
    demand: Demand,
    examine: Examiner,
    toolkit: Toolkit,
    progress: Progress,
) -> list[Reading]:
    problems: defaultdict[Request, list[Result]] = defaultdict(list)
    held: defaultdict[Request, list[Arch]] = defaultdict(list)
    sources: dict[Request, Source] = {}
    for request in requests:
        try:
            source = _read(request, selection)
            held[request] = choose_archs(source, request.archs, toolkit)
            sources[request] = source
        except SassprobeError as error:
            problems[request].append(request.refusal(error))

    def compile_one(job: tuple[Request, Arch]) -> Build | SassprobeError:
        request, arch = job
        is_named = partial(_is_named, request.named)
        try:
            all_kernels = not request.only_probes
            return build(toolkit, sources[request], arch, request.flags, all_kernels, is_named)
        except SassprobeError as error:
            return error

    jobs = [(request, arch) for request in sources for arch in held[request]]
    builds: defaultdict[Request, list[Build]] = defaultdict(list)
    owners: dict[Image, tuple[Request, Build]] = {}
    outcomes = in_parallel(compile_one, jobs, toolkit.jobs)
    for done, ((request, arch), built) in enumerate(zip(jobs, outcomes, strict=True), 1):
        progress("compiling", done, len(jobs))
        if isinstance(built, SassprobeError):
            problems[request].append(request.refusal(built, arch))
            continue
        builds[request].append(built)
        if request.examines(arch):
            owners.update(dict.fromkeys(built.origins, (request, built)))

    def wanted(image: Image, symbol: str) -> bool:
        request, built = owners[image]
        origin = built.origins[image].get(symbol)
        return origin is not None and bool(origin.probe or not request.only_probes)

    # Probes are small, and their directives may ask about anything.
    if any(source.probes for source in sources.values()):
        demand |= Demand(EVERYTHING)
    for wave in scan(owners, toolkit, demand, wanted, selection.exact):
        batch = []
        for image, functions, failure in wave:
            request, built = owners[image]
            if failure:
                problems[request].append(request.refusal(failure, built.arch))
            for function in functions:
                origin = built.origins[image][function.symbol]
                adopted = built.adopt(function, origin)
                batch.append(Loaded(request, adopted, origin.probe, built, origin.is_asked_for))
        examine(batch)

    readings = []
    for request in requests:
        symbols = {built.arch: built.symbols for built in builds[request]}
        reading = Reading(
            request, problems[request], set(held[request]), symbols, builds=builds[request]
        )
        if request in sources and reading.lacking:
            others = ", ".join(map(str, reading.lacking))
            message = f"it is meant for {sources[request].archs}, not for {others}"
            skip = request.unchecked(SKIPPED, message)
            reading = replace(reading, problems=[*reading.problems, skip])
        readings.append(reading)
    return readings


def _read(request: Request, selection: Selection) -> Source:
    source = read_source(request.file.path, selection.opcodes)
    if request.only_probes and not source.probes:
        raise InputError("nothing to check: it has no `// sass:` rule; add one, or use --rule")
    return source


def _is_named(globs: tuple[str, ...], function: Probe) -> bool:
    # Globs may hold template arguments or parameters, which a bare name lacks.
    bare = KernelFilter.shared(tuple(re.split(r"[<(]", glob)[0] for glob in globs))
    name = function.declaration.name or "?"
    mangled = f"{len(name)}{name}"
    return bool(
        bare.matching_globs(name)
        or bare.matching_globs(function.name)
        or any(mangled in glob for glob in globs)
    )
