"""Reading sources: each is compiled in all of its configurations."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassprobe.binary.containers import Image
from sassprobe.binary.scan import Demand, scan
from sassprobe.build.compile_commands import FILE_NAME
from sassprobe.errors import SassprobeError
from sassprobe.isa.arch import Arch
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.requests import Examiner, Loaded, LoadResult, Progress, Request
from sassprobe.loading.tasks import Task, Tasks
from sassprobe.probe.build import Build, build
from sassprobe.probe.directives import Probe
from sassprobe.results import SKIPPED
from sassprobe.sass.names import KernelFilter
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.flags import has_debug_info, option_value
from sassprobe.toolkit.process import in_parallel


def read_sources(
    requests: Sequence[Request],
    selection: Selection,
    demand: Demand,
    examine: Examiner,
    toolkit: Toolkit,
    progress: Progress,
) -> list[LoadResult]:
    tasks = Tasks(requests, selection, toolkit)
    problems = tasks.problems

    def compile_one(task: Task) -> Build | SassprobeError:
        request, source, config, _ = task

        def is_named(function: Probe) -> bool:
            return _is_named(request.named, function)

        try:
            built = build(source, config.job, toolkit.cache, not request.only_probes, is_named)
        except SassprobeError as error:
            return error
        return replace(built, arch=config.arch, part=config.part)

    builds: defaultdict[Request, list[Build]] = defaultdict(list)
    held: defaultdict[Request, set[Arch]] = defaultdict(set)
    cautions: defaultdict[Request, list[str]] = defaultdict(list)
    owners: dict[Image, tuple[Request, Build]] = {}
    outcomes = in_parallel(compile_one, tasks.all, toolkit.jobs)
    for done, (task, built) in enumerate(zip(tasks.all, outcomes, strict=True), 1):
        progress("compiling", done, len(tasks.all))
        request, arch = task.request, task.config.arch
        held[request].add(arch)
        if isinstance(built, SassprobeError):
            part = task.config.part
            problems[request].append(request.refusal(f"{part}: {built}" if part else built, arch))
            continue
        builds[request].append(built)
        cautions[request] += _cautions(task)
        if request.examines(arch):
            owners.update(dict.fromkeys(built.origins, (request, built)))

    def wanted(image: Image, symbol: str) -> bool:
        request, built = owners[image]
        origin = built.origins[image].get(symbol)
        source_path = tasks.sources[request].path
        if origin and source_path != built.source.path:  # a header, compiled through another source
            return bool(origin.probe and origin.probe.path == source_path)
        return origin is not None and bool(origin.probe or not request.only_probes)

    # Probes are small, and their directives may ask about anything.
    if any(task.source.probes for task in tasks.all):
        demand |= Demand(EVERYTHING)
    for wave in scan(owners, toolkit, demand, wanted, selection.exact):
        batch = []
        for image, functions, failure in wave:
            request, built = owners[image]
            if failure:
                problems[request].append(request.refusal(failure, built.arch))
            options = _show_options(request, built, selection, toolkit)
            for function in functions:
                origin = built.origins[image][function.symbol]
                adopted = replace(built.adopt(function, origin), show_options=options)
                batch.append(Loaded(request, adopted, origin.probe, built, origin.is_asked_for))
        examine(batch)

    load_results = []
    for request in requests:
        symbols: dict[Arch, set[str]] = {}
        for built in builds[request]:
            symbols.setdefault(built.arch, set()).update(built.symbols)
        held[request].update(task.config.arch for task in tasks.covering.get(request, ()))
        load_result = LoadResult(
            request,
            problems[request],
            held[request],
            symbols,
            builds=builds[request],
            cautions=list(dict.fromkeys(cautions[request])),
        )
        source = tasks.sources.get(request)
        is_left_out = load_result.lacking or not load_result.held
        if (
            source
            and source.archs
            and is_left_out
            and not (load_result.problems or request.is_for_headers)
        ):
            others = ", ".join(map(str, load_result.lacking)) or "its build's archs"
            skip = request.unchecked(SKIPPED, f"it is meant for {source.archs}, not for {others}")
            load_result = replace(load_result, problems=[skip])
        load_results.append(load_result)
    return load_results


def _show_options(
    request: Request, built: Build, selection: Selection, toolkit: Toolkit
) -> tuple[str, ...]:
    options = toolkit.options
    if selection.build and built.job.working_folder:
        is_usual = selection.build.path.name == FILE_NAME
        label = selection.build.label
        options += ("-p", (os.path.dirname(label) or ".") if is_usual else label)
    return (*options, "--", *request.flags) if request.flags else options


def _cautions(task: Task) -> Iterator[str]:
    job = task.config.job
    if task.config.caution:
        yield task.config.caution
    is_optimised = option_value(job.flags, "-dopt", "--dopt") == "on"
    if job.working_folder and has_debug_info(job.flags) and not is_optimised:
        yield "its build has -G, whose code is far from a release build's"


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
