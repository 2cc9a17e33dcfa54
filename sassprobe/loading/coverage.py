"""Whether what was asked for was there: each glob, each arch, and each kernel in each arch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from sassprobe.binary.scan import Demand, scan
from sassprobe.errors import did_you_mean
from sassprobe.isa.arch import Arch, ArchRange, can_become
from sassprobe.isa.opcodes import is_helper
from sassprobe.loading.requests import Reading, Request
from sassprobe.results import ERROR, SKIPPED, Result, Topic
from sassprobe.sass.names import KernelFilter, base_name, qualified_name, signature
from sassprobe.targets.files import NO_DIRECTIVES, Found, Kind, TargetFile
from sassprobe.toolkit.discover import Toolkit


def missing_archs(label: str, files: Sequence[tuple[TargetFile, Reading]]) -> Iterator[Result]:
    """These are the files of one target. In a folder, any one file may hold an arch."""
    held = {arch for _, reading in files for arch in reading.held}
    for file, reading in files:
        for span in reading.lacking if file.kind is not Kind.SOURCE and reading.held else ():
            is_elsewhere = file.found is Found.IN_FOLDER and any(map(span.covers, held))
            archs = ", ".join(map(str, sorted(reading.held)))
            message = f"it holds no SASS for {span}, only for {archs}{_ptx_hint(reading, span)}"
            status = SKIPPED if is_elsewhere else ERROR
            yield reading.request.unchecked(status, message, Arch(span.low, span.suffix))
    if not held and not any(reading.problems for _, reading in files):
        is_for_probes = any(reading.request.is_for_headers for _, reading in files)
        lack = NO_DIRECTIVES if is_for_probes else "device code"
        yield Result.of_error(label, f"nothing to check: it holds no {lack}")


def _ptx_hint(reading: Reading, span: ArchRange) -> str:
    if reading.was_assembling:
        return "; nor is there PTX from which it could be made"
    if any(can_become(ptx, Arch(span.high)) for ptx in reading.ptx):
        return "; --assemble-ptx checks what such a GPU would make of its PTX"
    return ""


def stale_variants(label: str, requests: Iterable[Request]) -> list[Result]:
    """An error only where one could stand in for another. Rules alone are held on them all."""
    files = {request.file for request in requests}
    if not (entries := [(file.path, file.variant) for file in files if file.variant]):
        return []
    from sassprobe.targets.triton_cache import stale_kernels

    messages = sorted(stale_kernels(entries))
    return [Result(label, Topic.UNCHECKED, ERROR, message=message) for message in messages]


def cautions(targets: Mapping[str, Sequence[Reading]]) -> Iterator[str]:
    for label, readings in targets.items():
        read = [reading for reading in readings if not reading.is_refused]
        yield from (f"{r.request.label}: {caution}" for r in read for caution in r.cautions)
        stale = stale_variants(label, (reading.request for reading in read))
        yield from (f"{label}: {result.message}" for result in stale)


def unmatched_globs(label: str, kernels: KernelFilter, readings: Sequence[Reading]) -> list[Result]:
    if not kernels or any(reading.is_refused for reading in readings):
        return []
    symbols = {
        symbol for r in readings for own in (*r.symbols.values(), r.unread) for symbol in own
    }
    matched = {glob for symbol in symbols for glob in kernels.matching_globs(symbol)}
    return [
        no_match(label, glob, readings) for glob in kernels.globs if symbols and glob not in matched
    ]


def no_match(label: str, glob: str, readings: Sequence[Reading]) -> Result:
    symbols = {symbol for r in readings for own in r.symbols.values() for symbol in own}
    hint = did_you_mean(glob.partition("<")[0].strip("*"), set(map(base_name, symbols)))
    if hint == "." and 0 < len(symbols) <= 8:
        hint = f"; it has {', '.join(sorted(map(qualified_name, symbols)))}."
    archs = readings[0].request.archs
    among = f" for {archs}" if archs else ""
    message = f"no kernel matches {glob!r}{among}{hint} `sassprobe show` lists them"
    return Result.of_error(label, message)


def kernels_lacking_archs(
    reading: Reading, is_required: Callable[[str, Arch], bool], toolkit: Toolkit
) -> Iterator[Result]:
    """The lack is an error for a kernel that a gate names, and a visible skip for any other."""
    request = reading.request
    is_source = request.file.kind is Kind.SOURCE
    if request.archs is None or reading.is_refused or (is_source and not request.named):
        return
    spans = [span for span in request.archs.ranges if span not in reading.lacking]
    elsewhere = _in_other_archs(reading, spans, toolkit)
    everywhere = set().union(*reading.symbols.values(), *elsewhere.values())
    # ptxas adds helpers of its own, which differ by arch.
    selected = {s for s in everywhere if request.kernels.matches(s) and not is_helper(s)}
    for span in spans:
        present = set().union(*(own for arch, own in reading.symbols.items() if span.covers(arch)))
        lacking = {signature(symbol): symbol for symbol in sorted(selected - present)}
        for symbol in present if lacking else ():
            lacking.pop(signature(symbol), None)
        # A static kernel may have a namesake in a fatbin that does hold the arch.
        holding = {image.part for image in reading.cubins if span.covers(image.arch)}
        apart = {s for part, own in elsewhere.items() if part not in holding for s in own}
        lacking |= {signature(s): s for s in sorted(apart & selected)}

        arch, others = min(filter(span.covers, reading.held)), []
        for symbol in lacking.values():
            if is_required(symbol, arch):
                message = f"this kernel has no SASS for {span}{_ptx_hint(reading, span)}"
                yield request.unchecked(ERROR, message, arch, qualified_name(symbol))
            else:
                others.append(symbol)
        if others:
            names = sorted(set(map(base_name, others)))
            listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
            message = f"no SASS for {span} in {len(others):,} of its kernels: {listed}"
            yield request.unchecked(SKIPPED, message, arch)


def _in_other_archs(
    reading: Reading, spans: Sequence[ArchRange], toolkit: Toolkit
) -> dict[str, set[str]]:
    """By fatbin. Named kernels are looked for everywhere; the rest, only where an arch lacks."""
    request = reading.request
    unread = [i for i in reading.cubins if spans and not any(s.covers(i.arch) for s in spans)]
    if not request.named:
        read = {image.part for image in set(reading.cubins) - set(unread)}
        unread = list({image.part: image for image in unread if image.part not in read}.values())
    found: dict[str, set[str]] = {}
    for wave in scan(unread, toolkit, Demand(), lambda _, symbol: request.kernels.matches(symbol)):
        for image, functions, _ in wave:
            found.setdefault(image.part, set()).update(function.symbol for function in functions)
    return found
