"""Whether what was asked for was there: each glob, each arch, and each kernel in each arch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from sassprobe.binary.scan import Demand, scan
from sassprobe.errors import did_you_mean
from sassprobe.isa.arch import Arch, ArchRange, can_become
from sassprobe.isa.opcodes import is_helper
from sassprobe.loading.requests import LoadResult, Request
from sassprobe.results import ERROR, SKIPPED, Result, Topic
from sassprobe.sass.names import KernelFilter, base_name, qualified_name, signature
from sassprobe.targets.files import NO_DIRECTIVES, Found, Kind, TargetFile
from sassprobe.targets.triton_staleness import stale_kernels
from sassprobe.toolkit.discover import Toolkit


def missing_archs(label: str, files: Sequence[tuple[TargetFile, LoadResult]]) -> Iterator[Result]:
    """These are the files of one target. In a folder, any one file may hold an arch."""
    held = {arch for _, load_result in files for arch in load_result.held}
    for file, load_result in files:
        for span in (
            load_result.lacking if file.kind is not Kind.SOURCE and load_result.held else ()
        ):
            is_elsewhere = file.found is Found.IN_FOLDER and any(map(span.covers, held))
            archs = ", ".join(map(str, sorted(load_result.held)))
            message = f"it holds no SASS for {span}, only for {archs}{_ptx_hint(load_result, span)}"
            status = SKIPPED if is_elsewhere else ERROR
            yield load_result.request.lacks_arch(status, message, Arch(span.low, span.suffix))
    if not held and not any(load_result.problems for _, load_result in files):
        is_for_probes = any(load_result.request.is_for_headers for _, load_result in files)
        lack = NO_DIRECTIVES if is_for_probes else "device code"
        yield Result.of_error(label, f"nothing to check: it holds no {lack}")


def _ptx_hint(load_result: LoadResult, span: ArchRange) -> str:
    if load_result.was_assembling:
        return "; nor is there PTX from which it could be made"
    if older := [arch for arch in load_result.held if arch.runs_on(span.low) and not span.suffix]:
        return f"; such a GPU would run its {max(older)} SASS, which --assemble-ptx checks"
    if any(can_become(ptx, Arch(span.high)) for ptx in load_result.ptx):
        return "; --assemble-ptx checks what such a GPU would make of its PTX"
    return ""


def stale_variants(label: str, requests: Iterable[Request], is_old: bool = False) -> list[Result]:
    """An error only where one could stand in for another. Rules alone are held on them all."""
    files = {request.file for request in requests}
    if not (entries := [(file.path, file.variant) for file in files if file.variant]):
        return []
    messages = sorted(stale_kernels(entries, is_old))
    return [Result(label, Topic.UNCHECKED, ERROR, message=message) for message in messages]


def cautions(targets: Mapping[str, Sequence[LoadResult]], is_old: bool = False) -> Iterator[str]:
    for label, load_results in targets.items():
        read = [load_result for load_result in load_results if not load_result.is_refused]
        yield from (f"{r.request.label}: {caution}" for r in read for caution in r.cautions)
        stale = stale_variants(label, (load_result.request for load_result in read), is_old)
        yield from (f"{label}: {result.message}" for result in stale)


def unmatched_globs(
    label: str, kernels: KernelFilter, load_results: Sequence[LoadResult]
) -> list[Result]:
    if not kernels or any(load_result.is_refused for load_result in load_results):
        return []
    symbols = {
        symbol
        for r in load_results
        for group in (*r.symbols.values(), r.unread)
        for symbol in group
    }
    matched = {glob for symbol in symbols for glob in kernels.matching_globs(symbol)}
    return [
        no_match(label, glob, load_results)
        for glob in kernels.globs
        if symbols and glob not in matched
    ]


def no_match(label: str, glob: str, load_results: Sequence[LoadResult]) -> Result:
    symbols = {symbol for r in load_results for group in r.symbols.values() for symbol in group}
    hint = did_you_mean(glob.partition("<")[0].strip("*"), set(map(base_name, symbols)))
    if hint == "." and 0 < len(symbols) <= 8:
        hint = f"; it has {', '.join(sorted(map(qualified_name, symbols)))}."
    archs = load_results[0].request.archs
    among = f" for {archs}" if archs else ""
    message = f"no kernel matches {glob!r}{among}{hint} `sassprobe show` lists them"
    return Result.of_error(label, message)


def kernels_lacking_archs(
    load_result: LoadResult, is_required: Callable[[str, Arch], bool], toolkit: Toolkit
) -> Iterator[Result]:
    """The lack is an error for a kernel that a gate names, and a visible skip for any other."""
    request = load_result.request
    is_source = request.file.kind is Kind.SOURCE
    if request.archs is None or load_result.is_refused or (is_source and not request.named):
        return
    spans = [span for span in request.archs.ranges if span not in load_result.lacking]
    elsewhere = _in_other_archs(load_result, spans, toolkit)
    everywhere = set().union(*load_result.symbols.values(), *elsewhere.values())
    # ptxas adds helpers of its own, which differ by arch.
    selected = {s for s in everywhere if request.kernels.matches(s) and not is_helper(s)}
    for span in spans:
        present = set().union(
            *(group for arch, group in load_result.symbols.items() if span.covers(arch))
        )
        lacking = {signature(symbol): symbol for symbol in sorted(selected - present)}
        for symbol in present if lacking else ():
            lacking.pop(signature(symbol), None)
        # A static kernel may have a duplicate name in a fatbin that does hold the arch.
        holding = {image.part for image in load_result.cubins if span.covers(image.arch)}
        apart = {s for part, group in elsewhere.items() if part not in holding for s in group}
        lacking |= {signature(s): s for s in sorted(apart & selected)}

        arch, others = min(filter(span.covers, load_result.held)), []
        for symbol in lacking.values():
            if is_required(symbol, arch):
                message = f"this kernel has no SASS for {span}{_ptx_hint(load_result, span)}"
                yield request.lacks_arch(ERROR, message, arch, qualified_name(symbol))
            else:
                others.append(symbol)
        if others:
            names = sorted(set(map(base_name, others)))
            listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
            message = f"no SASS for {span} in {len(others):,} of its kernels: {listed}"
            yield request.unchecked(SKIPPED, message, arch)


def _in_other_archs(
    load_result: LoadResult, spans: Sequence[ArchRange], toolkit: Toolkit
) -> dict[str, set[str]]:
    """By fatbin. Named kernels are looked for everywhere; the rest, only where an arch lacks."""
    request = load_result.request
    unread = [i for i in load_result.cubins if spans and not any(s.covers(i.arch) for s in spans)]
    if not request.named:
        read = {image.part for image in set(load_result.cubins) - set(unread)}
        unread = list({image.part: image for image in unread if image.part not in read}.values())
    found: dict[str, set[str]] = {}
    for wave in scan(unread, toolkit, Demand(), lambda _, symbol: request.kernels.matches(symbol)):
        for image, functions, _ in wave:
            found.setdefault(image.part, set()).update(function.symbol for function in functions)
    return found
