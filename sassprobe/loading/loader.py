"""Turning files of every kind into functions, and saying what could not be turned."""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe._files import decode, read_text
from sassprobe.binary.scan import Demand
from sassprobe.errors import SassprobeError
from sassprobe.isa.arch import Arch, too_old
from sassprobe.loading.binaries import read_binaries
from sassprobe.loading.calibrations import calibrated
from sassprobe.loading.requests import NO_RULES, Examiner, Loaded, LoadResult, Progress, Request
from sassprobe.loading.sources import read_sources
from sassprobe.results import ERROR
from sassprobe.sass.listing import members_without_sass, parse_listing, without_old_archs
from sassprobe.targets.files import Kind
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit


def load(
    requests: Sequence[Request],
    selection: Selection,
    demand: Demand,
    examine: Examiner,
    toolkit: Toolkit,
    progress: Progress,
) -> dict[Request, LoadResult]:
    def of_kind(kind: Kind) -> list[Request]:
        return [request for request in requests if request.file.kind is kind]

    examine = calibrated(examine)
    load_results: list[LoadResult] = []
    if sources := of_kind(Kind.SOURCE):
        with toolkit.cache.one_look():
            load_results += read_sources(sources, selection, demand, examine, toolkit, progress)
    if binaries := of_kind(Kind.BINARY):
        load_results += read_binaries(binaries, selection, demand, examine, toolkit, progress)
    load_results += (_read_listing(request, examine) for request in of_kind(Kind.LISTING))
    return {load_result.request: load_result for load_result in load_results}


def _read_listing(request: Request, examine: Examiner) -> LoadResult:
    file = request.file
    try:
        text = read_text(file.path) if file.data is None else decode(file.data)
        text, old_archs = without_old_archs(text)
        functions = parse_listing(text, request.label)
    except SassprobeError as error:
        return LoadResult(request, [request.refusal(error)])
    if not functions and not old_archs:
        return LoadResult(request, [request.refusal("nothing to check: the listing holds no SASS")])
    if request.only_probes:
        return LoadResult(request, [request.refusal(NO_RULES)])

    symbols: dict[Arch, set[str]] = {}
    for function in functions:
        if request.takes(function.arch):
            symbols.setdefault(function.arch, set()).add(function.symbol)
    wanted = (
        f for f in functions if request.examines(f.arch) and request.kernels.matches(f.symbol)
    )
    examine([Loaded(request, function) for function in wanted])
    problems = [
        request.unchecked(ERROR, f"{member} holds only PTX or LTO, and no SASS")
        for member in members_without_sass(text)
    ]
    problems += (
        request.unchecked(ERROR, too_old(arch), arch)
        for arch in sorted(old_archs)
        if request.examines(arch)
    )
    return LoadResult(request, problems, {f.arch for f in functions} | old_archs, symbols)
